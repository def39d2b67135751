/* The kinds of label that a corpus can have: where their records come from, and how they become
 * the output of an example. */
#ifndef HERD_CORPUS_LABELS_H
#define HERD_CORPUS_LABELS_H

#include "corpus/data_dir.h"
#include "corpus/options.h"
#include "corpus/records.h"
#include "egs/filter.h"

/* An utterance that a job has read and cut. */
typedef struct {
    herd_labelled_utterance utterance;
    herd_chunks chunks;
    const void *supervision;               /* For a type's own use. */
    herd_general_matrix ivectors, targets; /* What `utterance` points to. */
} herd_cut_utterance;

/* What a type gets for cutting. What it puts in the arena lasts as long as the utterance. */
typedef struct {
    herd_ctx *cx;
    herd_arena *arena;
    const herd_corpus_options *options;
    const herd_chunker *chunker;
    herd_rng rng; /* It depends on the seed, the epoch and the utterance alone. */
} herd_cutting;

typedef struct {
    const char *name;
    herd_egs_kind kind;
    /* Every process calls this, so it should leave the reading of large files to the source. */
    herd_record_source *(*open)(herd_ctx *cx, const herd_corpus_options *options,
                                const herd_data_dir *data);
    /* Why a record does not go with features of that many frames, or NULL. */
    const char *(*mismatch)(herd_ctx *cx, const herd_corpus_options *options,
                            herd_record_info labels, int frames);
    /* Given u's key, features and i-vectors, fills in the rest from its record. Chunks ascend. */
    void (*cut)(herd_cutting *cutting, herd_record labels, herd_cut_utterance *u);
    /* Adds a chunk's output to an example that has its inputs. NULL if herd_make_eg does so. */
    void (*add_output)(herd_ctx *cx, herd_eg *eg, const herd_eg_format *format,
                       const herd_cut_utterance *u, int chunk);
} herd_label_type;

/* "alignments" (a folder of transition-ids), "sparse" (a list of integer vectors) and "dense" (a
 * list of matrices). A record's .cols is the least number of classes that it needs. */
extern const herd_label_type herd_alignment_labels, herd_sparse_labels, herd_dense_labels;

/* The record in cx of one label for each frame, none of them negative. */
herd_record herd_label_record(herd_ctx *cx, herd_ints labels);

/* NULL, and a failure, if there is none of that name. */
const herd_label_type *herd_label_type_named(herd_ctx *cx, const char *name);

#endif
