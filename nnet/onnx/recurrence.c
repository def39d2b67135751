/* A recurrence as a Scan. One step takes as many frames as the shortest delay allows, so the body's
 * tensors are [batch, frames, dim] like all others. Whatever does not depend on the recurrence is
 * computed before it for all frames at once, as are those columns of an affine layer. */
#include <stdlib.h>

#include "base/text.h"
#include "onnx/exporter.h"

/* The value of a member some steps ago. */
typedef struct {
    int node, steps;
    const char *name;
} state;

typedef struct {
    herd_exporter *e;
    const herd_onnx_group *group;
    herd_onnx *body;
    herd_onnx_times times;
    int frames;          /* Of one step. */
    const char **values; /* For each node, its tensor in the body; "" while that is being made. */
    HERD_LIST(state) states;
    herd_strings scanned, scanned_names; /* Tensors outside the body, and their steps inside. */
    herd_ints scanned_types;
} scan;

static bool recurs(const scan *s, const herd_desc *d) {
    if (d->type == HERD_DESC_NODE)
        return &s->e->all.groups.v[s->e->all.nodes.v[d->node].group] == s->group;
    for (int i = 0; i < d->count; i++)
        if (recurs(s, &d->args[i]))
            return true;
    return false;
}

/* Gives the body one step at a time of a tensor from outside. */
static const char *scanned(scan *s, const char *tensor, int dim, herd_onnx_type type) {
    herd_exporter *e = s->e;
    tensor = HERD_ONNX(e->g, "Reshape", tensor, HERD_ONNX_INTS(e->g, 0, -1, s->frames, dim));
    for (int i = 0; i < s->scanned.n; i++)
        if (s->scanned.v[i] == tensor)
            return s->scanned_names.v[i];
    *HERD_PUSH(e->cx, s->scanned) = tensor;
    *HERD_PUSH(e->cx, s->scanned_types) = (int)type;
    return *HERD_PUSH(e->cx, s->scanned_names) = herd_onnx_new_name(e->g, "step");
}

static const char *member_value(scan *s, int number);

static const char *earlier_value(scan *s, int node, int steps) {
    HERD_EACH (known, s->states)
        if (known->node == node && known->steps == steps)
            return known->name;
    const char *name = herd_onnx_new_name(s->e->g, "state");
    *HERD_PUSH(s->e->cx, s->states) = (state){node, steps, name};
    return name;
}

static const char *value_ago(scan *s, int node, int steps) {
    return steps ? earlier_value(s, node, steps) : member_value(s, node);
}

static const char *part_value(scan *s, const herd_desc *d) {
    herd_exporter *e = s->e;
    if (!recurs(s, d))
        return scanned(s, herd_onnx_part(e, d, s->times), herd_onnx_part_dim(e, d),
                       HERD_ONNX_FLOAT);
    int offset, node = herd_onnx_plain_read(d, &offset);
    if (node >= 0)
        return herd_onnx_scaled(s->body, value_ago(s, node, offset / s->group->delay),
                                (offset ? d->args : d)->value);
    const char *x = part_value(s, d->args);
    if (d->type == HERD_DESC_SUM)
        return herd_onnx_sum(s->body, x, part_value(s, &d->args[1]));
    const char *mask = herd_onnx_defined(e, d->args, s->times);
    if (!mask)
        return x;
    mask = scanned(s, herd_onnx_mask_frames(e->g, mask), 1, HERD_ONNX_BOOL);
    return HERD_ONNX(s->body, "Where", mask, x,
                     d->count > 1 ? part_value(s, &d->args[1]) : herd_onnx_float(e->g, 0));
}

static const char *affine_value(scan *s, const herd_onnx_node *node) {
    bool *inside = HERD_NEW(s->e->cx, bool, node->input.n);
    const char *sum = NULL;
    for (int i = 0, column = 0; i < node->input.n; i++) {
        const herd_desc *part = &node->input.v[i];
        int dim = herd_onnx_part_dim(s->e, part);
        inside[i] = recurs(s, part);
        if (inside[i])
            sum = herd_onnx_sum(s->body, sum,
                                herd_onnx_product(s->body, part_value(s, part),
                                                  *herd_onnx_weights(node), column, dim));
        column += dim;
    }
    const char *outside = herd_onnx_affine(s->e, node, inside);
    return herd_onnx_sum(s->body, sum,
                         outside ? scanned(s, outside, node->dim, HERD_ONNX_FLOAT) : NULL);
}

