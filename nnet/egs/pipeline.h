/* Seeing when a pipe is made of Herd's own programs, which then need no processes. */
#ifndef HERD_EGS_PIPELINE_H
#define HERD_EGS_PIPELINE_H

#include "base/ctx.h"

/* Each is a NULL-terminated argv. */
typedef HERD_LIST(char **) herd_commands;

/* Splits `a x | b 'y z' |` into its commands, with the `herd` of `herd NAME` left out. Empty if the
 * name is not a pipe, if it needs more of a shell than quotes, or if a shell would find a program
 * that is not Herd's for any command. */
herd_commands herd_own_pipeline(herd_ctx *cx, const char *rxfilename);

#endif
