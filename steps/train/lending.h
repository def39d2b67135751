/* Lending a run's cards to other jobs of Herd's runner, and taking them back. The run gives up its
 * workers' calls down to its fair share, and makes them again once the others are done.
 *
 * Call herd_lender_poll several times a second. Between two iterations, release the slots that
 * herd_lender_surplus gives. */
#ifndef HERD_STEPS_TRAIN_LENDING_H
#define HERD_STEPS_TRAIN_LENDING_H

#include "steps/train/launch.h"

typedef struct herd_lender herd_lender;

/* With --keep-gpus, or another --cmd than Herd's, the result never lends. */
herd_lender *herd_lender_new(herd_ctx *cx, const herd_train_options *opt, herd_capacity capacity,
                             herd_launcher *launcher);
/* Watches the runner without waiting for it, and keeps the launcher's limit up to date. */
void herd_lender_poll(herd_lender *l);
/* The slots whose workers are beyond that limit, made in cx. */
herd_ints herd_lender_surplus(const herd_lender *l, herd_ctx *cx);

#endif