static const char *member_value(scan *s, int number) {
    const herd_onnx_node *node = &s->e->all.nodes.v[number];
    if (s->values[number] && !*s->values[number])
        herd_fail(s->e->cx, "node %s depends on itself at the same time", node->name);
    if (s->values[number])
        return s->values[number];
    s->values[number] = "";
    if (herd_onnx_weights(node))
        return s->values[number] = affine_value(s, node);
    herd_strings parts = {0};
    HERD_EACH (part, node->input)
        *HERD_PUSH(s->e->cx, parts) = part_value(s, part);
    herd_onnx_set_scope(s->body, node->name);
    return s->values[number] = herd_onnx_apply(s->e, s->body, node, parts);
}

/* A state starts as zeros, or as part of the history of a stream. */
static const char *first_state(scan *s, const state *wanted) {
    herd_exporter *e = s->e;
    const herd_onnx_node *node = &e->all.nodes.v[wanted->node];
    if (!node->history)
        return herd_onnx_expand(e, herd_onnx_float(e->g, 0), herd_onnx_int(e->g, s->frames),
                                node->dim);
    int first = node->history - wanted->steps * s->frames;
    return herd_onnx_slice(e->g, herd_onnx_state_name(e, node), 1, first, first + s->frames);
}

static const char *repeated(herd_ctx *cx, int value, int count) {
    herd_text text = herd_text_new(cx);
    for (int i = 0; i < count; i++)
        herd_text_printf(&text, "%d,", value);
    return text.v;
}

static void add_body_output(scan *s, const char *value) {
    herd_onnx_output(s->body, herd_onnx_new_name(s->body, "result"), HERD_ONNX_FLOAT, NULL, value);
}

void herd_onnx_recurrence(herd_exporter *e, const herd_onnx_group *group) {
    const herd_onnx_node *any = &e->all.nodes.v[*group->members.v];
    scan s = {.e = e,
              .group = group,
              .body = herd_onnx_body_new(e->g),
              .times = herd_onnx_times_of(e, any),
              .frames = abs(group->delay) / any->frames.step,
              .values = HERD_NEW(e->cx, const char *, e->all.nodes.n)};
    herd_ints kept = {0};
    HERD_EACH (member, group->members)
        if (e->all.nodes.v[*member].read_outside || e->all.nodes.v[*member].history)
            member_value(&s, *HERD_PUSH(e->cx, kept) = *member);
    /* Each state's next value may ask for further states, so the list grows on the way. */
    herd_strings inputs = {0};
    for (int i = 0; i < s.states.n; i++) {
        state now = s.states.v[i];
        add_body_output(&s, value_ago(&s, now.node, now.steps - 1));
        herd_onnx_input(s.body, now.name, HERD_ONNX_FLOAT, NULL);
        *HERD_PUSH(e->cx, inputs) = first_state(&s, &now);
    }
    HERD_EACH (member, kept)
        add_body_output(&s, s.values[*member]);
    for (int i = 0; i < s.scanned.n; i++) {
        herd_onnx_input(s.body, s.scanned_names.v[i], s.scanned_types.v[i], NULL);
        *HERD_PUSH(e->cx, inputs) = s.scanned.v[i];
    }
    int backwards = group->delay > 0;
    const char *op = herd_format(
        e->cx,
        "Scan num_scan_inputs=%d scan_input_axes=[%s] scan_input_directions=[%s] "
        "scan_output_axes=[%s] scan_output_directions=[%s]",
        s.scanned.n, repeated(e->cx, 1, s.scanned.n), repeated(e->cx, backwards, s.scanned.n),
        repeated(e->cx, 1, kept.n), repeated(e->cx, backwards, kept.n));
    herd_strings results = herd_onnx_op_with_body(e->g, op, s.body, inputs);
    for (int i = 0; i < kept.n; i++) {
        const char *shape = HERD_ONNX_INTS(e->g, 0, -1, e->all.nodes.v[kept.v[i]].dim);
        herd_onnx_set_value(e, kept.v[i],
                            HERD_ONNX(e->g, "Reshape", results.v[s.states.n + i], shape));
    }
}
