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
    const herd_mat *ivectors; /* May be NULL. */
    /* One of these, with a row for each subsampled frame, give or take a few at the end. */
    const herd_posterior *labels;
    const herd_mat *targets;
} herd_labelled_utterance;

/* Writes an example for each chunk. A label that n chunks share has a weight of 1 / n in each. */
void herd_write_chunks(herd_ctx *cx, herd_writer *writer, const herd_eg_format *format,
                       const herd_labelled_utterance *utterance, herd_chunks chunks, herd_rng *rng);

#endif
