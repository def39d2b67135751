#include "os/netfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"

enum { NFS_MAGIC = 0x6969, RETRY_SECONDS = 6 };

static bool is_network(const struct statfs *system) {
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
        if ((uint32_t)system->f_type == types[i])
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

bool herd_on_network(const char *path) {
    char folder[PATH_MAX];
    struct statfs system;
    for (; statfs(path, &system) != 0; path = folder) {
        if (errno == ESTALE || is_top(path))
            return errno == ESTALE;
        herd_folder_of(path, folder);
    }
    return is_network(&system);
}

bool herd_fd_on_network(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && is_network(&system);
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

void herd_refresh_path_after(const char *path, size_t done) {
    char part[PATH_MAX];
    struct statx status;
    size_t length = strlen(path);
    if (length >= sizeof part ||
        (!done && *path != '/' && !herd_refresh_name(AT_FDCWD, ".", &status)))
        return;
    for (size_t end = done + 1; end <= length; end++) {
        if (path[end] && path[end] != '/')
            continue;
        *(char *)mempcpy(part, path, end) = '\0';
        if (!herd_refresh_name(AT_FDCWD, part, &status))
            return;
    }
}

void herd_refresh_path(const char *path) {
    herd_refresh_path_after(path, 0);
}

/* Opening a folder makes an NFS client ask the server whether it has changed. */
static void refresh_folder_of(const char *path) {
    char folder[PATH_MAX];
    herd_folder_of(path, folder);
    DIR *listing;
    while (!(listing = opendir(folder)) && !is_top(folder))
        herd_folder_of(folder, folder);
    if (listing) {
        (void)readdir(listing);
        closedir(listing);
    }
}

int herd_open_to_read(const char *path) {
    double deadline = herd_now() + RETRY_SECONDS;
    for (long pause = 0;; pause = HERD_MIN(2 * pause + 10000000, 250000000)) {
        int fd = open(path, O_RDONLY | O_CLOEXEC), error = errno;
        if (fd >= 0)
            return fd;
        if ((error != ENOENT && error != ESTALE) || herd_now() > deadline ||
            !herd_on_network(path)) {
            errno = error;
            return -1;
        }
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        refresh_folder_of(path);
    }
}
