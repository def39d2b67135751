/* What each row of a matrix in an example stands for: a sequence n, a time t and a spare x.
 *
 * They are kept as runs of evenly spaced times, so most matrices need one. Equal lists of indexes
 * have equal runs. */
#ifndef HERD_EGS_INDEXES_H
#define HERD_EGS_INDEXES_H

#include "base/arena.h"
#include "io/in.h"
#include "io/out.h"

/* The largest n and |t|. It is small enough that a sum of a few of them fits an int. */
enum { HERD_MAX_INDEX = 100000000 };

typedef struct {
    int n, t, x;
} herd_index;

typedef struct {
    herd_index first;
    int count, step; /* The step is 0 in a run of one. */
} herd_run;

typedef struct {
    HERD_LIST(herd_run) runs;
    int rows;
} herd_indexes;

/* Loops with `index` as each herd_index in turn. */
#define HERD_EACH_INDEX(index, indexes) \
    HERD_EACH (index##_run, (indexes).runs) \
        for (herd_index index = index##_run->first, index##_done = {0}; \
             index##_done.t < index##_run->count; index##_done.t++, index.t += index##_run->step)

/* Appends `count` indexes that start at `first` and are `step` apart in time. */
void herd_indexes_add(herd_ctx *cx, herd_arena *arena, herd_indexes *indexes, herd_run run);
void herd_indexes_shift(herd_ctx *cx, herd_indexes *indexes, int shift);

typedef struct {
    int first_t, last_t;
    int sequences; /* The largest n, plus 1. */
} herd_extent;

herd_extent herd_indexes_extent(const herd_indexes *indexes);

herd_indexes herd_read_indexes(herd_in *in, herd_arena *arena);
void herd_write_indexes(herd_out *out, const herd_indexes *indexes);

#endif
