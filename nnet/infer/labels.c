#include "infer/labels.h"

#include <math.h>
#include <stdlib.h>

static herd_labels sparse_labels(herd_ctx *cx, const herd_batch *batch, int io_index) {
    const herd_batch_io *s = &batch->io[io_index];
    int rows = s->frames * batch->sequences, *starts = HERD_NEW(cx, int, rows + 1);
    herd_entry *entries = HERD_NEW(cx, herd_entry, s->entries);
    herd_batch_sparse(batch, io_index, starts, entries);
    herd_labels labels = {0};
    for (int row = 0; row < rows; row++)
        for (int i = starts[row]; i < starts[row + 1]; i++)
            *HERD_PUSH(cx, labels) = (herd_label){row, entries[i].col, entries[i].value};
    return labels;
}

static herd_labels dense_labels(herd_ctx *cx, const herd_batch *batch, int io_index) {
    const herd_batch_io *s = &batch->io[io_index];
    int *frames = HERD_NEW(cx, int, s->frames);
    for (int f = 0; f < s->frames; f++)
        frames[f] = f;
    herd_mat targets = herd_mat_new(cx, s->frames * batch->sequences, s->cols);
    if (targets.v)
        herd_batch_dense(batch, io_index, frames, s->frames, targets);
    herd_labels labels = {0};
    for (int row = 0; row < targets.rows; row++)
        for (int col = 0; col < targets.cols; col++)
            if (*herd_at(targets, row, col) != 0)
                *HERD_PUSH(cx, labels) = (herd_label){row, col, *herd_at(targets, row, col)};
    return labels;
}

/* Alignments and FSTs run through one sequence after another. */
static int row_of(int position, int frames, int sequences) {
    return position % frames * sequences + position / frames;
}

static herd_labels aligned_labels(herd_ctx *cx, herd_ints pdfs, const herd_batch_io *s,
                                  int sequences) {
    herd_labels labels = {0};
    if (pdfs.n != s->frames * sequences)
        herd_fail(cx, "'%s' has no alignment, as in end-to-end examples", s->name);
    for (int i = 0; i < pdfs.n && !herd_error(cx); i++) {
        if (pdfs.v[i] < 0 || pdfs.v[i] >= s->cols)
            herd_fail(cx, "'%s' is aligned to pdf %d of %d", s->name, pdfs.v[i], s->cols);
        *HERD_PUSH(cx, labels) = (herd_label){row_of(i, s->frames, sequences), pdfs.v[i], 1};
    }
    return labels;
}

static double log_add(double a, double b) {
    double high = fmax(a, b), low = fmin(a, b);
    return isinf(low) ? high : high + log1p(exp(low - high));
}

typedef struct {
    int position; /* The number of arcs that lead to it; -1 if none do. */
    double forward, backward;
} visit;

/* The log-probabilities of reaching each state and of finishing from it. */
static visit *forward_backward(herd_ctx *cx, const herd_fst *fst, int length) {
    visit *states = HERD_NEW(cx, visit, fst->states);
    for (int s = 0; s < fst->states; s++)
        states[s] = s == fst->start ? (visit){0} : (visit){-1, -INFINITY, 0};
    bool regular = true;
    for (int s = 0; s < fst->states; s++)
        for (int a = fst->first[s]; a < fst->first[s + 1] && states[s].position >= 0; a++) {
            visit *to = &states[fst->arcs[a].to];
            int position = states[s].position + 1;
            regular &= fst->arcs[a].to > s && position <= length &&
                       (to->position < 0 || to->position == position);
            to->position = position;
            to->forward = log_add(to->forward, states[s].forward - fst->arcs[a].cost);
        }
    for (int s = fst->states - 1; s >= 0; s--) {
        double total = states[s].position == length ? -fst->finals[s] : -INFINITY;
        for (int a = fst->first[s]; a < fst->first[s + 1]; a++)
            total = log_add(total, states[fst->arcs[a].to].backward - fst->arcs[a].cost);
        states[s].backward = total;
    }
    if (!regular || !fst->states || !isfinite(states[fst->start].backward))
        herd_fail(cx, "its FST is not a sorted set of paths of %d frames", length);
    return states;
}

static int by_place(const void *left, const void *right) {
    const herd_label *a = left, *b = right;
    return a->row != b->row ? a->row - b->row : a->label - b->label;
}

static herd_labels posterior_labels(herd_ctx *cx, const herd_fst *fst, int frames, int sequences) {
    const visit *states = forward_backward(cx, fst, frames * sequences);
    herd_labels arcs = {0}, labels = {0};
    for (int s = 0; s < fst->states && !herd_error(cx); s++)
        for (int a = fst->first[s]; a < fst->first[s + 1] && states[s].position >= 0; a++) {
            herd_arc arc = fst->arcs[a];
            double path = states[s].forward - arc.cost + states[arc.to].backward;
            *HERD_PUSH(cx, arcs) =
                (herd_label){row_of(states[s].position, frames, sequences), arc.label - 1,
                             (float)exp(path - states[fst->start].backward)};
        }
    if (arcs.n)
        qsort(arcs.v, arcs.n, sizeof(herd_label), by_place);
    HERD_EACH (arc, arcs) {
        if (labels.n && !by_place(arc, &labels.v[labels.n - 1]))
            labels.v[labels.n - 1].weight += arc->weight;
        else
            *HERD_PUSH(cx, labels) = *arc;
    }
    return labels;
}

herd_labels herd_labels_of(herd_ctx *cx, const herd_eg *eg, const herd_batch *batch, int io_index) {
    const herd_batch_io *s = &batch->io[io_index];
    herd_labels labels;
    if (!s->chain)
        labels = (s->entries < 0 ? dense_labels : sparse_labels)(cx, batch, io_index);
    else if (s->chain->generic)
        labels = aligned_labels(cx, herd_eg_find(eg, s->name)->supervision->alignment, s,
                                batch->sequences);
    else
        labels = posterior_labels(cx, s->chain->fsts, s->frames, batch->sequences);
    herd_blame(cx, "example %s", batch->key);
    return herd_error(cx) ? (herd_labels){0} : labels;
}
