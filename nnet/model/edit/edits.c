#include "model/edit/edits.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "model/components/affine.h"
#include "model/prune.h"

bool herd_name_matches(const char *name, const char *pattern) {
    const char *star = NULL, *resume = NULL;
    while (*name) {
        if (*pattern == '*') {
            star = ++pattern;
            resume = name;
        } else if (*pattern == *name) {
            pattern++;
            name++;
        } else if (star) {
            pattern = star;
            name = ++resume;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

/* Each put_ function changes one setting, and returns whether the component has that setting. */

static bool put_rate(herd_component *c, float rate) {
    herd_updatable *u = herd_as_updatable(c);
    if (u)
        u->learning_rate = rate * u->learning_rate_factor;
    return u;
}

static bool put_rate_factor(herd_component *c, float factor) {
    herd_updatable *u = herd_as_updatable(c);
    if (u)
        u->learning_rate_factor = factor;
    return u;
}

static bool put_dropout(herd_component *c, float value) {
    float *proportion = herd_component_dropout(c);
    if (proportion)
        *proportion = value;
    return proportion;
}

static void set(herd_nnet *net, herd_line *line, const char *key,
                bool (*put)(herd_component *c, float value)) {
    const char *pattern = herd_line_text(line, "name", "*");
    float value = herd_line_float(line, key, 0), most = put == put_dropout ? 1 : INFINITY;
    if (herd_line_require(line, key) && (value < 0 || value > most || isinf(value)))
        herd_fail(net->cx, "%s is %g, but must be %s", key, value,
                  most == 1 ? "from 0 to 1" : "finite and at least 0");
    herd_line_finish(line);
    if (herd_error(net->cx))
        return;
    int count = 0;
    HERD_EACH (c, net->components)
        count += herd_name_matches((*c)->name, pattern) && put(*c, value);
    HERD_LOG("%s: changed %d components.", line->word, count);
}

static void set_rate(herd_nnet *net, herd_line *line) {
    set(net, line, "learning-rate", put_rate);
}

static void set_rate_factor(herd_nnet *net, herd_line *line) {
    set(net, line, "learning-rate-factor", put_rate_factor);
}

static void set_dropout(herd_nnet *net, herd_line *line) {
    set(net, line, "proportion", put_dropout);
}

static void fix_affine(herd_nnet *net, herd_line *line) {
    const char *pattern = herd_line_text(line, "name", "*");
    int count = 0;
    HERD_EACH (c, net->components) {
        const herd_affine *a = herd_as_affine(*c);
        if (!a || !herd_name_matches((*c)->name, pattern))
            continue;
        *c = &herd_affine_new(net->cx, &herd_type_FixedAffine, (*c)->name, a->linear, a->bias)
                  ->base.base;
        count++;
    }
    HERD_LOG("%s: changed %d components.", line->word, count);
}

static void rename_node(herd_nnet *net, herd_line *line) {
    const char *old_name = herd_line_name(line, "old-name");
    const char *new_name = herd_line_name(line, "new-name");
    int node = herd_nnet_find_node(net, old_name);
    if (node < 0)
        herd_fail(net->cx, "there is no node '%s'", old_name);
    else if (herd_nnet_find_node(net, new_name) >= 0)
        herd_fail(net->cx, "there is a node '%s' already", new_name);
    else if (!herd_error(net->cx))
        net->nodes.v[node].name = herd_strdup(net->cx, new_name);
}

static void remove_outputs(herd_nnet *net, herd_line *line) {
    if (!herd_line_require(line, "name"))
        return;
    bool *keep = HERD_NEW(line->cx, bool, net->nodes.n);
    for (int i = 0; i < net->nodes.n; i++)
        keep[i] = net->nodes.v[i].type != HERD_NODE_OUTPUT ||
                  !herd_name_matches(net->nodes.v[i].name, herd_line_text(line, "name", ""));
    HERD_LOG("%s: removed %d nodes.", line->word, herd_nnet_keep_nodes(net, keep));
}

static void remove_orphan_nodes(herd_nnet *net, herd_line *line) {
    bool inputs_too = herd_line_bool(line, "remove-orphan-inputs", false);
    HERD_LOG("%s: removed %d nodes.", line->word, herd_nnet_prune_nodes(net, inputs_too));
}

static void remove_orphan_components(herd_nnet *net, herd_line *line) {
    HERD_LOG("%s: removed %d components.", line->word, herd_nnet_prune_components(net));
}

static void remove_orphans(herd_nnet *net, herd_line *line) {
    remove_orphan_nodes(net, line);
    remove_orphan_components(net, line);
}

static const struct {
    const char *word;
    void (*apply)(herd_nnet *net, herd_line *line);
} known[] = {
    {"apply-svd", herd_edit_apply_svd},
    {"convert-to-fixed-affine", fix_affine},
    {"reduce-rank", herd_edit_reduce_rank},
    {"remove-orphan-components", remove_orphan_components},
    {"remove-orphan-nodes", remove_orphan_nodes},
    {"remove-orphans", remove_orphans},
    {"remove-output-nodes", remove_outputs},
    {"rename-node", rename_node},
    {"set-dropout-proportion", set_dropout},
    {"set-learning-rate", set_rate},
    {"set-learning-rate-factor", set_rate_factor},
};

static void apply(herd_nnet *net, herd_line *line) {
    herd_text words = herd_text_new(line->cx);
    for (int i = 0; i < HERD_LEN(known); i++) {
        if (!strcmp(line->word, known[i].word)) {
            known[i].apply(net, line);
            herd_line_finish(line);
            herd_blame(net->cx, "%s", line->word);
            return;
        }
        herd_text_printf(&words, "%s%s", i ? ", " : "", known[i].word);
    }
    herd_fail(net->cx, "there is no directive '%.40s', only %s", line->word, words.v);
}

void herd_nnet_edit(herd_nnet *net, const char *directives, const char *source) {
    herd_ctx *scratch = herd_ctx_new(net->cx);
    char *text = herd_strdup(scratch, directives);
    for (char *at = text; *(at += strcspn(at, ";#"));) {
        if (*at == ';')
            *at = '\n';
        else
            at += strcspn(at, "\n");
    }
    herd_lines lines = {0};
    herd_lines_parse(scratch, &lines, text, source);
    for (int i = 0; i < lines.n && !herd_error(scratch); i++) {
        apply(net, &lines.v[i]);
        herd_blame(scratch, "%s", lines.v[i].place);
    }
    herd_ctx_free(scratch);
}
