#include "io/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/checksum.h"
#include "base/log.h"
#include "io/cache_dir.h"
#include "os/channel.h"
#include "os/file.h"
#include "os/progress_counter.h"

/* A PIECE is fetched at a time, and a SPAN is read and checked at a time. Each BLOCK of a copy has
 * eight bytes of checksum in the file NAME.sums. */
enum { PIECE = 2 << 20, SPAN = 128 << 10, BLOCK = 4096 };

struct herd_cached {
    herd_ctx *cx;
    const char *path;
    int original;
    struct stat version;
    herd_cache_file copy;
    int sums;
    off_t copied; /* The copy is known to have this many bytes: whole blocks, or all. */
    atomic_bool warned;
    char *piece;
};

static void close_copy(void *self) {
    herd_cached *c = self;
    if (c->copy.fd >= 0)
        close(c->copy.fd);
    c->copy.fd = -1;
}

/* A network file system may remember an old size and time, unless it is made to ask. */
static bool find_version(int fd, struct stat *version) {
    struct statx fresh;
    (void)statx(fd, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC, STATX_SIZE | STATX_MTIME, &fresh);
    return fstat(fd, version) == 0;
}

static herd_cached *open_cached(herd_ctx *cx, const char *path, int fd, bool admit) {
    herd_cached *c = HERD_NEW(cx, herd_cached, 1);
    *c = (herd_cached){.cx = cx, .path = herd_strdup(cx, path), .original = fd};
    if (fd < 0 || !find_version(fd, &c->version))
        return NULL;
    c->copy = herd_cache_dir_find(cx, path, &c->version, admit);
    herd_defer(cx, close_copy, c);
    if (c->copy.fd < 0)
        return NULL;
    c->sums = open(herd_cache_sums_name(cx, c->copy.path), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (c->sums < 0)
        return NULL;
    herd_close_with(cx, c->sums);
    return c;
}

static off_t update_copied(herd_cached *c) {
    struct stat copy;
    c->copied = fstat(c->copy.fd, &copy) == 0 ? HERD_MIN(copy.st_size, c->version.st_size) : 0;
    if (c->copied < c->version.st_size)
        c->copied -= c->copied % BLOCK;
    return c->copied;
}

herd_cached *herd_cache_open(herd_ctx *cx, const char *path, int fd) {
    herd_cached *c = open_cached(cx, path, fd, true);
    struct stat copy;
    if (c && fstat(c->copy.fd, &copy) == 0)
        HERD_LOG("Reading %s through the cache, which has %.0f%% of it", path,
                 100.0 * (double)copy.st_size / (double)c->version.st_size);
    if (c)
        update_copied(c);
    return c;
}

/* Returns the size of the checksums in bytes. They depend on the archive's ctime, so an archive
 * that is rewritten with its old size and mtime matches none of them. */
static ssize_t sum_blocks(const herd_cached *c, const char *bytes, size_t size, off_t start,
                          uint64_t *sums) {
    uint64_t seed = c->version.st_ctim.tv_sec * 1000000000ULL + c->version.st_ctim.tv_nsec;
    size_t count = 0;
    for (size_t at = 0; at < size; at += BLOCK)
        sums[count++] = herd_checksum(seed + start + at, bytes + at, HERD_MIN(size - at, BLOCK));
    return (ssize_t)(count * sizeof *sums);
}

static off_t sums_offset(off_t start) {
    return start / BLOCK * (off_t)sizeof(uint64_t);
}

/* False if the original is no longer the version that the copy is named after. */
static bool read_original(const herd_cached *c, char *bytes, ssize_t size, off_t start) {
    struct stat now;
    herd_count_progress();
    return pread(c->original, bytes, size, start) == size && fstat(c->original, &now) == 0 &&
           herd_same_version(&now, &c->version);
}

/* The checksums go first, because a reader may use the bytes as soon as the copy has grown. */
static bool write_copy(const herd_cached *c, const char *bytes, ssize_t size, off_t start) {
    uint64_t sums[PIECE / BLOCK];
    ssize_t sums_size = sum_blocks(c, bytes, size, start, sums);
    errno = ENOSPC; /* A short write sets none. */
    return pwrite(c->sums, sums, sums_size, sums_offset(start)) == sums_size &&
           pwrite(c->copy.fd, bytes, size, start) == size;
}

/* Appends the next piece to the copy, whose lock the caller holds. */
static bool append_piece(herd_cached *c) {
    if (!c->piece)
        c->piece = herd_alloc(c->cx, PIECE, 1);
    ssize_t size = HERD_MIN(PIECE, c->version.st_size - c->copied);
    if (!read_original(c, c->piece, size, c->copied))
        return false;
    if (write_copy(c, c->piece, size, c->copied))
        return true;
    HERD_WARN("Not caching %s, since %s cannot be written: %m", c->path, c->copy.path);
    unlink(c->copy.path);
    unlink(herd_cache_sums_name(c->cx, c->copy.path));
    return false;
}

/* Extends the copy past `position`, or waits while another process does. If neither works it closes
 * the copy and returns false. */
static bool extend_copy(herd_cached *c, off_t position) {
    for (int waited = 0;
         c->copy.fd >= 0 && c->copied <= position && update_copied(c) <= position;) {
        bool going;
        if (flock(c->copy.fd, LOCK_EX | LOCK_NB) == 0) {
            going = update_copied(c) > position || append_piece(c);
            flock(c->copy.fd, LOCK_UN);
        } else {
            going = errno == EWOULDBLOCK && waited++ < HERD_CACHE_LOCK_TIMEOUT_MS;
            usleep(1000);
        }
        if (!going)
            close_copy(c);
    }
    return c->copy.fd >= 0;
}

/* Reads whole blocks. If they do not match their checksums, or have none as in a copy that Herd 0.1
 * made, it reads the original instead and repairs the copy. */
static bool read_span(herd_cached *c, char *bytes, ssize_t size, off_t start) {
    uint64_t stored[SPAN / BLOCK], found[SPAN / BLOCK], right[SPAN / BLOCK];
    ssize_t got = HERD_MAX(pread(c->copy.fd, bytes, size, start), 0);
    memset(bytes + got, 0, size - got);
    ssize_t sums_size = sum_blocks(c, bytes, size, start, found);
    if (got == size && pread(c->sums, stored, sums_size, sums_offset(start)) == sums_size &&
        !memcmp(stored, found, sums_size))
        return true;
    if (!read_original(c, bytes, size, start))
        return false;
    sum_blocks(c, bytes, size, start, right);
    if (memcmp(right, found, sums_size) != 0 && !atomic_exchange(&c->warned, true))
        HERD_WARN("The cached copy %s differs from %s, and is being repaired from it", c->copy.path,
                  c->path);
    write_copy(c, bytes, size, start);
    return true;
}

ssize_t herd_cache_read(herd_cached *c, void *bytes, size_t size, off_t position) {
    if (position < c->version.st_size && extend_copy(c, position)) {
        char span[SPAN];
        off_t skip = position % BLOCK, start = position - skip;
        off_t wanted = (skip + (off_t)HERD_MIN(size, SPAN) + BLOCK - 1) / BLOCK * BLOCK;
        off_t length = HERD_MIN(HERD_MIN(wanted, SPAN), c->copied - start);
        bool direct = !skip && (size_t)length <= size;
        if (read_span(c, direct ? bytes : span, length, start)) {
            size = HERD_MIN(size, (size_t)(length - skip));
            if (!direct)
                memcpy(bytes, span + skip, size);
            return (ssize_t)size;
        }
    }
    return pread(c->original, bytes, size, position);
}

bool herd_cache_is_whole(const herd_cached *c) {
    return c->copy.fd >= 0 && c->copied == c->version.st_size;
}

static bool check_or_fetch(const char *path, bool fetch, const atomic_bool *stop) {
    herd_ctx *cx = herd_ctx_new(NULL);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    herd_cached *c = open_cached(cx, path, fd, fetch);
    bool whole = false;
    while (c && !(whole = update_copied(c) == c->version.st_size) && fetch && !(stop && *stop) &&
           extend_copy(c, c->copied)) {
    }
    herd_ctx_free(cx);
    if (fd >= 0)
        close(fd);
    return whole;
}

bool herd_cache_holds(const char *path) {
    return check_or_fetch(path, false, NULL);
}

bool herd_cache_fetch(const char *path, const atomic_bool *stop) {
    return check_or_fetch(path, true, stop);
}
