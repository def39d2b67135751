/* Protecting the outputs of a job that runs again from the attempt whose PC was lost.
 *
 * Killing a process does not recall what its kernel has queued for the file server. When the PC
 * returns it may deliver writes to the files that the attempt had open, and one last open that
 * truncates. The first kind names a file by its inode, so the file gets a new one. The second kind
 * names it by its folder and name, so that name becomes a symbolic link, which a server does not
 * follow.
 *
 * Call herd_fence_begin, run the job, and then call herd_fence_end. docs/nfs.md has the rule. */
#ifndef HERD_CMD_FENCE_H
#define HERD_CMD_FENCE_H

#include "base/ctx.h"

typedef struct herd_fence herd_fence;

typedef struct {
    herd_strings own;     /* The paths that the command names for this job alone. */
    herd_strings folders; /* Where its other outputs are looked for. */
    double lost_start;    /* When the lost attempt began, by the file server's clock. */
    bool repeat;          /* An earlier rerun has already fenced the outputs. */
} herd_fence_options;

typedef struct {
    herd_strings linked;  /* The outputs that are now links. */
    herd_strings at_risk; /* Files that were written on this PC meanwhile and are not protected. */
    /* The lost attempt had yet to open one of the linked outputs, so that one is sound only if the
     * lost PC stayed away while the job ran. */
    bool exposed;
} herd_fence_result;

/* Gives a new inode to each own file that the lost attempt had changed, and starts to watch what is
 * written. */
herd_fence *herd_fence_begin(herd_ctx *cx, const herd_fence_options *options);
/* Turns each own file that was written in place into a link. */
herd_fence_result herd_fence_end(herd_fence *fence);

/* Moves the file to a hidden name beside it, or copies it there, and leaves a link to that. */
bool herd_replace_by_link(herd_ctx *cx, const char *path, bool copy);

#endif
