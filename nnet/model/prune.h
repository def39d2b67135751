/* Finding and removing the parts of a network that nothing uses. */
#ifndef HERD_MODEL_PRUNE_H
#define HERD_MODEL_PRUNE_H

#include "model/nnet.h"

/* For each node, whether it is an output or an output depends on it. */
bool *herd_nnet_used_nodes(herd_ctx *cx, const herd_nnet *net);
/* For each component, whether a node applies it. */
bool *herd_nnet_used_components(herd_ctx *cx, const herd_nnet *net);

/* After nodes have moved, makes whatever read node i read node numbers[i]. */
void herd_nnet_renumber(herd_nnet *net, int *numbers);

/* Each of these functions returns how many nodes or components it removed. No node that stays may
 * read one that goes. */
int herd_nnet_keep_nodes(herd_nnet *net, const bool *keep);
int herd_nnet_prune_nodes(herd_nnet *net, bool inputs_too);
int herd_nnet_prune_components(herd_nnet *net);

#endif
