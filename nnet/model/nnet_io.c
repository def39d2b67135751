#include "model/nnet_io.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "io/matrix.h"
#include "model/computable.h"
#include "model/config.h"
#include "model/config_line.h"
#include "model/fields.h"
#include "model/host_math.h"

static bool is_finite(herd_mat m) {
    float zero = 0;
    for (int r = 0; r < m.rows && m.cols; r++) {
        const float *row = herd_at(m, r, 0);
#pragma omp simd reduction(+ : zero) simdlen(16)
        for (int i = 0; i < m.cols; i++)
            zero += row[i] * 0;
    }
    return zero == 0;
}

/* Statistics count only where outputs depend on them. */
static void check_finite(herd_ctx *cx, const herd_component *c, const char *file) {
    HERD_EACH_FIELD (field, c) {
        bool finite = is_finite(herd_field_floats(c, field));
        herd_dvec sums = herd_field_doubles(c, field);
        for (int i = 0; i < sums.n && c->type->flags & HERD_BATCH_NORM; i++)
            finite &= !!isfinite(sums.v[i]);
        if (!finite)
            herd_fail(cx, "%s: component %s: %s holds NaN or infinity", file, c->name,
                      field->token);
    }
}

/* The node lines end at a blank line. */
static const char *read_node_lines(herd_in *in, herd_ctx *scratch) {
    herd_ctx *owner = in->cx;
    herd_text text = herd_text_new(in->cx = scratch);
    for (char *line; (line = herd_read_line(in)) && (*herd_trim(line) || !text.n);)
        if (*herd_trim(line))
            herd_text_printf(&text, "%s\n", line);
    in->cx = owner;
    return text.v;
}

static void read_component(herd_in *in, herd_nnet *net, herd_ctx *scratch) {
    herd_expect(in, "<ComponentName>");
    const char *file = in->name, *name = herd_strdup(scratch, herd_read_token(in));
    if (!herd_is_name(name))
        herd_in_fail(in, "expected the name of a component");
    if (herd_error(in->cx))
        return;
    in->name = herd_format(scratch, "%s: component %s", file, name);
    herd_component *c = herd_component_read(in, name);
    in->name = file;
    if (c) {
        check_finite(in->cx, c, file);
        *HERD_PUSH(in->cx, net->components) = c;
    }
}

/* Says what comes next, if it is one of the things that are mistaken for a network; or NULL. */
static const char *other_kind(herd_in *in) {
    static const struct {
        const char *token, *kind;
    } kinds[] = {
        {"<DIMENSION>", "a GMM model"},
        {"<DiagGMM>", "a GMM"},
        {"<FullGMM>", "a GMM"},
        {"<SGMM>", "an SGMM model"},
        {"<IvectorExtractor>", "an i-vector extractor"},
        {"ContextDependency", "a decision tree"},
        {"<Topology>", "an HMM topology"},
        {"input-node", "a config for nnet3-init"},
        {"component", "a config for nnet3-init"},
    };
    for (int i = 0; i < HERD_LEN(kinds); i++)
        if (!strcmp(herd_peek_token(in), kinds[i].token))
            return kinds[i].kind;
    if (herd_accept(in, "<Nnet>"))
        return strcmp(herd_peek_token(in), "<NumComponents>") ? "an nnet1 model" : "an nnet2 model";
    return NULL;
}

static void refuse_other_kinds(herd_in *in) {
    const char *kind = other_kind(in);
    if (kind)
        herd_fail(in->cx, "%s: it is %s, and not an nnet3 model", in->name, kind);
    if (!herd_in_has(in, 1) && !herd_in_offset(in))
        herd_fail(in->cx, "%s: it is empty, where an nnet3 model was expected", in->name);
}

herd_nnet *herd_read_nnet(herd_in *in) {
    herd_nnet *net = herd_nnet_new(in->cx);
    herd_ctx *scratch = herd_ctx_new(in->cx);
    refuse_other_kinds(in);
    herd_expect(in, "<Nnet3>");
    const char *nodes = read_node_lines(in, scratch);
    herd_expect(in, "<NumComponents>");
    for (int n = herd_read_count(in, "the number of components"); n && !herd_error(in->cx); n--)
        read_component(in, net, scratch);
    herd_expect(in, "</Nnet3>");
    herd_nnet_configure(net, nodes, herd_format(scratch, "%s: nodes", in->name), NULL);
    herd_ctx_free(scratch);
    return net;
}

void herd_write_nnet(herd_out *out, const herd_nnet *net) {
    HERD_EACH (c, net->components)
        check_finite(out->cx, *c, out->name);
    if (herd_error(out->cx))
        return;
    herd_text nodes = herd_text_new(out->cx);
    herd_nnet_print_nodes(&nodes, net, false);
    herd_write_text(out, "<Nnet3> \n");
    herd_write_text(out, nodes.v);
    herd_write_text(out, "\n<NumComponents> ");
    herd_write_int(out, net->components.n);
    herd_write_break(out);
    HERD_EACH (c, net->components) {
        herd_write_token(out, "<ComponentName>");
        herd_write_token(out, (*c)->name);
        herd_component_write(out, *c);
        herd_write_break(out);
    }
    herd_write_token(out, "</Nnet3>");
    herd_release(nodes.v);
}

