/* The sizes of a network's ends, found before the network can be built: its config may name an LDA
 * transform that is yet to be estimated. */
#ifndef HERD_STEPS_CONFIG_NETWORK_DIMS_H
#define HERD_STEPS_CONFIG_NETWORK_DIMS_H

#include "model/nnet.h"

/* Each is -1 if there is no such node, or if the config does not state its size. */
typedef struct {
    const char *source; /* The config or model, for messages. */
    int input, ivector, output;
} herd_network_dims;

herd_network_dims herd_dims_of_model(herd_ctx *parent, const char *rxfilename);
/* `init_config` lies below `config`, and may be NULL. */
herd_network_dims herd_dims_of_config(herd_ctx *parent, const char *init_config,
                                      const char *config);

#endif
