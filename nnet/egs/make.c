#include "egs/make.h"

#include <stdlib.h>

typedef struct {
    herd_ctx *cx;
    const herd_eg_format *format;
    const herd_labelled_utterance *utterance;
    int *uses; /* For each subsampled frame, the number of chunks that hold it. */
    herd_eg *eg;
} maker;

typedef HERD_LIST(herd_entry) entry_list;

static void add_io(maker *m, const char *name, herd_general_matrix matrix, int first_time,
                   int step) {
    herd_io io = {.name = name, .matrix = matrix};
    herd_indexes_add(m->cx, &m->eg->arena, &io.indexes,
                     (herd_run){{0, first_time, 0}, matrix.rows, step});
    HERD_ARENA_ADD(m->cx, &m->eg->arena, m->eg->io, io);
}

/* Kaldi draws the frame from an utterance's length of frames, starting at the example's first. */
static void add_ivector(maker *m, int first_frame, herd_rng *rng) {
    const herd_mat *all = m->utterance->ivectors;
    int frame = first_frame + herd_random_below(rng, m->utterance->features.rows);
    int row = HERD_MIN(HERD_MAX(frame / m->format->ivector_period, 0), all->rows - 1);
    add_io(m, "ivector", herd_plain(herd_mat_block(*all, row, 1, 0, all->cols)), 0, 1);
}

static int by_column(const void *a, const void *b) {
    return ((const herd_entry *)a)->col - ((const herd_entry *)b)->col;
}

/* Sorts the entries from `begin` on, adds up those of one column and drops zeros. */
static void tidy_row(entry_list *entries, int begin) {
    herd_entry *v = entries->v;
    int end = entries->n;
    if (end - begin > 1)
        qsort(v + begin, end - begin, sizeof *v, by_column);
    entries->n = begin;
    for (int i = begin; i < end;) {
        herd_entry sum = v[i];
        while (++i < end && v[i].col == sum.col)
            sum.value += v[i].value;
        if (sum.value != 0)
            v[entries->n++] = sum;
    }
}

static void add_labels_of_frame(maker *m, int frame, entry_list *entries) {
    const herd_posterior *labels = m->utterance->labels;
    int begin = entries->n;
    for (int i = labels->starts[frame]; i < labels->starts[frame + 1]; i++) {
        herd_entry entry = ((const herd_entry *)labels->data)[i];
        entry.value *= (float)(1.0 / m->uses[frame]);
        if (entry.col >= 0 && entry.col < m->format->classes)
            HERD_ARENA_ADD(m->cx, &m->eg->bulk, *entries, entry);
        else
            herd_fail(m->cx, "frame %d of the utterance %s has the label %d, but --num-pdfs=%d",
                      frame, m->utterance->key, entry.col, m->format->classes);
    }
    tidy_row(entries, begin);
}

static herd_general_matrix chunk_labels(maker *m, int first, int count) {
    int *starts = HERD_ARENA_NEW(m->cx, &m->eg->bulk, int, (size_t)count + 1);
    if (!starts)
        return (herd_general_matrix){0};
    entry_list entries = {0};
    starts[0] = 0;
    for (int i = 0; i < count; i++) {
        if (first + i < m->utterance->labels->rows)
            add_labels_of_frame(m, first + i, &entries);
        starts[i + 1] = entries.n;
    }
    return (herd_general_matrix){HERD_SPARSE, count, m->format->classes, 0, 0, entries.v, starts};
}

static herd_general_matrix chunk_targets(maker *m, int first, int count) {
    const herd_mat *all = m->utterance->targets;
    herd_general_matrix whole = herd_plain(*all);
    return herd_general_matrix_rows(m->cx, &m->eg->bulk, &whole, first, count);
}

static void make_eg(maker *m, herd_chunk chunk, int left, int right, herd_rng *rng) {
    const herd_labelled_utterance *u = m->utterance;
    int step = m->format->subsampling;
    add_io(m, "input",
           herd_general_matrix_rows(m->cx, &m->eg->bulk, &u->features, chunk.first - left,
                                    left + chunk.frames + right),
           -left, 1);
    if (u->ivectors)
        add_ivector(m, chunk.first - left, rng);
    add_io(m, "output",
           (u->labels ? chunk_labels : chunk_targets)(m, chunk.first / step, chunk.frames / step),
           0, step);
    if (m->format->compress && !herd_error(m->cx))
        herd_eg_compress(m->cx, m->eg);
}

void herd_write_chunks(herd_ctx *cx, herd_writer *writer, const herd_eg_format *format,
                       const herd_labelled_utterance *utterance, herd_chunks chunks,
                       herd_rng *rng) {
    maker m = {herd_ctx_new(cx), format, utterance, NULL, NULL};
    herd_eg_pool *pool = herd_eg_pool_new(m.cx);
    int step = format->subsampling, end = 0;
    HERD_EACH (chunk, chunks)
        end = HERD_MAX(end, chunk->first + chunk->frames);
    m.uses = HERD_NEW(m.cx, int, end / step);
    HERD_EACH (chunk, chunks)
        for (int i = 0; i < chunk->frames / step; i++)
            m.uses[chunk->first / step + i]++;

    for (int i = 0; i < chunks.n && !herd_error(cx); i++) {
        bool initial = i == 0 && format->left_initial >= 0;
        bool final = i == chunks.n - 1 && format->right_final >= 0;
        m.eg = herd_eg_take(pool);
        m.eg->key = herd_format(m.cx, "%s-%d", utterance->key, chunks.v[i].first);
        make_eg(&m, chunks.v[i], initial ? format->left_initial : format->left,
                final ? format->right_final : format->right, rng);
        if (!herd_error(cx))
            herd_write_eg(herd_writer_add(writer, m.eg->key), m.eg);
        herd_eg_return(m.eg);
    }
    herd_ctx_free(m.cx);
}
