/* The graphs of an executor's programs. A program has one for each setting of its conditions.
 *
 * CUDA keeps about 16 kB of host memory for each kernel of a graph, and a flat start has about a
 * hundred graphs. So when the cache is full, only the steps that are run most often have one. */
#ifndef HERD_PROGRAM_GRAPH_CACHE_H
#define HERD_PROGRAM_GRAPH_CACHE_H

#include "program/program.h"

/* A program under one setting of its conditions. */
typedef struct {
    bool *conditions;
    void *graph;  /* The executor records it, and the cache frees it. */
    bool refused; /* The device had no memory for its graph. */
    size_t kernels;
    double uses; /* Up to the step `last_used`, which counts as 1. Older ones count for less. */
    int64_t last_used;
} herd_variant;

typedef struct herd_graph_cache herd_graph_cache;
typedef struct herd_variants herd_variants;

/* However large they are, this many graphs are kept: those of one shape of minibatch. */
enum { HERD_FEWEST_GRAPHS = 4 };

/* The cache is full once its graphs have `most_kernels` together. */
herd_graph_cache *herd_graph_cache_new(herd_ctx *cx, herd_dev *dev, size_t most_kernels);
/* Adds a program, until its context is freed. */
herd_variants *herd_graph_cache_add(herd_graph_cache *cache, const herd_program *p);
/* Counts a step, and gives the variant for the program's conditions as they stand. */
herd_variant *herd_graph_cache_use(herd_variants *variants);
/* Whether the variant may have a graph. To make room, it frees graphs that are used much less. */
bool herd_graph_cache_admit(herd_graph_cache *cache, const herd_variant *v);
void herd_graph_cache_clear(herd_graph_cache *cache);

#endif
