#include "egs/indexes.h"

#include <limits.h>
#include <stdlib.h>

/* In binary an index is one byte, its distance in time from the one before, or else SPELLED_OUT and
 * three ints. */
enum { LARGEST_STEP = 124, SPELLED_OUT = 127 };

static int last_time(const herd_run *run) {
    return run->first.t + (run->count - 1) * run->step;
}

static bool within_limits(int n, int64_t t) {
    return n >= 0 && n <= HERD_MAX_INDEX && llabs(t) <= HERD_MAX_INDEX;
}

/* Moves as much of `run` as continues `last` into it. */
static void extend(herd_run *last, herd_run *run) {
    int step = run->first.t - last_time(last);
    if (last->first.n != run->first.n || last->first.x != run->first.x ||
        (last->count > 1 && last->step != step))
        return;
    int moved = run->step == step ? run->count : 1;
    last->step = step;
    last->count += moved;
    run->count -= moved;
    run->first.t += run->step;
}

void herd_indexes_add(herd_ctx *cx, herd_arena *arena, herd_indexes *indexes, herd_run run) {
    if (run.count <= 0)
        return;
    if (!within_limits(run.first.n, run.first.t) || run.count > INT_MAX - indexes->rows ||
        !within_limits(0, run.first.t + (int64_t)(run.count - 1) * run.step)) {
        herd_fail(cx, "the index n=%d t=%d is out of range", run.first.n, run.first.t);
        return;
    }
    indexes->rows += run.count;
    if (indexes->runs.n)
        extend(&indexes->runs.v[indexes->runs.n - 1], &run);
    run.step = run.count > 1 ? run.step : 0;
    if (run.count)
        HERD_ARENA_ADD(cx, arena, indexes->runs, run);
}

void herd_indexes_shift(herd_ctx *cx, herd_indexes *indexes, int shift) {
    HERD_EACH (run, indexes->runs) {
        if (within_limits(0, (int64_t)run->first.t + shift) &&
            within_limits(0, (int64_t)last_time(run) + shift))
            run->first.t += shift;
        else
            herd_fail(cx, "a shift of %d frames takes times out of range", shift);
    }
}

herd_extent herd_indexes_extent(const herd_indexes *indexes) {
    herd_extent extent = {INT_MAX, INT_MIN, 0};
    HERD_EACH (run, indexes->runs) {
        extent.first_t = HERD_MIN(extent.first_t, HERD_MIN(run->first.t, last_time(run)));
        extent.last_t = HERD_MAX(extent.last_t, HERD_MAX(run->first.t, last_time(run)));
        extent.sequences = HERD_MAX(extent.sequences, run->first.n + 1);
    }
    return extent;
}

static herd_run read_spelled_out(herd_in *in) {
    herd_run run = {.count = 1};
    run.first.n = herd_read_int(in);
    run.first.t = herd_read_int(in);
    run.first.x = herd_read_int(in);
    return run;
}

/* Takes up to `limit` equal bytes at once. */
static herd_run read_binary_run(herd_in *in, herd_index before, int limit) {
    const char *byte = herd_in_take(in, 1);
    int step = byte ? (signed char)*byte : 0;
    if (step == SPELLED_OUT)
        return read_spelled_out(in);
    if (abs(step) > LARGEST_STEP)
        herd_in_fail(in, "%d is not a step between indexes", step);
    const char *at = in->at, *end = at + HERD_MIN(in->end - at, limit - 1);
    while (at < end && (signed char)*at == step)
        at++;
    herd_run run = {{before.n, before.t + step, before.x}, 1 + (int)(at - in->at), step};
    in->at = at;
    return run;
}

herd_indexes herd_read_indexes(herd_in *in, herd_arena *arena) {
    herd_indexes indexes = {0};
    herd_index before = {0};
    herd_expect(in, "<I1V>");
    for (int rows = herd_read_count(in, "indexes"); indexes.rows < rows;) {
        if (!in->binary)
            herd_expect(in, "<I1>");
        herd_run run =
            in->binary ? read_binary_run(in, before, rows - indexes.rows) : read_spelled_out(in);
        if (!within_limits(run.first.n, run.first.t) ||
            !within_limits(0, run.first.t + (int64_t)(run.count - 1) * run.step))
            herd_in_fail(in, "the index n=%d t=%d is out of range", run.first.n, run.first.t);
        if (herd_error(in->cx))
            return (herd_indexes){0};
        herd_indexes_add(in->cx, arena, &indexes, run);
        before = (herd_index){run.first.n, last_time(&run), run.first.x};
    }
    return indexes;
}

void herd_write_indexes(herd_out *out, const herd_indexes *indexes) {
    herd_write_token(out, "<I1V>");
    herd_write_int(out, indexes->rows);
    herd_index before = {0};
    HERD_EACH_INDEX (index, *indexes) {
        int step = index.t - before.t;
        bool near = index.n == before.n && index.x == before.x && abs(step) <= LARGEST_STEP;
        before = index;
        char *byte = out->binary ? herd_out_room(out, 1) : NULL;
        if (byte)
            *byte = (char)(near ? step : SPELLED_OUT);
        if (out->binary && near)
            continue;
        if (!out->binary)
            herd_write_token(out, "<I1>");
        herd_write_int(out, index.n);
        herd_write_int(out, index.t);
        herd_write_int(out, index.x);
    }
}
