/* A minibatch as the trainer sees it: a view of an example, which may still be in parts.
 *
 * All sequences of a minibatch share one time structure, so each of its inputs and outputs (its
 * "io") is described by a list of frames, and is copied out time-major:
 * row = frame * sequences + sequence.
 *
 * Get a batch from a loader or from herd_batch_of, and then copy out each io that is needed with
 * herd_batch_dense or herd_batch_sparse. */
#ifndef HERD_EGS_BATCH_H
#define HERD_EGS_BATCH_H

#include "fst/fst.h"
#include "io/general_matrix.h"
#include "os/thread_pool.h"

/* The supervision of a chain output. Every label is known to lie in 1 .. the io's cols. The
 * numerator must still check that paths have the right length. */
typedef struct {
    float weight;
    bool generic; /* For the generic numerator (Kaldi's End2End): the FSTs may have cycles. */
    int count;    /* One FST for each sequence; or, unless generic, one that runs through all. */
    const herd_fst *fsts;
    /* Time-major, frames * sequences of them; NULL if there are none. */
    const float *deriv_weights;
} herd_chain;

/* One named input or output of a minibatch, like Kaldi's NnetIo. */
typedef struct {
    const char *name;
    int frames;
    const int *times; /* The t of each frame, ascending. */
    int cols;
    int entries;             /* The stored elements of a sparse io; -1 for any other. */
    const herd_chain *chain; /* NULL except for a chain output, which has no rows to copy. */
} herd_batch_io;

typedef struct {
    const char *key; /* As the pipe would give it: merged-7-64, or merged-7-64?lang=english. */
    int sequences;
    int count;
    const herd_batch_io *io;            /* In the examples' order. */
    const struct herd_batch_rows *rows; /* NULL in a batch that is only a shape. */
} herd_batch;

struct herd_eg;

/* Describes an example, whether it is single, merged or in parts. The result lies in the example's
 * arena; NULL on failure. The thread pool will help with herd_batch_dense. */
const herd_batch *herd_batch_of(herd_ctx *cx, struct herd_eg *eg, herd_thread_pool *thread_pool);

/* Decompresses frames[0 .. count) (ascending positions in the io's times) of any io into `out`,
 * which has count * sequences rows of the io's cols. Nothing else in `out` is written. */
void herd_batch_dense(const herd_batch *batch, int io_index, const int *frames, int count,
                      herd_mat out);

/* Copies all frames of a sparse io. Row r is entries[starts[r] .. starts[r + 1]), and every column
 * is known to be in range. */
void herd_batch_sparse(const herd_batch *batch, int io_index, int *starts, herd_entry *entries);

#endif
