/* A folder that holds a record of chain supervision for each utterance, and no features.
 * docs/chain.md gives its files.
 *
 * Call order: each job calls herd_store_part_open, herd_store_part_add for each utterance and
 * herd_store_part_close. When all parts exist, herd_store_finish makes the store readable. */
#ifndef HERD_CORPUS_SUPERVISION_STORE_H
#define HERD_CORPUS_SUPERVISION_STORE_H

#include "corpus/data_dir.h"
#include "corpus/records.h"
#include "io/out.h"

typedef struct {
    const char *draft, *folder; /* The first becomes the second. */
    herd_out *records, *index;
} herd_store_part;

/* Parts count from 1. One appears whole or not at all. */
herd_store_part herd_store_part_open(herd_ctx *cx, const char *store, int number);
void herd_store_part_add(herd_store_part *part, const char *key, herd_record record);
void herd_store_part_close(herd_store_part *part);
bool herd_store_has_part(herd_ctx *cx, const char *store, int part);

void herd_store_finish(herd_ctx *cx, const char *store, int parts);
bool herd_store_is_finished(herd_ctx *cx, const char *store);

/* The records of a finished store, for the utterances of `data`. */
herd_record_source *herd_store_source(herd_ctx *cx, const char *store, const herd_data_dir *data);

#endif
