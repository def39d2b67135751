/* A copy is named v1-PATH-SIZE-TIME, in hexadecimal: a hash of the archive's real path, its whole
 * size, and the time of its last change. Beside it the link NAME.from points at the archive, and
 * NAME.sums holds its checksums. A shard of a corpus is named corpus1-VERSION-NUMBER. */
#include "io/cache_dir.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "os/file.h"

#define NAME_FORMAT "v1-%016llx-%016llx-%016llx"
#define SHARD_PREFIX "corpus1-"

enum { NAME_LENGTH = 53, FIELD = 17, IDLE_SECONDS = 24 * 3600 };

static const double default_gb = 100, largest_reserve = 10e9;

typedef struct {
    unsigned long long path, size, time;
} copy_id;

static const char *setting(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

const char *herd_cache_dir_path(herd_ctx *cx) {
    return setting("HERD_CACHE_DIR", herd_format(cx, "/var/tmp/herd-cache-%d", geteuid()));
}

bool herd_cache_is_wanted(bool by_default) {
    const char *mode = setting("HERD_CACHE", "auto");
    if (!strcmp(mode, "off") || !strcmp(mode, "always"))
        return !strcmp(mode, "always");
    if (strcmp(mode, "auto") != 0)
        HERD_WARN("HERD_CACHE=%s is not auto, always or off; using auto", mode);
    return by_default;
}

double herd_cache_size_limit(void) {
    double gb = default_gb;
    const char *text = setting("HERD_CACHE_GB", NULL);
    if (text && !herd_parse_double(text, &gb))
        HERD_WARN("HERD_CACHE_GB=%s is not a number; using %g", text, gb);
    return gb * 1e9;
}

static copy_id copy_id_of(const char *real_path, const struct stat *version) {
    unsigned long long hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (const char *c = real_path; *c; c++)
        hash = (hash ^ (unsigned char)*c) * 0x100000001b3U;
    return (copy_id){hash, version->st_size,
                     version->st_mtim.tv_sec * 1000000000ULL + version->st_mtim.tv_nsec};
}

static bool parse_name(const char *name, copy_id *l) {
    if (strlen(name) != NAME_LENGTH)
        return false;
    const char *field = name + strlen("v1-");
    *l = (copy_id){strtoull(field, NULL, 16), strtoull(field + FIELD, NULL, 16),
                   strtoull(field + FIELD + FIELD, NULL, 16)};
    char again[NAME_LENGTH + 1];
    (void)snprintf(again, sizeof again, NAME_FORMAT, l->path, l->size, l->time);
    return !strcmp(name, again);
}

/* Only a folder of the user's own can be trusted to hold what its names say. */
static int open_folder(const char *path, bool make) {
    if (make)
        (void)mkdir(path, 0700);
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat folder;
    if (fd >= 0 && fstat(fd, &folder) == 0 && folder.st_uid == geteuid())
        return fd;
    if (make)
        HERD_WARN("Not caching archives in %s: %s", path,
                  fd < 0 ? strerror(errno) : "it belongs to another user");
    if (fd >= 0)
        close(fd);
    return -1;
}

typedef struct {
    herd_ctx *cx;
    int folder;
    copy_id incoming;
    double reserved; /* The whole size of all copies. */
    double missing;  /* What they have yet to fetch. */
} inventory;

static const char *link_name(herd_ctx *cx, const char *name) {
    return herd_format(cx, "%s.from", name);
}

const char *herd_cache_sums_name(herd_ctx *cx, const char *copy) {
    return herd_format(cx, "%s.sums", copy);
}

/* Whether the archive is gone or changed, or nobody has read the copy for a long time. */
static bool is_stale(const inventory *in, const char *name, copy_id l, const struct stat *copy) {
    if (time(NULL) - copy->st_mtime > IDLE_SECONDS)
        return true;
    struct stat archive;
    if (fstatat(in->folder, link_name(in->cx, name), &archive, 0) != 0)
        return errno == ENOENT || errno == ENOTDIR;
    copy_id now = copy_id_of("", &archive);
    return now.size != l.size || now.time != l.time;
}

static void scan_shard(inventory *in, const char *name, bool remove_stale) {
    struct stat shard;
    if (fstatat(in->folder, name, &shard, 0) != 0)
        return;
    if (remove_stale && time(NULL) - shard.st_mtime > IDLE_SECONDS)
        unlinkat(in->folder, name, 0);
    else
        in->reserved += (double)shard.st_size;
}

/* Adds up the copies' sizes. It first removes older versions of the incoming archive and, if
 * `remove_stale`, every stale copy. */
static void scan_copies(inventory *in, bool remove_stale) {
    in->reserved = in->missing = 0;
    struct dirent **entries;
    int count = scandirat(in->folder, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *name = entries[i]->d_name;
        copy_id l;
        struct stat copy;
        if (!strncmp(name, SHARD_PREFIX, strlen(SHARD_PREFIX)))
            scan_shard(in, name, remove_stale);
        if (!parse_name(name, &l) || fstatat(in->folder, name, &copy, 0) != 0)
            continue;
        if (l.path == in->incoming.path || (remove_stale && is_stale(in, name, l, &copy))) {
            unlinkat(in->folder, name, 0);
            unlinkat(in->folder, link_name(in->cx, name), 0);
            unlinkat(in->folder, herd_cache_sums_name(in->cx, name), 0);
        } else {
            in->reserved += (double)l.size;
            in->missing += (double)l.size - (double)copy.st_size;
        }
    }
    if (count >= 0)
        free((void *)entries);
}

/* The cache leaves a twentieth of its disk free, up to largest_reserve. */
static bool has_room(const inventory *in, double limit) {
    struct statvfs disk;
    if (fstatvfs(in->folder, &disk) != 0)
        return false;
    double size = (double)in->incoming.size, block = (double)disk.f_frsize;
    double reserve = HERD_MIN((double)disk.f_blocks * block / 20, largest_reserve);
    return in->reserved + size <= limit &&
           in->missing + size + reserve <= (double)disk.f_bavail * block;
}

static bool find_room(inventory *in) {
    double limit = herd_cache_size_limit();
    scan_copies(in, false);
    if (!has_room(in, limit))
        scan_copies(in, true);
    return has_room(in, limit);
}

static bool lock_folder(int folder) {
    for (int waited = 0; flock(folder, LOCK_EX | LOCK_NB) != 0; waited++) {
        if (errno != EWOULDBLOCK || waited == HERD_CACHE_LOCK_TIMEOUT_MS)
            return false;
        usleep(1000);
    }
    return true;
}

/* A recipe reads its archives in a cycle, so making room by dropping live copies would leave a
 * slightly small cache with no hits at all. An archive that does not fit stays uncached instead. */
static int admit_copy(inventory *in, const char *name, const char *archive) {
    if (!lock_folder(in->folder))
        return -1;
    int fd = openat(in->folder, name, O_RDWR | O_CLOEXEC);
    if (fd >= 0)
        return fd;
    if (!find_room(in)) {
        HERD_VLOG(1, "The cache has no room for %s", archive);
        return -1;
    }
    if (symlinkat(archive, in->folder, link_name(in->cx, name)) != 0 && errno != EEXIST)
        return -1;
    return openat(in->folder, name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
}

herd_cache_file herd_cache_dir_find(herd_ctx *cx, const char *archive, const struct stat *version,
                                    bool admit) {
    char real_path[PATH_MAX];
    herd_cache_file copy = {-1, NULL};
    if (!S_ISREG(version->st_mode) || !herd_cache_is_wanted(herd_on_network(archive)) ||
        !realpath(archive, real_path))
        return copy;
    const char *folder = herd_cache_dir_path(cx);
    inventory in = {
        .cx = cx, .folder = open_folder(folder, admit), .incoming = copy_id_of(real_path, version)};
    if (in.folder < 0)
        return copy;
    const char *name =
        herd_format(cx, NAME_FORMAT, in.incoming.path, in.incoming.size, in.incoming.time);
    copy = (herd_cache_file){openat(in.folder, name, O_RDWR | O_CLOEXEC),
                             herd_format(cx, "%s/%s", folder, name)};
    if (copy.fd < 0 && admit)
        copy.fd = admit_copy(&in, name, real_path);
    if (copy.fd >= 0 && admit)
        futimens(copy.fd, NULL);
    flock(in.folder, LOCK_UN); /* Closing would not do, if another thread has just forked. */
    close(in.folder);
    return copy;
}

static const char *shard_name(herd_ctx *cx, uint64_t version, int number) {
    return herd_format(cx, SHARD_PREFIX "%016llx-%d", (unsigned long long)version, number);
}

int herd_cache_dir_open_shard(uint64_t version, int number, bool create) {
    herd_ctx *cx = herd_ctx_new(NULL);
    int folder = open_folder(herd_cache_dir_path(cx), create), fd = -1;
    if (folder >= 0) {
        fd = openat(folder, shard_name(cx, version, number),
                    O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
        close(folder);
    }
    if (fd >= 0)
        futimens(fd, NULL);
    herd_ctx_free(cx);
    return fd;
}

bool herd_cache_dir_grow_shard(int fd, int64_t size) {
    herd_ctx *cx = herd_ctx_new(NULL);
    struct stat shard;
    inventory in = {.cx = cx, .folder = open_folder(herd_cache_dir_path(cx), false)};
    bool grown = in.folder >= 0 && fstat(fd, &shard) == 0 && lock_folder(in.folder);
    if (grown) {
        in.incoming.size = HERD_MAX(size - shard.st_size, 0);
        grown = find_room(&in) && ftruncate(fd, size) == 0;
        flock(in.folder, LOCK_UN);
    }
    if (in.folder >= 0)
        close(in.folder);
    herd_ctx_free(cx);
    return grown;
}

void herd_cache_dir_remove_shard(uint64_t version, int number) {
    herd_ctx *cx = herd_ctx_new(NULL);
    unlink(herd_format(cx, "%s/%s", herd_cache_dir_path(cx), shard_name(cx, version, number)));
    herd_ctx_free(cx);
}
