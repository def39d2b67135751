/* ElementwiseProduct: the product of the blocks of the input. */
#include "model/components/common.h"

static const herd_field fields[] = {HERD_NARROWING_FIELDS};

static void validate(herd_ctx *cx, herd_component *c) {
    if (c->input_dim == c->output_dim)
        herd_fail(cx, "input-dim must be at least twice output-dim");
}

/* y = first * the blocks of x from `from` on, leaving out block `skip`. */
static void multiply(herd_program *p, herd_view y, herd_mix first, herd_mix x, int from, int skip) {
    int last = x.cols / y.cols - 1;
    last -= last == skip;
    for (int i = from; i <= last; i++) {
        if (i == skip)
            continue;
        herd_view to = i == last ? y : herd_scratch(p, y.rows, y.cols);
        HERD_EMIT(p, multiply, .y = to, .a = first, .b = herd_mix_cols(x, i * y.cols, y.cols));
        first = herd_mix_of(to);
    }
}

static void forward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    multiply(p, io->y, herd_mix_cols(io->x, 0, io->y.cols), io->x, 1, -1);
}

static void backward(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    for (int i = 0, width = io->y.cols; i < io->x.cols / width; i++)
        multiply(p, herd_cols(io->dx, i * width, width), io->dy, io->x, 0, i);
}

static const herd_math math = {.forward = forward, .backward = backward};

HERD_COMPONENT_TYPE(ElementwiseProduct, herd_component, fields, .info = "input-dim output-dim",
                    .validate = validate, .math = &math);
