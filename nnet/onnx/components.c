/* The operators of each type of component that works frame by frame, in test mode. Affine types are
 * in node_values.c, and those that read several frames in windows.c. */
#include <math.h>

#include "model/components/old_convolution_and_maxpooling.h"
#include "onnx/exporter.h"
#include "onnx/fields.h"

#define INT(token) HERD_ONNX_FIELD(int, c, token)
#define FLOAT(token) HERD_ONNX_FIELD(float, c, token)
#define FLAG(token) HERD_ONNX_FIELD(bool, c, token)
#define VEC(token) HERD_ONNX_FIELD(herd_vec, c, token)
#define MAT(token) HERD_ONNX_FIELD(herd_mat, c, token)

static const char *columns(herd_onnx *g, const char *x, int first, int count) {
    return herd_onnx_slice(g, x, 2, first, first + count);
}

/* Splits each frame into blocks of `size` columns, along a new last axis. */
static const char *in_blocks(herd_onnx *g, const char *x, int size) {
    return HERD_ONNX(g, "Reshape", x, HERD_ONNX_INTS(g, 0, 0, -1, size));
}

static const char *as_output(herd_onnx *g, const herd_component *c, const char *blocks) {
    return HERD_ONNX(g, "Reshape", blocks, HERD_ONNX_INTS(g, 0, 0, c->output_dim));
}

/* A block's values, repeated to the width of the output. */
static const char *tiled(herd_onnx *g, const herd_component *c, herd_vec block) {
    herd_vec all = {HERD_NEW(herd_onnx_ctx(g), float, c->output_dim), c->output_dim};
    for (int i = 0; i < all.n; i++)
        all.v[i] = block.v[i % block.n];
    return herd_onnx_vector(g, all);
}

static const char *identity(herd_onnx *g, const herd_component *c, const char *x) {
    (void)g, (void)c;
    return x;
}

static const char *dropout(herd_onnx *g, const herd_component *c, const char *x) {
    return herd_onnx_scaled(g, x, 1 - FLOAT("<DropoutProportion>"));
}

static const char *truncation(herd_onnx *g, const herd_component *c, const char *x) {
    return herd_onnx_scaled(g, x, FLOAT("<Scale>"));
}

static const char *constant(herd_onnx *g, const herd_component *c, const char *x) {
    const char *shape = HERD_ONNX(g, "Shape", columns(g, x, 0, 1));
    if (c->type != &herd_type_DropoutMask)
        return HERD_ONNX(g, "Expand", herd_onnx_vector(g, VEC("<Output>")), shape);
    float kept = FLAG("<Continuous>") ? 1 : 1 - FLOAT("<DropoutProportion>");
    return HERD_ONNX(g, "Expand", tiled(g, c, (herd_vec){&kept, 1}), shape);
}

static const char *scale(herd_onnx *g, const herd_component *c, const char *x) {
    return HERD_ONNX(g, "Mul", x,
                     tiled(g, c, VEC(herd_onnx_field(c, "<Scales>") ? "<Scales>" : "<Params>")));
}

static const char *offset(herd_onnx *g, const herd_component *c, const char *x) {
    return HERD_ONNX(g, "Add", x,
                     tiled(g, c, VEC(herd_onnx_field(c, "<Bias>") ? "<Bias>" : "<Offsets>")));
}

static const char *scale_and_offset(herd_onnx *g, const herd_component *c, const char *x) {
    return offset(g, c, scale(g, c, x));
}

static const char *batch_norm(herd_onnx *g, const herd_component *c, const char *x) {
    herd_dvec sums = HERD_ONNX_FIELD(herd_dvec, c, "<StatsMean>"),
              squares = HERD_ONNX_FIELD(herd_dvec, c, "<StatsVar>");
    double count = HERD_ONNX_FIELD(double, c, "<Count>");
    herd_vec scales = {HERD_NEW(herd_onnx_ctx(g), float, sums.n), sums.n};
    herd_vec offsets = {HERD_NEW(herd_onnx_ctx(g), float, sums.n), sums.n};
    for (int i = 0; i < sums.n; i++) {
        double mean = count > 0 ? sums.v[i] / count : 0;
        double variance = count > 0 ? fmax(squares.v[i] / count - mean * mean, 0) : 1;
        scales.v[i] = (float)(FLOAT("<TargetRms>") / sqrt(variance + FLOAT("<Epsilon>")));
        offsets.v[i] = (float)(-mean * scales.v[i]);
    }
    return HERD_ONNX(g, "Add", HERD_ONNX(g, "Mul", x, tiled(g, c, scales)), tiled(g, c, offsets));
}

static const char *normalize(herd_onnx *g, const herd_component *c, const char *x) {
    const float least = 0x1p-66F, rms = FLOAT("<TargetRms>");
    x = in_blocks(g, x, INT("<BlockDim>"));
    const char *square = HERD_ONNX(g, "ReduceMean axes=[3]", HERD_ONNX(g, "Mul", x, x));
    const char *relative = HERD_ONNX(g, "Max", herd_onnx_scaled(g, square, 1 / (rms * rms)),
                                     herd_onnx_float(g, least));
    const char *divisor = HERD_ONNX(g, "Sqrt", relative), *y = HERD_ONNX(g, "Div", x, divisor);
    if (FLAG("<AddLogStddev>")) {
        const char *log = HERD_ONNX(g, "Log", herd_onnx_scaled(g, divisor, rms));
        y = HERD_ONNX(g, "Concat axis=3", y, log);
    }
    return as_output(g, c, y);
}

