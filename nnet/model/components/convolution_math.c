/* TimeHeightConvolution as a matrix product, with a row for each input frame and output height.
 *
 * A row of `patches` holds the input at each distinct height offset. Its product with the filters
 * has a block of columns for each time offset, and the output sums those blocks over frames. For a
 * 3 by 3 filter this moves a third less memory than patches of all 9 offsets.
 *
 * Patches and products are several times as large as the input. So they are made for one piece of
 * the input's frames at a time, and the backward pass makes the patches again.
 *
 * Where it can, a GPU takes the way of convolution_windows.h instead. */
#include <limits.h>

#include "model/components/convolution_windows.h"

enum { FILTERS, DFILTERS, DBIAS, PADDED_INPUT }; /* The slots of the memo. */

/* About how many elements the patches or the product of a piece have. */
enum { GPU_PIECE = 16 << 20, CPU_PIECE = 256 << 10 };

typedef struct {
    const herd_convolution *s;
    herd_weights w; /* As in files, with the bias as a last column. */
    herd_preconditioner *in, *out;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    const herd_convolution *s = (herd_convolution *)c;
    const herd_affine *a = &s->affine;
    bound *d = state;
    int cols = a->linear.cols;
    *d = (bound){.s = s, .w = herd_bind_weights(b, s->filters_out, cols + 1)};
    herd_link_weights(b, herd_cols(d->w.value, 0, cols), a->linear, false);
    herd_link_weights(b, herd_cols(d->w.value, cols, 1), herd_vec_as_row(a->bias), true);
    if (!a->in.enabled)
        return;
    herd_precondition_settings settings = {.rank = a->in.rank,
                                           .period = a->in.update_period,
                                           .alpha = a->in.alpha,
                                           .eta = 1 / s->minibatches};
    d->in = herd_bind_preconditioner(b, cols + 1, settings);
    settings.rank = a->out.rank;
    settings.alpha = a->out.alpha;
    d->out = herd_bind_preconditioner(b, s->filters_out, settings);
}

/* Where the weights of one pair of offsets lie in the filters of the product. */
static herd_index_pair place_of(const herd_program *p, const herd_convolution *s, int pair) {
    const int *offset = s->pairs.v + 2 * (ptrdiff_t)pair;
    herd_ints times = s->affine.offsets;
    int col = herd_convolves_windows(p, s)
                  ? herd_window_column(s, offset[1])
                  : herd_lower_bound(s->heights.v, s->heights.n, offset[1]) * s->filters_in;
    return (herd_index_pair){herd_lower_bound(times.v, times.n, offset[0]) * s->filters_out, col};
}

static herd_view filters_of(herd_program *p, const bound *d) {
    const herd_convolution *s = d->s;
    herd_mix filters = herd_mix_zero(s->affine.offsets.n * s->filters_out,
                                     herd_convolves_windows(p, s) ? herd_window_width(s) : 0);
    for (int pair = 0; pair < s->pairs.n / 2; pair++) {
        herd_index_pair at = place_of(p, s, pair);
        herd_view block = herd_cols(d->w.value, pair * s->filters_in, s->filters_in);
        herd_mix_place(p, &filters, herd_mix_of(block), at.to, at.from);
    }
    return herd_dense(p, filters);
}

static herd_mix bias_row(herd_program *p, const bound *d) {
    herd_view row = herd_scratch_of(p, HERD_F32, 1, d->s->filters_out);
    HERD_EMIT(p, transpose, .y = row, .x = herd_cols(d->w.value, d->s->affine.linear.cols, 1));
    return herd_mix_of(row);
}

/* The bias, in the columns of a time that every output frame reads. */
static herd_view bias_of(herd_program *p, const bound *d) {
    const herd_convolution *s = d->s;
    herd_ints times = s->affine.offsets;
    herd_mix bias = herd_mix_zero(1, times.n * s->filters_out);
    herd_mix_place(p, &bias, bias_row(p, d), 0,
                   herd_lower_bound(times.v, times.n, s->required.v[0]) * s->filters_out);
    return herd_dense(p, bias);
}

