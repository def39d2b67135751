/* Opening a user's rspecifier of examples. A pipe that is made of Herd's own egs programs becomes
 * filters, and needs no processes. */
#ifndef HERD_EGS_PIPELINE_H
#define HERD_EGS_PIPELINE_H

#include "egs/filter.h"
#include "egs/loader.h"

/* The last filter of the pipe, or else a reader of the table. Like any filter, it has not opened a
 * file yet. */
herd_filter *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind);
/* A loader on herd_egs_open, for either kind of example. */
herd_loader *herd_loader_open_rspecifier(herd_ctx *cx, const char *rspecifier);

/* Each command is a NULL-terminated argv. */
typedef HERD_LIST(char **) herd_commands;

/* Splits `a x | b 'y z' |` into its commands, with the `herd` of `herd NAME` left out. Empty if the
 * name is not a pipe, if it needs more of a shell than quotes, or if a shell would find a program
 * that is not Herd's for any command. */
herd_commands herd_own_pipeline(herd_ctx *cx, const char *rxfilename);

#endif
