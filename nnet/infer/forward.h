/* Computes a network's `output` over whole utterances, in chunks as Kaldi's decoders do. Chunks of
 * one shape are computed together, whichever utterances they come from.
 *
 * Call order: herd_nnet_prepare_for_test, herd_forwarder_new, then herd_forwarder_run for each
 * group of utterances. */
#ifndef HERD_INFER_FORWARD_H
#define HERD_INFER_FORWARD_H

#include "infer/outputs.h"

typedef struct {
    int frames; /* Input frames in a chunk. Rounded up to suit the subsampling and the network. */
    int subsampling;
    int extra_left, extra_right;               /* Context beyond what the network needs. */
    int extra_left_initial, extra_right_final; /* At an utterance's ends; -1 for no difference. */
    int ivector_period;                        /* Frames for each row of online i-vectors. */
} herd_forward_settings;

typedef struct {
    const char *key;
    herd_mat features;
    herd_mat ivectors; /* Online ones, or one for the whole utterance; no rows if there are none. */
    herd_mat output;   /* The result: a row for each frame that subsampling keeps. */
} herd_utterance;

typedef struct herd_forwarder herd_forwarder;

/* Returns NULL on failure. An ivector_period of 0 takes each utterance's first i-vector. */
herd_forwarder *herd_forwarder_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                   herd_forward_settings k);
/* Sets each utterance's output, in cx. None may be without frames. */
void herd_forwarder_run(herd_forwarder *c, herd_ctx *cx, herd_utterance *utterances, int count);

#endif
