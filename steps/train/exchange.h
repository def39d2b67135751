/* --exchange: whether the workers send whole models in FP32, or their changes in BF16.
 *
 * Before each average call herd_exchange_choose, and after it herd_exchange_note. */
#ifndef HERD_STEPS_TRAIN_EXCHANGE_H
#define HERD_STEPS_TRAIN_EXCHANGE_H

#include "steps/train/worker_pool.h"

/* It starts as {0}. */
typedef struct {
    bool costly; /* In FP32 the last average would have taken too much of its iteration. */
    bool bf16;   /* The last choice. */
    bool announced;
} herd_exchange;

/* Whether an average that takes this long in FP32 is worth halving. */
bool herd_average_is_costly(double training, double averaging);

/* Returns whether this average is to be in BF16. */
bool herd_exchange_choose(herd_exchange *e, const herd_train_options *opt, herd_workers group);
/* Takes the seconds of an iteration's jobs and of its average. */
void herd_exchange_note(herd_exchange *e, double training, double averaging);

#endif
