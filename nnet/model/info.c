#include "model/info.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "model/computable.h"
#include "model/config.h"
#include "model/fields.h"
#include "model/host_math.h"

static const char *describe_net(herd_text *text, const herd_nnet *net) {
    int left = 0, right = 0, modulus = 0;
    if (herd_error(text->cx))
        return "";
    if (herd_nnet_context(text->cx, net, &left, &right, &modulus))
        herd_text_printf(text, "left-context: %d\nright-context: %d\n", left, right);
    herd_text_printf(text, "num-parameters: %lld\nmodulus: %d\n",
                     (long long)herd_nnet_parameter_count(net), modulus);
    herd_nnet_print_nodes(text, net, true);
    for (int i = 0; i < net->components.n && !herd_error(text->cx); i++) {
        herd_text_printf(text, "component name=%s type=", net->components.v[i]->name);
        herd_component_describe(text, net->components.v[i]);
        herd_text_printf(text, "\n");
    }
    return herd_error(text->cx) ? "" : text->v;
}

const char *herd_nnet_info(herd_ctx *cx, const herd_nnet *net) {
    herd_text text = herd_text_new(cx);
    return describe_net(&text, net);
}

const char *herd_am_info(herd_ctx *cx, const herd_am *am) {
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "input-dim: %d\nivector-dim: %d\nnum-pdfs: %d\nprior-dimension: %d\n",
                     herd_nnet_dim(am->net, HERD_NODE_INPUT, "input"),
                     herd_nnet_dim(am->net, HERD_NODE_INPUT, "ivector"),
                     herd_nnet_dim(am->net, HERD_NODE_OUTPUT, "output"), am->priors.n);
    float least = INFINITY, most = -INFINITY;
    HERD_EACH (prior, am->priors) {
        least = fminf(least, *prior);
        most = fmaxf(most, *prior);
    }
    if (am->priors.n)
        herd_text_printf(&text, "prior-sum: %g\nprior-min: %g\nprior-max: %g\n",
                         herd_vec_sum(am->priors), least, most);
    herd_text_printf(&text, "# Nnet info follows.\n");
    return describe_net(&text, am->net);
}

const char *herd_per_component(herd_ctx *cx, const herd_nnet *net, herd_dvec values) {
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "[ ");
    for (int i = 0; i < values.n; i++)
        if (herd_as_updatable(net->components.v[i]))
            herd_text_printf(&text, "%s:%g ", net->components.v[i]->name, values.v[i]);
    herd_text_printf(&text, "]");
    return text.v;
}

static herd_dvec norms(herd_ctx *cx, const herd_nnet *net) {
    herd_dvec values = herd_nnet_dots(cx, net, net);
    HERD_EACH (value, values)
        *value = sqrt(*value);
    return values;
}

static void log_differences(herd_ctx *cx, const herd_nnet *before, const herd_nnet *after) {
    herd_nnet *change = herd_nnet_copy(cx, before);
    herd_nnet_add(change, -1, after);
    herd_dvec moved = norms(cx, change), old = norms(cx, before);
    if (herd_error(cx))
        return;
    if (herd_logging.verbose >= 1)
        HERD_VLOG(1, "The old network less the new one: %s", herd_nnet_info(cx, change));
    HERD_LOG("Parameter differences per layer are %s", herd_per_component(cx, before, moved));
    HERD_LOG("Norms of parameter matrices from <new-nnet-in> are %s",
             herd_per_component(cx, after, norms(cx, after)));
    for (int i = 0; i < moved.n; i++)
        moved.v[i] /= old.v[i];
    HERD_LOG("Relative parameter differences per layer are %s",
             herd_per_component(cx, before, moved));
}

void herd_log_progress(herd_ctx *cx, const herd_nnet *before, const herd_nnet *after) {
    herd_ctx *scratch = herd_ctx_new(cx);
    log_differences(scratch, before, after);
    herd_ctx_free(scratch);
}

static herd_dvec statistic(const herd_component *c, const char *token) {
    HERD_EACH_FIELD (field, c)
        if (field->token && !strcmp(field->token, token))
            return herd_field_doubles(c, field);
    return (herd_dvec){0};
}

double herd_nnet_saturation(const herd_nnet *net) {
    static const struct {
        const herd_component_type *type;
        int count;
        double steepest[5];
    } gates[] = {{&herd_type_Sigmoid, 1, {0.25}},
                 {&herd_type_Tanh, 1, {1}},
                 {&herd_type_GruNonlinearity, 1, {1}},
                 {&herd_type_OutputGruNonlinearity, 1, {1}},
                 {&herd_type_LstmNonlinearity, 5, {0.25, 0.25, 1, 0.25, 1}}};
    double total = 0, count = 0;
    HERD_EACH (c, net->components)
        for (int k = 0; k < HERD_LEN(gates); k++) {
            herd_dvec slopes =
                (*c)->type == gates[k].type ? statistic(*c, "<DerivAvg>") : (herd_dvec){0};
            double frames = slopes.n ? statistic(*c, "<Count>").v[0] : 0;
            int units = slopes.n / gates[k].count;
            for (int i = 0; frames > 0 && i < slopes.n; i++)
                total += (1 - slopes.v[i] / frames / gates[k].steepest[i / units]) / units;
            count += frames > 0 ? gates[k].count : 0;
        }
    return count > 0 ? total / count : 0;
}
