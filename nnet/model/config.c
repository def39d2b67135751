#include "model/config.h"

#include <string.h>

#include "base/log.h"
#include "model/config_line.h"
#include "model/fields.h"
#include "model/prune.h"

static const char *const node_words[] = {
    [HERD_NODE_INPUT] = "input-node",
    [HERD_NODE_COMPONENT] = "component-node",
    [HERD_NODE_DIM_RANGE] = "dim-range-node",
    [HERD_NODE_OUTPUT] = "output-node",
};

static void print_node(herd_text *text, const herd_nnet *net, const herd_node *node,
                       const char *const *names, bool dims) {
    herd_text_printf(text, "%s name=%s", node_words[node->type], node->name);
    if (node->type == HERD_NODE_COMPONENT)
        herd_text_printf(text, " component=%s", net->components.v[node->component]->name);
    if (node->type == HERD_NODE_DIM_RANGE)
        herd_text_printf(text, " input-node=%s dim-offset=%d", names[node->source], node->offset);
    if (node->input.n) {
        herd_text_printf(text, " input=");
        herd_descriptor_print(text, node->input, names);
    }
    if (node->type == HERD_NODE_COMPONENT && dims) {
        int width = 0;
        HERD_EACH (part, node->input)
            width += herd_desc_dim(net, part);
        herd_text_printf(text, " input-dim=%d output-dim=%d", width, node->dim);
    } else if (!node->input.n || dims) {
        herd_text_printf(text, " dim=%d", node->dim);
    }
    if (node->type == HERD_NODE_OUTPUT)
        herd_text_printf(text, " objective=%s", node->quadratic ? "quadratic" : "linear");
    herd_text_printf(text, "\n");
}

void herd_nnet_print_nodes(herd_text *text, const herd_nnet *net, bool dims) {
    const char **names = HERD_NEW(text->cx, const char *, net->nodes.n);
    for (int i = 0; i < net->nodes.n; i++)
        names[i] = net->nodes.v[i].name;
    HERD_EACH (node, net->nodes)
        print_node(text, net, node, names, dims);
    herd_release(names);
}

typedef struct {
    herd_nnet *net;
    herd_ctx *scratch;
    herd_lines nodes, components; /* The lines of each sort. */
    herd_name_map readable;       /* The nodes that others may read. */
    herd_name_map component_numbers;
} builder;

/* The node type that a line declares, or -1. */
static int node_type(const herd_line *line) {
    for (int type = 0; type < HERD_LEN(node_words); type++)
        if (!strcmp(line->word, node_words[type]))
            return type;
    return -1;
}

static void classify_lines(builder *b, const char *text, const char *source, bool components) {
    herd_lines lines = {0};
    herd_lines_parse(b->scratch, &lines, text, source);
    for (int i = 0; i < lines.n && !herd_error(b->scratch); i++) {
        herd_line *line = &lines.v[i];
        if (node_type(line) >= 0)
            *HERD_PUSH(b->scratch, b->nodes) = *line;
        else if (components && !strcmp(line->word, "component"))
            *HERD_PUSH(b->scratch, b->components) = *line;
        else
            herd_fail(b->scratch, "a line cannot start with '%.40s'%s", line->word,
                      strstr(line->word, "-layer") || !strcmp(line->word, "input")
                          ? ": convert an xconfig file with xconfig_to_configs.py first"
                          : "");
        herd_line_name(line, "name");
        herd_blame(b->scratch, "%s", line->place);
    }
}

static herd_name_map unique_names(herd_ctx *cx, herd_lines lines) {
    herd_name_map names = {0};
    for (int i = 0; i < lines.n; i++)
        *HERD_PUSH(cx, names) = (herd_name_entry){herd_line_name(&lines.v[i], "name"), i};
    const herd_name_entry *twice = herd_name_map_sort(&names);
    if (twice)
        herd_fail(cx, "%s: the name %s is used twice", lines.v[twice->number].place, twice->name);
    return names;
}

/* Puts the lines of the net's surviving nodes before the new ones. */
static void keep_old_nodes(builder *b, const char *source) {
    herd_name_map replaced = unique_names(b->scratch, b->nodes);
    herd_text text = herd_text_new(b->scratch);
    herd_nnet_print_nodes(&text, b->net, false);
    herd_lines old = {0}, all = {0};
    herd_lines_parse(b->scratch, &old, text.v, source);
    HERD_EACH (line, old) {
        const char *name = herd_line_name(line, "name");
        line->place = herd_format(b->scratch, "%s: the existing node %s", source, name);
        if (herd_name_map_find(&replaced, name) < 0)
            *HERD_PUSH(b->scratch, all) = *line;
    }
    HERD_EACH (line, b->nodes)
        *HERD_PUSH(b->scratch, all) = *line;
    b->nodes = all;
}

