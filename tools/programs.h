/* Declares each program's function. It gets a NULL-terminated argv that starts with its own name,
 * and reports through cx. */
#ifndef HERD_TOOLS_PROGRAMS_H
#define HERD_TOOLS_PROGRAMS_H

#include "base/ctx.h"

#define PROGRAM(name, function, summary) void function(herd_ctx *cx, char **argv);
#define COMMAND PROGRAM
#include "tools/programs.def"
#undef COMMAND
#undef PROGRAM

#endif
