/* An objective scores the supervised outputs of a minibatch, and gives their derivatives. It is all
 * that sets one kind of training apart from another.
 *
 * Call order: for each minibatch `rename`, `describe`, then `xent_output` and `plan` if its shape
 * is new, `pack`, and `collect` once its step has finished. `report` comes at the end of a job. */
#ifndef HERD_TRAIN_OBJECTIVE_H
#define HERD_TRAIN_OBJECTIVE_H

#include "base/log.h"
#include "egs/loader.h"
#include "model/nnet.h"
#include "program/mix.h"

/* Sums over the frames of one output. */
typedef struct {
    const char *name;
    double objective, weight;
    double penalty;           /* A regularising term that is logged beside the objective. */
    double correct, labelled; /* For the accuracy. */
} herd_score;
typedef HERD_LIST(herd_score) herd_scores;

/* Adds to the element of the same name, making one if need be. Returns its position. */
int herd_scores_add(herd_ctx *cx, herd_scores *totals, herd_score score);

/* Logs a diagnostic's total. Kaldi's scripts find these by the names in the prefix. */
#define HERD_LOG_TOTAL(...) \
    herd_log_at(HERD_LEVEL_LOG, "PrintTotalStats", "nnet-diagnostics.cc", __LINE__, __VA_ARGS__)

/* One supervised output, as it is planned. */
typedef struct {
    const herd_batch *batch; /* The first of its shape. Do not keep it. */
    int io_index;
    bool backward; /* Derivatives are wanted. */
    /* The output, and then its xent output if it has one. */
    struct {
        const herd_node *node;
        herd_mix y;
        herd_view dy; /* Set by the objective. */
    } outputs[2];
} herd_objective_io;

typedef struct herd_objective herd_objective;

/* The first member of an objective's own struct. Only `plan` and `collect` are required. */
struct herd_objective {
    /* Appends to `key` whatever the plan depends on beyond the names, times and widths of the
     * inputs and outputs. */
    void (*describe)(herd_objective *self, const herd_batch *batch, int io_index, herd_ctx *cx,
                     herd_ints *key);
    /* The name of a second output node that is scored at the same frames, or NULL. */
    const char *(*xent_output)(herd_objective *self, herd_ctx *cx, const char *output);
    /* Appends the ops. Returns what `pack` and `collect` need, allocated in the program. That
     * may serve other minibatches with the same ops, so it must not hold their times. */
    void *(*plan)(herd_objective *self, herd_program *p, herd_objective_io *io);
    /* Puts the supervision into a step's inbox. */
    void (*pack)(herd_objective *self, const herd_program *p, const void *planned, void *inbox,
                 const herd_batch *batch, int io_index);
    /* Reads a finished step's outbox, and adds its scores to the list, which is the program's. */
    void (*collect)(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores);
    /* Optional: logs what only this objective knows, at the end of a job or a diagnostic. */
    void (*report)(herd_objective *self);
    /* Optional: a copy of the batch's shape, in cx, whose inputs and outputs have the names of
     * their nodes. */
    const herd_batch *(*rename)(herd_ctx *cx, const herd_batch *batch);
};

#endif
