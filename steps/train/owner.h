/* One run at a time in a folder, whatever becomes of the file system's locks.
 *
 * The owner is named by the one entry of DIR/herd.owner, its staging folder (os/owned_folder.h),
 * which it touches every second. On the owner's own PC, flock on DIR/herd.lock tells whether it is
 * alive. From another PC a lock proves nothing: a mount may have none, NFS 4 takes it from a PC
 * that is cut off, and NFS 3 keeps a dead PC's for ever. There the touches decide. */
#ifndef HERD_STEPS_TRAIN_OWNER_H
#define HERD_STEPS_TRAIN_OWNER_H

#include "base/ctx.h"

/* Owns the folder until cx is freed, or fails with the name of the run that does. It sets
 * HERD_STAGING_FOLDER, so call it before starting threads. If another run later takes the folder
 * over, this process says so and exits. */
void herd_own_folder(herd_ctx *cx, const char *dir);

#endif
