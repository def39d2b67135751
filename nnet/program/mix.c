#include "program/mix.h"

/* How far back herd_dense looks for a copy, which keeps long recurrences linear to plan. */
enum { RECENT_COPIES = 1024 };

herd_mix herd_mix_zero(int rows, int cols) {
    return (herd_mix){.rows = rows, .cols = cols, .sequences = 1};
}

herd_mix herd_mix_of(herd_view view) {
    return (herd_mix){.rows = view.rows,
                      .cols = view.cols,
                      .sequences = 1,
                      .count = 1,
                      .terms = {{.src = view, .rows = view.rows, .scale = 1}}};
}

herd_mix herd_mix_constant(int rows, int cols, float value) {
    return herd_mix_scaled(herd_mix_of((herd_view){.rows = rows, .cols = cols}), value);
}

herd_mix herd_mix_scaled(herd_mix mix, float scale) {
    for (int i = 0; i < mix.count; i++)
        mix.terms[i].scale *= scale;
    return mix;
}

herd_mix herd_mix_cols(herd_mix mix, int first, int count) {
    herd_mix part = {.rows = mix.rows, .cols = count, .sequences = mix.sequences};
    for (int i = 0; i < mix.count; i++) {
        herd_term term = mix.terms[i];
        int from = HERD_MAX(first, term.col),
            to = HERD_MIN(first + count, term.col + term.src.cols);
        if (from >= to)
            continue;
        term.src = herd_cols(term.src, from - term.col, to - from);
        term.src.cols = to - from;
        term.col = from - first;
        part.terms[part.count++] = term;
    }
    return part;
}

static herd_view stored(herd_program *p, herd_view y, herd_mix mix) {
    HERD_EMIT(p, gather, .y = y, .x = mix);
    return y;
}

void herd_mix_add(herd_program *p, herd_mix *mix, herd_term term) {
    if (mix->count == HERD_MAX_TERMS) {
        int first = mix->cols, end = 0;
        for (int i = 0; i < mix->count; i++) {
            first = HERD_MIN(first, mix->terms[i].col);
            end = HERD_MAX(end, mix->terms[i].col + mix->terms[i].src.cols);
        }
        herd_view sum = herd_scratch(p, mix->rows, end - first);
        stored(p, sum, herd_mix_cols(*mix, first, end - first));
        mix->terms[0] = (herd_term){.src = sum, .rows = sum.rows, .col = first, .scale = 1};
        mix->count = 1;
    }
    mix->terms[mix->count++] = term;
}

void herd_mix_place(herd_program *p, herd_mix *mix, herd_mix part, int row, int col) {
    mix->rows = HERD_MAX(mix->rows, row + part.rows);
    mix->cols = HERD_MAX(mix->cols, col + part.cols);
    mix->sequences = HERD_MAX(mix->sequences, part.sequences);
    for (int i = 0; i < part.count; i++) {
        herd_term term = part.terms[i];
        term.row += row;
        term.col += col;
        herd_mix_add(p, mix, term);
    }
}

herd_view herd_mix_plain(const herd_mix *mix) {
    const herd_term *term = mix->terms;
    bool plain = mix->count == 1 && !term->map && term->scale == 1 && term->rows == mix->rows &&
                 term->src.cols == mix->cols;
    return plain ? term->src : (herd_view){0};
}

bool herd_is_aligned(herd_view view, herd_type type) {
    int unit = 16 / herd_type_size(type);
    return view.v && view.type == type && (uintptr_t)view.v % 16 == 0 && view.stride % unit == 0 &&
           herd_round_up(view.cols, unit) <= view.cols + view.pad_cols;
}

static bool same_term(const herd_term *a, const herd_term *b) {
    return a->src.v == b->src.v && a->src.cols == b->src.cols && a->src.stride == b->src.stride &&
           a->map == b->map && a->row == b->row && a->rows == b->rows && a->col == b->col &&
           a->scale == b->scale;
}

static bool same_mix(const herd_mix *a, const herd_mix *b) {
    bool same = a->rows == b->rows && a->cols == b->cols && a->count == b->count;
    for (int i = 0; same && i < a->count; i++)
        same = same_term(&a->terms[i], &b->terms[i]);
    return same;
}

herd_view herd_dense_of(herd_program *p, herd_type type, herd_mix mix) {
    herd_view view = herd_mix_plain(&mix);
    if (herd_is_aligned(view, type))
        return view;
    for (int i = HERD_MAX(0, p->stored.n - RECENT_COPIES); i < p->stored.n; i++)
        if (p->stored.v[i].view.type == type && same_mix(&p->stored.v[i].mix, &mix))
            return p->stored.v[i].view;
    view = stored(p, herd_scratch_of(p, type, mix.rows, mix.cols), mix);
    if (!p->when)
        *HERD_PUSH(p->cx, p->stored) = (herd_stored_mix){mix, view};
    return view;
}

herd_view herd_dense(herd_program *p, herd_mix mix) {
    return herd_dense_of(p, herd_dev_type(p->dev), mix);
}

herd_view herd_stored(herd_program *p, herd_mix mix) {
    herd_view view = herd_mix_plain(&mix);
    return view.v ? view : herd_dense(p, mix);
}

static herd_view with_width(herd_view packed, int cols) {
    int rows = (int)((int64_t)packed.rows * packed.cols / cols);
    return (herd_view){.v = packed.v,
                       .rows = rows,
                       .cols = cols,
                       .stride = cols,
                       .type = packed.type,
                       .loss_scale = packed.loss_scale};
}

herd_view herd_with_width(herd_view view, int cols) {
    if (cols == view.cols)
        return view;
    bool fits = view.v && cols > 0 && view.stride == view.cols && view.cols % cols == 0;
    return fits ? with_width(view, cols) : (herd_view){0};
}

herd_mix herd_reshaped(herd_program *p, herd_mix mix, int cols) {
    if (cols == mix.cols)
        return mix;
    herd_view view = herd_mix_plain(&mix);
    if (!view.v || view.stride != view.cols)
        view = stored(
            p, herd_buffer_new(p, HERD_SCRATCH, herd_dev_type(p->dev), mix.rows, mix.cols), mix);
    return herd_mix_of(with_width(view, cols));
}

herd_view herd_reshape_begin(herd_program *p, herd_view y, int cols) {
    if (cols == y.cols)
        return y;
    return with_width(
        y.stride == y.cols ? y : herd_buffer_new(p, HERD_SCRATCH, y.type, y.rows, y.cols), cols);
}

void herd_reshape_end(herd_program *p, herd_view y, herd_view reshaped) {
    if (reshaped.v != y.v)
        stored(p, y, herd_mix_of(with_width(reshaped, y.cols)));
}
