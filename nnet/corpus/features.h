/* The source of a corpus's features: the matrices of feats.scp after CMVN, compressed. */
#ifndef HERD_CORPUS_FEATURES_H
#define HERD_CORPUS_FEATURES_H

#include "corpus/data_dir.h"
#include "corpus/options.h"
#include "corpus/records.h"

herd_record_source *herd_feature_source(herd_ctx *cx, const herd_corpus_options *options,
                                        const herd_data_dir *data);
/* The sum of the statistics in the folder's cmvn.scp, from which online CMVN starts. */
herd_dmat herd_global_cmvn_stats(herd_ctx *cx, const char *data_dir);

#endif
