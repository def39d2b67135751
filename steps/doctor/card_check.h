/* The doctor's check of one card: it trains a small network there. */
#ifndef HERD_STEPS_DOCTOR_CARD_CHECK_H
#define HERD_STEPS_DOCTOR_CARD_CHECK_H

#include "distributed/member.h"

/* Why the card cannot train, or NULL. The check runs in a process of its own, with a deadline, so a
 * card that crashes or hangs is reported like any other. */
const char *herd_check_card(herd_ctx *cx, const char *card, const herd_process_hooks *process);

#endif
