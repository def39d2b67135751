/* The messages between the driver of a run and its workers. distributed/coordinator.h carries them,
 * and has those for joining, forming a group and failing.
 *
 * The rendezvous file also has the run's command line (word*), first-jobs, last-jobs and
 * fitted-workers, and the archives, multitask and frames of its examples. So no command or path
 * ever crosses the network.
 *
 * The driver's orders, each with a worker's answer below it:
 *     load          stage of the model to start from; list-cache; needs-card, even if optional
 *       ready       transport; holds*, the cached archives; reach; state-bytes; on-gpu
 *     train         iteration; job*, from*, until*, to*; the same with next- before each
 *       trained     job, objective, divergence, frames, minibatches, and some times
 *     average       iteration; job* and rank* of the accepted jobs; bf16
 *       averaged    seconds, stalled
 *     drain
 *       drained
 *     combine
 *       combined
 *     sum           job*
 *       summed      job, sums
 *
 * `train` lists the parts of jobs to run (job_runner.c), and those of the next iteration for
 * reading ahead. Each part has an answer, whose times are startup, input, compute and transfer.
 * Rank 0 sends `saved` at any time, with the first stage that is not on the disk.
 *
 * A star marks a field that repeats. */
#ifndef HERD_STEPS_TRAIN_PROTOCOL_H
#define HERD_STEPS_TRAIN_PROTOCOL_H

#include "os/message.h"

#endif
