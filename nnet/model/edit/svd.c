/* The edits that keep only the largest singular values of affine components. */
#include "base/log.h"
#include "model/components/affine.h"
#include "model/edit/edits.h"
#include "model/prune.h"

/* The ranks of the natural gradient in the two halves of a split component. */
enum { FIRST_RANK_IN = 40, SECOND_RANK_IN = 20, RANK_OUT = 80 };

/* Returns c as an affine component, or NULL unless the directive names c and can cut it to this
 * rank. */
static herd_affine *choose(const herd_component *c, herd_line *line, int rank) {
    if (herd_error(line->cx) || !herd_name_matches(c->name, herd_line_text(line, "name", "")))
        return NULL;
    if (!herd_as_affine(c))
        HERD_WARN("%s leaves %s alone: it is not an affine component.", line->word, c->name);
    else if (HERD_MIN(c->input_dim, c->output_dim) <= rank)
        HERD_WARN("%s leaves %s alone: %d by %d is no more than rank %d.", line->word, c->name,
                  c->output_dim, c->input_dim, rank);
    else
        return herd_as_affine(c);
    return NULL;
}

typedef struct {
    herd_mat second, first; /* Their product is the approximation, and their norms are equal. */
} factors;

static factors factorise(herd_ctx *cx, herd_svd svd, int rank) {
    factors f = {herd_mat_new(cx, svd.u.rows, rank), herd_mat_new(cx, rank, svd.vt.cols)};
    for (int k = 0; k < f.first.rows; k++) {
        double root = sqrt(svd.s.v[k]);
        for (int r = 0; r < f.second.rows; r++)
            *herd_at(f.second, r, k) = (float)(herd_dmat_row(svd.u, r).v[k] * root);
        for (int c = 0; c < f.first.cols; c++)
            *herd_at(f.first, k, c) = (float)(herd_dmat_row(svd.vt, k).v[c] * root);
    }
    return f;
}

static double energy(herd_dvec s, int rank) {
    double total = 0;
    for (int i = 0; i < rank; i++)
        total += s.v[i] * s.v[i];
    return total;
}

static void log_cut(const herd_component *c, herd_dvec s, int rank) {
    HERD_LOG("Cut %s from rank %d to %d, which keeps %g of its squared norm.", c->name, s.n, rank,
             energy(s, rank) / energy(s, s.n));
}

void herd_edit_reduce_rank(herd_nnet *net, herd_line *line) {
    herd_line_require(line, "name");
    int rank = herd_line_dim(line, "rank");
    HERD_EACH (c, net->components) {
        herd_affine *a = choose(*c, line, rank);
        if (!a)
            continue;
        herd_ctx *scratch = herd_ctx_new(net->cx);
        herd_svd svd = herd_compute_svd(scratch, a->linear, true);
        factors f = factorise(scratch, svd, rank);
        herd_mat_product(scratch, a->linear, f.second, f.first);
        if (!herd_error(scratch))
            log_cut(*c, svd.s, rank);
        herd_ctx_free(scratch);
    }
}

static void add_half(herd_nnet *net, const herd_affine *whole, bool second, herd_mat linear) {
    herd_ctx *cx = net->cx;
    const char *name = herd_format(cx, "%s_%c", whole->base.base.name, second ? 'b' : 'a');
    if (herd_nnet_find_component(net, name) >= 0)
        herd_fail(cx, "there is a component '%s' already", name);
    herd_affine *half =
        second ? herd_affine_new(cx, &herd_type_NaturalGradientAffine, name, linear, whole->bias)
               : herd_affine_new(cx, &herd_type_Linear, name, linear, (herd_vec){0});
    herd_component own = half->base.base;
    half->base = whole->base;
    half->base.base = own;
    half->in.rank = second ? SECOND_RANK_IN : FIRST_RANK_IN;
    half->out.rank = RANK_OUT;
    *HERD_PUSH(cx, net->components) = &half->base.base;
}

typedef struct {
    int rank;
    float energy;    /* If positive, the share to keep, which then decides the rank. */
    float shrinkage; /* The halves may have at most this share of the whole's weights. */
} svd_settings;

