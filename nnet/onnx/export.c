#include "onnx/export.h"

#include <math.h>

#include "model/computable.h"
#include "model/edit/edits.h"
#include "model/prune.h"
#include "onnx/exporter.h"

/* Leaves the network one output node, which gives the named node's value. Returns its number. */
static int keep_one_output(herd_ctx *cx, herd_nnet *net, const char *name) {
    int number = herd_nnet_find_node(net, name);
    if (number < 0 || net->nodes.v[number].type == HERD_NODE_INPUT) {
        herd_text names = herd_text_new(cx);
        HERD_EACH (node, net->nodes)
            if (node->type == HERD_NODE_OUTPUT)
                herd_text_printf(&names, " %s", node->name);
        herd_fail(cx, "it computes no node '%s'. Its outputs are%s, and nnet3-info lists the rest",
                  name, names.v);
        return -1;
    }
    if (net->nodes.v[number].type != HERD_NODE_OUTPUT) {
        herd_node output = {.type = HERD_NODE_OUTPUT,
                            .name = herd_format(net->cx, "%s/output", name),
                            .dim = net->nodes.v[number].dim};
        *HERD_PUSH(net->cx, output.input) =
            (herd_desc){.type = HERD_DESC_NODE, .node = number, .value = 1};
        number = net->nodes.n;
        *HERD_PUSH(net->cx, net->nodes) = output;
    }
    name = net->nodes.v[number].name;
    bool *keep = HERD_NEW(cx, bool, net->nodes.n);
    for (int i = 0; i < net->nodes.n; i++)
        keep[i] = i == number || net->nodes.v[i].type != HERD_NODE_OUTPUT;
    herd_nnet_keep_nodes(net, keep);
    herd_nnet_prepare_for_test(net);
    return herd_nnet_find_node(net, name);
}

static void put_number(herd_exporter *e, const char *key, int value) {
    herd_onnx_metadata(e->g, key, herd_format(e->cx, "%d", value));
}

/* Declares the inputs that the output depends on. */
static void add_inputs(herd_exporter *e) {
    HERD_EACH (node, e->all.nodes) {
        if (node->role == HERD_ONNX_COMPUTED || node->group < 0)
            continue;
        bool ivector = node->role == HERD_ONNX_IVECTOR;
        herd_onnx_input(e->g, node->name, HERD_ONNX_FLOAT,
                        herd_format(e->cx, "batch,%s,%d", ivector ? "1" : "frames", node->dim));
        put_number(e, herd_format(e->cx, "%s_dim", node->name), node->dim);
        if (!ivector && !e->features)
            e->features = node->name;
    }
    if (!e->features)
        herd_fail(e->cx, "the output depends on no input of features");
}

/* The position is the number of frames that earlier calls took. The first call starts before 0. */
static void start_stream(herd_exporter *e, herd_onnx_stream stream) {
    herd_onnx *g = e->g;
    const char *position = herd_onnx_input(g, "state.position", HERD_ONNX_INT64, "1");
    /* This Reshape fails for a chunk of the wrong length, which would otherwise give wrong outputs.
     */
    const char *first = herd_onnx_slice(g, e->features, 2, 0, 1);
    const char *periods = HERD_ONNX(g, "Reshape", first, HERD_ONNX_INTS(g, 0, -1, stream.multiple));
    const char *frames =
        HERD_ONNX(g, "Mul", herd_onnx_size(g, periods, 1), herd_onnx_int(g, stream.multiple));
    herd_onnx_output(g, "next_state.position", HERD_ONNX_INT64, "1",
                     HERD_ONNX(g, "Add", position, frames));
    position = HERD_ONNX(g, "Squeeze", position);
    const char *is_first = HERD_ONNX(g, "Equal", position, herd_onnx_int(g, 0));
    const char *padding =
        HERD_ONNX(g, "Where", is_first, herd_onnx_int(g, stream.padding), herd_onnx_int(g, 0));
    e->origin = HERD_ONNX(g, "Sub", position, padding);
    e->chunk = HERD_ONNX(g, "Add", frames, padding);
    e->position = position;
    put_number(e, "chunk_multiple", stream.multiple);
    put_number(e, "lookahead", stream.lookahead);
}

static void set_input_value(herd_exporter *e, int number) {
    const herd_onnx_node *node = &e->all.nodes.v[number];
    bool ivector = node->role == HERD_ONNX_IVECTOR;
    herd_onnx_value given = {
        node->name,
        {.origin = ivector ? NULL : e->position,
         .step = 1,
         .count = ivector ? herd_onnx_int(e->g, 1) : herd_onnx_size(e->g, node->name, 1)}};
    if (e->origin && !ivector)
        herd_onnx_set_value(e, number, herd_onnx_gather(e, given, herd_onnx_times_of(e, node)));
    else
        e->values[number] = given;
}

