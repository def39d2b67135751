/* A source of frame-level examples that cuts them from tables of features and targets. It is what
 * nnet3-get-egs and nnet3-get-egs-dense-targets write out. */
#ifndef HERD_EGS_GET_EGS_H
#define HERD_EGS_GET_EGS_H

#include "egs/filter.h"
#include "egs/make.h"

typedef struct {
    const char *features, *targets, *ivectors; /* Rspecifiers. The last may be "". */
    bool dense;                                /* The targets are matrices, and not posteriors. */
    herd_eg_format format;
    const char *num_frames; /* As herd_chunker_new takes it, with the overlap. */
    int overlap;
    int ivector_tolerance, target_tolerance; /* Frames by which their lengths may be off. */
    int seed;
} herd_get_egs_options;

herd_get_egs_options herd_get_egs_defaults(bool dense);
/* An utterance that lacks targets or i-vectors, or whose lengths disagree, is skipped with a
 * warning. */
herd_filter *herd_get_egs_source(herd_ctx *cx, const herd_get_egs_options *options);

#endif
