#include "os/netfs.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"

enum { NFS_MAGIC = 0x6969, MAX_LINKS = 8, RETRY_SECONDS = 6, LONGEST_CACHING = 60 };

static bool is_network(uint32_t type) {
    static const uint32_t types[] = {
        NFS_MAGIC,  /* NFS, all versions */
        0x65735546, /* FUSE */
        0xff534d42, /* CIFS */
        0xfe534d42, /* SMB2 */
        0x00c36400, /* Ceph */
        0x0bd00bd0, /* Lustre */
        0x47504653, /* GPFS */
        0x19830326, /* BeeGFS */
    };
    for (int i = 0; i < HERD_LEN(types); i++)
        if (type == types[i])
            return true;
    return false;
}

void herd_folder_of(const char *path, char folder[PATH_MAX]) {
    const char *slash = strrchr(path, '/');
    int length = slash ? (int)HERD_MAX(slash - path, 1) : 1;
    memmove(folder, slash ? path : ".", HERD_MIN(length, PATH_MAX - 1));
    folder[HERD_MIN(length, PATH_MAX - 1)] = '\0';
}

static bool is_top(const char *folder) {
    return !strcmp(folder, ".") || !strcmp(folder, "/");
}

/* The type of the file system of the path, or of the nearest existing folder above it. */
static uint32_t file_system_of(const char *path) {
    char folder[PATH_MAX];
    struct statfs system;
    for (; statfs(path, &system) != 0; path = folder) {
        if (errno == ESTALE || is_top(path))
            return errno == ESTALE ? NFS_MAGIC : 0;
        herd_folder_of(path, folder);
    }
    return system.f_type;
}

bool herd_on_network(const char *path) {
    return is_network(file_system_of(path));
}

bool herd_fd_on_network(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && is_network(system.f_type);
}

bool herd_fd_on_nfs(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == NFS_MAGIC;
}

bool herd_refresh_name(int folder, const char *name, struct statx *status) {
    /* A folder cannot be linked, so this always fails, but it makes FUSE look the name up again. */
    (void)!linkat(AT_FDCWD, "/", folder, name, 0);
    return statx(folder, name, AT_STATX_FORCE_SYNC | AT_NO_AUTOMOUNT, STATX_BASIC_STATS, status) ==
           0;
}

/* NOLINTNEXTLINE(misc-no-recursion): `links` bounds it. */
static void refresh_components(const char *path, size_t done, int links) {
    char part[PATH_MAX], target[PATH_MAX];
    struct statx status;
    size_t length = strlen(path);
    if (length >= sizeof part ||
        (!done && *path != '/' && !herd_refresh_name(AT_FDCWD, ".", &status)))
        return;
    for (size_t end = done + 1; end <= length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        *(char *)mempcpy(part, path, end) = '\0';
        bool exists = herd_refresh_name(AT_FDCWD, part, &status);
        /* What a link points at is cached with its own folders. */
        const char *slash = strrchr(part, '/');
        size_t prefix = slash ? slash + 1 - part : 0;
        ssize_t size = links ? readlink(part, target + prefix, sizeof target - prefix - 1) : 0;
        if (size > 0) {
            *((char *)memcpy(target, part, prefix) + prefix + size) = '\0';
            bool absolute = target[prefix] == '/';
            refresh_components(absolute ? target + prefix : target, absolute ? 0 : prefix,
                               links - 1);
        } else if (!exists) {
            return;
        }
    }
}

void herd_refresh_path_after(const char *path, size_t done) {
    refresh_components(path, done, MAX_LINKS);
}

void herd_refresh_path(const char *path) {
    herd_refresh_path_after(path, 0);
}

/* Some FUSE file systems cannot be made to ask their server, so a missing file is waited for. One
 * wait in vain does for all the files of the next minute. */
static int await_file(const char *path) {
    static _Atomic double no_wait_until;
    double start = herd_now();
    int fd = -1;
    errno = ENOENT;
    if (start < no_wait_until)
        return -1;
    while (fd < 0 && errno == ENOENT && herd_now() < start + RETRY_SECONDS) {
        usleep(100000);
        herd_refresh_path(path);
        fd = open(path, O_RDONLY | O_CLOEXEC);
    }
    if (fd < 0)
        no_wait_until = herd_now() + LONGEST_CACHING;
    return fd;
}

int herd_open_to_read(const char *path) {
    /* A cached name may lead to a file that has been replaced. Once NFS sees that the folder has
     * changed, it looks the name up again. */
    char folder[PATH_MAX];
    struct statx status;
    herd_folder_of(path, folder);
    (void)statx(AT_FDCWD, folder, AT_STATX_FORCE_SYNC, STATX_MTIME, &status);
    int fd = open(path, O_RDONLY | O_CLOEXEC), error = errno;
    if (fd >= 0 || (error != ENOENT && error != ESTALE))
        return fd;
    uint32_t type = file_system_of(path);
    errno = error;
    if (!is_network(type))
        return -1;
    herd_refresh_path(path);
    fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 && errno == ENOENT && type != NFS_MAGIC ? await_file(path) : fd;
}
