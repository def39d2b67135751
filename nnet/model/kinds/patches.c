/* The older Convolution and Maxpooling, which see one frame as a box of x by y by z values and
 * slide a smaller box through it. The output has z, or the filter, changing fastest and x slowest.
 */
#include <string.h>

#include "model/kinds/affine.h"

enum { X, Y, Z, AXES };
enum { Y_FASTEST, Z_FASTEST };

typedef struct {
    herd_affine affine; /* Maxpooling uses only its herd_component. */
    int input[AXES], box[AXES], step[AXES];
    int order; /* Of a convolution's input. */
    int filters;
} self;

/* clang-format off */
#define INPUT \
    HERD_SIZE_FIELD(self, input[X], "<InputXDim>", "input-x-dim"), \
    HERD_SIZE_FIELD(self, input[Y], "<InputYDim>", "input-y-dim"), \
    HERD_SIZE_FIELD(self, input[Z], "<InputZDim>", "input-z-dim")
/* clang-format on */

static const herd_field convolution_fields[] = {
    INPUT,
    HERD_SIZE_FIELD(self, box[X], "<FiltXDim>", "filt-x-dim"),
    HERD_SIZE_FIELD(self, box[Y], "<FiltYDim>", "filt-y-dim"),
    HERD_SIZE_FIELD(self, step[X], "<FiltXStep>", "filt-x-step"),
    HERD_SIZE_FIELD(self, step[Y], "<FiltYStep>", "filt-y-step"),
    HERD_FIELD(self, order, .token = "<InputVectorization>", .label = "input-vectorization",
               .flags = HERD_FRACTION),
    HERD_FIELD(self, filters, .label = "num-filters"),
    HERD_FIELD(self, affine.linear, .token = "<FilterParams>", .label = "filter-params",
               .flags = HERD_PARAM | HERD_RMS_ONLY),
    HERD_FIELD(self, affine.bias, .token = "<BiasParams>", .label = "bias-params",
               .flags = HERD_PARAM),
    HERD_FIELD(self, affine.base.is_gradient, .token = "<IsGradient>", .flags = HERD_OPTIONAL),
};

static const herd_field pooling_fields[] = {
    INPUT,
    HERD_SIZE_FIELD(self, box[X], "<PoolXSize>", "pool-x-size"),
    HERD_SIZE_FIELD(self, box[Y], "<PoolYSize>", "pool-y-size"),
    HERD_SIZE_FIELD(self, box[Z], "<PoolZSize>", "pool-z-size"),
    HERD_SIZE_FIELD(self, step[X], "<PoolXStep>", "pool-x-step"),
    HERD_SIZE_FIELD(self, step[Y], "<PoolYStep>", "pool-y-step"),
    HERD_SIZE_FIELD(self, step[Z], "<PoolZStep>", "pool-z-step"),
};

static int filter_length(const self *s) {
    return herd_dim_product(herd_dim_product(s->box[X], s->box[Y]), s->input[Z]);
}

static void init(herd_ctx *cx, herd_component *c, herd_line *line, herd_rng *rng) {
    self *s = (self *)c;
    const char *order = herd_line_text(line, "input-vectorization-order", "zyx");
    s->order = strcmp(order, "yzx") ? Z_FASTEST : Y_FASTEST;
    if (s->order == Z_FASTEST && strcmp(order, "zyx") != 0)
        herd_fail(cx, "input-vectorization-order=%.40s: expected zyx or yzx", order);
    if (herd_line_has(line, "matrix")) {
        herd_affine_load(&s->affine, line);
        return;
    }
    int rows = herd_line_dim(line, "num-filters"), cols = filter_length(s);
    s->affine.linear = herd_random_mat(
        cx, rng, rows, cols, 0, herd_line_float(line, "param-stddev", 1 / sqrtf((float)cols)));
    s->affine.bias = herd_random_vec(cx, rng, rows, 0, herd_line_float(line, "bias-stddev", 1));
}

static void settle_boxes(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    c->input_dim = c->output_dim = 1;
    for (int axis = X; axis < AXES; axis++) {
        int room = s->input[axis] - s->box[axis];
        if (room < 0 || room % s->step[axis]) {
            herd_fail(cx, "along %c, boxes of %d at steps of %d do not fit %d exactly", "xyz"[axis],
                      s -> box[axis], s -> step[axis], s -> input[axis]);
            return;
        }
        c->input_dim = herd_dim_product(c->input_dim, s->input[axis]);
        c->output_dim = herd_dim_product(c->output_dim, 1 + room / s->step[axis]);
    }
}

static void settle_convolution(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    s->box[Z] = s->step[Z] = s->input[Z];
    s->filters = s->affine.linear.rows;
    settle_boxes(cx, c);
    herd_expect_length(cx, "the length of a filter", s->affine.linear.cols, filter_length(s));
    herd_expect_length(cx, "the length of the bias", s->affine.bias.n, s->filters);
    c->output_dim = herd_dim_product(c->output_dim, s->filters);
}

static void settle_pooling(herd_ctx *cx, herd_component *c) {
    const self *s = (self *)c;
    settle_boxes(cx, c);
    for (int axis = X; axis < AXES; axis++)
        if (s->step[axis] > s->box[axis])
            herd_fail(cx, "pool-%c-step is larger than the pool", "xyz"[axis]);
}

HERD_KIND(Convolution, self, convolution_fields, .flags = HERD_UPDATABLE,
          .info = "input-dim output-dim rates input-x-dim input-y-dim input-z-dim filt-x-dim "
                  "filt-y-dim filt-x-step filt-y-step input-vectorization num-filters "
                  "filter-params bias-params",
          .init = init, .settle = settle_convolution);
HERD_KIND(Maxpooling, self, pooling_fields,
          .info = "input-x-dim input-y-dim input-z-dim pool-x-size pool-y-size pool-z-size "
                  "pool-x-step pool-y-step pool-z-step",
          .settle = settle_pooling);
