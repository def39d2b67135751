#include "egs/batch.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "egs/join.h"

/* A task of the thread pool decompresses this many values, in about 10 microseconds. */
enum { VALUES_PER_TASK = 16000 };

/* Where the rows of one io are. Every part of the minibatch has the same order of rows. */
typedef struct {
    herd_general_matrix *matrices; /* One for each part. */
    int *rows;   /* Frame f of a part's sequence n is its row rows[n * frames + f]. */
    int *wanted; /* Scratch space of the same size. */
} layout;

struct herd_batch_rows {
    int part_sequences;
    layout *layouts; /* One for each io. */
    herd_thread_pool *thread_pool;
};

/* The example that is being described. */
typedef struct {
    herd_ctx *cx;
    herd_eg *eg;
    herd_eg **parts;
    int part_count, part_sequences;
} view;

static int compare_ints(const void *a, const void *b) {
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

/* Fills `times` and `rows`. False unless each sequence has each of the first one's times once. */
static bool find_rows(const herd_indexes *indexes, int sequences, int *times, int *rows) {
    int frames = 0, row = 0, frame = 0;
    HERD_EACH_INDEX (index, *indexes) {
        if (index.n == 0)
            times[frames++] = index.t;
        rows[row++] = -1;
    }
    if ((int64_t)frames * sequences != indexes->rows)
        return false;
    qsort(times, frames, sizeof *times, compare_ints);
    row = 0;
    HERD_EACH_INDEX (index, *indexes) {
        const int *time = frame + 1 < frames && times[frame + 1] == index.t
                              ? times + frame + 1
                              : bsearch(&index.t, times, frames, sizeof *times, compare_ints);
        if (!time || index.n >= sequences || (time > times && time[-1] == *time))
            return false;
        frame = (int)(time - times);
        if (rows[index.n * frames + frame] >= 0)
            return false;
        rows[index.n * frames + frame] = row++;
    }
    return true;
}

static const herd_chain *chain_of(view *v, int position) {
    herd_supervision s = v->eg->parts.n ? herd_gather_supervision(v->cx, v->eg, position)
                                        : *v->eg->io.v[position].supervision;
    HERD_EACH (fst, s.fsts)
        if (herd_fst_has_epsilons(fst))
            *fst = herd_fst_concat(v->cx, &v->eg->arena, fst, 1);
    herd_chain chain = {.weight = s.weight,
                        .generic = s.generic,
                        .count = s.fsts.n,
                        .fsts = s.fsts.v,
                        .deriv_weights = s.deriv_weights.n ? s.deriv_weights.v : NULL};
    return herd_arena_copy(v->cx, &v->eg->arena, &chain, sizeof chain);
}

/* Returns the number of sparse entries, or -1. */
static int list_matrices(view *v, int position, herd_general_matrix *matrices) {
    int64_t entries = 0;
    for (int i = 0; i < v->part_count; i++) {
        const herd_general_matrix *m = &v->parts[i]->io.v[position].matrix;
        matrices[i] = *m;
        entries = entries >= 0 && m->format == HERD_SPARSE ? entries + m->starts[m->rows] : -1;
    }
    if (entries > INT32_MAX)
        herd_fail(v->cx, "%s has too many sparse entries", v->eg->key);
    return (int)entries;
}

static herd_batch_io describe_io(view *v, int position, layout *place) {
    herd_ctx *cx = v->cx;
    const herd_io *io = &v->parts[0]->io.v[position];
    size_t rows = io->indexes.rows;
    int *times = HERD_ARENA_NEW(cx, &v->eg->arena, int, 3 * rows);
    herd_general_matrix *matrices =
        HERD_ARENA_NEW(cx, &v->eg->arena, herd_general_matrix, v->part_count);
    if (!times || !matrices)
        return (herd_batch_io){0};
    *place = (layout){matrices, times + rows, times + 2 * rows};
    HERD_EACH (run, io->indexes.runs)
        if (run->first.x)
            herd_fail(cx, "%s: '%s' uses the index x. " HERD_NO_X_INDEX, v->parts[0]->key,
                      io->name);
    if (!find_rows(&io->indexes, v->part_sequences, times, place->rows))
        herd_fail(cx,
                  "%s: '%s' does not have the same times, each once, in all %d "
                  "sequences. " HERD_USE_KALDI,
                  v->parts[0]->key, io->name, v->part_sequences);
    return (herd_batch_io){.name = io->name,
                           .frames = io->indexes.rows / v->part_sequences,
                           .times = times,
                           .cols = herd_io_cols(io),
                           .entries = list_matrices(v, position, matrices),
                           .chain = io->supervision ? chain_of(v, position) : NULL};
}

const herd_batch *herd_batch_of(herd_ctx *cx, herd_eg *eg, herd_thread_pool *thread_pool) {
    const herd_eg *first = eg->parts.n ? eg->parts.v[0] : eg;
    int count = first->io.n, sequences = herd_indexes_extent(&first->io.v->indexes).sequences;
    herd_batch *batch = HERD_ARENA_NEW(cx, &eg->arena, herd_batch, 1);
    struct herd_batch_rows *rows = HERD_ARENA_NEW(cx, &eg->arena, struct herd_batch_rows, 1);
    herd_batch_io *io = HERD_ARENA_NEW(cx, &eg->arena, herd_batch_io, count);
    layout *layouts = HERD_ARENA_NEW(cx, &eg->arena, layout, count);
    int *order = HERD_ARENA_NEW(cx, &eg->arena, int, count);
    if (herd_error(cx))
        return NULL;
    view v = {.cx = cx,
              .eg = eg,
              .parts = eg->parts.n ? eg->parts.v : &eg,
              .part_count = HERD_MAX(eg->parts.n, 1),
              .part_sequences = sequences};
    herd_merged_order(first, order);
    for (int i = 0; i < count && !herd_error(cx); i++)
        io[i] = describe_io(&v, eg->parts.n ? order[i] : i, &layouts[i]);
    if (herd_error(cx))
        return NULL;
    *rows = (struct herd_batch_rows){sequences, layouts, thread_pool};
    *batch = (herd_batch){.key = eg->key,
                          .sequences = v.part_count * sequences,
                          .count = count,
                          .io = io,
                          .rows = rows};
    return batch;
}

typedef struct {
    const herd_batch *batch;
    const layout *place;
    int frames, sequences_per_task;
    herd_mat out;
} expansion;

/* The matrix is unlikely to be in the processor's cache, since another thread read it long ago. */
static void prefetch(const herd_general_matrix *m) {
    if (herd_is_compressed(m))
        herd_prefetch(m->data, herd_general_matrix_size(m));
}

static void expand_sequences(void *arg, int task) {
    const expansion *e = arg;
    int sequences = e->batch->sequences, each = e->batch->rows->part_sequences;
    int first = task * e->sequences_per_task;
    for (int n = first; n < HERD_MIN(first + e->sequences_per_task, sequences); n++) {
        if (each == 1 && n + 1 < sequences)
            prefetch(&e->place->matrices[n + 1]);
        herd_mat rows = {.v = herd_at(e->out, n, 0),
                         .rows = e->frames,
                         .cols = e->out.cols,
                         .stride = e->out.stride * sequences};
        herd_decompress_rows(&e->place->matrices[n / each],
                             e->place->wanted + (ptrdiff_t)(n % each) * e->frames, rows);
    }
}

void herd_batch_dense(const herd_batch *batch, int io_index, const int *frames, int count,
                      herd_mat out) {
    const struct herd_batch_rows *rows = batch->rows;
    const layout *place = &rows->layouts[io_index];
    for (int n = 0; n < rows->part_sequences; n++)
        for (int i = 0; i < count; i++)
            place->wanted[n * count + i] = place->rows[n * batch->io[io_index].frames + frames[i]];
    int per_task = 1 + (int)(VALUES_PER_TASK / ((int64_t)count * out.cols + 1));
    expansion e = {.batch = batch,
                   .place = place,
                   .frames = count,
                   .sequences_per_task = per_task,
                   .out = out};
    herd_thread_pool_run(rows->thread_pool, expand_sequences, &e,
                         (batch->sequences + per_task - 1) / per_task);
}

void herd_batch_sparse(const herd_batch *batch, int io_index, int *starts, herd_entry *entries) {
    const struct herd_batch_rows *rows = batch->rows;
    const layout *place = &rows->layouts[io_index];
    int frames = batch->io[io_index].frames, count = 0;
    for (int frame = 0; frame < frames; frame++)
        for (int n = 0; n < batch->sequences; n++) {
            const herd_general_matrix *m = &place->matrices[n / rows->part_sequences];
            int row = place->rows[n % rows->part_sequences * frames + frame];
            *starts++ = count;
            for (int i = m->starts[row]; i < m->starts[row + 1]; i++)
                entries[count++] = ((const herd_entry *)m->data)[i];
        }
    *starts = count;
}