static void number_components(builder *b, const char *source) {
    b->component_numbers.n = 0;
    for (int i = 0; i < b->net->components.n; i++)
        *HERD_PUSH(b->scratch, b->component_numbers) =
            (herd_name_entry){b->net->components.v[i]->name, i};
    const herd_name_entry *twice = herd_name_map_sort(&b->component_numbers);
    if (twice)
        herd_fail(b->scratch, "%s: two components have the name %s", source, twice->name);
}

static void add_components(builder *b, const char *source, herd_rng *rng) {
    herd_nnet *net = b->net;
    unique_names(b->scratch, b->components);
    number_components(b, source);
    for (int i = 0; i < b->components.n && !herd_error(net->cx); i++) {
        herd_line *line = &b->components.v[i];
        line->cx = net->cx;
        herd_component *c = herd_component_configure(line, rng);
        herd_blame(net->cx, "%s", line->place);
        if (!c)
            return;
        int old = herd_name_map_find(&b->component_numbers, c->name);
        *(old < 0 ? HERD_PUSH(net->cx, net->components) : &net->components.v[old]) = c;
    }
    number_components(b, source);
}

static int look_up(herd_line *line, const char *key, const herd_name_map *names) {
    const char *name = herd_line_name(line, key);
    int number = herd_name_map_find(names, name);
    if (number < 0)
        herd_fail(line->cx, "there is no %s '%s'", key, name);
    return number;
}

static void fill_node(builder *b, herd_node *node, herd_line *line) {
    if (node->type == HERD_NODE_INPUT || node->type == HERD_NODE_DIM_RANGE)
        node->dim = herd_line_dim(line, "dim");
    else if (herd_line_require(line, "input"))
        node->input =
            herd_descriptor_parse(b->net->cx, herd_line_text(line, "input", ""), &b->readable);

    if (node->type == HERD_NODE_COMPONENT) {
        node->component = look_up(line, "component", &b->component_numbers);
    } else if (node->type == HERD_NODE_DIM_RANGE) {
        node->source = look_up(line, "input-node", &b->readable);
        herd_line_require(line, "dim-offset");
        node->offset = herd_line_int(line, "dim-offset", 0);
    } else if (node->type == HERD_NODE_OUTPUT) {
        const char *objective = herd_line_text(line, "objective", "linear");
        node->quadratic = !strcmp(objective, "quadratic");
        if (!node->quadratic && strcmp(objective, "linear") != 0)
            herd_fail(line->cx, "objective=%.40s: expected linear or quadratic", objective);
    }
    herd_line_finish(line);
    herd_blame(line->cx, "%s", line->place);
}

static void make_nodes(builder *b) {
    herd_nnet *net = b->net;
    net->nodes.n = 0;
    for (int i = 0; i < b->nodes.n; i++) {
        herd_node *node = HERD_PUSH(net->cx, net->nodes);
        *node = (herd_node){.type = node_type(&b->nodes.v[i]),
                            .name = herd_strdup(net->cx, herd_line_name(&b->nodes.v[i], "name"))};
        if (node->type != HERD_NODE_OUTPUT)
            *HERD_PUSH(b->scratch, b->readable) = (herd_name_entry){node->name, i};
    }
    herd_name_map_sort(&b->readable);
    for (int i = 0; i < b->nodes.n && !herd_error(net->cx); i++)
        fill_node(b, &net->nodes.v[i], &b->nodes.v[i]);
}

void herd_nnet_configure(herd_nnet *net, const char *text, const char *source, herd_rng *rng) {
    builder b = {.net = net, .scratch = herd_ctx_new(net->cx)};
    classify_lines(&b, text, source, rng);
    keep_old_nodes(&b, source);
    add_components(&b, source, rng);
    make_nodes(&b);
    if (!herd_error(net->cx)) {
        herd_nnet_validate(net);
        herd_blame(net->cx, "%s", source);
    }
    if (herd_error(net->cx))
        net->nodes.n = net->components.n = 0;
    herd_ctx_free(b.scratch);
}

void herd_nnet_configure_from(herd_nnet *net, const char *rxfilename, int seed) {
    herd_ctx *scratch = herd_ctx_new(net->cx);
    herd_rng rng = herd_rng_new(seed);
    herd_nnet_configure(net, herd_load_text(scratch, rxfilename), rxfilename, &rng);
    const bool *used = herd_nnet_used_components(scratch, net);
    for (int i = 0; i < net->components.n; i++)
        if (!used[i])
            HERD_WARN("No node uses the component %s.", net->components.v[i]->name);
    used = herd_nnet_used_nodes(scratch, net);
    for (int i = 0; i < net->nodes.n; i++)
        if (!used[i])
            HERD_WARN("No output depends on the node %s.", net->nodes.v[i].name);
    herd_ctx_free(scratch);
}
