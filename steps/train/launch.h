/* Starting workers through --cmd, each by a call of its own, and again when one ends.
 *
 * Ask herd_capacity_of how many can run, call herd_launch_workers, and then call herd_launcher_poll
 * several times a second and herd_launcher_note_join for each worker that joins. */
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

/* Listens, writes the rendezvous file and makes `count` slots. `words` is the run's command line.
 * Freeing cx stops listening, which ends the workers, and cancels the calls that still wait. */
herd_launcher *herd_launch_workers(herd_ctx *cx, const herd_train_options *opt, char **words,
                                   const char *herd, herd_capacity capacity, int count);
const herd_rendezvous *herd_launcher_rendezvous(const herd_launcher *l);
/* The `count` of herd_launch_workers. */
int herd_launcher_wanted(const herd_launcher *l);
/* Whether --cmd may have room for more workers than that. */
bool herd_launcher_has_spares(const herd_launcher *l);
/* Makes sure of so many more slots, as far as there is room. They stand in for workers that are set
 * aside, whose calls keep their cards so that no other call gets those. */
void herd_launcher_add_spares(herd_launcher *l, int count);
/* From now on keeps to so many calls, by making no more and by cancelling those that wait. */
void herd_launcher_limit(herd_launcher *l, int calls);
/* Whether a slot has a call whose worker has joined, and how many slots do. */
bool herd_launcher_has_worker(const herd_launcher *l, int number);
int herd_launcher_count_workers(const herd_launcher *l);
/* Cancels these slots' calls, and waits until their jobs have ended. */
void herd_launcher_release(herd_launcher *l, herd_ints numbers);
/* Makes the next poll fail, as after herd stop. */
void herd_launcher_cancel(herd_launcher *l);
/* Notes that a call's worker has joined. */
void herd_launcher_note_join(herd_launcher *l, int number);
/* Makes a call for each slot that has none, and says why the run waits if it has no workers. It
 * fails if a call was cancelled, or if every slot's calls keep ending without a worker. */
void herd_launcher_poll(herd_launcher *l, bool has_workers);

#endif