void herd_check_priors(herd_ctx *cx, const herd_nnet *net, herd_vec priors) {
    int pdfs = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output");
    if (priors.n != pdfs)
        herd_fail(cx, "there are %d priors, but the network's output has dimension %d", priors.n,
                  pdfs);
    HERD_EACH (prior, priors)
        if (!isfinite(*prior) || *prior < 0)
            herd_fail(cx, "the prior of pdf %d is %g", (int)(prior - priors.v), *prior);
}

herd_am herd_read_am(herd_in *in) {
    refuse_other_kinds(in);
    herd_am am = {.transitions = herd_read_transition_model(in)};
    if (!*herd_peek_token(in) && !herd_in_has(in, 1))
        herd_fail(in->cx, "%s: it is a transition model alone, without a network", in->name);
    am.net = herd_read_nnet(in);
    herd_expect(in, "<LeftContext>");
    herd_read_int(in);
    herd_expect(in, "<RightContext>");
    herd_read_int(in);
    herd_expect(in, "<Priors>");
    am.priors = herd_read_vec(in);
    if (!is_finite(herd_vec_as_row(am.priors)))
        herd_in_fail(in, "the priors hold NaN or infinity");
    return am;
}

static herd_am load(herd_ctx *cx, const char *rxfilename, bool raw_too) {
    herd_in *in = herd_in_open(cx, rxfilename);
    bool raw = strcmp(herd_peek_token(in), "<TransitionModel>") != 0;
    if (!raw_too && !strcmp(herd_peek_token(in), "<Nnet3>"))
        herd_fail(cx, "%s is a raw network, without the transition model of a .mdl", in->name);
    herd_am am = raw && raw_too ? (herd_am){.net = herd_read_nnet(in)} : herd_read_am(in);
    herd_in_close(in);
    return herd_error(cx) ? (herd_am){.net = herd_nnet_new(cx)} : am;
}

herd_am herd_am_load(herd_ctx *cx, const char *rxfilename) {
    return load(cx, rxfilename, false);
}

herd_am herd_am_load_any(herd_ctx *cx, const char *rxfilename) {
    return load(cx, rxfilename, true);
}

herd_nnet *herd_nnet_load(herd_ctx *cx, const char *rxfilename) {
    return herd_am_load_any(cx, rxfilename).net;
}

void herd_nnet_save(herd_ctx *cx, const herd_nnet *net, const char *wxfilename, bool binary) {
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_out *out = herd_out_open(scratch, wxfilename, binary);
    herd_write_nnet(out, net);
    herd_out_close(out);
    herd_ctx_free(scratch);
}

void herd_am_save(herd_ctx *cx, const herd_am *am, const char *wxfilename, bool binary) {
    int left = 0, right = 0, modulus = 0;
    if (!herd_error(cx) && !herd_nnet_context(cx, am->net, &left, &right, &modulus))
        herd_fail(cx, "%s: " HERD_NOT_SIMPLE, wxfilename);
    if (herd_error(cx))
        return;
    herd_vec priors = am->priors;
    int pdfs = herd_nnet_dim(am->net, HERD_NODE_OUTPUT, "output");
    if (priors.n && priors.n != pdfs) {
        HERD_WARN("Leaving out the %d priors, as the network now has %d outputs.", priors.n, pdfs);
        priors.n = 0;
    }
    herd_ctx *scratch = herd_ctx_new(cx);
    herd_out *out = herd_out_open(scratch, wxfilename, binary);
    herd_write_transition_model(out, &am->transitions);
    herd_write_nnet(out, am->net);
    herd_write_token(out, "<LeftContext>");
    herd_write_int(out, left);
    herd_write_token(out, "<RightContext>");
    herd_write_int(out, right);
    herd_write_token(out, "<Priors>");
    herd_write_vec(out, priors);
    herd_out_close(out);
    herd_ctx_free(scratch);
}

static void log_change(herd_vec before, herd_vec after) {
    double total = herd_vec_sum(before), divergence = 0;
    int most = 0;
    for (int i = 0; i < after.n; i++) {
        if (fabsf(after.v[i] - before.v[i]) > fabsf(after.v[most] - before.v[most]))
            most = i;
        if (before.v[i] > 0)
            divergence += before.v[i] / total * log(before.v[i] / total / after.v[i]);
    }
    HERD_LOG("The prior of pdf %d changed most, from %g to %g. The K-L divergence from the old "
             "priors to the new is %g",
             most, before.v[most], after.v[most], divergence);
}

void herd_am_set_priors(herd_ctx *cx, herd_am *am, herd_vec counts) {
    herd_check_priors(cx, am->net, counts);
    double total = herd_vec_sum(counts);
    if (!(total > 0))
        herd_fail(cx, "the priors add up to %g", total);
    herd_vec priors = herd_vec_new(cx, counts.n);
    if (herd_error(cx))
        return;
    for (int i = 0; i < priors.n; i++)
        priors.v[i] = (float)(counts.v[i] / total);
    if (am->priors.n == priors.n)
        log_change(am->priors, priors);
    am->priors = priors;
}
