/* Which frames of a corpus go into which archive.
 *
 * The training frames lie end to end, and are divided into HERD_STRATA equal strata. Each stratum
 * is divided into one piece for each archive. In every epoch an archive takes one piece of every
 * stratum, so archives are of one size, have speakers from the whole corpus, and are read in a
 * thousand pieces. A chunk belongs to the piece that holds its first frame. */
#ifndef HERD_CORPUS_PLAN_H
#define HERD_CORPUS_PLAN_H

#include "corpus/corpus.h"

enum { HERD_STRATA = 1024 };

/* The chunks of an utterance that start from frame `first` to before `end`. */
typedef struct {
    int utterance, first, end;
    int stratum; /* In an archive. */
} herd_frame_span;

typedef HERD_LIST(herd_frame_span) herd_frame_spans;

/* The spans of an archive, ascending. Archives count from 1, and epochs from 0. */
herd_frame_spans herd_archive_spans(herd_ctx *cx, const herd_corpus *corpus, int epoch,
                                    int archive);
/* Spans of whole utterances. */
herd_frame_spans herd_whole_spans(herd_ctx *cx, const herd_corpus *corpus, herd_ints utterances);

/* A generator that depends on the corpus's seed, a use and two numbers alone. */
herd_rng herd_corpus_rng(const herd_corpus *corpus, const char *use, int64_t a, int64_t b);

#endif
