/* What herd init makes of each of a recipe's files. Each function takes a file's lines and returns
 * the new ones. It writes nothing, and leaves lines that it has made before as they are. */
#ifndef HERD_STEPS_INIT_EDITS_H
#define HERD_STEPS_INIT_EDITS_H

#include "base/ctx.h"

/* Makes sourcing `herd_sh` the last command, and points earlier uses of a herd.sh at it too. */
herd_strings herd_edit_path_sh(herd_ctx *cx, herd_strings lines, const char *herd_sh);

/* Puts `herd run` in place of Kaldi's runners in assignments. Comments and options stay. */
herd_strings herd_edit_cmd_sh(herd_ctx *cx, herd_strings lines);
/* Sources ./cmd.sh, which must have these lines, and adds an assignment for each runner variable
 * that is still no valid call of `herd run`, such as one that another file sets. */
herd_strings herd_complete_cmd_sh(herd_ctx *cx, herd_strings lines);

/* Makes the machines file list these PCs and no others. Each is a line of that file. A PC that is
 * listed keeps its settings unless it is given new ones; the others' lines become comments. */
herd_strings herd_edit_machines(herd_ctx *cx, herd_strings lines, herd_strings pcs);

/* Puts `herd train` in place of each call of one of Kaldi's drivers. Fails if there is none. */
herd_strings herd_edit_recipe_script(herd_ctx *cx, herd_strings lines);

#endif
