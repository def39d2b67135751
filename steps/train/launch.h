/* Starting workers through --cmd, each by a call of its own, and again when one ends. */
#ifndef HERD_STEPS_TRAIN_LAUNCH_H
#define HERD_STEPS_TRAIN_LAUNCH_H

#include "distributed/rendezvous.h"
#include "steps/config/options.h"

/* The workers that --cmd can run at once, and of those the ones that can start now. */
typedef struct {
    int most, free; /* Both 0 if that cannot be known. */
    bool gpus;      /* They ask for one each. */
    bool elsewhere; /* Some may run on other PCs. */
    bool runner;    /* --cmd is Herd's. */
} herd_capacity;

herd_capacity herd_capacity_of(herd_ctx *cx, const herd_train_options *opt);

typedef struct herd_launcher herd_launcher;

/* Listens, writes the rendezvous file and starts the calls. `words` is the recipe's command line.
 * Freeing cx stops listening, which ends the workers, and cancels the calls that still wait. */
herd_launcher *herd_launch_workers(herd_ctx *cx, const herd_train_options *opt, char **words,
                                   const char *herd, herd_capacity capacity, int count);
const herd_rendezvous *herd_launcher_meeting(const herd_launcher *l);
/* Notes that a call's worker has joined. */
void herd_launcher_note_join(herd_launcher *l, int number);
/* Repeats the calls that have ended. Fails if each keeps ending without a worker. */
void herd_launcher_poll(herd_launcher *l);

#endif