static const char *permute(herd_onnx *g, const herd_component *c, const char *x) {
    herd_ints map = HERD_ONNX_FIELD(herd_ints, c, "<ColumnMap>");
    return HERD_ONNX(g, "Gather axis=2", x, herd_onnx_ints(g, map.v, map.n));
}

static const char *product(herd_onnx *g, const herd_component *c, const char *x) {
    const char *y = columns(g, x, 0, c->output_dim);
    for (int first = c->output_dim; first < c->input_dim; first += c->output_dim)
        y = HERD_ONNX(g, "Mul", y, columns(g, x, first, c->output_dim));
    return y;
}

static const char *pnorm(herd_onnx *g, const herd_component *c, const char *x) {
    return HERD_ONNX(g, "ReduceL2 axes=[3] keepdims=0",
                     in_blocks(g, x, c->input_dim / c->output_dim));
}

static const char *sum_block(herd_onnx *g, const herd_component *c, const char *x) {
    x = HERD_ONNX(g, "ReduceSum keepdims=0", in_blocks(g, x, c->output_dim), HERD_ONNX_INTS(g, 2));
    return herd_onnx_scaled(g, x, FLOAT("<Scale>"));
}

/* Each group is filled up to the size of the largest from a column of zeros. */
static const char *sum_group(herd_onnx *g, const herd_component *c, const char *x) {
    herd_ints sizes = HERD_ONNX_FIELD(herd_ints, c, "<Sizes>"), map = {0};
    int largest = 0, next = 0;
    HERD_EACH (size, sizes)
        largest = HERD_MAX(largest, *size);
    HERD_EACH (size, sizes)
        for (int i = 0; i < largest; i++)
            *HERD_PUSH(herd_onnx_ctx(g), map) = i < *size ? next++ : c->input_dim;
    x = HERD_ONNX(g, "Pad", x, HERD_ONNX_INTS(g, 0, 0, 0, 0, 0, 1));
    x = in_blocks(g, HERD_ONNX(g, "Gather axis=2", x, herd_onnx_ints(g, map.v, map.n)), largest);
    return HERD_ONNX(g, "ReduceSum keepdims=0", x, HERD_ONNX_INTS(g, 3));
}

static const char *block_affine(herd_onnx *g, const herd_component *c, const char *x) {
    herd_mat weights = MAT("<LinearParams>");
    int blocks = INT("<NumBlocks>"), rows = weights.rows / blocks;
    herd_strings parts = {0};
    for (int i = 0; i < blocks; i++)
        *HERD_PUSH(herd_onnx_ctx(g), parts) = HERD_ONNX(
            g, "MatMul", columns(g, x, i * weights.cols, weights.cols),
            herd_onnx_transposed(g, herd_mat_block(weights, i * rows, rows, 0, weights.cols)));
    return HERD_ONNX(g, "Add", herd_onnx_append(g, parts),
                     herd_onnx_vector(g, VEC("<BiasParams>")));
}

/* The boxes of the older Convolution and of Maxpooling, with the values of each on a new last axis.
 */
static const char *in_boxes(herd_onnx *g, const herd_component *c, const char *x) {
    herd_index_map boxes = herd_boxes_of(herd_onnx_ctx(g), c);
    herd_ints map = {0};
    int size = 0;
    HERD_EACH (pair, boxes) {
        *HERD_PUSH(herd_onnx_ctx(g), map) = pair->from;
        size += pair->to == 0;
    }
    return in_blocks(g, HERD_ONNX(g, "Gather axis=2", x, herd_onnx_ints(g, map.v, map.n)), size);
}

static const char *old_convolution(herd_onnx *g, const herd_component *c, const char *x) {
    x = HERD_ONNX(g, "MatMul", in_boxes(g, c, x), herd_onnx_transposed(g, MAT("<FilterParams>")));
    return as_output(g, c, HERD_ONNX(g, "Add", x, herd_onnx_vector(g, VEC("<BiasParams>"))));
}

static const char *maxpooling(herd_onnx *g, const herd_component *c, const char *x) {
    return HERD_ONNX(g, "ReduceMax axes=[3] keepdims=0", in_boxes(g, c, x));
}

/* The input, forget or output gate of an LSTM, which are numbered 0 to 2. */
static const char *lstm_gate(herd_onnx *g, const herd_component *c, const char *x, int gate,
                             const char *cell) {
    static const int blocks[] = {0, 1, 3};
    herd_mat peepholes = MAT("<Params>");
    int cells = peepholes.cols;
    const char *peep = HERD_ONNX(
        g, "Mul", cell, herd_onnx_vector(g, (herd_vec){herd_at(peepholes, gate, 0), cells}));
    const char *y = HERD_ONNX(
        g, "Sigmoid", HERD_ONNX(g, "Add", columns(g, x, blocks[gate] * cells, cells), peep));
    return FLAG("<UseDropout>") ? HERD_ONNX(g, "Mul", y, columns(g, x, 5 * cells + gate, 1)) : y;
}