/* How the columns of an input frame go into its patches, laid end to end with their padding. */
typedef struct {
    herd_view wide;
    herd_index_map index_map;
    int run;
} unfolding;

static unfolding unfolding_of(herd_program *p, const herd_convolution *s, herd_view patches) {
    int width = s->height_out * patches.stride;
    unfolding u = {.wide = {.v = patches.v,
                            .rows = patches.rows / s->height_out,
                            .cols = width,
                            .stride = width,
                            .type = patches.type},
                   .run = s->filters_in};
    while (patches.stride % u.run || s->filters_in % u.run)
        u.run--;
    for (int h = 0; h < s->height_out; h++)
        for (int c = 0; c < patches.cols; c += u.run) {
            int64_t height = (int64_t)h * s->subsampling + s->heights.v[c / s->filters_in];
            if (height >= 0 && height < s->height_in)
                *HERD_PUSH(p->cx, u.index_map) =
                    (herd_index_pair){(h * patches.stride + c) / u.run,
                                      ((int)height * s->filters_in + c % s->filters_in) / u.run};
        }
    return u;
}

/* Some consecutive frames of the input, or of the output. */
typedef struct {
    int first, end;
} frame_range;

/* What the hooks work out from a pass. */
typedef struct {
    const herd_convolution *s;
    herd_view x, filters;
    int sequences, frames; /* Of the input. */
    int piece;             /* The input frames in a piece. */
    int rows;              /* The rows of patches for one frame. */
    herd_index_map *reads; /* For each time offset, the input frame that each output frame reads. */
} layout;

static layout layout_of(herd_program *p, const herd_convolution *s, const herd_pass *io) {
    layout l = {.s = s,
                .x = herd_stored(p, io->x),
                .filters = io->memo[FILTERS],
                .sequences = io->sequences,
                .frames = io->x.rows / io->sequences,
                .rows = io->sequences * s->height_out,
                .reads = HERD_NEW(p->cx, herd_index_map, s->affine.offsets.n)};
    int64_t elements = (int64_t)l.rows * HERD_MAX(l.filters.rows, l.filters.cols);
    l.piece = (int)HERD_MAX((p->dev->concurrent ? GPU_PIECE : CPU_PIECE) / elements, 1);
    for (int tap = 0; tap < s->affine.offsets.n; tap++)
        l.reads[tap] = herd_pass_index_map(p, io, tap);
    return l;
}

static frame_range piece_at(const layout *l, int first) {
    return (frame_range){first, HERD_MIN(first + l->piece, l->frames)};
}

static herd_view rows_of(herd_view m, frame_range frames, int rows_per_frame) {
    return herd_rows(m, frames.first * rows_per_frame,
                     (frames.end - frames.first) * rows_per_frame);
}

/* The pairs that lie within two ranges, counted from their starts. */
static herd_index_map pairs_within(herd_program *p, herd_index_map all, frame_range to,
                                   frame_range from) {
    herd_index_map part = {0};
    HERD_EACH (pair, all)
        if (pair->to >= to.first && pair->to < to.end && pair->from >= from.first &&
            pair->from < from.end)
            *HERD_PUSH(p->cx, part) =
                (herd_index_pair){pair->to - to.first, pair->from - from.first};
    return part;
}

static herd_view patches_of(herd_program *p, const layout *l, frame_range piece) {
    herd_view patches = herd_scratch(p, (piece.end - piece.first) * l->rows, l->filters.cols);
    unfolding u = unfolding_of(p, l->s, patches);
    HERD_EMIT(p, merge_cols, .y = u.wide, .x = herd_mix_of(rows_of(l->x, piece, l->sequences)),
              .run = u.run, .map = herd_index_map_table(p, u.index_map, u.wide.cols / u.run));
    return patches;
}

