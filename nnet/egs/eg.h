/* A training example, frame-level or chain. Take an empty one from a pool, fill it or read into it,
 * and return it to the pool when it has been used. */
#ifndef HERD_EGS_EG_H
#define HERD_EGS_EG_H

#include "egs/indexes.h"
#include "egs/supervision.h"
#include "io/general_matrix.h"
#include "io/table.h"

/* A named input or output. It has at least one row. */
typedef struct {
    const char *name;
    herd_indexes indexes;
    herd_general_matrix matrix;    /* Empty in a chain output. */
    herd_supervision *supervision; /* NULL except in a chain output. */
} herd_io;

/* All that an example points to is in its own arenas, apart from its parts. */
typedef struct herd_eg {
    const char *key;
    HERD_LIST(herd_io) io; /* Chain outputs come last. */
    /* A minibatch that is not yet joined has no io, but these examples of one structure. */
    HERD_LIST(struct herd_eg *) parts;
    herd_arena arena, bulk; /* Matrices and FSTs are in `bulk`, so that `arena` is small. */
    struct herd_eg_pool *pool;
} herd_eg;

static inline bool herd_is_chain(const herd_eg *eg) {
    return eg->io.n && eg->io.v[eg->io.n - 1].supervision;
}

static inline int herd_io_cols(const herd_io *io) {
    return io->supervision ? io->supervision->labels : io->matrix.cols;
}

/* NULL if there is none of that name. */
herd_io *herd_eg_find(const herd_eg *eg, const char *name);

/* A pool recycles examples with their memory. Freeing cx frees them all, returned or not. */
typedef struct herd_eg_pool herd_eg_pool;

herd_eg_pool *herd_eg_pool_new(herd_ctx *cx);
/* An empty example. */
herd_eg *herd_eg_take(herd_eg_pool *pool);
/* Gives an example back to its pool, with its parts. NULL is allowed. */
void herd_eg_return(herd_eg *eg);
herd_eg *herd_eg_copy(herd_ctx *cx, const herd_eg *eg);
/* Compresses the example's plain matrices. */
void herd_eg_compress(herd_ctx *cx, herd_eg *eg);

/* A copy of the text in the example's arena; "" if cx fails here. */
const char *herd_eg_text(herd_ctx *cx, herd_eg *eg, const char *text);

/* Reads either kind into an empty herd_eg, and leaves the key to the caller. */
extern const herd_value_type herd_eg_values;
void herd_write_eg(herd_out *out, const herd_eg *eg);

#endif
