/* What says which examples a corpus gives: the options of Kaldi's get_egs.sh scripts, under their
 * names. A run keeps them in EGS/corpus.conf, from which every process cuts the same examples. */
#ifndef HERD_CORPUS_OPTIONS_H
#define HERD_CORPUS_OPTIONS_H

#include "egs/make.h"

/* What only the chain scripts have. */
typedef struct {
    int frames_per_iter;
    int diagnostic_egs, valid_combine_egs, train_combine_egs;

    /* These go into the making of the supervision. */
    int overlap, alignment_subsampling, left_tolerance, right_tolerance;
    bool constrained, normalize;
    const char *lm_scale, *prune_beam; /* Numbers, or "". */
    double acoustic_scale;             /* For the pruning. */
    const char *deriv_weights;         /* An scp file, or "". */
} herd_chain_corpus_options;

/* A text that is not given is "". */
typedef struct {
    const char *data_dir, *ivector_dir;
    const char *cmvn_opts; /* Those of apply-cmvn, or of apply-cmvn-online. */
    bool online_cmvn;

    const char *label_type; /* The name of a herd_label_type. */
    const char *labels;     /* The folder or list that has them. */

    const char *num_frames; /* As herd_chunker_new takes it. */
    herd_eg_format format;  /* The corpus finds .ivector_period, and .classes if it is negative. */
    int length_tolerance;   /* Frames by which the i-vectors' length may be off. */
    int samples_per_iter;   /* Examples of the usual size in an archive. */
    int seed;

    const char *valid_list; /* A file of the utterances to hold out, or "" to draw them. */
    /* The utterances of each diagnostic set. If negative, the first is a tenth of all, up to 300,
     * and the others follow the first. */
    int subset_utts, valid_utts, train_utts;
    int diagnostic_frames, valid_combine_frames, train_combine_frames;
    int sample_one_in;  /* Above 1, the corpus is only so small a part of the folder. It is not
                           saved. */
    double max_missing; /* The share of the utterances that may be unusable. */

    herd_chain_corpus_options chain; /* Its .frames_per_iter is 0 for frame-level labels. */
} herd_corpus_options;

herd_corpus_options herd_corpus_defaults(void);
/* Those of chain/get_egs.sh, or of get_egs_e2e.sh. */
herd_corpus_options herd_chain_corpus_defaults(bool flat_start);

static inline bool herd_is_chain_corpus(const herd_corpus_options *options) {
    return options->chain.frames_per_iter > 0;
}

/* Applies the options of a get_egs.sh script, which are shell text such as `--nj 4 --online-cmvn
 * true`. Returns NULL, or else the first option that only the script has. */
const char *herd_corpus_apply_script_options(herd_ctx *cx, herd_corpus_options *options,
                                             const char *text);

void herd_corpus_options_save(herd_ctx *parent, const herd_corpus_options *options,
                              const char *path);
herd_corpus_options herd_corpus_options_load(herd_ctx *cx, const char *path);

/* The first of the sizes in .num_frames. */
int herd_usual_chunk_frames(const herd_corpus_options *options);
/* How many archives get_egs.sh makes of a data folder with this many frames. */
int herd_archives_for(const herd_corpus_options *options, int64_t frames);

#endif
