/* nnet3-average. */
#include <malloc.h>
#include <math.h>

#include "base/log.h"
#include "base/options.h"
#include "model/nnet.h"
#include "tools/programs.h"

/* Parses --weights, and scales them to add up to 1. */
static float *parse_weights(herd_ctx *cx, const char *text, int count) {
    float *weights = HERD_NEW(cx, float, count), total = 0;
    herd_strings given = herd_split(cx, text, ":");
    if (*text && given.n != count)
        herd_fail(cx, "--weights has %d values for %d models", given.n, count);
    for (int i = 0; i < count && !herd_error(cx); i++) {
        weights[i] = 1 / (float)count;
        if (*text && !herd_parse_float(given.v[i], &weights[i]))
            herd_fail(cx, "--weights: '%s' is not a number", given.v[i]);
        total += weights[i];
    }
    if (total == 0 || !isfinite(total))
        herd_fail(cx, "--weights add up to %g", total);
    else if (fabsf(total - 1) > 0.01F && !herd_error(cx))
        HERD_WARN("The weights add up to %g, so they are divided by that.", total);
    for (int i = 0; i < count; i++)
        weights[i] /= total;
    return weights;
}

void herd_main_average(herd_ctx *cx, char **argv) {
    bool binary = true;
    const char *weights_text = "", *dst = "";
    herd_strings models = {0};
    const herd_opt opts[] = {
        HERD_ABOUT("Averages the parameters and statistics of networks. The rest is the first's."),
        HERD_OPT("binary", &binary, "write binary rather than text"),
        HERD_OPT("weights", &weights_text, "a weight for each model, separated by colons"),
        HERD_IGNORED("num-threads", int),
        HERD_ARG_LIST("nnet-in", &models, "models of one shape"),
        HERD_ARG("nnet-out", &dst, "where to write the average"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    /* Each model then takes over the pages of the one before, and none are mapped afresh. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    const float *weights = parse_weights(cx, weights_text, models.n);
    herd_nnet *sum = herd_nnet_load(cx, models.v[0]);
    herd_nnet_scale(sum, weights[0]);
    for (int i = 1; i < models.n && !herd_error(cx); i++) {
        herd_ctx *scratch = herd_ctx_new(cx);
        const herd_nnet *net = herd_nnet_load(scratch, models.v[i]);
        if (!herd_error(cx)) {
            herd_nnet_add(sum, weights[i], net);
            herd_blame(cx, "%s does not match %s", models.v[i], models.v[0]);
        }
        herd_ctx_free(scratch);
    }
    herd_nnet_save(cx, sum, dst, binary);
    if (!herd_error(cx))
        HERD_LOG("Wrote the average of %d networks to %s", models.n, dst);
}
