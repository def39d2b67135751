/* Writes the program of one step: the network's passes, the objective and the update. The engine
 * calls herd_step_plan_key for each minibatch, and herd_plan_step if the key is new. For both, a
 * NULL batch means a step that only applies the pending update. */
#ifndef HERD_TRAIN_STEP_PLAN_H
#define HERD_TRAIN_STEP_PLAN_H

#include "plan/plan.h"
#include "train/engine.h"

/* What all of an engine's steps have in common. */
typedef struct {
    herd_device_net *device_net;
    herd_engine_settings settings;
} herd_step_planner;

typedef struct {
    int node;
    bool is_output;
    herd_planned_input input; /* Set for an input node. */
    void *planned;            /* Set for an output node: what the objective's `plan` returned. */
} herd_step_port;

typedef struct {
    herd_program *program;
    HERD_LIST(herd_step_port) ports; /* One for each input and output of the minibatch. */
    HERD_LIST(herd_preconditioner *) preconditioners;
    herd_view limits; /* In the outbox, in training: see herd_result. */
} herd_step_plan;

/* Replaces `key` by all that the plan depends on. */
void herd_step_plan_key(herd_ctx *cx, const herd_step_planner *planner, const herd_batch *batch,
                        herd_ints *key);
/* A finished program, in cx. Its arena is larger than `room` only if it cannot be made to fit. */
herd_step_plan herd_plan_step(herd_ctx *cx, const herd_step_planner *planner,
                              const herd_batch *batch, size_t room);
/* The key that the batch would have without the input frames that its plan leaves unused. Batches
 * that agree in this can share a program. */
herd_ints herd_step_plan_used_key(herd_ctx *cx, const herd_step_planner *planner,
                                  const herd_batch *batch, const herd_step_plan *step);
/* Whether one plan can stand for the other. So it is for batches that are shifted in time as a
 * whole, unless the network or the limits on derivatives depend on the time. */
bool herd_same_step_plan(const herd_step_plan *a, const herd_step_plan *b);
/* For a batch that does not fit: the most of its sequences that would, which may be 0. */
int herd_largest_minibatch(herd_ctx *cx, const herd_step_planner *planner, const herd_batch *batch,
                           size_t room);

#endif
