#include "os/owned_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/netfs.h"

bool herd_staging_is_gone(const char *staging) {
    struct statx status;
    if (statx(AT_FDCWD, staging, AT_STATX_FORCE_SYNC, STATX_MTIME, &status) == 0)
        return false;
    herd_refresh_path(staging);
    return access(staging, F_OK) != 0 && (errno == ENOENT || errno == ESTALE);
}

herd_ownership herd_ownership_of(const char *path) {
    const char *staging = getenv(HERD_STAGING_FOLDER);
    char owned[PATH_MAX], typed[PATH_MAX], folder[PATH_MAX];
    herd_folder_of(path, typed);
    if (!staging || *staging != '/' || !realpath(typed, folder))
        return (herd_ownership){0};
    herd_folder_of(staging, owned);
    herd_folder_of(owned, owned);
    size_t length = strlen(owned);
    if (strncmp(folder, owned, length) != 0 || (folder[length] && folder[length] != '/'))
        return (herd_ownership){0};
    return (herd_ownership){.inside = true,
                            .lost = herd_staging_is_gone(staging),
                            .staging = folder[length] ? NULL : staging};
}
