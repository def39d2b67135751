#include "io/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/log.h"
#include "io/cache_dir.h"
#include "os/file.h"

enum { PIECE = 2 << 20 };

struct herd_cached {
    herd_ctx *cx;
    const char *path;
    int original;
    struct stat version;
    herd_cache_file copy;
    off_t copied; /* The copy is known to have this many bytes. */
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
    return c->copy.fd >= 0 ? c : NULL;
}

static off_t update_copied(herd_cached *c) {
    struct stat copy;
    c->copied = fstat(c->copy.fd, &copy) == 0 ? HERD_MIN(copy.st_size, c->version.st_size) : 0;
    return c->copied;
}

herd_cached *herd_cache_open(herd_ctx *cx, const char *path, int fd) {
    herd_cached *c = open_cached(cx, path, fd, true);
    if (c)
        HERD_LOG("Reading %s through the cache, which has %.0f%% of it", path,
                 100.0 * (double)update_copied(c) / (double)c->version.st_size);
    return c;
}

/* Appends the next piece to the copy, whose lock the caller holds. Bytes go in only while the
 * original is unchanged, and in order, so a copy is always a true prefix of its version. */
static bool append_piece(herd_cached *c) {
    if (!c->piece)
        c->piece = herd_alloc(c->cx, PIECE, 1);
    ssize_t size = pread(c->original, c->piece, PIECE, c->copied);
    struct stat now;
    if (size <= 0 || fstat(c->original, &now) != 0 || !herd_same_version(&now, &c->version))
        return false;
    ssize_t written = pwrite(c->copy.fd, c->piece, size, c->copied);
    if (written > 0)
        return true;
    HERD_WARN("Not caching %s, since %s cannot be written: %m", c->path, c->copy.path);
    unlink(c->copy.path);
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

ssize_t herd_cache_read(herd_cached *c, void *bytes, size_t size, off_t position) {
    ssize_t got = 0;
    if (position < c->version.st_size && extend_copy(c, position)) {
        got = pread(c->copy.fd, bytes, HERD_MIN(size, (size_t)(c->copied - position)), position);
        if (got <= 0)
            close_copy(c);
    }
    if (got <= 0)
        got = pread(c->original, bytes, size, position);
    return got;
}

int herd_cache_whole_copy(const herd_cached *c) {
    return c->copied == c->version.st_size ? c->copy.fd : -1;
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
