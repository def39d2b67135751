#include "infer/lda_stats.h"

#include <math.h>

#include "egs/batch.h"
#include "infer/labels.h"
#include "io/matrix.h"
#include "model/host_math.h"
#include "ops/cpu/cpu.h"

enum { BLOCK_ROWS = 256 };

/* Adds up weighted outer products, a block of vectors at a time. */
typedef struct {
    const herd_blas *blas;
    herd_dmat total;    /* Only the lower triangle is filled. */
    herd_dmat block[2]; /* Vectors times the root of their weights' size, by the weights' sign. */
    int filled[2];
} scatter;

static void flush(scatter *s, int negative) {
    int dim = s->total.cols;
    s->blas->cblas_dsyrk(CblasRowMajor, CblasLower, CblasTrans, dim, s->filled[negative],
                         negative ? -1 : 1, s->block[negative].v, dim, 1, s->total.v, dim);
    s->filled[negative] = 0;
}

HERD_VECTORISED static void add_outer(scatter *s, const double *x, double weight) {
    int negative = weight < 0;
    double root = sqrt(fabs(weight));
    herd_dvec row = herd_dmat_row(s->block[negative], s->filled[negative]++);
    HERD_EACH_COL (i, row.n)
        row.v[i] = root * x[i];
    if (s->filled[negative] == BLOCK_ROWS)
        flush(s, negative);
}

typedef struct {
    herd_ctx *cx;
    herd_lda_stats stats;
    scatter scatter;
    herd_dvec row;
    herd_outputs *outputs;
    herd_rng rng;
    float prune;
} accumulator;

static void prune(accumulator *a, herd_labels *labels) {
    int kept = 0;
    HERD_EACH (label, *labels) {
        float size = fabsf(label->weight);
        if (size < a->prune)
            size = herd_random_uniform(&a->rng) * a->prune < size ? a->prune : 0;
        label->weight = copysignf(size, label->weight);
        if (size != 0)
            labels->v[kept++] = *label;
    }
    labels->n = kept;
}

HERD_VECTORISED static void add_label(accumulator *a, const float *x, herd_label label) {
    herd_dvec sum = herd_dmat_row(a->stats.sums, label.label);
    double *row = a->row.v;
    HERD_EACH_COL (i, sum.n) {
        row[i] = x[i];
        sum.v[i] += label.weight * row[i];
    }
    a->stats.counts.v[label.label] += label.weight;
    a->stats.weight += label.weight;
    add_outer(&a->scatter, row, label.weight);
}

static void add_example(accumulator *a, herd_ctx *scratch, const herd_eg *eg,
                        const herd_batch *batch) {
    int io_index = herd_outputs_io(a->outputs, batch);
    if (io_index < 0)
        return;
    int classes = batch->io[io_index].cols;
    if (!a->stats.examples++) {
        a->stats.counts = herd_dvec_new(a->cx, classes);
        a->stats.sums = herd_dmat_new(a->cx, classes, a->row.n);
    }
    if (classes != a->stats.counts.n)
        herd_fail(a->cx, "example %s has %d classes, but earlier ones have %d", batch->key, classes,
                  a->stats.counts.n);
    if (herd_error(a->cx))
        return;
    herd_labels labels = herd_labels_of(scratch, eg, batch, io_index);
    prune(a, &labels);
    herd_mat y = labels.n ? herd_outputs_of(a->outputs, batch) : (herd_mat){0};
    for (int i = 0; i < labels.n && y.v; i++)
        add_label(a, herd_at(y, labels.v[i].row, 0), labels.v[i]);
}

static void finish(accumulator *a) {
    herd_lda_stats *stats = &a->stats;
    for (int c = 0; c < stats->counts.n; c++)
        if (stats->counts.v[c] != 0)
            add_outer(&a->scatter, herd_dmat_row(stats->sums, c).v, -1 / stats->counts.v[c]);
    flush(&a->scatter, 0);
    flush(&a->scatter, 1);
    stats->within = a->scatter.total;
    for (int r = 0; r < stats->within.rows; r++)
        for (int c = 0; c <= r; c++) {
            double value = herd_dmat_row(stats->within, c).v[r] =
                herd_dmat_row(stats->within, r).v[c];
            if (!isfinite(value))
                herd_fail(a->cx, "the statistics are not finite");
        }
}

herd_lda_stats herd_lda_accumulate(herd_ctx *cx, herd_dev *dev, herd_nnet *net, herd_filter *egs,
                                   herd_lda_settings settings) {
    if (!(settings.prune >= 0))
        herd_fail(cx, "--rand-prune is %g, but must be at least 0", settings.prune);
    accumulator a = {.cx = cx,
                     .outputs = herd_outputs_new(cx, dev, net, "output"),
                     .rng = herd_rng_new(settings.seed),
                     .prune = settings.prune};
    int dim = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output");
    a.row = herd_dvec_new(cx, dim);
    a.scatter =
        (scatter){.blas = herd_blas_load(cx),
                  .total = herd_dmat_new(cx, dim, dim),
                  .block = {herd_dmat_new(cx, BLOCK_ROWS, dim), herd_dmat_new(cx, BLOCK_ROWS, dim)},
                  .filled = {0}};
    if (herd_error(cx))
        return (herd_lda_stats){0};
    herd_engine_name_sources(herd_outputs_engine(a.outputs), settings.model, egs->name);
    herd_thread_pool *thread_pool = herd_thread_pool_new(cx, 0);
    /* The labels of chain examples may lie in their joined supervision. */
    herd_eg *(*next)(herd_filter *) =
        egs->kind == HERD_FRAME_EGS ? herd_egs_next_unjoined : herd_egs_next;
    for (herd_eg *eg; (eg = next(egs)); herd_eg_return(eg)) {
        herd_ctx *scratch = herd_ctx_new(cx);
        const herd_batch *batch = herd_batch_of(cx, eg, thread_pool);
        if (batch)
            add_example(&a, scratch, eg, batch);
        herd_ctx_free(scratch);
    }
    if (a.stats.weight == 0)
        herd_fail(cx, "%s: there are no labelled frames", egs->name);
    if (!herd_error(cx)) {
        finish(&a);
        herd_blame(cx, "%s", egs->name);
    }
    return herd_error(cx) ? (herd_lda_stats){0} : a.stats;
}

void herd_write_lda_stats(herd_out *out, const herd_lda_stats *stats) {
    herd_ctx *scratch = herd_ctx_new(out->cx);
    herd_dmat sums = stats->sums;
    herd_write_text(out, "<LDAACCS> <VECSIZE> ");
    herd_write_int(out, sums.cols);
    herd_write_token(out, "<NUMCLASSES>");
    herd_write_int(out, sums.rows);
    herd_write_token(out, "<ZERO_ACCS>");
    herd_write_vec(out, (herd_vec){herd_narrowed(scratch, stats->counts), sums.rows});
    herd_write_token(out, "<FIRST_ACCS>");
    herd_write_mat(out, (herd_mat){.v = herd_narrowed(scratch, herd_dmat_flat(sums)),
                                   .rows = sums.rows,
                                   .cols = sums.cols,
                                   .stride = sums.cols});
    herd_write_token(out, "<SECOND_ACCS>");
    herd_write_symmetric(out, stats->within, false);
    herd_write_token(out, "</LDAACCS>");
    herd_ctx_free(scratch);
}
