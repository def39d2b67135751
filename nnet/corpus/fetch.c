/* Filling this PC's cache with the shards of a table of records. Processes share the work: whoever
 * holds a shard's lock writes it, and the others take other shards and then wait. */
#include <errno.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "corpus/shard.h"
#include "io/cache_dir.h"
#include "io/fingerprint.h"
#include "os/thread_pool.h"

enum { FEWEST_THREADS = 4, MOST_THREADS = 16, WRITE_BYTES = 2 << 20, STALLED_SECONDS = 60 };

typedef struct {
    herd_record_source *source;
    herd_record_info *infos;
    herd_fetch_progress progress;
    bool *done;       /* For each shard. */
    bool waiting;     /* The second round, which waits for other processes' shards. */
    atomic_bool full; /* The cache has no more room, or is not to be used. */
} fetch;

typedef struct {
    fetch *all;
    herd_ctx *cx;
    herd_record_reader *reader;
    int number, first, count, fd;
    herd_shard_entry *table;
    int made; /* The entries that this thread has taken from the source. */
} shard;

static size_t table_size(const shard *s) {
    return s->count * sizeof *s->table;
}

static bool read_table(shard *s) {
    uint64_t hash;
    return pread(s->fd, &hash, sizeof hash, 0) == sizeof hash &&
           pread(s->fd, s->table, table_size(s), sizeof hash) == (ssize_t)table_size(s) &&
           hash == herd_hash_bytes(1, s->table, table_size(s));
}

static bool write_at(const shard *s, const void *bytes, size_t size, int64_t offset) {
    return pwrite(s->fd, bytes, size, offset) == (ssize_t)size;
}

static void report(const fetch *f, int utterances) {
    if (f->progress.add)
        f->progress.add(f->progress.arg, utterances);
}

/* False if the cache has no room. */
static bool write_shard(shard *s) {
    herd_text pending = herd_text_new(s->cx);
    int64_t offset = herd_shard_entry_offset(s->count);
    if (ftruncate(s->fd, 0) != 0)
        return false;
    while (s->made < s->count) {
        const char *why;
        herd_record record = herd_record_make(s->reader, s->first + s->made, &why);
        s->table[s->made++] = (herd_shard_entry){offset + (int64_t)pending.n, record.info};
        if (record.info.size)
            herd_text_add(&pending, record.bytes, record.info.size);
        report(s->all, 1);
        futimens(s->fd, NULL); /* This tells those who wait that the work goes on. */
        if (pending.n < WRITE_BYTES && s->made < s->count)
            continue;
        if (!herd_cache_dir_grow_shard(s->fd, offset + (int64_t)pending.n) ||
            !write_at(s, pending.v, pending.n, offset))
            return false;
        offset += (int64_t)pending.n;
        pending.n = 0;
    }
    uint64_t hash = herd_hash_bytes(1, s->table, table_size(s));
    return write_at(s, s->table, table_size(s), sizeof hash) && write_at(s, &hash, sizeof hash, 0);
}

/* In the second round this waits for as long as the holder keeps touching the file. */
static bool take_lock(const shard *s) {
    struct stat file;
    while (flock(s->fd, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK || !s->all->waiting || fstat(s->fd, &file) != 0 ||
            time(NULL) - file.st_mtime > STALLED_SECONDS)
            return false;
        usleep(10000);
    }
    return true;
}

/* Says whether the shard is whole, with its table in s->table. Call it with the lock. */
static bool complete(shard *s) {
    if (read_table(s))
        return true;
    struct stat file;
    if (fstat(s->fd, &file) != 0 || !file.st_nlink) /* The last holder ran out of room. */
        return false;
    if (!s->all->full && write_shard(s))
        return true;
    s->all->full = true;
    herd_shard_remove(s->all->source, s->number);
    return false;
}

/* A record that an earlier fetch could not make is tried again, since the fault may have passed. */
static void fill_infos(shard *s, bool whole) {
    for (int i = 0; i < s->count; i++) {
        const char *why;
        bool known = i < s->made || (whole && s->table[i].info.size);
        s->all->infos[s->first + i] =
            known ? s->table[i].info : herd_record_make(s->reader, s->first + i, &why).info;
        report(s->all, i >= s->made);
    }
}

static void fetch_shard(void *arg, int number) {
    fetch *f = arg;
    if (f->done[number])
        return;
    int each = herd_shard_utterances(f->source);
    shard s = {
        .all = f, .cx = herd_ctx_new(NULL), .number = number, .first = number * each, .fd = -1};
    s.count = HERD_MIN(each, f->source->count - s.first);
    s.table = HERD_NEW(s.cx, herd_shard_entry, s.count);
    s.reader = herd_record_reader_open(s.cx, f->source);
    if (herd_records_want_cache(f->source))
        s.fd = herd_shard_open(f->source, number, !f->full);
    bool whole = s.fd >= 0 && read_table(&s), locked = s.fd >= 0 && !whole && take_lock(&s);
    if (locked) {
        whole = complete(&s);
        flock(s.fd, LOCK_UN); /* Closing would not do, if another thread has just forked. */
    }
    if (s.fd < 0)
        f->full = true; /* So that an unusable folder gives few warnings. */
    f->done[number] = s.fd < 0 || whole || locked || f->waiting;
    if (f->done[number] && f->infos)
        fill_infos(&s, whole);
    if (s.fd >= 0)
        close(s.fd);
    herd_ctx_free(s.cx);
}

void herd_records_fetch(herd_record_source *source, herd_record_info *infos,
                        herd_fetch_progress progress) {
    herd_ctx *cx = herd_ctx_new(NULL);
    int each = herd_shard_utterances(source), shards = (source->count + each - 1) / each;
    int threads = HERD_MIN(HERD_MAX(herd_cpu_count(), FEWEST_THREADS), MOST_THREADS);
    fetch f = {
        .source = source, .infos = infos, .progress = progress, .done = HERD_NEW(cx, bool, shards)};
    herd_parallel_for(threads, fetch_shard, &f, shards);
    f.waiting = true;
    herd_parallel_for(threads, fetch_shard, &f, shards);
    if (f.full && herd_records_want_cache(source))
        HERD_WARN(
            "The cache in %s cannot hold all of %s, so jobs will read the rest from the original",
            herd_cache_dir_path(cx), source->name);
    herd_ctx_free(cx);
}
