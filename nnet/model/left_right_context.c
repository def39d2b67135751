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
    herd_ints inputs; /* The nodes that are given a window of frames. */
    int ivector, output, modulus;
    bool centred; /* Windows lie around time 0, which ReplaceIndex may read. */
    int left, right;
} trial;

static herd_computable *given_frames(herd_ctx *cx, const herd_nnet *net, const trial *tr, int first,
                                     int end) {
    herd_computable *r = herd_computable_new(cx, net);
    for (int t = first - tr->modulus; t < end; t++) {
        for (int i = 0; i < tr->inputs.n && t >= first; i++)
            herd_computable_add_input(r, tr->inputs.v[i], t);
        if (tr->ivector >= 0)
            herd_computable_add_input(r, tr->ivector, t);
    }
    return r;
}

/* Widens the contexts to what input frames [start, start + window) show. False if too few. */
static bool try_window(herd_ctx *parent, const herd_nnet *net, trial *tr, int start, int window) {
    herd_ctx *cx = herd_ctx_new(parent);
    start -= tr->centred ? window / 2 : 0;
    herd_computable *r = given_frames(cx, net, tr, start, start + window);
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

static int modulus_of(herd_ctx *cx, const herd_nnet *net) {
    int modulus = 1;
    HERD_EACH (node, net->nodes)
        HERD_EACH (part, node->input)
            modulus = (int)common_multiple(modulus, period_of(part));
    if (modulus > MOST_MODULUS)
        herd_fail(cx, "the network's structure repeats only after more than %d frames",
                  MOST_MODULUS);
    return modulus;
}

static bool find_context(herd_ctx *cx, const herd_nnet *net, trial *tr) {
    for (int window = FIRST_WINDOW; window <= LAST_WINDOW && !herd_error(cx); window *= 2) {
        int start = tr->left = tr->right = 0;
        while (start < tr->modulus && try_window(cx, net, tr, start, window))
            start++;
        if (start == tr->modulus)
            return true;
    }
    herd_fail(cx, "no frame of '%s' can be computed from %d frames of '%s'",
              net->nodes.v[tr->output].name, LAST_WINDOW, net->nodes.v[*tr->inputs.v].name);
    return false;
}

bool herd_nnet_context(herd_ctx *cx, const herd_nnet *net, int *left, int *right, int *modulus) {
    int inputs = 0, input = node_of_type(net, "input", HERD_NODE_INPUT);
    HERD_EACH (node, net->nodes)
        inputs += node->type == HERD_NODE_INPUT;
    trial tr = {.inputs = {&input, 1, 1},
                .ivector = node_of_type(net, "ivector", HERD_NODE_INPUT),
                .output = node_of_type(net, "output", HERD_NODE_OUTPUT),
                .modulus = *modulus = modulus_of(cx, net)};
    if (input < 0 || tr.output < 0 || (inputs > 1 && tr.ivector < 0) || !find_context(cx, net, &tr))
        return false;
    *left = tr.left;
    *right = tr.right;
    return true;
}

/* Whether the context gives every output frame, for each phase of the length from `rows` on. */
static bool suffices(herd_ctx *parent, const herd_nnet *net, const trial *tr, int step, int rows) {
    enum { MOST_PHASES = 64 };
    bool all = true;
    for (int phase = 0; all && phase < HERD_MIN(tr->modulus, MOST_PHASES); phase++) {
        herd_ctx *cx = herd_ctx_new(parent);
        int end = (rows - 1 + phase) * step;
        herd_computable *r = given_frames(cx, net, tr, -tr->left, end + tr->right + 1);
        for (int t = 0; all && t <= end; t += step)
            all = herd_node_is_computable(r, tr->output, t);
        herd_ctx_free(cx);
    }
    return all;
}

/* One side has been widened by `most` frames, which suffices. This keeps as few of them as do. */
static void keep_fewest(herd_ctx *cx, const herd_nnet *net, trial *tr, int *side, int most,
                        int step) {
    for (*side -= most; most > 0 && !suffices(cx, net, tr, step, 1); most--)
        ++*side;
}

herd_context herd_output_context(herd_ctx *cx, const herd_nnet *net, int output, int step) {
    enum { LONG_UTTERANCE = 200 };
    trial tr = {.ivector = node_of_type(net, "ivector", HERD_NODE_INPUT),
                .output = output,
                .modulus = modulus_of(cx, net),
                .centred = true};
    for (int i = 0; i < net->nodes.n; i++)
        if (net->nodes.v[i].type == HERD_NODE_INPUT && i != tr.ivector)
            *HERD_PUSH(cx, tr.inputs) = i;
    int long_rows = 2 + LONG_UTTERANCE / step;
    if (!find_context(cx, net, &tr) || suffices(cx, net, &tr, step, long_rows))
        return (herd_context){tr.left, tr.right, suffices(cx, net, &tr, step, 1)};
    tr.left += LONG_UTTERANCE;
    tr.right += LONG_UTTERANCE;
    if (!suffices(cx, net, &tr, step, long_rows))
        herd_fail(cx, "some frames of '%s' cannot be computed, even with more context",
                  net->nodes.v[output].name);
    keep_fewest(cx, net, &tr, &tr.left, LONG_UTTERANCE, step);
    keep_fewest(cx, net, &tr, &tr.right, LONG_UTTERANCE, step);
    return (herd_context){tr.left, tr.right, true};
}