/* Appends the halves to the net's components, if they are small enough. */
static bool split(herd_nnet *net, const herd_affine *a, svd_settings settings) {
    herd_ctx *scratch = herd_ctx_new(net->cx);
    herd_svd svd = herd_compute_svd(scratch, a->linear, true);
    int rank = settings.rank;
    if (settings.energy > 0) {
        double wanted = settings.energy * energy(svd.s, svd.s.n);
        for (rank = 1; rank < svd.s.n && energy(svd.s, rank) < wanted;)
            rank++;
    }
    float rows = (float)a->linear.rows, cols = (float)a->linear.cols;
    float share = (float)rank * (rows + cols) / (rows * cols);
    bool worthwhile = share <= settings.shrinkage && !herd_error(scratch);
    if (worthwhile) {
        factors f = factorise(net->cx, svd, rank);
        add_half(net, a, false, f.first);
        add_half(net, a, true, f.second);
        log_cut(&a->base.base, svd.s, rank);
    } else if (!herd_error(scratch)) {
        HERD_LOG("Left %s whole: rank %d needs %g of its weights.", a->base.base.name, rank, share);
    }
    herd_ctx_free(scratch);
    return worthwhile;
}

static const char *half_name(herd_nnet *net, const herd_node *node, char letter) {
    const char *name = herd_format(net->cx, "%s_%c", node->name, letter);
    if (herd_nnet_find_node(net, name) >= 0)
        herd_fail(net->cx, "there is a node '%s' already", name);
    return name;
}

/* halves[c] is the number of component c's first half, or 0. As in Kaldi, the inputs go first. */
static void split_nodes(herd_nnet *net, const int *halves) {
    herd_ctx *cx = net->cx;
    herd_nnet after = {0};
    int *numbers = HERD_NEW(cx, int, net->nodes.n);
    for (int inputs = 1; inputs >= 0; inputs--)
        for (int i = 0; i < net->nodes.n; i++) {
            herd_node node = net->nodes.v[i];
            if ((node.type == HERD_NODE_INPUT) != inputs)
                continue;
            if (node.type == HERD_NODE_COMPONENT && halves[node.component]) {
                herd_node first = node;
                first.name = half_name(net, &node, 'a');
                first.component = halves[node.component];
                *HERD_PUSH(cx, after.nodes) = first;
                node.name = half_name(net, &node, 'b');
                node.component = first.component + 1;
                node.input = (herd_descriptor){0};
            }
            numbers[i] = after.nodes.n;
            *HERD_PUSH(cx, after.nodes) = node;
        }
    net->nodes = after.nodes;
    herd_nnet_renumber(net, numbers);
    for (int i = 0; i < net->nodes.n; i++) {
        herd_node *node = &net->nodes.v[i];
        if (node->type == HERD_NODE_COMPONENT && !node->input.n)
            *HERD_PUSH(cx, node->input) =
                (herd_desc){.type = HERD_DESC_NODE, .node = i - 1, .value = 1};
    }
}

void herd_edit_apply_svd(herd_nnet *net, herd_line *line) {
    svd_settings settings = {herd_line_int(line, "bottleneck-dim", 0),
                             herd_line_float(line, "energy-threshold", 0),
                             herd_line_float(line, "shrinkage-threshold", 1)};
    herd_line_require(line, "name");
    if ((settings.rank < 1 && settings.energy <= 0) || settings.energy > 1)
        herd_fail(net->cx, "give a positive bottleneck-dim, or an energy-threshold up to 1");
    int count = net->components.n, *halves = HERD_NEW(line->cx, int, count);
    for (int i = 0; i < count; i++) {
        const herd_affine *a = choose(net->components.v[i], line, settings.rank);
        if (a && split(net, a, settings))
            halves[i] = net->components.n - 2;
    }
    if (net->components.n == count || herd_error(net->cx))
        return;
    split_nodes(net, halves);
    herd_nnet_prune_nodes(net, false);
    herd_nnet_prune_components(net);
}
