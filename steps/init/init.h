/* herd init: sets up the recipe in the working directory for Herd. */
#ifndef HERD_STEPS_INIT_INIT_H
#define HERD_STEPS_INIT_INIT_H

#include "base/ctx.h"

/* Edits path.sh, cmd.sh and .queue/machines, copies the scripts, and prints each change. `herd` is
 * the path of this program. Each argument is a PC, as on a line of the machines file, or a recipe's
 * script. A bad argument or an unreadable file is found before anything is changed. */
void herd_init_recipe(herd_ctx *cx, const char *herd, herd_strings arguments);

#endif
