/* Writes a run's models and their diagnostics, on a thread and a stream of its own, so that
 * training need not wait. A failure there ends the worker. */
#ifndef HERD_STEPS_TRAIN_CHECKPOINT_H
#define HERD_STEPS_TRAIN_CHECKPOINT_H

#include "distributed/average.h"
#include "steps/config/schedule.h"

typedef struct herd_scribe herd_scribe;

/* Starts with the diagnostics of an iteration's model, which is on the disk. `layers` gives the
 * layout of the snapshots. Freeing cx waits for what is left. */
herd_scribe *herd_scribe_new(herd_ctx *cx, const herd_schedule *schedule, herd_member *member,
                             int iteration, const herd_layers *layers);
/* Takes a copy of the layers, which hold the model that starts an iteration. Returns the seconds
 * that it waited for room. */
double herd_scribe_save(herd_scribe *s, int iteration, const herd_layers *layers);
/* Scores the model DIR/NAME.mdl or .raw. */
void herd_scribe_score(herd_scribe *s, const char *name);
void herd_scribe_drain(herd_scribe *s);

#endif
