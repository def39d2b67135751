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
    int dim;               /* Of its value. */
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
/* A file appears whole, or not at all. */
void herd_nnet_save(herd_ctx *cx, const herd_nnet *net, const char *wxfilename, bool binary);

/* The node's number, or -1. */
int herd_nnet_find_node(const herd_nnet *net, const char *name);
/* The width of one part of a descriptor. */
int herd_desc_dim(const herd_nnet *net, const herd_desc *part);

#endif
