/* A table of records, one for each utterance of a corpus, and its copy in this PC's cache.
 *
 * A source makes each record from the user's files: the features after CMVN, the i-vectors or the
 * labels. The cache keeps the records of a thousand utterances or more in one file, a shard.
 * Every process of the PC shares the shards, and a record that is in none comes from the source.
 *
 * Call herd_records_fetch once. Then each thread opens a reader, and reads utterances in any order,
 * though ascending order is fastest. */
#ifndef HERD_CORPUS_RECORDS_H
#define HERD_CORPUS_RECORDS_H

#include "base/ctx.h"

/* What is known of a record without reading it. A size of 0 means that there is no record. */
typedef struct {
    int rows, cols; /* Their meaning is the source's. */
    uint32_t size, checksum;
} herd_record_info;

typedef struct {
    herd_record_info info;
    const void *bytes;
} herd_record;

/* Where records come from. A source embeds this as its first member. */
typedef struct herd_record_source herd_record_source;

struct herd_record_source {
    const char *name; /* The user's file or folder, for messages. */
    int count;        /* Of utterances. */
    uint64_t version; /* A hash that changes whenever any record might. It names the shards. */
    bool remote;      /* Some of its files are on a network file system. */
    bool costly;      /* A record takes more than a read to make, so even local ones are cached. */
    bool piped;       /* Commands make the records, whose bytes may then differ each time. */
    /* Where each record lies, if it comes from a list: an rxfilename, or NULL if it lacks one. */
    const char **places;
    /* Makes the state of one thread, in `owner`. May be NULL. */
    void *(*open)(herd_record_source *self, herd_ctx *owner);
    /* Makes a record in cx, leaving its checksum unset. A missing or damaged one fails cx, which
     * has an outcome of its own and is not used again. Several threads may call this at once. */
    herd_record (*read)(herd_record_source *self, void *state, herd_ctx *cx, int utterance);
};

/* These add to a source's version. The last adds a file's real path, size and time of change, notes
 * whether it is remote, and returns false if it does not exist. */
void herd_version_add(herd_record_source *source, const void *bytes, size_t size);
void herd_version_add_text(herd_record_source *source, const char *text);
bool herd_version_add_file(herd_record_source *source, const char *path);

/* A number that is the same on every PC for as long as the user's data is. */
int herd_record_identity(const herd_record_source *source, herd_record_info info);

/* Hears that `utterances` more have been fetched. Any thread may call it. */
typedef struct {
    void (*add)(void *arg, int utterances);
    void *arg;
} herd_fetch_progress;

/* Whether HERD_CACHE asks for this table to be cached. */
bool herd_records_want_cache(const herd_record_source *source);
/* Makes the shards that this PC lacks, on several threads, as far as the cache has room. If `infos`
 * is given, it fills one for each utterance, reading the source where there is no shard. */
void herd_records_fetch(herd_record_source *source, herd_record_info *infos,
                        herd_fetch_progress progress);

typedef struct herd_record_reader herd_record_reader;

herd_record_reader *herd_record_reader_open(herd_ctx *owner, herd_record_source *source);
/* The record, valid until the next call. Its size is 0 if there is none, and *why then says why. */
herd_record herd_record_read(herd_record_reader *reader, int utterance, const char **why);

#endif
