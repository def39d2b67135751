/* Descriptors say what a node reads. They are kept in Kaldi's normal form: an Append of parts, each
 * a tree of Sum, Failover, IfDefined and Const whose leaves forward one frame of one node. */
#ifndef HERD_MODEL_DESCRIPTOR_H
#define HERD_MODEL_DESCRIPTOR_H

#include "base/name_map.h"
#include "base/text.h"

/* No offset, fixed time or rounding step is larger, and no descriptor is nested deeper. */
enum { HERD_MAX_SHIFT = 100000, HERD_MAX_NESTING = 1000 };

typedef enum {
    /* Sum-level types, which never appear inside a forwarding type. */
    HERD_DESC_SUM,        /* args[0] + args[1] */
    HERD_DESC_FAILOVER,   /* args[0] if it can be computed, else args[1] */
    HERD_DESC_IF_DEFINED, /* args[0] if it can be computed, else zeros */
    HERD_DESC_CONST,      /* `dim` copies of `value` */
    /* Forwarding types. */
    HERD_DESC_NODE,      /* `value` times node number `node` */
    HERD_DESC_OFFSET,    /* args[0] at time + t, and x index + x */
    HERD_DESC_SWITCH,    /* args[time mod count] */
    HERD_DESC_ROUND,     /* args[0] at time rounded down to a multiple of t */
    HERD_DESC_REPLACE_T, /* args[0] at time t */
    HERD_DESC_REPLACE_X, /* args[0] at x index x */
} herd_desc_type;

typedef struct herd_desc {
    herd_desc_type type;
    struct herd_desc *args;
    int count;
    int node, t, x, dim;
    float value;
} herd_desc;

/* The parts of an Append, left to right. */
typedef HERD_LIST(herd_desc) herd_descriptor;

/* Brings a config's expression to normal form. `nodes` numbers the nodes that it may name. */
herd_descriptor herd_descriptor_parse(herd_ctx *cx, const char *text, const herd_name_map *nodes);
/* Appends the expression. names[i] is the name of node i. */
void herd_descriptor_print(herd_text *text, herd_descriptor descriptor, const char *const *names);
herd_descriptor herd_descriptor_copy(herd_ctx *cx, herd_descriptor descriptor);
/* Makes each part read t frames later, at an x index that is x higher. */
void herd_descriptor_shift(herd_ctx *cx, herd_descriptor descriptor, int t, int x);
/* Calls visit on every HERD_DESC_NODE, left to right. */
void herd_descriptor_visit(herd_descriptor descriptor, void (*visit)(herd_desc *leaf, void *arg),
                           void *arg);

#endif
