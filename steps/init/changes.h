/* The files that herd init changes, and the way back.
 *
 * The first change to a file keeps the original beside it, as NAME.before-herd. The file .herd-init
 * has a line for each file: `changed` or `created`, a checksum of what herd init wrote, and the
 * path. */
#ifndef HERD_STEPS_INIT_CHANGES_H
#define HERD_STEPS_INIT_CHANGES_H

#include "base/ctx.h"

#define HERD_INIT_RECORD ".herd-init"

/* The lines of a hand-written file, without a byte-order mark or carriage returns, which bash would
 * misread. A missing file has no lines. */
herd_strings herd_init_read(herd_ctx *cx, const char *path);

/* Makes these the file's lines, and returns whether that changed it. A symbolic link is replaced by
 * a file, so that other recipes which share its target stay as they are. */
bool herd_init_write(herd_ctx *cx, const char *path, herd_strings lines);

/* Whether the file exists, and is not as herd init last wrote it. */
bool herd_init_is_users(herd_ctx *cx, const char *path);

/* Puts the originals back, and removes the files that were created. A file that has been edited
 * since is kept as NAME.with-herd. */
void herd_init_undo(herd_ctx *cx);

#endif
