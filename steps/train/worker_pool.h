/* The director's view of its workers: who has joined, who is in the team, and what they answer. */
#ifndef HERD_STEPS_TRAIN_WORKER_POOL_H
#define HERD_STEPS_TRAIN_WORKER_POOL_H

#include "distributed/average.h"
#include "distributed/coordinator.h"
#include "steps/train/assign.h"
#include "steps/train/launch.h"
#include "steps/train/protocol.h"

/* It outlasts the processes that join under its number. */
typedef struct {
    int slot;
    const char *host, *name;
    herd_guest *guest; /* NULL while it is away. */
    herd_home *home;
    bool remote;
    double seconds_per_frame; /* 0 until it is measured. */
} herd_worker;

typedef struct herd_crowd {
    herd_ctx *cx;
    const herd_recipe *recipe;
    herd_launcher *launcher;
    herd_hub *hub;
    HERD_LIST(herd_worker *) known;
    HERD_LIST(herd_worker *) team; /* By rank. Empty once a member is lost. */
    int expected;                  /* Workers that are worth waiting for. */
    int teams, setbacks;
    herd_means means;
    void (*on_saved)(void *arg, int stage);
    void *arg;
} herd_crowd;

/* Waits for workers and makes a team of them, at the model of a stage. */
void herd_crowd_form_team(herd_crowd *c, int stage);
/* Whether some have joined since. */
bool herd_crowd_has_newcomers(const herd_crowd *c);

void herd_crowd_send(const herd_crowd *c, int rank, const herd_msg *m);
/* Waits for a member's message of this type, which is valid until the next call. NULL if the team
 * has broken up instead; its workers will join again, and the run fails if that keeps happening. */
const herd_msg *herd_crowd_await(herd_crowd *c, const char *type, int *rank);

#endif
