/* The mathematics of the types that multiply by a matrix. On the device the matrix is stored
 * transposed, with the bias as its last row, so that an input with a column of ones needs just one
 * product. */
#include "model/components/affine.h"
#include "model/components/lstm_layer.h"
#include "model/components/tdnn_gaps.h"
#include "program/fuse_spliced.h"

typedef struct {
    herd_weights w;
    int inputs;
    bool has_bias;
    herd_preconditioner *in, *out;
} bound;

herd_weights herd_affine_bind(herd_binder *b, const herd_affine *a) {
    herd_weights w = herd_bind_weights(b, a->linear.cols + (a->bias.n > 0), a->linear.rows);
    herd_link_weights(b, herd_rows(w.value, 0, a->linear.cols), a->linear, true);
    if (a->bias.n)
        herd_link_weights(b, herd_bias_part(w.value), herd_vec_as_row(a->bias), false);
    return w;
}

static void bind(herd_binder *b, herd_component *c, void *state) {
    herd_affine *a = (herd_affine *)c;
    bound *s = state;
    s->inputs = a->linear.cols;
    s->has_bias = a->bias.n > 0;
    s->w = herd_affine_bind(b, a);
    s->in = herd_bind_natural_gradient(b, s->inputs + s->has_bias, a->in);
    s->out = herd_bind_natural_gradient(b, c->output_dim, a->out);
}

herd_view herd_affine_weights(const herd_device_component *affine) {
    return ((const bound *)affine->state)->w.fast;
}

herd_view herd_affine_bias(const herd_device_component *affine) {
    const bound *s = affine->state;
    return s->has_bias ? herd_rows(s->w.value, s->inputs, 1) : (herd_view){0};
}

/* Products take the bias in 16 bits. Its rounding is the same in every frame, so a recurrence would
 * build it up. Therefore y starts as the part of the bias that was rounded away. */
static void start(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    if (!s->has_bias)
        return;
    herd_view rest = herd_scratch_of(p, HERD_F32, 1, io->y.cols);
    herd_mix both = herd_mix_of(herd_affine_bias(io->device_component));
    both.terms[both.count++] =
        (herd_term){.src = herd_rows(s->w.fast, s->inputs, 1), .rows = 1, .scale = -1};
    HERD_EMIT(p, gather, .y = rest, .x = both);
    HERD_EMIT(p, scale_cols, .y = io->y, .offset = rest,
              .x = herd_mix_zero(io->y.rows, io->y.cols));
}

static herd_mix with_ones_column(herd_program *p, const bound *s, herd_mix x) {
    if (s->has_bias)
        herd_mix_place(p, &x, herd_mix_constant(x.rows, 1, 1), 0, x.cols);
    return x;
}

/* The rows of the weights that multiply `count` columns of x. The rows after them count as padding,
 * since they multiply x's zeros. */
static herd_view rows_for(const bound *s, int first, int count) {
    herd_view w = herd_rows(s->w.fast, first, count);
    w.pad_rows = herd_round_up(count, 8) - count;
    return w;
}

/* Whether to multiply each term of x where it lies. A product for each passes over y each time, so
 * that beats a copy of x only if the terms are much wider than y. */
static bool multiplies_in_place(const herd_program *p, const herd_pass *io) {
    const herd_mix *x = &io->x;
    for (const herd_term *t = x->terms; t < x->terms + x->count; t++)
        if (t->map || t->rows != x->rows || !herd_is_aligned(t->src, herd_dev_type(p->dev)) ||
            (x->count > 1 && t->src.cols < 4 * io->y.cols))
            return false;
    return x->count > 0;
}

