/* The mathematics of the kinds that multiply by a matrix. On the device it is stored transposed,
 * with the bias as its last row, so that an input with a column of ones needs just one product. */
#include "model/kinds/affine.h"

typedef struct {
    herd_weights w;
    int inputs;
    bool has_bias;
    herd_preconditioner *in, *out;
} bound;

static void bind(herd_binder *b, herd_component *c, void *state) {
    herd_affine *a = (herd_affine *)c;
    bound *s = state;
    s->inputs = a->linear.cols;
    s->has_bias = a->bias.n > 0;
    s->w = herd_bind_weights(b, s->inputs + s->has_bias, c->output_dim);
    herd_link_weights(b, herd_rows(s->w.value, 0, s->inputs), a->linear, true);
    if (s->has_bias)
        herd_link_weights(b, herd_rows(s->w.value, s->inputs, 1), herd_vec_as_row(a->bias), false);
    s->in = herd_bind_natural(b, s->inputs + s->has_bias, a->in);
    s->out = herd_bind_natural(b, c->output_dim, a->out);
}

static herd_view extended(herd_program *p, const bound *s, herd_mix x) {
    if (s->has_bias)
        herd_mix_place(p, &x, herd_mix_constant(x.rows, 1, 1), 0, x.cols);
    return herd_dense(p, x);
}

/* The rows that meet `count` columns of x. Those that follow count as padding, since they meet x's
 * zeros. */
static herd_view rows_for(const bound *s, int first, int count) {
    herd_view w = herd_rows(s->w.fast, first, count);
    w.pad_rows = herd_round_up(count, 8) - count;
    return w;
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    herd_gemm_op product = {.c = io->y, .b = rows_for(s, io->col, io->x.cols), .scale = 1};
    bool must_copy = !herd_is_aligned(herd_mix_plain(&io->x), herd_dev_type(p->dev));
    if (io->x.cols == s->inputs && must_copy) { /* The same copy serves `learn`. */
        product.a = extended(p, s, io->x);
        product.b = s->w.fast;
    } else {
        product.a = herd_dense(p, io->x);
        if (io->adding)
            product.add = io->y;
        else if (s->has_bias)
            product.bias = herd_rows(s->w.fast, s->inputs, 1);
    }
    herd_emit(p, HERD_OP_gemm, &product);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    HERD_EMIT(p, gemm, .c = io->dx, .a = herd_dense(p, io->dy),
              .b = rows_for(state, io->col, io->dx.cols), .b_transposed = true, .scale = 1);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    const bound *s = state;
    if (!io->layer->learns)
        return;
    herd_view factor = io->layer->rate;
    herd_view x = herd_precondition(p, s->in, extended(p, s, io->x), &factor);
    herd_view dy = herd_precondition(p, s->out, herd_dense(p, io->dy), &factor);
    HERD_EMIT(p, gemm, .c = s->w.delta, .a = x, .a_transposed = true, .b = dy, .scale = 1,
              .factor = factor, .add = io->accumulating ? s->w.delta : (herd_view){0});
}

#define HOOKS .bind = bind, .forward = forward, .backward = backward, .learn = learn

const herd_math herd_affine_math = {sizeof(bound), HERD_LINEAR, HOOKS};
const herd_math herd_spliced_affine_math = {sizeof(bound), HERD_LINEAR | HERD_SPLICED, HOOKS};
