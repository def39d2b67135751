/* The older Convolution and Maxpooling, which see one frame as a box of x by y by z values and
 * slide a smaller box through it. The output has z, or the filter, changing fastest and x
 * slowest. */
#include "model/components/old_convolution_and_maxpooling.h"

#include <string.h>

#include "model/components/affine.h"

enum { X, Y, Z, AXES };
enum { Y_FASTEST, Z_FASTEST };

typedef struct {
    herd_affine affine; /* Maxpooling uses only its herd_component. */
    int input[AXES], box[AXES], step[AXES];
    int order; /* The order of a convolution's input. */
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

static void validate_boxes(herd_ctx *cx, herd_component *c) {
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

static void validate_convolution(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    s->box[Z] = s->step[Z] = s->input[Z];
    s->filters = s->affine.linear.rows;
    validate_boxes(cx, c);
    herd_expect_length(cx, "the length of a filter", s->affine.linear.cols, filter_length(s));
    herd_expect_length(cx, "the length of the bias", s->affine.bias.n, s->filters);
    c->output_dim = herd_dim_product(c->output_dim, s->filters);
}

static void validate_pooling(herd_ctx *cx, herd_component *c) {
    self *s = (self *)c;
    s->order = Z_FASTEST;
    validate_boxes(cx, c);
    for (int axis = X; axis < AXES; axis++)
        if (s->step[axis] > s->box[axis])
            herd_fail(cx, "pool-%c-step is larger than the pool", "xyz"[axis]);
}

herd_index_map herd_boxes_of(herd_ctx *cx, const herd_component *c) {
    const self *s = (const self *)c;
    int places[AXES], count = 1, size = 1;
    for (int axis = X; axis < AXES; axis++) {
        count *= places[axis] = 1 + (s->input[axis] - s->box[axis]) / s->step[axis];
        size *= s->box[axis];
    }
    herd_index_map index_map = {0};
    if ((int64_t)count * size > HERD_MAX_DIM)
        herd_fail(cx, "the boxes of %s hold more than %d values", s->affine.base.base.name,
                  HERD_MAX_DIM);
    for (int i = 0; !herd_error(cx) && i < count * size; i++) {
        int at[AXES];
        for (int axis = Z, place = i / size, inner = i % size; axis >= X; axis--) {
            at[axis] = place % places[axis] * s->step[axis] + inner % s->box[axis];
            place /= places[axis];
            inner /= s->box[axis];
        }
        int within =
            s->order == Z_FASTEST ? at[Y] * s->input[Z] + at[Z] : at[Z] * s->input[Y] + at[Y];
        *HERD_PUSH(cx, index_map) =
            (herd_index_pair){i / size, at[X] * s->input[Y] * s->input[Z] + within};
    }
    return index_map;
}

static void pool(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    herd_index_map boxes = herd_boxes_of(p->cx, io->device_component->c);
    HERD_EMIT(p, merge_cols, .y = io->y, .x = io->x,
              .map = herd_index_map_table(p, boxes, io->y.cols), .run = 1, .how = HERD_MERGE_MAX);
}

static void pool_back(herd_program *p, const void *state, const herd_pass *io) {
    (void)state;
    herd_index_map index_map =
        herd_index_map_reversed(p->cx, herd_boxes_of(p->cx, io->device_component->c));
    HERD_EMIT(p, merge_cols_back, .dx = io->dx, .x = io->x, .y = io->y, .dy = io->dy,
              .map = herd_index_map_table(p, index_map, io->dx.cols), .how = HERD_MERGE_MAX);
}

/* A convolution is an affine function of each box. */
static void bind(herd_binder *b, herd_component *c, void *state) {
    *(herd_weights *)state = herd_affine_bind(b, (herd_affine *)c);
}

/* The boxes of a frame side by side, one value in each column. */
static herd_index_map patches_of(herd_program *p, const herd_pass *io) {
    herd_index_map index_map = herd_boxes_of(p->cx, io->device_component->c);
    for (int i = 0; i < index_map.n; i++)
        index_map.v[i].to = i;
    return index_map;
}

/* The input as a matrix with a row for each box. */
static herd_view unfolded(herd_program *p, const herd_pass *io) {
    herd_index_map index_map = patches_of(p, io);
    herd_view wide =
        herd_buffer_new(p, HERD_SCRATCH, herd_dev_type(p->dev), io->x.rows, index_map.n);
    HERD_EMIT(p, merge_cols, .y = wide, .x = io->x,
              .map = herd_index_map_table(p, index_map, index_map.n), .run = 1);
    return herd_reshape_begin(p, wide, filter_length((const self *)io->device_component->c));
}

static void convolve(herd_program *p, const void *state, const herd_pass *io) {
    herd_view w = ((const herd_weights *)state)->fast, y = herd_reshape_begin(p, io->y, w.cols);
    HERD_EMIT(p, gemm, .c = y, .a = unfolded(p, io), .b = herd_linear_part(w),
              .bias = herd_bias_part(w), .scale = 1);
    herd_reshape_end(p, io->y, y);
}

static void convolve_back(herd_program *p, const void *state, const herd_pass *io) {
    herd_view w = herd_linear_part(((const herd_weights *)state)->fast);
    herd_index_map index_map = herd_index_map_reversed(p->cx, patches_of(p, io));
    herd_view wide = herd_buffer_new(p, HERD_SCRATCH, w.type, io->x.rows, index_map.n);
    HERD_EMIT(p, gemm, .c = herd_reshape_begin(p, wide, w.rows), .b = w, .b_transposed = true,
              .a = herd_dense(p, herd_reshaped(p, io->dy, w.cols)), .scale = 1);
    HERD_EMIT(p, merge_cols, .y = io->dx, .x = herd_mix_of(wide),
              .map = herd_index_map_table(p, index_map, io->dx.cols), .run = 1);
}

static void learn(herd_program *p, const void *state, const herd_pass *io) {
    if (!io->device_component->learns)
        return;
    herd_view delta = ((const herd_weights *)state)->delta;
    herd_view dy = herd_dense(p, herd_reshaped(p, io->dy, delta.cols));
    herd_learn_product(p, io, (herd_gradient_factor){herd_mix_of(unfolded(p, io)), NULL},
                       (herd_gradient_factor){herd_mix_of(dy), NULL}, herd_linear_part(delta));
    herd_learn_rows(p, io, NULL, herd_mix_of(dy), herd_bias_part(delta));
}

static const herd_math pooling_math = {.forward = pool, .backward = pool_back};
static const herd_math convolution_math = {.size = sizeof(herd_weights),
                                           .bind = bind,
                                           .forward = convolve,
                                           .backward = convolve_back,
                                           .learn = learn};

HERD_COMPONENT_TYPE(Convolution, self, convolution_fields, .flags = HERD_UPDATABLE,
                    .info =
                        "input-dim output-dim rates input-x-dim input-y-dim input-z-dim filt-x-dim "
                        "filt-y-dim filt-x-step filt-y-step input-vectorization num-filters "
                        "filter-params bias-params",
                    .init = init, .validate = validate_convolution, .math = &convolution_math);
HERD_COMPONENT_TYPE(Maxpooling, self, pooling_fields,
                    .info =
                        "input-x-dim input-y-dim input-z-dim pool-x-size pool-y-size pool-z-size "
                        "pool-x-step pool-y-step pool-z-step",
                    .validate = validate_pooling, .math = &pooling_math);
