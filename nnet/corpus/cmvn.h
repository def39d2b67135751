/* Cepstral mean and variance normalisation, as Kaldi's apply-cmvn and apply-cmvn-online do it.
 *
 * Statistics are a matrix with a column more than the features. Its first row has their sums and
 * then their count, and its second row their sums of squares. */
#ifndef HERD_CORPUS_CMVN_H
#define HERD_CORPUS_CMVN_H

#include "io/general_matrix.h"

typedef struct {
    bool means, variances;
    herd_ints skipped;                         /* Dimensions that are left as they are. */
    int window, speaker_frames, global_frames; /* For online CMVN. */
} herd_cmvn_options;

/* Reads the options of either program, given as shell text. */
herd_cmvn_options herd_cmvn_options_parse(herd_ctx *cx, const char *text, bool online);

/* The normalised features, compressed, in cx. Features that were compressed by quartiles keep their
 * bytes, and so lose no more precision. */
herd_general_matrix herd_apply_cmvn(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat stats,
                                    const herd_general_matrix *features);

/* Normalises each frame in place by the window of frames that ends with it. A short window is
 * filled up from the speaker's earlier utterances, and then from the global statistics. */
void herd_apply_online_cmvn(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat global,
                            herd_dmat speaker, herd_mat features);
/* Adds frames to statistics of their width. */
void herd_add_cmvn_stats(herd_dmat stats, herd_mat features);
/* Fails unless the statistics suit features of this width. */
void herd_check_cmvn_stats(herd_ctx *cx, const herd_cmvn_options *options, herd_dmat stats,
                           int cols);

#endif
