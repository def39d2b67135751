/* Dealing jobs to workers by their speed, and by where each archive is cached. */
#ifndef HERD_STEPS_TRAIN_ASSIGN_H
#define HERD_STEPS_TRAIN_ASSIGN_H

#include "base/ctx.h"

#define HERD_LINK_SPEED 100e6 /* Bytes a second, as on 1 Gb Ethernet. */

/* The archives that are on one PC's disk. */
typedef struct {
    bool *holds; /* By the archive's number. */
    int held;
} herd_home;

typedef struct {
    herd_home *home;
    double seconds; /* For one job. */
} herd_hand;

void herd_home_add(herd_home *home, int archive);

/* Returns a worker for each job, whose home then holds that job's archive. A job waits for a worker
 * that has its archive unless that would delay the end by more than `fetch` seconds. */
int *herd_deal(herd_ctx *cx, const herd_hand *hands, int workers, const int *archives, int jobs,
               double fetch);

#endif
