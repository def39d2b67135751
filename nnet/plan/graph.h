/* The planner's picture of one request: the frames of each node, the edges between them, and an
 * order in which to compute them.
 *
 * Call order: herd_graph_trace, herd_graph_schedule, then herd_node_input and
 * herd_node_derivative. */
#ifndef HERD_PLAN_GRAPH_H
#define HERD_PLAN_GRAPH_H

#include "model/device/hooks.h"
#include "plan/plan.h"

/* One leaf of a descriptor. It adds columns [from, from + dim) of its source, times `scale`, to its
 * reader's input at column `col`. */
typedef struct {
    const herd_desc *leaf;
    int source, reader; /* Nodes. The source of a constant is -1. */
    int from, col, dim;
    float scale;
    int shift;           /* The tap that it serves in a spliced reader, as a time offset. */
    int *reads;          /* For each of the reader's slots, a frame of the source or -1. */
    int *starts, *slots; /* Frame f is read by slots[starts[f] .. starts[f + 1]). */
} herd_edge;

/* Some columns of a node's input. Only a linear node in a recurrence has more than one span, and
 * the stepped one is the last. */
typedef struct {
    int col, cols;
    bool stepped; /* If not, it is hoisted out of the steps. */
    herd_view dx;
} herd_span;

/* A dim-range node has no frames: edges lead straight to its source. */
typedef struct {
    const herd_device_component *device_component; /* NULL for inputs and outputs. */
    unsigned flags;                                /* The flags of its type's hooks. */
    bool has_taps;   /* The input has frames of its own; if false, it has the output's. */
    herd_ints times; /* The t of each frame that is needed, ascending. */
    herd_ints slots; /* The t of each frame of its input, ascending. */
    int width;       /* The width of its input. */
    HERD_LIST(herd_edge) edges;
    HERD_LIST(const herd_edge *) readers;
    int group;
    bool recurs;

    herd_view y;
    bool started; /* Its type's `start` hook has been called. */
    herd_span spans[3];
    int span_count;
    bool needs_dy;
} herd_vertex;

/* Consecutive frames of one node, computed together. */
typedef struct {
    int node, first, count;
    herd_view memo[HERD_MEMOS];
} herd_step;

/* The nodes of a projected LSTM layer, as Kaldi's fast-lstmp-layer writes it. */
typedef struct {
    int gates, cell, projection, truncation;
    herd_lstm_recurrence recurrence;
    herd_view gradient; /* That of the peepholes, after the backward op. */
} herd_lstm_layer;

/* One node, or all those of a recurrence. It reads only itself and earlier groups. */
typedef struct {
    herd_ints nodes;
    HERD_LIST(herd_step) steps;
    herd_lstm_layer *layer; /* If there is one, its ops take the place of the steps. */
} herd_group;

typedef struct {
    herd_ctx *cx;
    const herd_nnet *net;
    herd_computation_request request;
    herd_vertex *vertices; /* One for each node. */
    HERD_LIST(herd_group) groups;
} herd_graph;

/* Consecutive frames: [first, first + count). */
typedef struct {
    int first, count;
} herd_range;

/* frames.c: fills in the vertices' frames and edges. */
void herd_graph_trace(herd_graph *g, const herd_device_net *device_net);

/* schedule.c: makes the groups and the spans. */
void herd_graph_schedule(herd_graph *g);

/* edges.c: returns columns [col, col + cols) of some slots of a node's input. */
herd_mix herd_node_input(herd_program *p, const herd_graph *g, int node, herd_range slots, int col,
                         int cols);
/* edges.c: returns the derivative at some frames of a node's output, summed from the derivatives at
 * its readers' inputs. */
herd_mix herd_node_derivative(herd_program *p, const herd_graph *g, int node, herd_range frames);

/* lstm_layer.c: returns the layer that a group is, if the device has ops for all its steps at once.
 * The group's nodes must have their y. */
herd_lstm_layer *herd_find_lstm_layer(herd_program *p, const herd_graph *g,
                                      const herd_group *group);

#endif
