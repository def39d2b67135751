/* A shard: the file in a PC's cache that holds the records of some consecutive utterances.
 *
 * It has a hash of its table, the table with an entry for each utterance, and then the records, all
 * in this PC's byte order. The table is written last, so an unfinished shard seems to be empty. */
#ifndef HERD_CORPUS_SHARD_H
#define HERD_CORPUS_SHARD_H

#include "corpus/records.h"

typedef struct {
    int64_t offset;
    herd_record_info info;
} herd_shard_entry;

/* Where an entry lies. The one after the last is where the records start. */
static inline int64_t herd_shard_entry_offset(int entry) {
    return (int64_t)(sizeof(uint64_t) + entry * sizeof(herd_shard_entry));
}

/* The utterances in each shard but the last. */
int herd_shard_utterances(const herd_record_source *source);
/* Opens a shard in the cache, making an empty file if `create`. -1 if that cannot be done. */
int herd_shard_open(const herd_record_source *source, int shard, bool create);
void herd_shard_remove(const herd_record_source *source, int shard);

/* As herd_record_read, but it never looks in a shard. */
herd_record herd_record_make(herd_record_reader *reader, int utterance, const char **why);

#endif
