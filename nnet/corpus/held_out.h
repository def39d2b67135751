/* Choosing the utterances for diagnostics. They are those that Kaldi's get_egs.sh would choose, so
 * that the validation scores of Herd's runs and Kaldi's can be compared. */
#ifndef HERD_CORPUS_HELD_OUT_H
#define HERD_CORPUS_HELD_OUT_H

#include "corpus/corpus.h"

/* Sets index->valid, which is never trained on, and index->train_subset. */
void herd_choose_held_out(herd_ctx *cx, const herd_corpus *corpus, herd_corpus_index *index);

#endif
