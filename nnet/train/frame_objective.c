#include "train/frame_objective.h"

#include <limits.h>

typedef struct {
    const char *name;
    herd_dvec labelled, correct;
} class_counts;

typedef struct {
    herd_objective base;
    herd_ctx *cx;
    bool per_class;
    HERD_LIST(class_counts) outputs;
} frame_objective;

typedef struct {
    const herd_node *node;
    herd_view starts, entries; /* The targets, if they are sparse. */
    herd_view dense;           /* The targets, if they are dense. */
    int *frames;
    herd_view scores;
} planned_output;

/* Room for the entries of sparse targets, in few enough sizes that plans are reused. */
static int capacity(const herd_batch *batch, int io_index) {
    const herd_batch_io *s = &batch->io[io_index];
    int64_t room = HERD_MAX((int64_t)s->frames * batch->sequences, 1);
    while (room < s->entries)
        room *= 2;
    return s->entries < 0 ? -1 : (int)HERD_MIN(room, INT_MAX);
}

static void describe(herd_objective *self, const herd_batch *batch, int io_index, herd_ctx *cx,
                     herd_ints *key) {
    (void)self;
    if (batch->io[io_index].chain)
        herd_fail(cx, "these are chain examples, which need the nnet3-chain programs");
    *HERD_PUSH(cx, *key) = capacity(batch, io_index);
}

static void *plan(herd_objective *self, herd_program *p, herd_objective_io *io) {
    (void)self;
    herd_mix y = io->outputs[0].y;
    const herd_batch_io *s = &io->batch->io[io->io_index];
    planned_output *out = HERD_NEW(p->cx, planned_output, 1);
    herd_view targets;
    if (s->entries < 0) {
        targets = out->dense = herd_buffer_new(p, HERD_INBOX, HERD_F32, y.rows, y.cols);
        out->frames = HERD_NEW(p->cx, int, s->frames);
        for (int f = 0; f < s->frames; f++)
            out->frames[f] = f;
    } else {
        out->starts = herd_buffer_new(p, HERD_INBOX, HERD_I32, 1, y.rows + 1);
        out->entries =
            herd_buffer_new(p, HERD_INBOX, HERD_I32, capacity(io->batch, io->io_index), 2);
        targets = herd_scratch_of(p, HERD_F32, y.rows, y.cols);
        HERD_EMIT(p, expand, .y = targets, .starts = out->starts, .entries = out->entries);
    }
    out->node = io->outputs[0].node;
    out->scores =
        herd_buffer_new(p, HERD_OUTBOX, HERD_I32, y.rows, sizeof(herd_row_score) / sizeof(int));
    herd_view dy = {0};
    if (io->backward && out->node->quadratic)
        dy = herd_scratch(p, y.rows, y.cols);
    HERD_EMIT(p, score, .scores = out->scores, .dy = dy, .y = y, .targets = herd_mix_of(targets),
              .quadratic = out->node->quadratic);
    io->outputs[0].dy = out->node->quadratic ? dy : targets;
    return out;
}

static void pack(herd_objective *self, const herd_program *p, const void *planned, void *inbox,
                 const herd_batch *batch, int io_index) {
    (void)self;
    const planned_output *out = planned;
    if (out->dense.v)
        herd_batch_dense(batch, io_index, out->frames, batch->io[io_index].frames,
                         (herd_mat){.v = herd_program_host(p, inbox, out->dense),
                                    .rows = out->dense.rows,
                                    .cols = out->dense.cols,
                                    .stride = out->dense.stride});
    else
        herd_batch_sparse(batch, io_index, herd_program_host(p, inbox, out->starts),
                          herd_program_host(p, inbox, out->entries));
}

static class_counts *counts_for(frame_objective *o, const herd_node *node) {
    HERD_EACH (counts, o->outputs)
        if (!strcmp(counts->name, node->name))
            return counts;
    class_counts *counts = HERD_PUSH(o->cx, o->outputs);
    *counts = (class_counts){herd_strdup(o->cx, node->name), herd_dvec_new(o->cx, node->dim),
                             herd_dvec_new(o->cx, node->dim)};
    return counts;
}

static void collect(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores) {
    frame_objective *o = (frame_objective *)self;
    const planned_output *out = planned;
    const herd_row_score *rows = herd_program_host(p, outbox, out->scores);
    class_counts *counts = o->per_class ? counts_for(o, out->node) : NULL;
    herd_score score = {.name = out->node->name};
    for (const herd_row_score *row = rows; row < rows + out->scores.rows; row++) {
        double correct = row->label == row->guess ? row->weight : 0;
        score.objective += row->objective;
        score.labelled += row->weight;
        score.correct += correct;
        if (counts && row->label >= 0 && row->label < counts->correct.n) {
            counts->labelled.v[row->label] += row->weight;
            counts->correct.v[row->label] += correct;
        }
    }
    score.weight = out->node->quadratic ? out->scores.rows : score.labelled;
    herd_scores_add(p->cx, scores, score);
}

static void report(herd_objective *self) {
    frame_objective *o = (frame_objective *)self;
    HERD_EACH (counts, o->outputs) {
        herd_text text = herd_text_new(o->cx);
        double frames = 0;
        for (int c = 0; c < counts->correct.n; c++) {
            double labelled = counts->labelled.v[c];
            herd_text_printf(&text, "%g ", labelled != 0 ? counts->correct.v[c] / labelled : -1);
            frames += labelled;
        }
        HERD_LOG_TOTAL(
            "Overall per-dim accuracy vector for '%s' is  [ %s]\n per frame, over %g frames.",
            counts->name, text.v, frames);
    }
}

herd_objective *herd_frame_objective(herd_ctx *cx, bool per_class) {
    frame_objective *o = HERD_NEW(cx, frame_objective, 1);
    *o = (frame_objective){.base = {.describe = describe,
                                    .plan = plan,
                                    .pack = pack,
                                    .collect = collect,
                                    .report = report},
                           .cx = cx,
                           .per_class = per_class};
    return &o->base;
}