/* How many of the first output frames read no input frame from `end` on. */
static int frames_ready(const layout *l, int end, int output_frames) {
    for (int tap = 0; tap < l->s->affine.offsets.n; tap++)
        HERD_EACH (pair, l->reads[tap])
            if (pair->from >= end)
                output_frames = HERD_MIN(output_frames, pair->to);
    return output_frames;
}

/* Sums some output frames from the products of the pieces so far. */
static void sum_products(herd_program *p, const layout *l, herd_view y, frame_range frames,
                         const herd_view *products, int count) {
    y = rows_of(y, frames, l->rows);
    herd_mix sum = {.rows = y.rows, .cols = y.cols, .sequences = l->rows, .count = 0};
    for (int tap = 0; tap < l->s->affine.offsets.n; tap++)
        for (int i = 0; i < count; i++)
            herd_mix_add_mapped(p, &sum, herd_cols(products[i], tap * y.cols, y.cols),
                                pairs_within(p, l->reads[tap], frames, piece_at(l, i * l->piece)),
                                0, 1);
    HERD_EMIT(p, gather, .y = y, .x = sum);
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    const herd_convolution *s = d->s;
    if ((int64_t)io->x.rows * s->height_out > INT32_MAX / 2) {
        herd_fail(p->cx, "the minibatch is too large for %s", io->device_component->c->name);
        return;
    }
    io->memo[FILTERS] = filters_of(p, d);
    if (herd_convolves_windows(p, s)) {
        io->memo[PADDED_INPUT] =
            herd_convolve_windows(p, s, io, io->memo[FILTERS], herd_dense(p, bias_row(p, d)));
        return;
    }
    layout l = layout_of(p, s, io);
    herd_view bias = bias_of(p, d), y = herd_reshape_begin(p, io->y, s->filters_out);
    herd_view *products = HERD_NEW(p->cx, herd_view, l.frames / l.piece + 1);
    for (int i = 0, done = 0; i * l.piece < l.frames; i++) {
        frame_range piece = piece_at(&l, i * l.piece);
        herd_view patches = patches_of(p, &l, piece);
        products[i] = herd_scratch(p, patches.rows, l.filters.rows);
        HERD_EMIT(p, gemm, .c = products[i], .a = patches, .b = l.filters, .b_transposed = true,
                  .scale = 1, .bias = bias);
        int ready = frames_ready(&l, piece.end, y.rows / l.rows);
        if (ready > done)
            sum_products(p, &l, y, (frame_range){done, ready}, products, i + 1);
        done = ready;
    }
    herd_reshape_end(p, io->y, y);
}

/* The derivative at a piece's product. */
static herd_view dproduct_of(herd_program *p, const layout *l, herd_view dy, frame_range piece) {
    herd_mix spread = {.rows = (piece.end - piece.first) * l->rows,
                       .cols = l->filters.rows,
                       .sequences = l->rows,
                       .count = 0};
    for (int tap = 0; tap < l->s->affine.offsets.n; tap++) {
        herd_index_map reads = pairs_within(p, l->reads[tap], (frame_range){0, INT_MAX}, piece);
        herd_mix_add_mapped(p, &spread, dy, herd_index_map_reversed(p->cx, reads), tap * dy.cols,
                            1);
    }
    return herd_dense(p, spread);
}

static void fold_back(herd_program *p, const layout *l, herd_view dproduct, herd_view dx) {
    herd_view dpatches = herd_scratch(p, dproduct.rows, l->filters.cols);
    HERD_EMIT(p, gemm, .c = dpatches, .a = dproduct, .b = l->filters, .scale = 1);
    unfolding u = unfolding_of(p, l->s, dpatches);
    herd_index_map folding = herd_index_map_reversed(p->cx, u.index_map);
    HERD_EMIT(p, merge_cols, .y = dx, .x = herd_mix_of(u.wide), .run = u.run,
              .map = herd_index_map_table(p, folding, dx.cols / u.run));
}

