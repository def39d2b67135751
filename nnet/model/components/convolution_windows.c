#include "model/components/convolution_windows.h"

#include <stdlib.h>

static int padded_filters(const herd_convolution *s) {
    return herd_round_up(s->filters_in, 8);
}

static int padded_cols(const herd_convolution *s) {
    return herd_round_up(s->height_in, s->subsampling) * padded_filters(s);
}

static int highest(const herd_convolution *s) {
    return s->heights.v[s->heights.n - 1];
}

bool herd_convolves_windows(const herd_program *p, const herd_convolution *s) {
    return p->dev->splices_products && herd_type_size(herd_dev_type(p->dev)) == 2 &&
           s->filters_out % 8 == 0 && s->affine.offsets.n <= HERD_MAX_TERMS &&
           s->subsampling <= s->height_in && llabs(s->heights.v[0]) <= s->height_in &&
           (int64_t)highest(s) - s->heights.v[0] < 2 * (int64_t)s->heights.n;
}

int herd_window_column(const herd_convolution *s, int height) {
    return (height - s->heights.v[0]) * padded_filters(s);
}

int herd_window_width(const herd_convolution *s) {
    return herd_window_column(s, highest(s) + 1);
}

static herd_windows windows_of(const herd_convolution *s) {
    return (herd_windows){.count = s->height_out,
                          .width = herd_window_width(s),
                          .first = s->heights.v[0] * padded_filters(s),
                          .step = s->subsampling * padded_filters(s)};
}

/* Copies a frame's columns to their padded places, or back. */
static void move_filters(herd_program *p, const herd_convolution *s, herd_view to, herd_mix from,
                         bool padding) {
    int run = s->filters_in % 4 ? 1 : 4;
    herd_index_map index_map = {0};
    for (int c = 0; c < s->height_in * s->filters_in; c += run) {
        int padded = c / s->filters_in * padded_filters(s) + c % s->filters_in;
        *HERD_PUSH(p->cx, index_map) = padding ? (herd_index_pair){padded / run, c / run}
                                               : (herd_index_pair){c / run, padded / run};
    }
    HERD_EMIT(p, merge_cols, .y = to, .x = from, .run = run,
              .map = herd_index_map_table(p, index_map, to.cols / run));
}

/* A term for each time offset, which reads the input's frames or, `backwards`, the output's. */
static herd_mix taps_of(herd_program *p, const herd_convolution *s, const herd_pass *io,
                        herd_view source, bool backwards, int block_rows) {
    herd_mix x = {.rows = backwards ? io->x.rows : io->y.rows, .sequences = io->sequences};
    for (int tap = 0; tap < s->affine.offsets.n; tap++) {
        herd_index_map reads = herd_pass_index_map(p, io, tap);
        if (!reads.n)
            herd_mix_add(p, &x, (herd_term){.src = source, .col = tap * block_rows, .scale = 1});
        herd_mix_add_mapped(p, &x, source,
                            backwards ? herd_index_map_reversed(p->cx, reads) : reads,
                            tap * block_rows, 1);
    }
    return x;
}

herd_view herd_convolve_windows(herd_program *p, const herd_convolution *s, const herd_pass *io,
                                herd_view filters, herd_view bias) {
    bool pads = padded_cols(s) != io->x.cols;
    herd_view x = pads ? herd_scratch(p, io->x.rows, padded_cols(s)) : herd_dense(p, io->x);
    if (pads)
        move_filters(p, s, x, io->x, true);
    herd_view y = herd_reshape_begin(p, io->y, s->filters_out);
    HERD_EMIT(p, spliced_gemm, .y = y, .w = filters, .bias = bias,
              .x = taps_of(p, s, io, x, false, s->filters_out), .windows = windows_of(s),
              .w_transposed = true);
    herd_reshape_end(p, io->y, y);
    return x;
}

/* Here a window belongs to a group of `subsampling` input heights. Through the offset d, height q
 * of group g is read by output height g + (q - d) / subsampling, if that is whole. */
void herd_convolve_windows_back(herd_program *p, const herd_convolution *s, const herd_pass *io,
                                herd_view weights) {
    int step = s->subsampling, lowest = -herd_floor_div(highest(s), step);
    int heights = herd_floor_div(step - 1 - s->heights.v[0], step) - lowest + 1;
    herd_windows windows = {.count = herd_round_up(s->height_in, step) / step,
                            .width = heights * s->filters_out,
                            .first = lowest * s->filters_out,
                            .step = s->filters_out};
    herd_ints times = s->affine.offsets;
    herd_mix filters = herd_mix_zero(times.n * windows.width, step * padded_filters(s));
    for (int pair = 0; pair < s->pairs.n / 2; pair++) {
        const int *offset = s->pairs.v + 2 * (ptrdiff_t)pair;
        int group = herd_floor_div(offset[1], step);
        herd_mix_place(p, &filters,
                       herd_mix_of(herd_cols(weights, pair * s->filters_in, s->filters_in)),
                       herd_lower_bound(times.v, times.n, offset[0]) * windows.width +
                           (-group - lowest) * s->filters_out,
                       (offset[1] - group * step) * padded_filters(s));
    }
    bool pads = padded_cols(s) != io->dx.cols;
    herd_view wide =
        pads ? herd_buffer_new(p, HERD_SCRATCH, io->dx.type, io->dx.rows, padded_cols(s)) : io->dx;
    herd_view dx = herd_reshape_begin(p, wide, filters.cols), w = herd_dense(p, filters);
    HERD_EMIT(p, spliced_gemm, .y = dx, .w = w, .windows = windows,
              .x = taps_of(p, s, io, herd_dense(p, io->dy), true, windows.width));
    herd_reshape_end(p, wide, dx);
    if (pads)
        move_filters(p, s, io->dx, herd_mix_of(wide), false);
}

void herd_windows_gradient(herd_program *p, const herd_convolution *s, const herd_pass *io,
                           herd_view padded_input, herd_view gradient) {
    HERD_EMIT(p, spliced_gradient, .gradient = gradient, .dy = herd_dense(p, io->dy),
              .x = taps_of(p, s, io, padded_input, false, s->filters_out),
              .windows = windows_of(s));
}
