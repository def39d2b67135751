#include "egs/make.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_IO = 3, MAX_CONTEXT = 1000000 };

typedef struct {
    herd_ctx *cx;
    const herd_eg_format *format;
    const herd_labelled_utterance *utterance;
    herd_chunks chunks;
    int index; /* Of the example's chunk. */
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

/* As in Kaldi, the i-vector is that of a random frame. The range starts at the example's first
 * frame and is as long as the whole utterance; frames past the end stand for the last. */
static void add_ivector(maker *m, int first_frame, herd_rng *rng) {
    const herd_general_matrix *all = m->utterance->ivectors;
    int frame = first_frame + herd_random_below(rng, m->utterance->features.rows);
    int row = HERD_MIN(HERD_MAX(frame / m->format->ivector_period, 0), all->rows - 1);
    add_io(m, "ivector", herd_general_matrix_pick(m->cx, &m->eg->bulk, all, &row, 1), 0, 1);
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

/* How many chunks hold a subsampled frame of the example's. They are neighbours, since the starts
 * and the ends of chunks both ascend. */
static int chunks_with(const maker *m, int frame) {
    const herd_chunk *v = m->chunks.v;
    int time = frame * m->format->subsampling, low = m->index, high = m->index + 1;
    while (low > 0 && v[low - 1].first + v[low - 1].frames > time)
        low--;
    while (high < m->chunks.n && v[high].first <= time)
        high++;
    return high - low;
}

static void add_label(maker *m, int frame, herd_entry entry, entry_list *entries) {
    entry.value *= (float)(1.0 / chunks_with(m, frame));
    if (entry.col >= 0 && entry.col < m->format->classes)
        HERD_ARENA_ADD(m->cx, &m->eg->bulk, *entries, entry);
    else
        herd_fail(m->cx, "frame %d of the utterance %s has the label %d, but --num-pdfs=%d", frame,
                  m->utterance->key, entry.col, m->format->classes);
}

static void add_labels_of_frame(maker *m, int frame, entry_list *entries) {
    const herd_posterior *labels = m->utterance->labels;
    int begin = entries->n;
    for (int i = labels->starts[frame]; i < labels->starts[frame + 1]; i++)
        add_label(m, frame, ((const herd_entry *)labels->data)[i], entries);
    tidy_row(entries, begin);
}

static herd_general_matrix chunk_labels(maker *m, int first, int count) {
    int *starts = HERD_ARENA_NEW(m->cx, &m->eg->bulk, int, (size_t)count + 1);
    if (!starts)
        return (herd_general_matrix){0};
    entry_list entries = {HERD_ARENA_NEW(m->cx, &m->eg->bulk, herd_entry, count), 0, count};
    if (!entries.v)
        return (herd_general_matrix){0};
    starts[0] = 0;
    const herd_labelled_utterance *u = m->utterance;
    for (int i = 0, t = first; i < count; i++, t++) {
        if (t < u->alignment.n)
            add_label(m, t, (herd_entry){u->alignment.v[t], 1}, &entries);
        else if (u->labels && t < u->labels->rows)
            add_labels_of_frame(m, t, &entries);
        starts[i + 1] = entries.n;
    }
    return (herd_general_matrix){.format = HERD_SPARSE,
                                 .rows = count,
                                 .cols = m->format->classes,
                                 .data = entries.v,
                                 .starts = starts};
}

static herd_general_matrix chunk_targets(maker *m, int first, int count) {
    return herd_general_matrix_rows(m->cx, &m->eg->bulk, m->utterance->targets, first, count);
}

static void add_all_io(maker *m, herd_chunk chunk, int left, int right, herd_rng *rng) {
    const herd_labelled_utterance *u = m->utterance;
    int step = m->format->subsampling;
    add_io(m, "input",
           herd_general_matrix_rows(m->cx, &m->eg->bulk, &u->features, chunk.first - left,
                                    left + chunk.frames + right),
           -left, 1);
    if (u->ivectors)
        add_ivector(m, chunk.first - left, rng);
    if (u->labels || u->alignment.v || u->targets)
        add_io(
            m, "output",
            (u->targets ? chunk_targets : chunk_labels)(m, chunk.first / step, chunk.frames / step),
            0, step);
    if (m->format->compress && !herd_error(m->cx))
        herd_eg_compress(m->cx, m->eg);
}

/* UTTERANCE-FIRST. It is spelt out here because printf would take a tenth of an example's time. */
static const char *chunk_key(maker *m, int first) {
    char digits[16], *end = digits + sizeof digits, *at = end;
    *--at = '\0';
    do
        *--at = (char)('0' + first % 10);
    while ((first /= 10));
    *--at = '-';
    size_t length = strlen(m->utterance->key);
    char *key = herd_arena_alloc(m->cx, &m->eg->arena, length + (end - at), 1);
    if (key)
        memcpy(mempcpy(key, m->utterance->key, length), at, end - at);
    return key ? key : "";
}

void herd_check_contexts(herd_ctx *cx, const herd_eg_format *format) {
    int widest = HERD_MAX(HERD_MAX(format->left, format->right),
                          HERD_MAX(format->left_initial, format->right_final));
    if (HERD_MIN(format->left, format->right) < 0 || widest > MAX_CONTEXT)
        herd_fail(cx, "a context must be from 0 to %d frames", MAX_CONTEXT);
}

void herd_make_eg(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                  const herd_labelled_utterance *utterance, herd_chunks chunks, int index,
                  herd_rng *rng) {
    maker m = {.cx = cx,
               .format = format,
               .utterance = utterance,
               .chunks = chunks,
               .index = index,
               .eg = eg};
    eg->io.v = HERD_ARENA_NEW(cx, &eg->arena, herd_io, MOST_IO);
    eg->io.capacity = eg->io.v ? MOST_IO : 0;
    bool initial = index == 0 && format->left_initial >= 0;
    bool final = index == chunks.n - 1 && format->right_final >= 0;
    eg->key = chunk_key(&m, chunks.v[index].first);
    add_all_io(&m, chunks.v[index], initial ? format->left_initial : format->left,
               final ? format->right_final : format->right, rng);
}
