/* Runs programs on a device without waiting for them. All share one arena. A program that comes
 * round again is recorded as a graph, and results are read a few steps late.
 *
 * Load each program once. For each step call begin, fill the inbox, and submit. Drain at the end.
 */
#ifndef HERD_PROGRAM_EXECUTOR_H
#define HERD_PROGRAM_EXECUTOR_H

#include "program/program.h"

typedef struct herd_executor herd_executor;
typedef struct herd_loaded herd_loaded;

typedef enum {
    HERD_RUN_RECORDED,
    HERD_RUN_IN_ORDER, /* One op after another. */
    HERD_RUN_SHUFFLED, /* In a random order that ops/order.h allows, to test it. */
    HERD_RUN_PROFILED, /* In order, timing each op. */
} herd_run_mode;

/* Called for each step, in order, once its results have arrived. */
typedef void herd_on_done(void *arg, int64_t tag, const void *outbox);

/* What one owner's ops of one kind take in an average step. Products are kept apart by shape. */
typedef struct {
    const char *owner;
    herd_op_id op;
    int rows, cols, depth; /* Of a product. */
    double seconds, flops, bytes, calls;
} herd_op_cost;

typedef struct {
    HERD_LIST(herd_op_cost) ops;
    double kernels; /* In the step's graph, or 0 on a device that records none. */
} herd_step_cost;

/* It keeps graphs with about `graph_kernels` in all: see program/graph_cache.h. */
herd_executor *herd_executor_new(herd_ctx *cx, herd_dev *dev, herd_run_mode mode,
                                 size_t graph_kernels);

/* Takes a finished program. The result lives in the program's context: drain the executor before
 * freeing that. */
herd_loaded *herd_executor_load(herd_executor *ex, herd_program *p);

/* The largest arena that it has or could get, leaving the device its reserve. */
size_t herd_executor_room(const herd_executor *ex);
size_t herd_executor_arena_size(const herd_executor *ex);
/* Waits for every step, and frees the arena. The next step gets a new, clean one. */
void herd_executor_release(herd_executor *ex);

/* The host's inbox for the next step, with the program's constants filled in. NULL on failure. */
void *herd_executor_begin(herd_executor *ex, herd_loaded *loaded);
/* Starts the step, running the ops whose conditions hold now. */
void herd_executor_submit(herd_executor *ex, herd_loaded *loaded, herd_on_done *done, void *arg,
                          int64_t tag);
/* Waits for every step. */
void herd_executor_drain(herd_executor *ex);

/* What HERD_RUN_PROFILED has measured. A GPU loads kernels as it meets them, so there a program
 * counts from its second run on. */
herd_step_cost herd_executor_costs(const herd_executor *ex);

#endif
