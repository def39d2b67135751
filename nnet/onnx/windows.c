/* The operators of the types of component that read a window of frames. */
#include "model/components/convolution.h"
#include "onnx/exporter.h"
#include "onnx/fields.h"

typedef struct {
    herd_exporter *e;
    herd_onnx *g;
    const herd_onnx_node *node;
    herd_onnx_value input;
    herd_onnx_times times; /* Of the output. */
} window;

/* For each output frame, what x has at one tap, or zeros if that frame of the input is missing. x
 * is the input, or a function of each of its frames. */
static const char *tap_of(const window *w, const char *x, int number) {
    herd_tap tap = w->node->taps.v[number];
    herd_onnx_times times = herd_onnx_shifted(w->times, tap.t);
    x = herd_onnx_gather(w->e, (herd_onnx_value){x, w->input.rows}, times);
    return tap.optional
               ? herd_onnx_select(w->g, herd_onnx_defined(w->e, w->node->input.v, times), x, NULL)
               : x;
}

static const char *in_blocks(herd_onnx *g, const char *x, int size) {
    return HERD_ONNX(g, "Reshape", x, HERD_ONNX_INTS(g, 0, 0, -1, size));
}

static const char *flat(herd_onnx *g, const char *x) {
    return HERD_ONNX(g, "Reshape", x, HERD_ONNX_INTS(g, 0, 0, -1));
}

/* The filters as [output filter, time and input filter, height from `lowest` on]. */
static const char *kernel_of(herd_onnx *g, const herd_convolution *s, int lowest, int heights) {
    int dims[] = {s->filters_out, s->affine.offsets.n * s->filters_in, heights};
    herd_mat kernel = herd_mat_new(herd_onnx_ctx(g), dims[0], herd_dim_product(dims[1], heights));
    if (!kernel.v)
        return "";
    for (int pair = 0, time = 0; pair < s->pairs.n / 2; pair++) {
        const int *offset = &s->pairs.v[2 * (ptrdiff_t)pair];
        time += offset[0] != s->affine.offsets.v[time];
        for (int out = 0; out < s->filters_out; out++)
            for (int in = 0; in < s->filters_in; in++)
                *herd_at(kernel, out, (time * s->filters_in + in) * heights + offset[1] - lowest) =
                    *herd_at(s->affine.linear, out, pair * s->filters_in + in);
    }
    return herd_onnx_tensor(g, kernel.v, dims, HERD_LEN(dims));
}

/* Each frame is one image of a Conv over height, whose channels are the filters at every tap. */
static const char *convolution(const window *w) {
    herd_onnx *g = w->g;
    const herd_convolution *s = (const herd_convolution *)w->node->c;
    int lowest = HERD_MIN(*s->heights.v, 0), highest = s->heights.v[s->heights.n - 1];
    int beyond = HERD_MAX((s->height_out - 1) * s->subsampling + highest + 1 - s->height_in, 0);
    const char *by_filter = flat(
        g, HERD_ONNX(g, "Transpose perm=[0,1,3,2]", in_blocks(g, w->input.tensor, s->filters_in)));
    herd_strings taps = {0};
    for (int i = 0; i < w->node->taps.n; i++)
        *HERD_PUSH(w->e->cx, taps) = tap_of(w, by_filter, i);
    const char *spliced = herd_onnx_append(g, taps);
    const char *images = HERD_ONNX(g, "Reshape", spliced,
                                   HERD_ONNX_INTS(g, -1, taps.n * s->filters_in, s->height_in));
    const char *op =
        herd_format(w->e->cx, "Conv pads=[%d,%d] strides=[%d]", -lowest, beyond, s->subsampling);
    const char *y = HERD_ONNX(g, op, images, kernel_of(g, s, lowest, highest - lowest + 1),
                              herd_onnx_vector(g, s->affine.bias));
    if (!beyond) /* The top heights of the input may be unused. */
        y = herd_onnx_slice(g, y, 2, 0, s->height_out);
    const char *frames = herd_onnx_slice(g, HERD_ONNX(g, "Shape", spliced), 0, 0, 2);
    const char *shape = HERD_ONNX(g, "Concat axis=0", frames, HERD_ONNX_INTS(g, w->node->dim));
    return HERD_ONNX(g, "Reshape", HERD_ONNX(g, "Transpose perm=[0,2,1]", y), shape);
}

