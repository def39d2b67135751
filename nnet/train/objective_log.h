/* What a training job logs: its objectives, and how often max-change held it back.
 *
 * Call order: herd_objective_log_new, herd_objective_log_note for each step, then
 * herd_objective_log_close. */
#ifndef HERD_TRAIN_OBJECTIVE_LOG_H
#define HERD_TRAIN_OBJECTIVE_LOG_H

#include "train/engine.h"

/* One output's score since its last line. */
typedef struct {
    herd_score score;
    int64_t number;
    int minibatches;
} herd_interval_score;

typedef struct {
    herd_ctx *cx;
    const herd_nnet *net;
    int interval; /* Minibatches between lines. */
    herd_scores totals;
    HERD_LIST(herd_interval_score) phases; /* One for each of the totals. */
    int64_t steps;
    int64_t *limited; /* Steps that max-change limited, for each component and then globally. */
} herd_objective_log;

herd_objective_log herd_objective_log_new(herd_ctx *cx, const herd_nnet *net, int interval);
/* Records one step. Fails if the step was not finite. The suffix is added to the names of the
 * outputs. */
void herd_objective_log_note(herd_objective_log *j, int64_t minibatch, const char *suffix,
                             const herd_result *result);
void herd_objective_log_close(const herd_objective_log *j);
/* Saves the log's totals, or restores them into a new log. */
void herd_objective_log_image(herd_objective_log *j, herd_state_image *image);

/* "-1.5", or with a penalty "-1.5 + -0.25 = -1.75". */
const char *herd_score_text(herd_ctx *cx, herd_score score);

#endif
