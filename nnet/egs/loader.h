/* Minibatches for a trainer or a diagnostic, read ahead on other threads.
 *
 * All sequences of a minibatch share one time structure, so each of its streams is described by a
 * list of frames, and is copied out time-major: row = frame * sequences + sequence. */
#ifndef HERD_EGS_LOADER_H
#define HERD_EGS_LOADER_H

#include "fst/fst.h"
#include "io/general_matrix.h"

/* The supervision of a chain output. Every label is known to lie in 1 .. the stream's cols; that
 * paths have the right length is for the numerator to check. */
typedef struct {
    float weight;
    bool generic; /* For the generic numerator (Kaldi's End2End): the FSTs may have cycles. */
    int count;    /* One FST for each sequence; or, unless generic, one that runs through all. */
    const herd_fst *fsts;
    const float
        *deriv_weights; /* Time-major, frames * sequences of them; NULL if there are none. */
} herd_chain;

/* One named input or supervision of a minibatch. */
typedef struct {
    const char *name;
    int frames;
    const int *times; /* The t of each frame, ascending. */
    int cols;
    int entries;             /* Stored elements of a sparse stream; -1 for any other. */
    const herd_chain *chain; /* NULL except for a chain output, which has no rows to copy. */
} herd_batch_io;

typedef struct {
    const char *key; /* As the pipe would give it: merged-7-64, or merged-7-64?lang=english. */
    int sequences;
    int count;
    const herd_batch_io *streams; /* In the examples' order. */
} herd_batch;

typedef struct herd_loader herd_loader;

/* Starts reading at once. Herd's own egs programs in a piped rspecifier run inside this process.
 * Freeing cx stops the threads. Never NULL. */
herd_loader *herd_loader_open(herd_ctx *cx, const char *rspecifier);

/* Waits for the next minibatch, which is valid until the next call. NULL at the end, or when any
 * filter has failed; the failure is then in the loader's context. */
const herd_batch *herd_loader_next(herd_loader *loader);

/* Expands frames[0 .. count) (ascending positions in the stream's times) of any stream into `out`,
 * which has count * sequences rows of the stream's cols. Nothing else in `out` is written. */
void herd_batch_dense(const herd_batch *batch, int stream, const int *frames, int count,
                      herd_mat out);

/* Copies all frames of a sparse stream. Row r is entries[starts[r] .. starts[r + 1]), and every
 * column is known to be in range. */
void herd_batch_sparse(const herd_batch *batch, int stream, int *starts, herd_entry *entries);

#endif
