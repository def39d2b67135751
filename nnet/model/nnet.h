/* A network in host memory: a graph of nodes, and the components that they apply. */
#ifndef HERD_MODEL_NNET_H
#define HERD_MODEL_NNET_H

#include "model/component.h"
#include "model/descriptor.h"

typedef enum {
    HERD_NODE_INPUT,
    HERD_NODE_COMPONENT,
    HERD_NODE_DIM_RANGE,
    HERD_NODE_OUTPUT,
} herd_node_type;

typedef struct {
    herd_node_type type;
    const char *name;
    int dim;               /* The width of its value. */
    herd_descriptor input; /* Component and output nodes. */
    int component;         /* Component nodes. Several may share one. */
    int source, offset;    /* Dim-range nodes: an input or component node, and its first column. */
    bool quadratic;        /* Output nodes: the objective, if not linear. */
} herd_node;

typedef struct {
    herd_ctx *cx;
    HERD_LIST(herd_node) nodes;
    HERD_LIST(herd_component *) components;
} herd_nnet;

/* Reads a raw net, or the net of a .mdl, and checks it. Never NULL, but empty on failure. */
herd_nnet *herd_nnet_load(herd_ctx *cx, const char *rxfilename);
/* Writes a raw net. The file appears whole, or not at all. */
void herd_nnet_save(herd_ctx *cx, const herd_nnet *net, const char *wxfilename, bool binary);

/* An empty net, which belongs to cx as everything added to it will. */
herd_nnet *herd_nnet_new(herd_ctx *cx);
/* Returns a deep copy of net. */
herd_nnet *herd_nnet_copy(herd_ctx *cx, const herd_nnet *net);
/* Gives component and output nodes their dimensions, and fails if any node does not fit. */
void herd_nnet_validate(herd_nnet *net);

/* The number of a node or a component, or -1. */
int herd_nnet_find_node(const herd_nnet *net, const char *name);
int herd_nnet_find_component(const herd_nnet *net, const char *name);
/* The width of the node that has this name and type, or -1. */
int herd_nnet_dim(const herd_nnet *net, herd_node_type type, const char *name);
/* The width of one part of a descriptor. */
int herd_desc_dim(const herd_nnet *net, const herd_desc *part);
int64_t herd_nnet_parameter_count(const herd_nnet *net);

/* Scales the parameters and statistics. */
void herd_nnet_scale(herd_nnet *net, float scale);
/* net += alpha * other, for parameters and statistics. Fails in net->cx unless their components
 * have the same shapes. */
void herd_nnet_add(herd_nnet *net, float alpha, const herd_nnet *other);
/* For two nets of one shape, the dot product of each component's parameters. */
herd_dvec herd_nnet_dots(herd_ctx *cx, const herd_nnet *a, const herd_nnet *b);
void herd_nnet_zero_stats(herd_nnet *net);
/* Each component stores this rate times its own factor. */
void herd_nnet_set_learning_rate(herd_nnet *net, float rate);
/* Sets the test mode of the types that `type_flags` names: HERD_RANDOM, HERD_BATCH_NORM or both. */
void herd_nnet_set_test_mode(herd_nnet *net, unsigned type_flags, bool test_mode);

#endif
