#include "steps/config/network_dims.h"

#include <string.h>

#include "base/text.h"
#include "model/config_line.h"

herd_network_dims herd_dims_of_model(herd_ctx *parent, const char *rxfilename) {
    herd_ctx *cx = herd_ctx_new(parent);
    const herd_nnet *net = herd_nnet_load(cx, rxfilename);
    herd_network_dims dims = {.source = rxfilename,
                              .input = herd_nnet_dim(net, HERD_NODE_INPUT, "input"),
                              .ivector = herd_nnet_dim(net, HERD_NODE_INPUT, "ivector"),
                              .output = herd_nnet_dim(net, HERD_NODE_OUTPUT, "output")};
    herd_ctx_free(cx);
    return dims;
}

/* The last line that begins with `word` and has this name, or NULL. */
static herd_line *find(herd_lines lines, const char *word, const char *name) {
    herd_line *found = NULL;
    HERD_EACH (line, lines)
        if (!strcmp(line->word, word) && !strcmp(herd_line_text(line, "name", ""), name))
            found = line;
    return found;
}

static int dim_of(herd_line *line) {
    return line ? herd_line_int(line, "output-dim", herd_line_int(line, "dim", -1)) : -1;
}

/* Every descriptor but Append is as wide as the first node that it names. */
static int output_dim(herd_ctx *cx, herd_lines lines) {
    herd_line *output = find(lines, "output-node", "output");
    const char *descriptor = output ? herd_line_text(output, "input", "") : "";
    herd_strings words = herd_split(cx, strstr(descriptor, "Append") ? "" : descriptor, "(), \t");
    HERD_EACH (word, words) {
        herd_line *node = find(lines, "component-node", *word);
        if (node)
            return dim_of(find(lines, "component", herd_line_text(node, "component", "")));
    }
    return -1;
}

herd_network_dims herd_dims_of_config(herd_ctx *parent, const char *init_config,
                                      const char *config) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_lines lines = {0};
    if (init_config)
        herd_lines_parse(cx, &lines, herd_read_text_file(cx, init_config), init_config);
    herd_lines_parse(cx, &lines, herd_read_text_file(cx, config), config);
    herd_network_dims dims = {.source = config,
                              .input = dim_of(find(lines, "input-node", "input")),
                              .ivector = dim_of(find(lines, "input-node", "ivector")),
                              .output = output_dim(cx, lines)};
    herd_ctx_free(cx);
    return dims;
}
