/* A source of examples that cuts them from a corpus. It gives what an archive or a diagnostic set
 * of get_egs.sh would hold, in random order. */
#ifndef HERD_CORPUS_SOURCE_H
#define HERD_CORPUS_SOURCE_H

#include "corpus/corpus.h"

typedef struct {
    /* valid_diagnostic, train_diagnostic or combine; or NULL for an archive. */
    const char *set;
    int archive; /* From 1. */
    int epoch;   /* From 0. Each has other chunks, and divides them among the archives anew. */
    int seed;    /* Of the order. */
    int limit;   /* The most examples of an archive to give, or 0 for all. */
} herd_corpus_selection;

/* The examples depend on the corpus's options and index and on the selection alone. Any number of
 * sources may run at once. The first to start brings the corpus into this PC's cache. */
herd_filter *herd_corpus_egs(herd_ctx *cx, herd_corpus *corpus, herd_corpus_selection selection);

#endif
