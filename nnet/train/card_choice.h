/* Choosing a card for a job that the runner has not given one. Jobs that start together all find
 * the same card the emptiest, so each locks the one that it takes (os/gpu_lock.h). */
#ifndef HERD_TRAIN_CARD_CHOICE_H
#define HERD_TRAIN_CARD_CHOICE_H

#include "ops/device.h"

/* Opens the emptiest usable card that is not locked. If there is none it shares a locked one,
 * unless `exclusive`. A failure leaves cx as it was: the result is NULL, and *why has the reason.
 */
herd_dev *herd_open_best_card(herd_ctx *cx, herd_precision precision, bool exclusive,
                              const char **why);

#endif