/* It goes tap by tap, since the keys and values of all taps at once would fill the memory. */
static const char *attention(const window *w) {
    herd_onnx *g = w->g;
    const herd_component *c = w->node->c;
    int key_dim = HERD_ONNX_FIELD(int, c, "<KeyDim>"),
        value_dim = HERD_ONNX_FIELD(int, c, "<ValueDim>");
    int positions = w->node->taps.n, query = key_dim + value_dim;
    const char *heads = in_blocks(g, w->input.tensor, query + key_dim + positions);
    const char *keys = flat(g, herd_onnx_slice(g, heads, 3, 0, key_dim));
    const char *values = flat(g, herd_onnx_slice(g, heads, 3, key_dim, query));
    const char *own = tap_of(w, flat(g, herd_onnx_slice(g, heads, 3, query, INT32_MAX)),
                             HERD_ONNX_FIELD(int, c, "<NumLeftInputs>"));
    own = in_blocks(g, own, key_dim + positions);
    const char *queries = herd_onnx_scaled(g, herd_onnx_slice(g, own, 3, 0, key_dim),
                                           HERD_ONNX_FIELD(float, c, "<KeyScale>"));
    herd_strings dots = {0};
    for (int i = 0; i < positions; i++) {
        const char *products =
            HERD_ONNX(g, "Mul", queries, in_blocks(g, tap_of(w, keys, i), key_dim));
        *HERD_PUSH(w->e->cx, dots) = HERD_ONNX(g, "ReduceSum", products, HERD_ONNX_INTS(g, 3));
    }
    const char *scores = herd_onnx_op(g, "Concat axis=3", dots.v, dots.n), *y = NULL;
    const char *weights = HERD_ONNX(
        g, "Softmax", HERD_ONNX(g, "Add", scores, herd_onnx_slice(g, own, 3, key_dim, INT32_MAX)));
    for (int i = 0; i < positions; i++) {
        const char *value = in_blocks(g, tap_of(w, values, i), value_dim);
        y = herd_onnx_sum(g, y,
                          HERD_ONNX(g, "Mul", value, herd_onnx_slice(g, weights, 3, i, i + 1)));
    }
    return flat(g, HERD_ONNX_FIELD(bool, c, "<OutputContext>")
                       ? HERD_ONNX(g, "Concat axis=3", y, weights)
                       : y);
}

/* For each output frame, the sum of x over the frames of its window that exist. */
static const char *window_sums(const window *w, const char *x) {
    const herd_onnx_node *node = w->node;
    const char *counted = herd_onnx_counted(w->e, node, (herd_onnx_times){.rows = w->input.rows});
    herd_onnx_value value = {herd_onnx_select(w->g, counted, x, NULL), w->input.rows};
    return herd_onnx_window_sums(w->e, value, herd_onnx_rounded(w->e, w->times, node->round),
                                 node->taps.v->t, node->taps.v[node->taps.n - 1].t);
}

static const char *extraction(const window *w) {
    const char *x = w->input.tensor;
    const char *parts[] = {herd_onnx_expand(w->e, herd_onnx_float(w->g, 1), w->input.rows.count, 1),
                           x, NULL};
    bool squares = HERD_ONNX_FIELD(bool, w->node->c, "<IncludeVarinance>");
    if (squares)
        parts[2] = HERD_ONNX(w->g, "Mul", x, x);
    return window_sums(w, herd_onnx_op(w->g, "Concat axis=2", parts, 2 + squares));
}

static const char *pooling(const window *w) {
    herd_onnx *g = w->g;
    const herd_component *c = w->node->c;
    bool squares = HERD_ONNX_FIELD(bool, c, "<OutputStddevs>");
    int dim = (c->input_dim - 1) / (1 + squares);
    const char *sums = window_sums(w, w->input.tensor), *count = herd_onnx_slice(g, sums, 2, 0, 1);
    /* An empty window belongs to a frame that does not matter, but its values must be finite. */
    count = HERD_ONNX(g, "Where", HERD_ONNX(g, "Equal", count, herd_onnx_float(g, 0)),
                      herd_onnx_float(g, 1), count);
    herd_strings parts = {0};
    for (int i = 0; i < HERD_ONNX_FIELD(int, c, "<NumLogCountFeatures>"); i++)
        *HERD_PUSH(w->e->cx, parts) = HERD_ONNX(g, "Log", count);
    const char *mean = HERD_ONNX(g, "Div", herd_onnx_slice(g, sums, 2, 1, 1 + dim), count);
    *HERD_PUSH(w->e->cx, parts) = mean;
    if (squares) {
        const char *square =
            HERD_ONNX(g, "Div", herd_onnx_slice(g, sums, 2, 1 + dim, INT32_MAX), count);
        const char *variance = HERD_ONNX(g, "Sub", square, HERD_ONNX(g, "Mul", mean, mean));
        const char *floor = herd_onnx_float(g, HERD_ONNX_FIELD(float, c, "<VarianceFloor>"));
        *HERD_PUSH(w->e->cx, parts) = HERD_ONNX(g, "Sqrt", HERD_ONNX(g, "Max", variance, floor));
    }
    return herd_onnx_append(g, parts);
}

const char *herd_onnx_window_component(herd_exporter *e, const herd_onnx_node *node) {
    static const struct {
        const herd_component_type *type;
        const char *(*build)(const window *w);
    } table[] = {
        {&herd_type_RestrictedAttention, attention},
        {&herd_type_StatisticsExtraction, extraction},
        {&herd_type_StatisticsPooling, pooling},
        {&herd_type_TimeHeightConvolution, convolution},
    };
    window w = {.e = e,
                .g = e->g,
                .node = node,
                .input = e->values[node->input.v->node],
                .times = herd_onnx_times_of(e, node)};
    for (int i = 0; i < HERD_LEN(table); i++)
        if (table[i].type == node->c->type)
            return table[i].build(&w);
    herd_fail(e->cx, "component %s is a %s, which cannot be exported", node->c->name,
              node->c->type->name);
    return "";
}
