/* This PC's GPUs: finding them, and holding them against other processes.
 *
 * A card is held by flock on a file in /tmp (or $HERD_LOCK_DIR). Children inherit the lock, so the
 * card is free exactly when the last of its holders is gone. Nothing here starts CUDA. */
#ifndef HERD_OS_GPU_LOCK_H
#define HERD_OS_GPU_LOCK_H

#include "base/ctx.h"

/* The runner sets this variable to the number of cards that it holds for a job. */
#define HERD_GRANTED_GPUS "HERD_GRANTED_GPUS"

typedef struct {
    const char *id;   /* As CUDA_VISIBLE_DEVICES names it when CUDA_DEVICE_ORDER is PCI_BUS_ID. */
    const char *uuid; /* This and the name are "" for a card that nvidia-smi does not list. */
    const char *name;
    double memory; /* Bytes. */
    bool busy;     /* Some program computes on it. A desktop does not count. */
} herd_card;

typedef HERD_LIST(herd_card) herd_cards;

/* What nvidia-smi lists; empty without it. */
herd_cards herd_cards_find(herd_ctx *cx);
/* Those that CUDA_VISIBLE_DEVICES names, listed or not; or all, if it is unset. */
herd_cards herd_cards_visible(herd_ctx *cx);
/* Asks nvidia-smi again which of them are busy. */
void herd_cards_update(herd_cards cards);
/* Whether `word`, an index or the start of a UUID, names the card. */
bool herd_card_is(const herd_card *card, const char *word);

/* Holds the card until cx is freed. False if another process holds it, or after a failure. */
bool herd_card_hold(herd_ctx *cx, const herd_card *card);

/* Users' runners tell each other that they wait for this PC's cards, by shared locks on one more
 * file. This opens it until cx is freed, and returns -1 if it cannot. */
int herd_card_waiters_open(herd_ctx *cx);
/* Says whether this runner waits, and returns whether another does. */
bool herd_card_waiters_update(int fd, bool waiting);

/* Holds up to `count` of the cards in CUDA_VISIBLE_DEVICES (or of all, if it is unset), idle ones
 * first, and returns their ids. It does not wait for more. In a job of Herd's runner it picks among
 * the cards that were granted. */
herd_strings herd_cards_claim(herd_ctx *cx, int count);
/* Makes this the only card that CUDA sees, and marks it as granted, through the caller's setenv.
 * Call it before CUDA and before any thread starts. */
void herd_card_make_visible(const char *id, int (*set_variable)(const char *, const char *, int));

#endif