/* ONNX's own LSTM has no projection and no decay, so the cell is spelt out. */
static const char *lstm(herd_onnx *g, const herd_component *c, const char *x) {
    int cells = c->output_dim / 2;
    const char *old = columns(g, x, 4 * cells, cells);
    const char *candidate = HERD_ONNX(g, "Tanh", columns(g, x, 2 * cells, cells));
    const char *added = HERD_ONNX(g, "Mul", lstm_gate(g, c, x, 0, old), candidate);
    const char *cell =
        HERD_ONNX(g, "Add", added, HERD_ONNX(g, "Mul", lstm_gate(g, c, x, 1, old), old));
    const char *gate = lstm_gate(g, c, x, 2, cell);
    return HERD_ONNX(g, "Concat axis=2", cell,
                     HERD_ONNX(g, "Mul", gate, HERD_ONNX(g, "Tanh", cell)));
}

/* Both types of GRU. model/components/gru.c gives the columns of their inputs. */
static const char *gru(herd_onnx *g, const herd_component *c, const char *x) {
    int cells = INT("<CellDim>"),
        kept = c->type == &herd_type_GruNonlinearity ? INT("<RecurrentDim>") : 0;
    const char *old = columns(g, x, 2 * cells + kept, cells), *recurrence;
    if (kept) {
        const char *reset = columns(g, x, cells, kept);
        const char *gated = HERD_ONNX(g, "Mul", reset, columns(g, x, c->input_dim - kept, kept));
        recurrence = HERD_ONNX(g, "MatMul", gated, herd_onnx_transposed(g, MAT("<w_h>")));
    } else {
        recurrence = HERD_ONNX(g, "Mul", old, herd_onnx_vector(g, VEC("<w_h>")));
    }
    const char *h =
        HERD_ONNX(g, "Tanh", HERD_ONNX(g, "Add", columns(g, x, cells + kept, cells), recurrence));
    const char *change = HERD_ONNX(g, "Sub", old, h);
    return HERD_ONNX(g, "Concat axis=2", h,
                     HERD_ONNX(g, "Add", h, HERD_ONNX(g, "Mul", columns(g, x, 0, cells), change)));
}

/* A type has a function, or is one operator. */
static const struct {
    const herd_component_type *type;
    const char *(*build)(herd_onnx *g, const herd_component *c, const char *x);
    const char *op;
} table[] = {
    {&herd_type_BackpropTruncation, .build = truncation},
    {&herd_type_BatchNorm, .build = batch_norm},
    {&herd_type_BlockAffine, .build = block_affine},
    {&herd_type_ClipGradient, .build = identity},
    {&herd_type_Constant, .build = constant},
    {&herd_type_ConstantFunction, .build = constant},
    {&herd_type_Convolution, .build = old_convolution},
    {&herd_type_Dropout, .build = dropout},
    {&herd_type_DropoutMask, .build = constant},
    {&herd_type_ElementwiseProduct, .build = product},
    {&herd_type_FixedBias, .build = offset},
    {&herd_type_FixedScale, .build = scale},
    {&herd_type_GeneralDropout, .build = identity},
    {&herd_type_GruNonlinearity, .build = gru},
    {&herd_type_LogSoftmax, .op = "LogSoftmax"},
    {&herd_type_LstmNonlinearity, .build = lstm},
    {&herd_type_Maxpooling, .build = maxpooling},
    {&herd_type_NaturalGradientPerElementScale, .build = scale},
    {&herd_type_NoOp, .build = identity},
    {&herd_type_Normalize, .build = normalize},
    {&herd_type_OutputGruNonlinearity, .build = gru},
    {&herd_type_PerElementOffset, .build = offset},
    {&herd_type_PerElementScale, .build = scale},
    {&herd_type_Permute, .build = permute},
    {&herd_type_Pnorm, .build = pnorm},
    {&herd_type_RectifiedLinear, .op = "Relu"},
    {&herd_type_ScaleAndOffset, .build = scale_and_offset},
    {&herd_type_Sigmoid, .op = "Sigmoid"},
    {&herd_type_Softmax, .op = "Softmax"},
    {&herd_type_SpecAugmentTimeMask, .build = identity},
    {&herd_type_SumBlock, .build = sum_block},
    {&herd_type_SumGroup, .build = sum_group},
    {&herd_type_Tanh, .op = "Tanh"},
};

const char *herd_onnx_component(herd_onnx *g, const herd_component *c, const char *x) {
    for (int i = 0; i < HERD_LEN(table); i++)
        if (table[i].type == c->type)
            return table[i].op ? HERD_ONNX(g, table[i].op, x) : table[i].build(g, c, x);
    herd_fail(herd_onnx_ctx(g), "component %s is a %s, which cannot be exported", c->name,
              c->type->name);
    return x;
}
