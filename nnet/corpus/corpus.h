/* A corpus: the features, i-vectors and labels of a data folder, from which examples are cut as
 * they are needed. It stands in for a folder of archives, and has as many as get_egs.sh would make.
 *
 * Call order in the process that starts a run:
 *   herd_corpus_open, herd_corpus_survey of corpus/survey.h, and herd_corpus_save.
 * In any other process, herd_corpus_load gives the same corpus. Then herd_corpus_egs of
 * corpus/source.h makes sources of examples, on any thread. */
#ifndef HERD_CORPUS_CORPUS_H
#define HERD_CORPUS_CORPUS_H

#include <pthread.h>

#include "corpus/labels.h"

enum { HERD_FEATURES, HERD_IVECTORS, HERD_LABELS, HERD_CORPUS_TABLES };

/* What a survey finds. It is the same on every PC, and decides which examples there are. */
typedef struct {
    herd_ints frames;                        /* Of each utterance; 0 if it is left out. */
    herd_ints checksums[HERD_CORPUS_TABLES]; /* Of its records. */
    herd_ints valid, train_subset;           /* Utterances, ascending. */
    int feature_dim, ivector_dim, classes;
    int archives;
    int frame_bytes; /* The mean size of a frame in all records. */
} herd_corpus_index;

typedef struct herd_corpus {
    herd_corpus_options options;
    const char *folder; /* Where it is saved, or "". */
    herd_data_dir data;
    const herd_label_type *label_type;
    herd_record_source *tables[HERD_CORPUS_TABLES]; /* That of the i-vectors may be NULL. */
    herd_chunker *chunker;
    herd_corpus_index index;
    /* Where each utterance starts, and the last one ends, with all training frames end to end. */
    int64_t *starts;

    pthread_mutex_t fetching;
    bool fetched;
} herd_corpus;

/* Reads the lists, and none of the matrices. Never NULL. */
herd_corpus *herd_corpus_open(herd_ctx *cx, const herd_corpus_options *options);
/* The same in two steps, for labels that are still being made. Between them, the corpus can only be
 * fetched. */
herd_corpus *herd_corpus_open_inputs(herd_ctx *cx, const herd_corpus_options *options);
void herd_corpus_open_labels(herd_ctx *cx, herd_corpus *corpus);
/* Brings the corpus into this PC's cache, unless this process has done so already. */
void herd_corpus_fetch(herd_corpus *corpus);

/* Takes the result of a survey. */
void herd_corpus_set_index(herd_ctx *cx, herd_corpus *corpus, herd_corpus_index index);

/* Writes corpus.conf and corpus.index. */
void herd_corpus_save(herd_ctx *cx, herd_corpus *corpus, const char *folder);
void herd_corpus_remove_saved(herd_ctx *cx, const char *folder);
bool herd_corpus_is_saved(herd_ctx *cx, const char *folder);
herd_corpus *herd_corpus_load(herd_ctx *cx, const char *folder);

#endif
