/* Finds a network's left and right context, by trying it on a window of frames. */
#include "model/computable.h"

enum { FIRST_WINDOW = 40, LAST_WINDOW = 40 << 7, MOST_MODULUS = 1 << 16 };

static int64_t common_multiple(int64_t a, int64_t b) {
    int64_t divisor = a, other = b;
    while (other) {
        int64_t rest = divisor % other;
        divisor = other;
        other = rest;
    }
    return HERD_MIN(a / divisor * b, MOST_MODULUS + 1);
}

static int64_t period_of(const herd_desc *d) {
    if (d->type == HERD_DESC_ROUND)
        return d->t;
    if (d->type == HERD_DESC_REPLACE_T || d->type == HERD_DESC_REPLACE_X)
        return 1;
    int64_t period = d->type == HERD_DESC_SWITCH ? d->count : 1;
    for (int i = 0; i < d->count; i++)
        period = common_multiple(period, period_of(&d->args[i]));
    return period;
}

static int node_of_type(const herd_nnet *net, const char *name, herd_node_type type) {
    int node = herd_nnet_find_node(net, name);
    return node >= 0 && net->nodes.v[node].type == type ? node : -1;
}

typedef struct {
    int input, ivector, output, modulus;
    int left, right;
} trial;

/* Widens the contexts to what input frames [start, start + window) show. False if too few. */
static bool try_window(herd_ctx *parent, const herd_nnet *net, trial *tr, int start, int window) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_computable *r = herd_computable_new(cx, net);
    for (int t = start - tr->modulus; t < start + window; t++) {
        if (t >= start)
            herd_computable_add_input(r, tr->input, t);
        if (tr->ivector >= 0)
            herd_computable_add_input(r, tr->ivector, t);
    }
    int first = 0;
    while (first < window && !herd_node_is_computable(r, tr->output, start + first))
        first++;
    int end = first;
    while (end < window && herd_node_is_computable(r, tr->output, start + end))
        end++;
    herd_ctx_free(cx);
    if (first == window)
        return false;
    tr->left = HERD_MAX(tr->left, first);
    tr->right = HERD_MAX(tr->right, window - end);
    return true;
}

bool herd_nnet_context(herd_ctx *cx, const herd_nnet *net, int *left, int *right, int *modulus) {
    int inputs = 0;
    *modulus = 1;
    HERD_EACH (node, net->nodes) {
        inputs += node->type == HERD_NODE_INPUT;
        HERD_EACH (part, node->input)
            *modulus = (int)common_multiple(*modulus, period_of(part));
    }
    if (*modulus > MOST_MODULUS)
        herd_fail(cx, "the network's structure repeats only after more than %d frames",
                  MOST_MODULUS);
    trial tr = {.input = node_of_type(net, "input", HERD_NODE_INPUT),
                .ivector = node_of_type(net, "ivector", HERD_NODE_INPUT),
                .output = node_of_type(net, "output", HERD_NODE_OUTPUT),
                .modulus = *modulus};
    if (tr.input < 0 || tr.output < 0 || (inputs > 1 && tr.ivector < 0))
        return false;
    for (int window = FIRST_WINDOW; window <= LAST_WINDOW && !herd_error(cx); window *= 2) {
        int start = tr.left = tr.right = 0;
        while (start < tr.modulus && try_window(cx, net, &tr, start, window))
            start++;
        if (start == tr.modulus) {
            *left = tr.left;
            *right = tr.right;
            return true;
        }
    }
    herd_fail(cx, "no frame of 'output' can be computed from %d frames of 'input'", LAST_WINDOW);
    return false;
}
