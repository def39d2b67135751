#include "program/fuse.h"

#include "program/dataflow.h"
#include "program/fuse_rows.h"
#include "program/fuse_spliced.h"
#include "program/mix.h"

/* gemm, then ReLU of just that product. */
static void rectify_product(herd_dataflow *dataflow, int at) {
    const herd_activate_op *relu = herd_dataflow_args(dataflow, at, HERD_OP_activate);
    if (!relu || relu->f != HERD_RELU)
        return;
    herd_view product = herd_mix_plain(&relu->x);
    int source = herd_dataflow_source(dataflow, at, product);
    const herd_gemm_op *gemm = herd_dataflow_args(dataflow, source, HERD_OP_gemm);
    if (!gemm || gemm->c.type != relu->y.type || !herd_is_aligned(relu->y, relu->y.type) ||
        herd_dataflow_readers(dataflow, source, product) != 1 ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return;
    herd_gemm_op fused = *gemm;
    fused.c = relu->y;
    fused.rectify = true;
    if (herd_views_overlap(fused.c, fused.a) || herd_views_overlap(fused.c, fused.b))
        return;
    herd_dataflow_replace(dataflow, at, HERD_OP_gemm, &fused, source);
    herd_dataflow_remove(dataflow, source);
}

/* The scale_cols that wrote a view, if so many ops read that and it can be done as late as `at`. */
static const herd_scale_cols_op *scaling_of(const herd_dataflow *dataflow, int at, herd_view view,
                                            int readers, int *source) {
    *source = herd_dataflow_source(dataflow, at, view);
    const herd_scale_cols_op *op = herd_dataflow_args(dataflow, *source, HERD_OP_scale_cols);
    bool fits = op && !op->add.count && herd_dataflow_readers(dataflow, *source, view) == readers;
    return fits && herd_dataflow_can_delay(dataflow, *source, at) ? op : NULL;
}

static bool only_masks(const herd_scale_cols_op *op) {
    return op && op->mask.v && !op->scale.v && !op->offset.v && !op->add.count;
}

/* scale_cols, then a mask: BatchNorm and dropout. */
static void mask_scaling(herd_dataflow *dataflow, int at) {
    const herd_scale_cols_op *mask = herd_dataflow_args(dataflow, at, HERD_OP_scale_cols);
    int source;
    const herd_scale_cols_op *scaling =
        only_masks(mask) ? scaling_of(dataflow, at, herd_mix_plain(&mask->x), 1, &source) : NULL;
    if (!scaling || scaling->mask.v)
        return;
    herd_scale_cols_op fused = *scaling;
    fused.y = mask->y;
    fused.mask = mask->mask;
    herd_dataflow_replace(dataflow, at, HERD_OP_scale_cols, &fused, source);
    herd_dataflow_remove(dataflow, source);
}

/* scale_cols, then a sum with other terms: a bypass. */
static void add_to_scaling(herd_dataflow *dataflow, int at) {
    const herd_gather_op *sum = herd_dataflow_args(dataflow, at, HERD_OP_gather);
    for (int i = 0; sum && i < sum->x.count; i++) {
        herd_mix one = sum->x, rest = sum->x;
        one.count = 1;
        one.terms[0] = sum->x.terms[i];
        rest.terms[i] = rest.terms[--rest.count];
        herd_view term = herd_mix_plain(&one);
        int source;
        const herd_scale_cols_op *scaling = scaling_of(dataflow, at, term, 1, &source);
        for (int k = 0; k < rest.count; k++)
            if (herd_views_overlap(rest.terms[k].src, term))
                scaling = NULL;
        if (!scaling)
            continue;
        herd_scale_cols_op fused = *scaling;
        fused.y = sum->y;
        fused.add = rest;
        herd_dataflow_replace(dataflow, at, HERD_OP_scale_cols, &fused, source);
        herd_dataflow_remove(dataflow, source);
        return;
    }
}

/* A mask, then both backward ops of a BatchNorm. */
static void mask_batch_derivative(herd_dataflow *dataflow, int at) {
    const herd_batch_norm_back_op *back = herd_dataflow_args(dataflow, at, HERD_OP_batch_norm_back);
    if (!back || back->in.mask.v)
        return;
    int source, first = herd_dataflow_source(dataflow, at, back->means);
    herd_view dy = herd_mix_plain(&back->in.dy);
    const herd_batch_slopes_op *slopes = herd_dataflow_args(dataflow, first, HERD_OP_batch_slopes);
    const herd_scale_cols_op *mask =
        slopes && first + 1 == at ? scaling_of(dataflow, first, dy, 2, &source) : NULL;
    if (!only_masks(mask) || !herd_same_view(herd_mix_plain(&slopes->in.dy), dy))
        return;
    herd_batch_slopes_op fused_slopes = *slopes;
    herd_batch_norm_back_op fused_back = *back;
    fused_slopes.in.dy = fused_back.in.dy = mask->x;
    fused_slopes.in.mask = fused_back.in.mask = mask->mask;
    herd_dataflow_replace(dataflow, first, HERD_OP_batch_slopes, &fused_slopes, first);
    herd_dataflow_replace(dataflow, at, HERD_OP_batch_norm_back, &fused_back, at);
    herd_dataflow_remove(dataflow, source);
}

/* The width of the blocks of a BatchNorm whose backward pass has just written dy, or else dy's. A
 * self-repair mask may lie between the two ops. */
static int block_of(const herd_dataflow *dataflow, int at, herd_view dy) {
    for (int before = at - 2; before < at; before++) {
        const herd_batch_norm_back_op *back =
            herd_dataflow_args(dataflow, before, HERD_OP_batch_norm_back);
        if (back && back->dx.v == dy.v && back->dx.cols % 4 == 0 && !back->in.mask.v)
            return back->dx.cols;
    }
    return dy.cols;
}

/* Gives a BatchNorm's inputs the rows of x, which are several of its blocks. */
static bool join_blocks(herd_batch_inputs *in, herd_view x) {
    herd_view dy = herd_mix_plain(&in->dy);
    if (!dy.v || dy.stride != dy.cols)
        return false;
    dy.rows = x.rows;
    dy.cols = dy.stride = x.cols;
    in->x = herd_mix_of(x);
    in->dy = herd_mix_of(dy);
    return true;
}

/* batch_norm_back, then the backward pass of the ReLU that feeds it, and that one's statistics. */
static void rectify_batch_derivative(herd_dataflow *dataflow, int at) {
    const herd_activate_back_op *relu = herd_dataflow_args(dataflow, at, HERD_OP_activate_back);
    if (!relu || relu->f != HERD_RELU)
        return;
    herd_view dy = herd_mix_plain(&relu->dy);
    int block = block_of(dataflow, at, dy);
    int source = herd_dataflow_source(dataflow, at, herd_with_width(dy, block));
    const herd_batch_norm_back_op *back =
        herd_dataflow_args(dataflow, source, HERD_OP_batch_norm_back);
    const herd_square_stats_op *squares =
        herd_dataflow_args(dataflow, at + 1, HERD_OP_square_stats);
    if (!back || back->rectified || !squares || !herd_same_view(herd_mix_plain(&squares->dy), dy) ||
        !herd_same_view(herd_mix_plain(&back->in.x), herd_with_width(relu->y, block)) ||
        herd_dataflow_readers(dataflow, source, dy) != 2 ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return;
    herd_batch_norm_back_op fused = {.dx = relu->dx,
                                     .means = back->means,
                                     .in = back->in,
                                     .rectified = true,
                                     .repair_sign = relu->repair_sign,
                                     .stats = squares->stats,
                                     .rng_key = squares->rng_key,
                                     .repair = relu->repair,
                                     .chance = squares->chance};
    if (block != dy.cols && (!herd_mix_plain(&back->in.x).v || !join_blocks(&fused.in, relu->y)))
        return;
    herd_dataflow_replace(dataflow, at, HERD_OP_batch_norm_back, &fused, source);
    herd_dataflow_remove(dataflow, source);
    herd_dataflow_remove(dataflow, at + 1);
}

/* A ReLU's value_stats, then the moments of the BatchNorm that reads it. */
static void sample_with_moments(herd_dataflow *dataflow, int at) {
    const herd_batch_moments_op *moments = herd_dataflow_args(dataflow, at, HERD_OP_batch_moments);
    const herd_value_stats_op *values = herd_dataflow_args(dataflow, at - 1, HERD_OP_value_stats);
    if (!moments || !values || values->f != HERD_RELU || !herd_mix_plain(&values->y).v ||
        !herd_same_view(herd_mix_plain(&values->y), herd_mix_plain(&moments->x)))
        return;
    herd_batch_moments_op fused = *moments;
    fused.relu_stats = values->stats;
    fused.rng_key = values->rng_key;
    fused.chance = values->chance;
    herd_dataflow_replace(dataflow, at, HERD_OP_batch_moments, &fused, at);
    herd_dataflow_remove(dataflow, at - 1);
}

/* A sum of derivatives, then the first backward op of a BatchNorm: a bypass. */
static void sum_with_slopes(herd_dataflow *dataflow, int at) {
    const herd_batch_slopes_op *slopes = herd_dataflow_args(dataflow, at, HERD_OP_batch_slopes);
    if (!slopes)
        return;
    int source = herd_dataflow_source(dataflow, at, herd_mix_plain(&slopes->in.dy));
    const herd_gather_op *sum = herd_dataflow_args(dataflow, source, HERD_OP_gather);
    for (int i = 0; sum && i < sum->x.count; i++)
        if (sum->x.terms[i].map) /* A gather has more threads to hide a map's latency. */
            return;
    if (!sum || !herd_dataflow_can_delay(dataflow, source, at))
        return;
    herd_batch_slopes_op fused = *slopes;
    fused.in.dy = sum->x;
    fused.dy_copy = sum->y;
    herd_dataflow_replace(dataflow, at, HERD_OP_batch_slopes, &fused, at);
    herd_dataflow_remove(dataflow, source);
}

/* normalize_back, then the backward pass of the ReLU that feeds it. */
static void rectify_row_derivative(herd_dataflow *dataflow, int at) {
    const herd_activate_back_op *relu = herd_dataflow_args(dataflow, at, HERD_OP_activate_back);
    if (!relu || relu->f != HERD_RELU || !relu->repair_sign.v)
        return;
    int source = herd_dataflow_source(dataflow, at, herd_mix_plain(&relu->dy));
    const herd_normalize_back_op *back =
        herd_dataflow_args(dataflow, source, HERD_OP_normalize_back);
    if (!back || back->relu_dx.v || !herd_same_view(herd_mix_plain(&back->x), relu->y) ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return;
    herd_normalize_back_op fused = *back;
    fused.relu_dx = relu->dx;
    fused.repair_sign = relu->repair_sign;
    fused.repair = relu->repair;
    herd_dataflow_replace(dataflow, at, HERD_OP_normalize_back, &fused, source);
    herd_dataflow_remove(dataflow, source);
}

/* Whether some terms read the view, and row r of each reads only its row r. */
static bool reads_row_by_row(const herd_mix *mix, herd_view view) {
    bool reads = false;
    for (const herd_term *term = mix->terms; term < mix->terms + mix->count; term++) {
        if (!herd_views_overlap(term->src, view))
            continue;
        if (term->map || term->row || term->src.stride != view.stride ||
            !herd_views_overlap(herd_rows(term->src, 0, 1), herd_rows(view, 0, 1)))
            return false;
        reads = true;
    }
    return reads && mix->rows == view.rows;
}

/* truncate, then a sum with the derivatives from outside the recurrence. */
static void sum_after_truncation(herd_dataflow *dataflow, int at) {
    const herd_gather_op *sum = herd_dataflow_args(dataflow, at, HERD_OP_gather);
    const herd_truncate_op *truncate = herd_dataflow_args(dataflow, at - 1, HERD_OP_truncate);
    if (!sum || !truncate || truncate->then.y.v || !reads_row_by_row(&sum->x, truncate->dx))
        return;
    herd_truncate_op fused = *truncate;
    fused.then = *sum;
    herd_dataflow_replace(dataflow, at, HERD_OP_truncate, &fused, at - 1);
    herd_dataflow_remove(dataflow, at - 1);
}

/* ng_shrink, then a gradient with its factor. That can undo the loss scale too, which saves the
 * kernel that would multiply the two. */
static void unscale_in_factor(herd_dataflow *dataflow, int at) {
    const herd_gemm_op *gemm = herd_dataflow_args(dataflow, at, HERD_OP_gemm);
    if (!gemm || !gemm->b.loss_scale || gemm->c.loss_scale)
        return;
    int source = herd_dataflow_source(dataflow, at, gemm->factor);
    const herd_ng_shrink_op *shrink = herd_dataflow_args(dataflow, source, HERD_OP_ng_shrink);
    if (!shrink || shrink->unit.v || herd_dataflow_readers(dataflow, source, gemm->factor) != 1)
        return;
    herd_ng_shrink_op fused_shrink = *shrink;
    herd_gemm_op fused_gemm = *gemm;
    fused_shrink.unit =
        (herd_view){.v = &gemm->b.loss_scale->inverse, .rows = 1, .cols = 1, .stride = 1};
    fused_gemm.b.loss_scale = NULL;
    herd_dataflow_replace(dataflow, source, HERD_OP_ng_shrink, &fused_shrink, source);
    herd_dataflow_replace(dataflow, at, HERD_OP_gemm, &fused_gemm, at);
}

/* A stable sort. There are few stages. */
static void sort_by_stage(herd_program *p) {
    int lowest = 0, highest = 0, count = 0;
    HERD_EACH (op, p->ops) {
        lowest = HERD_MIN(lowest, op->stage);
        highest = HERD_MAX(highest, op->stage);
    }
    herd_op *ops = herd_memdup(p->cx, p->ops.v, p->ops.n * sizeof *ops);
    for (int stage = lowest; stage <= highest; stage++)
        for (int i = 0; i < p->ops.n; i++)
            if (ops[i].stage == stage)
                p->ops.v[count++] = ops[i];
    herd_release(ops);
}

void herd_fuse(herd_program *p) {
    static void (*const patterns[])(herd_dataflow *, int) = {rectify_product,
                                                             herd_rectify_spliced,
                                                             mask_scaling,
                                                             add_to_scaling,
                                                             mask_batch_derivative,
                                                             rectify_batch_derivative,
                                                             sample_with_moments,
                                                             herd_moments_with_spliced,
                                                             herd_splice_derivative,
                                                             herd_slopes_with_spliced,
                                                             sum_with_slopes,
                                                             rectify_row_derivative,
                                                             sum_after_truncation,
                                                             herd_fuse_normalize_and_splice,
                                                             herd_fuse_cross_entropy,
                                                             unscale_in_factor};
    herd_dataflow *dataflow = herd_dataflow_new(p);
    for (int i = 0; i < HERD_LEN(patterns); i++)
        for (int at = 0; at < p->ops.n; at++)
            patterns[i](dataflow, at);
    herd_dataflow_finish(dataflow);
    sort_by_stage(p);
}
