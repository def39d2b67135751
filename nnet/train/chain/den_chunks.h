/* Cuts a pass over the denominator graph into the chunks that a GPU holds in shared memory. */
#ifndef HERD_TRAIN_CHAIN_DEN_CHUNKS_H
#define HERD_TRAIN_CHAIN_DEN_CHUNKS_H

#include "base/ctx.h"
#include "ops/defs/denominator.h"

typedef HERD_LIST(herd_den_chunk) herd_den_chunks;

/* The graph's tables, and the result, are on the host. Neighbouring visits share a chunk. */
herd_den_chunks herd_den_chunks_of(herd_ctx *cx, const herd_den_graph *graph, int direction);

#endif
