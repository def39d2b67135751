#include "model/components/tdnn_gaps.h"

typedef struct {
    herd_ints times, offsets;
    int step; /* Of the grid. */
    herd_ints gaps;
} grid;

static grid grid_of(herd_program *p, herd_ints times, herd_ints offsets) {
    grid g = {.times = times, .offsets = offsets};
    for (int f = 1; f < times.n; f++)
        for (int rest = times.v[f] - times.v[f - 1], old; rest; rest = old % g.step) {
            old = g.step;
            g.step = rest;
        }
    for (int f = 1; f < times.n; f++)
        for (int t = times.v[f - 1] + g.step; t < times.v[f]; t += g.step)
            *HERD_PUSH(p->cx, g.gaps) = t;
    return g;
}

/* A real frame and its tap. */
typedef struct {
    int frame, tap;
} reader;

/* The first that reads what time t reads through a tap. Its tap is -1 if there is none. */
static reader reader_of(const grid *g, int t, int tap) {
    for (int other = 0; other < g->offsets.n; other++) {
        int time = t + g->offsets.v[tap] - g->offsets.v[other];
        int f = herd_lower_bound(g->times.v, g->times.n, time);
        if (f < g->times.n && g->times.v[f] == time)
            return (reader){f, other};
    }
    return (reader){0, -1};
}

/* Whether each tap is one term, whose source has just what the whole grid reads, in order. */
static bool lies_in_place(const herd_program *p, const grid *g, const herd_mix *x) {
    int frames = g->times.n + g->gaps.n, dim = x->cols / g->offsets.n;
    bool fits = x->count == g->offsets.n;
    for (int tap = 0; fits && tap < x->count; tap++) {
        const herd_term *term = &x->terms[tap];
        fits = term->src.v && term->col == tap * dim && term->src.cols == dim &&
               term->rows == x->rows && term->src.rows == frames * x->sequences &&
               term->scale == x->terms[0].scale && term->src.stride == x->terms[0].src.stride;
    }
    for (int tap = 0; fits && tap < x->count; tap++)
        for (int i = 0; fits && i < frames; i++) {
            reader real = reader_of(g, g->times.v[0] + i * g->step, tap);
            int source = real.tap < 0 ? -1 : herd_source_frame(p, &x->terms[real.tap], real.frame);
            fits = source >= 0 && herd_element(x->terms[real.tap].src, source * x->sequences, 0) ==
                                      herd_element(x->terms[tap].src, i * x->sequences, 0);
        }
    return fits;
}

/* x gets the grid's rows where they lie, and dy is spread over them. */
static void spread(herd_program *p, const grid *g, int sequences, herd_mix *x, herd_mix *dy) {
    herd_index_map places = {0};
    for (int f = 0; f < g->times.n; f++)
        *HERD_PUSH(p->cx, places) = (herd_index_pair){(g->times.v[f] - g->times.v[0]) / g->step, f};
    x->rows = (g->times.n + g->gaps.n) * sequences;
    for (herd_term *term = x->terms; term < x->terms + x->count; term++) {
        term->map = NULL;
        term->rows = x->rows;
    }
    *dy = herd_mix_mapped(p, herd_mix_plain(dy), places, x->rows, sequences);
}

/* The gaps' rows follow a copy of the real ones, and are made from them. */
static void append(herd_program *p, const grid *g, const herd_pass *io, herd_mix *x, herd_mix *dy) {
    herd_view spliced = herd_dense(p, *x);
    int dim = io->x.cols / g->offsets.n, rows = g->gaps.n * io->sequences;
    herd_mix extra = {.rows = rows, .cols = x->cols, .sequences = io->sequences, .count = 0};
    if (x->cols > io->x.cols)
        herd_mix_place(p, &extra, herd_mix_constant(rows, 1, 1), 0, io->x.cols);
    for (int tap = 0; tap < g->offsets.n; tap++)
        for (int other = 0; other < g->offsets.n; other++) {
            herd_index_map index_map = {0};
            for (int gap = 0; gap < g->gaps.n; gap++) {
                reader real = reader_of(g, g->gaps.v[gap], tap);
                if (real.tap == other)
                    *HERD_PUSH(p->cx, index_map) = (herd_index_pair){gap, real.frame};
            }
            herd_mix_add_mapped(p, &extra, herd_cols(spliced, other * dim, dim), index_map,
                                tap * dim, 1);
        }
    *x = herd_mix_of(spliced);
    herd_mix_place(p, x, extra, x->rows, 0);
    dy->rows = x->rows;
}

void herd_add_tdnn_gaps(herd_program *p, const herd_pass *io, herd_ints offsets, herd_mix *x,
                        herd_mix *dy) {
    grid g = grid_of(p, io->times, offsets);
    if (!g.gaps.n)
        return;
    if (x->count == io->x.count + (x->cols > io->x.cols) && lies_in_place(p, &g, &io->x))
        spread(p, &g, io->sequences, x, dy);
    else
        append(p, &g, io, x, dy);
}