/* Multiplies an input of like terms in one op, if that pays. */
static bool multiplied_spliced(herd_program *p, const bound *s, const herd_pass *io) {
    herd_spliced_gemm_op op = {.y = io->y,
                               .w = s->w.fast,
                               .bias = s->has_bias ? herd_rows(s->w.fast, s->inputs, 1)
                                                   : (herd_view){0},
                               .x = io->x,
                               .windows = {.count = 1, .width = io->x.terms[0].src.cols}};
    bool pays =
        io->x.cols == s->inputs && !io->adding && !io->started && herd_spliced_gemm_pays(p, &op);
    for (const herd_term *t = op.x.terms; t < op.x.terms + op.x.count; t++)
        pays &= t->src.cols == op.windows.width;
    if (pays)
        herd_emit(p, HERD_OP_spliced_gemm, &op);
    return pays;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    if (multiplied_spliced(p, s, io))
        return;
    bool in_place = multiplies_in_place(p, io);
    herd_view begun = io->started && s->has_bias ? io->y : (herd_view){0};
    if (!in_place && io->x.cols == s->inputs) { /* The same copy serves `learn`. */
        HERD_EMIT(p, gemm, .c = io->y, .a = herd_dense(p, with_ones_column(p, s, io->x)),
                  .b = s->w.fast, .add = begun, .scale = 1);
        return;
    }
    herd_mix x = in_place ? io->x : herd_mix_of(herd_dense(p, io->x));
    for (const herd_term *t = x.terms; t < x.terms + x.count; t++) {
        herd_gemm_op product = {.c = io->y,
                                .a = t->src,
                                .b = rows_for(s, io->col + t->col, t->src.cols),
                                .scale = t->scale};
        bool first = !io->adding && t == x.terms;
        product.add = first ? begun : io->y;
        if (first && s->has_bias)
            product.bias = herd_rows(s->w.fast, s->inputs, 1);
        herd_emit(p, HERD_OP_gemm, &product);
    }
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, gemm, .c = io->dx, .a = herd_dense(p, io->dy),
              .b = rows_for(state, io->col, io->dx.cols), .b_transposed = true, .scale = 1);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    if (!io->device_component->learns)
        return;
    herd_gradient_factor x = {with_ones_column(p, s, io->x), s->in},
                         dy = {herd_mix_of(herd_dense(p, io->dy)), s->out};
    herd_ints offsets = ((const herd_affine *)io->device_component->c)->offsets;
    if (offsets.n && s->in && io->y.v)
        herd_add_tdnn_gaps(p, io, offsets, &x.rows, &dy.rows);
    herd_learn_product(p, io, x, dy, s->w.delta);
}

/* The orthonormal constraint, which acts on the matrix's shorter side in a quarter of the steps. */
static void constrain(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    float scale = ((const herd_affine *)io->device_component->c)->orthonormal;
    if (scale == 0)
        return;
    herd_view w = herd_rows(s->w.value, 0, s->inputs);
    bool tall = w.rows >= w.cols;
    int side = HERD_MIN(w.rows, w.cols);
    herd_view gram = herd_scratch_of(p, HERD_F32, side, side);
    herd_view next = herd_scratch_of(p, HERD_F32, w.rows, w.cols);
    herd_view shadow = s->w.fast.v != w.v ? herd_rows(s->w.fast, 0, w.rows) : (herd_view){0};
    int first = p->ops.n;
#define SOMETIMES .rng_key = io->rng_key, .chance = 0.25F
    HERD_EMIT(p, exact_gemm, .c = gram, .a = w, .a_transposed = tall, .b = w, .b_transposed = !tall,
              SOMETIMES);
    HERD_EMIT(p, orthonormal, .gram = gram, .scale = scale, SOMETIMES);
    HERD_EMIT(p, exact_gemm, .c = next, .a = tall ? w : gram, .b = tall ? gram : w, .add = w,
              SOMETIMES);
    HERD_EMIT(p, exact_gemm, .c = w, .copy = shadow, .add = next, SOMETIMES);
#undef SOMETIMES
    for (int i = first; i < p->ops.n; i++)
        p->ops.v[i].stage = 1 + i - first;
}

#define HOOKS \
    .bind = bind, .start = start, .forward = forward, .backward = backward, .learn = learn, \
    .constrain = constrain

const herd_math herd_affine_math = {.size = sizeof(bound), .flags = HERD_LINEAR, HOOKS};
const herd_math herd_spliced_affine_math = {
    .size = sizeof(bound), .flags = HERD_LINEAR | HERD_SPLICED, HOOKS};
