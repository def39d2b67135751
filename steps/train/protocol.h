/* What the driver of a run and its workers say to each other (distributed/coordinator.h carries
 * it).
 *
 * Their rendezvous file (meeting.h) also has the recipe's word*, first-jobs and last-jobs, and the
 * archives, multitask and frames of its examples. So no command or path ever crosses the network.
 *
 * A worker, once:
 *     join       token, slot, host, remote: the examples are on a file server; holds*: archives
 * The driver, and each answer:
 *     group       number, rank, size, stage, means, address     ready     means
 *     train      iteration, job*, ahead*: its jobs in the next  trained   for each job: job,
 *                                                                         objective, frames,
 *                                                                         startup, input, compute,
 *                                                                         divergence
 *     average    iteration, job*, rank*: the accepted jobs      averaged  seconds, stalled
 *     drain                                                     drained
 *     combine                                                   combined
 *     sum        job*                                           summed    for each job: job, sums
 * Rank 0, at any time:
 *     saved      stage: the first that is not on the disk
 * A worker's last words:
 *     failed, unable      why */
#ifndef HERD_STEPS_TRAIN_PROTOCOL_H
#define HERD_STEPS_TRAIN_PROTOCOL_H

#include "os/message.h"

/* A field that repeats, as numbers. */
static inline herd_ints herd_msg_ints(herd_ctx *cx, const herd_msg *m, const char *key) {
    herd_strings texts = herd_msg_all(cx, m, key);
    herd_ints numbers = {0};
    HERD_EACH (text, texts)
        herd_parse_int(*text, HERD_PUSH(cx, numbers));
    return numbers;
}

#endif
