/* TimeHeightConvolution as one matrix product, with a row for each input frame and output height.
 *
 * A row of `patches` holds the input at each distinct height offset. Its product with the filters
 * has a block of columns for each time offset, and the output sums those blocks over frames. For a
 * 3 by 3 filter this moves a third less memory than patches of all 9 offsets, and keeps a third as
 * much for the backward pass. */
#include "model/components/convolution.h"

enum { PATCHES, FILTERS, DY, DPRODUCT }; /* The slots of the memo. */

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
static herd_index_pair place_of(const herd_convolution *s, int pair) {
    const int *offset = s->pairs.v + 2 * (ptrdiff_t)pair;
    herd_ints times = s->affine.offsets;
    return (herd_index_pair){herd_lower_bound(times.v, times.n, offset[0]) * s->filters_out,
                             herd_lower_bound(s->heights.v, s->heights.n, offset[1]) *
                                 s->filters_in};
}

static herd_view filters_of(herd_program *p, const bound *d) {
    const herd_convolution *s = d->s;
    herd_mix filters = herd_mix_zero(s->affine.offsets.n * s->filters_out, 0);
    for (int pair = 0; pair < s->pairs.n / 2; pair++) {
        herd_index_pair at = place_of(s, pair);
        herd_view block = herd_cols(d->w.value, pair * s->filters_in, s->filters_in);
        herd_mix_place(p, &filters, herd_mix_of(block), at.to, at.from);
    }
    return herd_dense(p, filters);
}

/* The bias, in the columns of a time that every output frame reads. */
static herd_view bias_of(herd_program *p, const bound *d) {
    const herd_convolution *s = d->s;
    herd_ints times = s->affine.offsets;
    herd_view row = herd_scratch_of(p, HERD_F32, 1, s->filters_out);
    HERD_EMIT(p, transpose, .y = row, .x = herd_cols(d->w.value, s->affine.linear.cols, 1));
    herd_mix bias = herd_mix_zero(1, times.n * s->filters_out);
    herd_mix_place(p, &bias, herd_mix_of(row), 0,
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

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    const herd_convolution *s = d->s;
    if ((int64_t)io->x.rows * s->height_out > INT32_MAX / 2) {
        herd_fail(p->cx, "the minibatch is too large for %s", io->device_component->c->name);
        return;
    }
    herd_view filters = io->memo[FILTERS] = filters_of(p, d);
    herd_view patches = io->memo[PATCHES] =
        herd_scratch(p, io->x.rows * s->height_out, filters.cols);
    unfolding u = unfolding_of(p, s, patches);
    HERD_EMIT(p, merge_cols, .y = u.wide, .x = io->x, .run = u.run,
              .map = herd_index_map_table(p, u.index_map, u.wide.cols / u.run));

    herd_view product = herd_scratch(p, patches.rows, filters.rows);
    HERD_EMIT(p, gemm, .c = product, .a = patches, .b = filters, .b_transposed = true, .scale = 1,
              .bias = bias_of(p, d));

    herd_view y = herd_reshape_begin(p, io->y, s->filters_out);
    herd_mix sum = {
        .rows = y.rows, .cols = y.cols, .sequences = io->sequences * s->height_out, .count = 0};
    for (int tap = 0; tap < s->affine.offsets.n; tap++)
        herd_mix_add_mapped(p, &sum, herd_cols(product, tap * y.cols, y.cols),
                            herd_pass_index_map(p, io, tap), 0, 1);
    HERD_EMIT(p, gather, .y = y, .x = sum);
    herd_reshape_end(p, io->y, y);
}

/* The derivative at the product, which both `backward` and `learn` need. */
static herd_view dproduct_of(herd_program *p, const herd_convolution *s, const herd_pass *io) {
    if (io->memo[DPRODUCT].v)
        return io->memo[DPRODUCT];
    herd_view dy = io->memo[DY] = herd_stored(p, herd_reshaped(p, io->dy, s->filters_out));
    herd_mix spread = {.rows = io->memo[PATCHES].rows,
                       .cols = io->memo[FILTERS].rows,
                       .sequences = io->sequences * s->height_out,
                       .count = 0};
    for (int tap = 0; tap < s->affine.offsets.n; tap++)
        herd_mix_add_mapped(p, &spread, dy,
                            herd_index_map_reversed(p->cx, herd_pass_index_map(p, io, tap)),
                            tap * dy.cols, 1);
    return io->memo[DPRODUCT] = herd_dense(p, spread);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    const herd_convolution *s = ((const bound *)state)->s;
    herd_view dpatches = herd_scratch(p, io->memo[PATCHES].rows, io->memo[PATCHES].cols);
    HERD_EMIT(p, gemm, .c = dpatches, .a = dproduct_of(p, s, io), .b = io->memo[FILTERS],
              .scale = 1);
    unfolding u = unfolding_of(p, s, dpatches);
    herd_index_map folding = herd_index_map_reversed(p->cx, u.index_map);
    HERD_EMIT(p, merge_cols, .y = io->dx, .x = herd_mix_of(u.wide), .run = u.run,
              .map = herd_index_map_table(p, folding, io->dx.cols / u.run));
}

/* The gradient of the filters and the bias, in the layout of the weights. */
static herd_view gradient_of(herd_program *p, const herd_convolution *s, const herd_pass *io) {
    herd_view dfilters =
        herd_scratch_of(p, HERD_F32, io->memo[FILTERS].rows, io->memo[FILTERS].cols);
    HERD_EMIT(p, gemm, .c = dfilters, .a = dproduct_of(p, s, io), .a_transposed = true,
              .b = io->memo[PATCHES], .scale = 1);
    herd_view dbias = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, s->filters_out);
    HERD_EMIT(p, sum_cols, .sums = dbias, .x = herd_mix_of(io->memo[DY]));

    herd_mix gradient = herd_mix_zero(s->filters_out, 0);
    for (int pair = 0; pair < s->pairs.n / 2; pair++) {
        herd_index_pair at = place_of(s, pair);
        herd_view block =
            herd_cols(herd_rows(dfilters, at.to, s->filters_out), at.from, s->filters_in);
        herd_mix_place(p, &gradient, herd_mix_of(block), 0, gradient.cols);
    }
    herd_mix_place(p, &gradient, herd_reshaped(p, herd_mix_of(dbias), 1), 0, gradient.cols);
    return herd_dense_of(p, HERD_F32, gradient);
}

/* Natural gradient acts on the summed gradient: first on its rows, and then on its columns. */
static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *d = state;
    if (!io->device_component->learns)
        return;
    herd_view factor = io->device_component->rate;
    herd_view rows = herd_precondition(p, d->in, gradient_of(p, d->s, io), &factor);
    herd_view cols = herd_scratch_of(p, HERD_F32, rows.cols, rows.rows);
    HERD_EMIT(p, transpose, .y = cols, .x = rows);
    cols = herd_precondition(p, d->out, cols, &factor);
    HERD_EMIT(p, transpose, .y = d->w.delta, .x = cols, .factor = factor,
              .accumulate = io->accumulating);
}

const herd_math herd_convolution_math = {
    .size = sizeof(bound), .bind = bind, .forward = forward, .backward = backward, .learn = learn};
