/* Making frame-level examples from an utterance. */
#ifndef HERD_EGS_MAKE_H
#define HERD_EGS_MAKE_H

#include "egs/chunks.h"
#include "egs/eg.h"

typedef struct {
    int left, right;
    int left_initial, right_final; /* For the first and last chunk; negative means as the others. */
    int subsampling, ivector_period;
    int classes; /* The dimension of labels. */
    bool compress;
} herd_eg_format;

typedef struct {
    const char *key;
    herd_general_matrix features;
    const herd_general_matrix *ivectors; /* May be NULL. */
    /* One of the next three, with about one row for each subsampled frame. With none, an example
     * gets only its inputs. */
    const herd_posterior *labels;
    herd_ints alignment; /* One label for each frame, in a quarter of the memory. */
    const herd_general_matrix *targets;
} herd_labelled_utterance;

/* Fails if a context is out of range. */
void herd_check_contexts(herd_ctx *cx, const herd_eg_format *format);
/* Fills an empty example with chunks.v[index]. A label that n chunks share has a weight of 1 / n in
 * each. */
void herd_make_eg(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                  const herd_labelled_utterance *utterance, herd_chunks chunks, int index,
                  herd_rng *rng);

#endif
