/* Keeping a run that has lost its folder from changing it.
 *
 * A run owns DIR while its staging folder, DIR/herd.owner/NAME, exists, and it names that folder in
 * the variable below for all its processes. They make a file of DIR in the staging folder and
 * rename it into place, and they remove one by first renaming it there. The next owner removes the
 * staging folder, so the server itself refuses those renames, however late they arrive. os/file.h
 * does this; steps/train/owner.h decides who the owner is. */
#ifndef HERD_OS_OWNED_FOLDER_H
#define HERD_OS_OWNED_FOLDER_H

#include "base/ctx.h"

/* The variable holds a full name with no links in it. */
#define HERD_STAGING_FOLDER "HERD_STAGING_FOLDER"

typedef struct {
    bool inside;         /* The path is in the owned folder, at any depth. */
    bool lost;           /* It is inside, and the staging folder has gone. */
    const char *staging; /* For a path directly in the owned folder; otherwise NULL. */
} herd_ownership;

herd_ownership herd_ownership_of(const char *path);
/* Whether the server says that the staging folder has gone. */
bool herd_staging_is_gone(const char *staging);

#endif
