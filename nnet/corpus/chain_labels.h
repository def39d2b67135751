/* The two types of label for chain training. Both read a supervision store.
 *
 * "chunks" has Kaldi's chunks of each utterance, cut from its lattice; a record's .rows is the
 * number of input frames that they were cut from. "whole" has one graph for the whole utterance,
 * for a flat start; .rows is the least number of output frames that the graph needs. */
#ifndef HERD_CORPUS_CHAIN_LABELS_H
#define HERD_CORPUS_CHAIN_LABELS_H

#include "corpus/labels.h"

extern const herd_label_type herd_chunk_supervision, herd_whole_supervision;

/* A record is a number of chunks, which may be 0, and then what this function writes for each.
 * `first` is the chunk's first input frame. */
void herd_write_supervised_chunk(herd_out *out, int first, const herd_supervision *supervision);

#endif
