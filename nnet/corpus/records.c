#include "corpus/records.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/log.h"
#include "corpus/shard.h"
#include "io/cache_dir.h"
#include "io/fingerprint.h"
#include "os/netfs.h"

/* Reading ahead wastes a few hundred kilobytes at the end of each shard, so shards are large. */
enum { SMALLEST_SHARD = 1024, MOST_SHARDS = 64 };

void herd_version_add(herd_record_source *source, const void *bytes, size_t size) {
    source->version = herd_hash_bytes(source->version, bytes, size);
}

void herd_version_add_text(herd_record_source *source, const char *text) {
    herd_version_add(source, text, strlen(text) + 1);
}

bool herd_version_add_file(herd_record_source *source, const char *path) {
    char real_path[PATH_MAX];
    struct statx file;
    if (statx(AT_FDCWD, path, AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &file) != 0 ||
        !realpath(path, real_path))
        return false;
    const int64_t facts[] = {(int64_t)file.stx_size, file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec};
    herd_version_add_text(source, real_path);
    herd_version_add(source, facts, sizeof facts);
    source->remote = source->remote || herd_on_network(real_path);
    return true;
}

bool herd_records_want_cache(const herd_record_source *source) {
    return herd_cache_is_wanted(source->remote || source->costly);
}

int herd_shard_utterances(const herd_record_source *source) {
    return HERD_MAX(SMALLEST_SHARD, (source->count + MOST_SHARDS - 1) / MOST_SHARDS);
}

int herd_shard_open(const herd_record_source *source, int shard, bool create) {
    return herd_cache_dir_open_shard(source->version, shard, create);
}

void herd_shard_remove(const herd_record_source *source, int shard) {
    herd_cache_dir_remove_shard(source->version, shard);
}

struct herd_record_reader {
    herd_ctx *cx;
    herd_record_source *source;
    void *state;
    herd_ctx *record_cx; /* Holds the last record that the source made. */
    bool cached;
    int shard, fd; /* The last shard that was looked for, and its file or -1. */
    int64_t file_size;
    char *buffer;
    size_t capacity;
};

static void close_shard(herd_record_reader *r) {
    if (r->fd >= 0)
        close(r->fd);
    r->fd = -1;
}

static void close_reader(void *self) {
    herd_record_reader *r = self;
    close_shard(r);
    herd_ctx_free(r->record_cx);
}

herd_record_reader *herd_record_reader_open(herd_ctx *owner, herd_record_source *source) {
    herd_record_reader *r = HERD_NEW(owner, herd_record_reader, 1);
    *r = (herd_record_reader){.cx = owner,
                              .source = source,
                              .state = source->open ? source->open(source, owner) : NULL,
                              .cached = herd_records_want_cache(source),
                              .shard = -1,
                              .fd = -1};
    herd_defer(owner, close_reader, r);
    return r;
}

static uint32_t checksum(herd_record record) {
    uint64_t shape = (uint64_t)record.info.rows << 32 | (uint32_t)record.info.cols;
    uint64_t hash = herd_checksum(shape, record.bytes, record.info.size);
    return (uint32_t)(hash ^ hash >> 32);
}

int herd_record_identity(const herd_record_source *source, herd_record_info info) {
    return (int)(source->piped ? (uint32_t)info.rows << 12 ^ (uint32_t)info.cols : info.checksum);
}

herd_record herd_record_make(herd_record_reader *r, int utterance, const char **why) {
    herd_ctx_free(r->record_cx);
    r->record_cx = herd_ctx_new(NULL);
    herd_record record = r->source->read(r->source, r->state, r->record_cx, utterance);
    if ((*why = herd_error(r->record_cx)))
        return (herd_record){0};
    record.info.checksum = checksum(record);
    return record;
}

static void open_shard(herd_record_reader *r, int shard) {
    close_shard(r);
    r->shard = shard;
    r->fd = herd_shard_open(r->source, shard, false);
    r->file_size = r->fd < 0 ? 0 : lseek(r->fd, 0, SEEK_END);
}

static bool read_bytes(herd_record_reader *r, herd_shard_entry entry) {
    if (entry.offset < 0 || entry.offset > r->file_size - entry.info.size)
        return false;
    if (entry.info.size > r->capacity) {
        herd_release(r->buffer);
        r->capacity = 2 * (size_t)entry.info.size;
        r->buffer = herd_alloc(r->cx, r->capacity, 1);
    }
    return pread(r->fd, r->buffer, entry.info.size, entry.offset) == entry.info.size;
}

/* The size is 0 if the cache has no good copy. A damaged shard is removed, to be fetched again. */
static herd_record read_from_shard(herd_record_reader *r, int utterance) {
    int each = herd_shard_utterances(r->source);
    if (utterance / each != r->shard)
        open_shard(r, utterance / each);
    herd_shard_entry entry;
    if (r->fd < 0 ||
        pread(r->fd, &entry, sizeof entry, herd_shard_entry_offset(utterance % each)) !=
            sizeof entry ||
        !entry.info.size)
        return (herd_record){0};
    if (entry.offset > r->file_size - entry.info.size) /* It may have been finished since. */
        r->file_size = lseek(r->fd, 0, SEEK_END);
    if (read_bytes(r, entry) &&
        checksum((herd_record){entry.info, r->buffer}) == entry.info.checksum)
        return (herd_record){entry.info, r->buffer};
    HERD_WARN("The cache's copy of a part of %s is damaged, so the original is read",
              r->source->name);
    herd_shard_remove(r->source, r->shard);
    close_shard(r);
    return (herd_record){0};
}

herd_record herd_record_read(herd_record_reader *r, int utterance, const char **why) {
    *why = NULL;
    herd_record record = r->cached ? read_from_shard(r, utterance) : (herd_record){0};
    return record.info.size ? record : herd_record_make(r, utterance, why);
}