static void backward_by_windows(herd_program *p, const bound *d, const herd_pass *io) {
    herd_view dy = herd_dense(p, io->dy);
    herd_view by_height = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, dy.cols);
    HERD_EMIT(p, sum_cols, .sums = by_height, .x = herd_mix_of(dy));
    HERD_EMIT(p, sum_cols, .sums = io->memo[DBIAS],
              .x = herd_mix_of(herd_with_width(by_height, d->s->filters_out)));
    herd_windows_gradient(p, d->s, io, io->memo[PADDED_INPUT], io->memo[DFILTERS]);
    if (io->dx.v)
        herd_convolve_windows_back(p, d->s, io, d->w.value);
}

/* Writes dx, if it is present, and leaves the gradients in the memo. Their ops are dropped if
 * `learn` does not use them. */
static void backward(herd_program *p, const void *state, const herd_pass *io) {
    const herd_convolution *s = ((const bound *)state)->s;
    herd_view filters = io->memo[FILTERS];
    herd_view dfilters = herd_scratch_of(p, HERD_F32, filters.rows, filters.cols);
    io->memo[DFILTERS] = dfilters;
    io->memo[DBIAS] = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, s->filters_out);
    if (herd_convolves_windows(p, s)) {
        backward_by_windows(p, state, io);
        return;
    }
    layout l = layout_of(p, s, io);
    herd_view dy = herd_stored(p, herd_reshaped(p, io->dy, s->filters_out));
    HERD_EMIT(p, sum_cols, .sums = io->memo[DBIAS], .x = herd_mix_of(dy));
    for (int first = 0; first < l.frames; first += l.piece) {
        frame_range piece = piece_at(&l, first);
        herd_view dproduct = dproduct_of(p, &l, dy, piece);
        if (io->dx.v)
            fold_back(p, &l, dproduct, rows_of(io->dx, piece, l.sequences));
        herd_view patches = patches_of(p, &l, piece);
        HERD_EMIT(p, gemm, .c = dfilters, .a = dproduct, .a_transposed = true, .b = patches,
                  .add = first ? dfilters : (herd_view){0}, .scale = 1);
    }
}

/* The gradient of the filters and the bias, in the layout of the weights. */
static herd_view gradient_of(herd_program *p, const bound *d, const herd_pass *io) {
    const herd_convolution *s = d->s;
    if (!io->memo[DFILTERS].v) /* The input needs no derivative. */
        backward(p, d, io);
    herd_mix gradient = herd_mix_zero(s->filters_out, 0);
    for (int pair = 0; pair < s->pairs.n / 2; pair++) {
        herd_index_pair at = place_of(p, s, pair);
        herd_view block =
            herd_cols(herd_rows(io->memo[DFILTERS], at.to, s->filters_out), at.from, s->filters_in);
        herd_mix_place(p, &gradient, herd_mix_of(block), 0, gradient.cols);
    }
    herd_mix_place(p, &gradient, herd_reshaped(p, herd_mix_of(io->memo[DBIAS]), 1), 0,
                   gradient.cols);
    return herd_dense_of(p, HERD_F32, gradient);
}

/* Natural gradient acts on the summed gradient: first on its rows, and then on its columns. */
static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    if (!io->device_component->learns)
        return;
    herd_view factor = io->device_component->rate;
    herd_view rows = herd_precondition(p, d->in, gradient_of(p, d, io), &factor);
    herd_view cols = herd_scratch_of(p, HERD_F32, rows.cols, rows.rows);
    HERD_EMIT(p, transpose, .y = cols, .x = rows);
    cols = herd_precondition(p, d->out, cols, &factor);
    HERD_EMIT(p, transpose, .y = d->w.delta, .x = cols, .factor = factor,
              .accumulate = io->accumulating);
}

const herd_math herd_convolution_math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};
