/* The statistics from which Kaldi estimates the LDA-like transform of a network's input.
 *
 * Call order: herd_lda_accumulate and herd_write_lda_stats in each job, then herd_lda_transform on
 * all their files. */
#ifndef HERD_INFER_LDA_STATS_H
#define HERD_INFER_LDA_STATS_H

#include "egs/filter.h"
#include "infer/outputs.h"
#include "io/out.h"

typedef struct {
    int64_t examples;
    double weight;
    herd_dvec counts; /* For each class. */
    herd_dmat sums;   /* The sum of the network's output, for each class. */
    herd_dmat within; /* The scatter about the classes' means. */
} herd_lda_stats;

typedef struct {
    const char *model; /* Its name, for messages. */
    /* A weight below this is raised to it or dropped, at random, so that its mean stays. */
    float prune;
    int seed;
} herd_lda_settings;

/* Accumulates statistics of the net's `output`, for frame-level or chain examples. Fails if they
 * have no weight. */
herd_lda_stats herd_lda_accumulate(herd_ctx *cx, herd_dev *dev, herd_nnet *net, herd_filter *egs,
                                   herd_lda_settings settings);
/* Writes the statistics in the form that sum-lda-accs reads. */
void herd_write_lda_stats(herd_out *out, const herd_lda_stats *stats);

/* From the sum of such files, the transform that Kaldi's nnet-get-feature-transform gives by
 * default, up to the signs of its rows. The last column removes the mean. */
herd_mat herd_lda_transform(herd_ctx *cx, herd_strings files);

#endif
