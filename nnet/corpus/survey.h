/* Finding out which utterances of a corpus can be trained on. This reads all of the corpus that is
 * not yet in this PC's cache, and puts it there. */
#ifndef HERD_CORPUS_SURVEY_H
#define HERD_CORPUS_SURVEY_H

#include "corpus/corpus.h"

/* Why an utterance is left out. The first three are in the order of the tables. */
typedef enum {
    HERD_NO_FEATURES,
    HERD_NO_IVECTORS,
    HERD_NO_LABELS,
    HERD_MISMATCH, /* Its lengths or dimensions disagree. */
    HERD_TOO_SHORT,
    HERD_FLAW_TYPES,
} herd_flaw_type;

typedef struct {
    int utterance;
    herd_flaw_type type;
    const char *why;
} herd_flaw;

typedef struct {
    HERD_LIST(herd_flaw) flaws;
    int counts[HERD_FLAW_TYPES];
    int64_t all_frames, usable_frames;
} herd_survey;

/* The bytes of the features and i-vectors that belong in the cache, judged by a few utterances. */
double herd_corpus_cache_estimate(const herd_corpus *corpus);
/* Gives the corpus its index. `progress` hears of each utterance once for each table. */
herd_survey herd_corpus_survey(herd_ctx *cx, herd_corpus *corpus, herd_fetch_progress progress);
/* Fails if too many utterances are left out. */
void herd_survey_check_missing(herd_ctx *cx, const herd_corpus *corpus, const herd_survey *survey);
/* The same, and also if the training set or a diagnostic one is empty. */
void herd_survey_check(herd_ctx *cx, const herd_corpus *corpus, const herd_survey *survey);

#endif
