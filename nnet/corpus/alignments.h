/* A Kaldi folder of alignments: ali.1.gz to ali.N.gz, num_jobs and final.mdl. */
#ifndef HERD_CORPUS_ALIGNMENTS_H
#define HERD_CORPUS_ALIGNMENTS_H

#include "base/mat.h"
#include "corpus/data_dir.h"
#include "corpus/records.h"

/* The source of each utterance's pdfs, as records of herd_label_record. */
herd_record_source *herd_alignment_source(herd_ctx *cx, const char *folder,
                                          const herd_data_dir *data);

/* How often each transition-id occurs, from element 1. The parts are read in parallel. A damaged
 * one is left out with a warning, and more than the share `max_damaged` of them are a failure.
 * `known` may be a herd_alignment_source of the same folder, whose reading then serves. */
herd_dvec herd_count_transitions(herd_ctx *parent, const char *folder, herd_record_source *known,
                                 double max_damaged);

#endif
