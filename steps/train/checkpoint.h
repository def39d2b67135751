/* Writes a run's models and their diagnostics, on a thread and a stream of its own, so that
 * training need not wait. A failure there ends the worker.
 *
 * Call herd_checkpointer_new, herd_checkpointer_save after each iteration, and
 * herd_checkpointer_drain before anything reads the files. */
#ifndef HERD_STEPS_TRAIN_CHECKPOINT_H
#define HERD_STEPS_TRAIN_CHECKPOINT_H

#include "distributed/average.h"
#include "steps/train/outer_update.h"

typedef struct herd_checkpointer herd_checkpointer;

/* Starts with the diagnostics of an iteration's model, which is on the disk. `device_net` gives the
 * layout of the snapshots. Freeing cx waits for what is left. */
herd_checkpointer *herd_checkpointer_new(herd_ctx *cx, const herd_schedule *schedule,
                                         herd_member *member, int iteration,
                                         const herd_device_net *device_net);
/* Copies the model that starts an iteration, and its outer buffers, for the thread to write.
 * Returns the seconds that it waited for room. A thread that has fallen behind scores every model,
 * but writes only some of those that the run would remove anyway. */
double herd_checkpointer_save(herd_checkpointer *s, int iteration,
                              const herd_device_net *device_net, const herd_outer_update *outer);
/* Scores the model DIR/NAME.mdl or .raw. */
void herd_checkpointer_score(herd_checkpointer *s, const char *name);
/* Waits until every model and log is written. */
void herd_checkpointer_drain(herd_checkpointer *s);
/* Drains, and frees the device memory of the diagnostics' steps until they are next run. */
void herd_checkpointer_release(herd_checkpointer *s);

#endif
