#include "program/fuse_rows.h"

#include "program/mix.h"

/* The rows of a normalize's input that a term reads normalised, or an absent view. */
static herd_view before_normalize(const herd_dataflow *dataflow, int at, herd_view rows,
                                  float *rms) {
    int source = herd_dataflow_writer(dataflow, at, rows);
    const herd_normalize_op *op = herd_dataflow_args(dataflow, source, HERD_OP_normalize);
    if (!op || (*rms != 0 && op->rms != *rms) || op->x.cols != rows.cols ||
        op->y.cols != rows.cols || op->y.stride != rows.stride ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return (herd_view){0};
    ptrdiff_t first = ((char *)rows.v - (char *)op->y.v) / herd_type_size(rows.type) / rows.stride;
    if (first < 0 || first + rows.rows > op->y.rows || herd_element(op->y, (int)first, 0) != rows.v)
        return (herd_view){0};
    *rms = op->rms;
    return herd_rows(herd_mix_plain(&op->x), (int)first, rows.rows);
}

void herd_fuse_normalize_and_splice(herd_dataflow *dataflow, int at) {
    const herd_gather_op *splice = herd_dataflow_args(dataflow, at, HERD_OP_gather);
    if (!splice)
        return;
    herd_normalize_terms_op fused = {splice->y, splice->x, 0};
    int col = 0, type = fused.y.type;
    for (herd_term *t = fused.x.terms; t < fused.x.terms + fused.x.count; t++) {
        if (t->col != col || t->rows != fused.x.rows || (!t->src.v && t->map))
            return;
        col += t->src.cols;
        if (!t->src.v)
            continue;
        t->src = before_normalize(dataflow, at, t->src, &fused.rms);
        if (!herd_has_whole_rows(t->src, type) || t->src.loss_scale ||
            herd_views_overlap(t->src, fused.y) ||
            !herd_has_whole_rows(herd_cols(fused.y, t->col, t->src.cols), type))
            return;
    }
    if (col == fused.y.cols && fused.rms != 0)
        herd_dataflow_replace(dataflow, at, HERD_OP_normalize_terms, &fused, at);
}

/* The position of the last score of y between two others, or -1. */
static int find_score(const herd_dataflow *dataflow, int after, int before, herd_view y) {
    for (int at = before - 1; at > after; at--) {
        const herd_score_op *score = herd_dataflow_args(dataflow, at, HERD_OP_score);
        if (score && herd_same_view(herd_mix_plain(&score->y), y))
            return at;
    }
    return -1;
}

void herd_fuse_cross_entropy(herd_dataflow *dataflow, int at) {
    const herd_log_softmax_back_op *back =
        herd_dataflow_args(dataflow, at, HERD_OP_log_softmax_back);
    int source = back ? herd_dataflow_source(dataflow, at, back->y) : -1;
    const herd_log_softmax_op *forward = herd_dataflow_args(dataflow, source, HERD_OP_log_softmax);
    if (!forward || herd_dataflow_readers(dataflow, source, back->y) != 2)
        return;
    int scoring = find_score(dataflow, source, at, back->y);
    const herd_score_op *score = herd_dataflow_args(dataflow, scoring, HERD_OP_score);
    if (!score || score->quadratic || score->dy.v)
        return;
    herd_cross_entropy_op fused = {.scores = score->scores,
                                   .dx = back->dx,
                                   .x = herd_mix_plain(&forward->x),
                                   .targets = herd_mix_plain(&back->dy)};
    if (!herd_same_view(herd_mix_plain(&score->targets), fused.targets) || fused.x.loss_scale ||
        !herd_has_whole_rows(fused.targets, HERD_F32) ||
        !herd_has_whole_rows(fused.x, fused.dx.type) ||
        !herd_has_whole_rows(fused.dx, fused.dx.type) ||
        herd_dataflow_writer(dataflow, at, fused.x) > source ||
        !herd_dataflow_can_delay(dataflow, scoring, at))
        return;
    herd_dataflow_replace(dataflow, at, HERD_OP_cross_entropy, &fused, at);
    herd_dataflow_remove(dataflow, scoring);
    herd_dataflow_remove(dataflow, source);
}
