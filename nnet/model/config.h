/* Network configs: the lines that nnet3-init reads, and the node lines that model files hold. */
#ifndef HERD_MODEL_CONFIG_H
#define HERD_MODEL_CONFIG_H

#include "model/nnet.h"

/* Lays a config over net, which may be empty: a node or component replaces any of the same name,
 * and the node moves to the end. `source` names the text in messages. Without rng, only node lines
 * are allowed. After a failure, which goes to net->cx, the net is empty. */
void herd_nnet_configure(herd_nnet *net, const char *text, const char *source, herd_rng *rng);
/* herd_nnet_configure for the text of an rxfilename. It warns of each node or component that is
 * left unused. */
void herd_nnet_configure_from(herd_nnet *net, const char *rxfilename, int seed);

/* Whether some node of a config depends on itself. It reads none of the files that the config
 * names. */
bool herd_config_recurs(herd_ctx *cx, const char *text);

/* Appends a line for each node. `dims` adds the dimensions that nnet3-info shows. */
void herd_nnet_print_nodes(herd_text *text, const herd_nnet *net, bool dims);

#endif
