/* Writes a run's models and their diagnostics, on a thread and a stream of its own, so that
 * training need not wait. A failure there ends the worker. */
#ifndef HERD_STEPS_TRAIN_CHECKPOINT_H
#define HERD_STEPS_TRAIN_CHECKPOINT_H

#include "distributed/average.h"
#include "steps/config/schedule.h"

typedef struct herd_checkpointer herd_checkpointer;

/* Starts with the diagnostics of an iteration's model, which is on the disk. `layers` gives the
 * layout of the snapshots. Freeing cx waits for what is left. */
herd_checkpointer *herd_checkpointer_new(herd_ctx *cx, const herd_schedule *schedule,
                                         herd_member *member, int iteration,
                                         const herd_device_net *device_net);
/* Takes a copy of the layers, which hold the model that starts an iteration. Returns the seconds
 * that it waited for room. */
double herd_checkpointer_save(herd_checkpointer *s, int iteration,
                              const herd_device_net *device_net);
/* Scores the model DIR/NAME.mdl or .raw. */
void herd_checkpointer_score(herd_checkpointer *s, const char *name);
void herd_checkpointer_drain(herd_checkpointer *s);

#endif
