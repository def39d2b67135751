/* The messages between the driver of a run and its workers. distributed/coordinator.h carries them,
 * and has those for joining, forming a group and failing.
 *
 * The rendezvous file also has the run's command line (word*), first-jobs and last-jobs, and the
 * archives, multitask and frames of its examples. So no command or path ever crosses the network.
 *
 * The driver's orders, and a worker's answers:
 *     load       stage: that of the model to start from;        ready     transport; holds*: the
 *                list-cache; needs-card: even if the GPU                  archives in its PC's
 * cache is optional train      iteration, job*, ahead*: its jobs in the next  trained   for each
 * job: job, objective, frames, startup, input, compute, divergence average    iteration, job*,
 * rank*: the accepted jobs      averaged  seconds, stalled drain drained combine combined sum job*
 * summed    for each job: job, sums Rank 0 sends this at any time: saved      stage: the first that
 * is not on the disk
 *
 * A star marks a field that repeats. */
#ifndef HERD_STEPS_TRAIN_PROTOCOL_H
#define HERD_STEPS_TRAIN_PROTOCOL_H

#include "os/message.h"

#endif
