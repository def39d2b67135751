/* A network of the run's shape, for use before its LDA transform and pdf counts exist. */
#include "base/text.h"
#include "model/config.h"
#include "steps/config/network_dims.h"
#include "steps/train/prepare/preparation.h"

/* Replaces the setting `key=...name` of a config line, if it has one. */
static const char *replace_file(herd_ctx *cx, const char *line, const char *key, const char *name,
                                const char *by) {
    const char *start = strstr(line, key), *file = start ? strstr(start, name) : NULL;
    if (!file)
        return line;
    return herd_format(cx, "%.*s%s%s", (int)(start - line), line, by, file + strcspn(file, " \t"));
}

herd_nnet *herd_reference_network(const herd_preparation *p) {
    herd_ctx *cx = p->cx;
    if (*p->opt->input_model)
        return herd_nnet_load(cx, p->opt->input_model);
    herd_nnet *net = herd_nnet_new(cx);
    if (p->init_config)
        herd_nnet_configure_from(net, p->init_config, 0);
    int spliced = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output");
    int pdfs = herd_dims_of_config(cx, p->init_config, p->final_config).output;
    herd_strings lines = herd_clean_lines(cx, herd_read_text_file(cx, p->final_config));
    herd_text text = herd_text_new(cx);
    HERD_EACH (line, lines) {
        if (p->init_config)
            *line = replace_file(cx, *line, "matrix=", "lda.mat",
                                 herd_format(cx, "input-dim=%d output-dim=%d", spliced, spliced));
        if (*p->opt->ali_dir)
            *line = replace_file(cx, *line, "scales=", HERD_PRIOR_SCALES,
                                 herd_format(cx, "dim=%d", pdfs));
        herd_text_printf(&text, "%s\n", *line);
    }
    herd_rng rng = herd_rng_new(p->opt->seed);
    herd_nnet_configure(net, text.v, p->final_config, &rng);
    return net;
}