static void add_group(herd_exporter *e, const herd_onnx_group *group) {
    int number = *group->members.v;
    const herd_onnx_node *node = &e->all.nodes.v[number];
    herd_onnx_set_scope(e->g, node->name);
    if (group->delay)
        herd_onnx_recurrence(e, group);
    else if (node->role == HERD_ONNX_COMPUTED)
        herd_onnx_set_value(e, number, herd_onnx_compute(e, node));
    else
        set_input_value(e, number);
}

static const char *less_log_priors(herd_exporter *e, const char *x, herd_vec priors, int dim) {
    herd_vec logs = {HERD_NEW(e->cx, float, priors.n), priors.n};
    if (priors.n != dim)
        herd_fail(e->cx, "it has %d priors, but the output has dimension %d", priors.n, dim);
    for (int i = 0; i < priors.n; i++)
        logs.v[i] = logf(priors.v[i]);
    return HERD_ONNX(e->g, "Sub", x, herd_onnx_vector(e->g, logs));
}

/* A stream's first calls also compute frames before time 0, which are dropped. */
static const char *from_time_0(herd_exporter *e, herd_onnx_value value) {
    herd_onnx *g = e->g;
    const char *early = HERD_ONNX(g, "Sub", herd_onnx_int(g, -value.rows.first), value.rows.origin);
    const char *rows = HERD_ONNX(g, "Div", early, herd_onnx_int(g, value.rows.step));
    const char *first = HERD_ONNX(g, "Max", rows, HERD_ONNX_INTS(g, 0));
    return HERD_ONNX(g, "Slice", value.tensor, first, HERD_ONNX_INTS(g, INT32_MAX),
                     HERD_ONNX_INTS(g, 1));
}

/* Where Kaldi would fail because the utterance is too short, the output is NaN. */
static void mark_missing_frames(herd_exporter *e) {
    const herd_desc output = {.type = HERD_DESC_NODE, .node = e->all.output};
    herd_onnx_value *value = &e->values[e->all.output];
    const char *mask = herd_onnx_defined(e, &output, (herd_onnx_times){.rows = value->rows});
    if (mask)
        value->tensor = herd_onnx_select(e->g, mask, value->tensor, herd_onnx_float(e->g, NAN));
}

static void add_output(herd_exporter *e, const herd_export_options *options) {
    herd_onnx_value value = e->values[e->all.output];
    int dim = e->all.nodes.v[e->all.output].dim;
    const char *x = options->streaming ? from_time_0(e, value) : value.tensor;
    if (options->priors.n)
        x = less_log_priors(e, x, options->priors, dim);
    const char *frames = options->xvector                           ? "1"
                         : options->streaming || e->subsampling > 1 ? "output_frames"
                                                                    : "frames";
    herd_onnx_output(e->g, options->output, HERD_ONNX_FLOAT,
                     herd_format(e->cx, "batch,%s,%d", frames, dim), x);
    herd_onnx_put_last_output_first(e->g);
    put_number(e, "output_dim", dim);
}

static void build(herd_ctx *cx, herd_onnx *g, herd_nnet *net, const herd_export_options *options) {
    int output = keep_one_output(cx, net, options->output);
    if (herd_error(cx))
        return;
    herd_exporter e = {.cx = cx,
                       .g = g,
                       .all = herd_onnx_nodes_new(cx, net, output),
                       .subsampling = options->subsampling};
    e.values = HERD_NEW(cx, herd_onnx_value, e.all.nodes.n);
    add_inputs(&e);
    if (herd_error(cx))
        return;
    herd_context context = herd_output_context(cx, net, output, e.subsampling);
    if (options->xvector)
        herd_onnx_find_spans(&e.all, (herd_onnx_span){0, 0, true});
    else
        herd_onnx_find_spans(&e.all, (herd_onnx_span){-context.left, context.right, true});
    herd_onnx_find_frames(
        &e.all,
        (herd_onnx_frames){.step = options->xvector ? 0 : e.subsampling, .fixed = options->xvector},
        options->streaming);
    if (options->streaming && !herd_error(cx))
        start_stream(&e, herd_onnx_plan_stream(&e.all));
    for (int i = 0; i < e.all.groups.n && !herd_error(cx); i++)
        add_group(&e, &e.all.groups.v[i]);
    if (herd_error(cx))
        return;
    if (!options->streaming && (options->xvector || !context.any_length))
        mark_missing_frames(&e);
    add_output(&e, options);
    put_number(&e, "left_context", context.left);
    put_number(&e, "right_context", context.right);
    put_number(&e, "frame_subsampling_factor", e.subsampling);
    put_number(&e, "priors_subtracted", options->priors.n > 0);
    put_number(&e, "streaming", options->streaming);
}

herd_onnx *herd_export_onnx(herd_ctx *cx, herd_nnet *net, const herd_export_options *options) {
    herd_onnx *g = herd_onnx_new(cx);
    build(cx, g, net, options);
    return g;
}
