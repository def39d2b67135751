/* Running shell commands, and reading and writing the small files of an experiment. */
#ifndef HERD_STEPS_CONFIG_SHELL_UTILS_H
#define HERD_STEPS_CONFIG_SHELL_UTILS_H

#include <sys/types.h>

#include "base/ctx.h"
#include "os/file.h"

/* This program's full name. Its folder is put first on PATH, so pipes find Herd's programs. */
const char *herd_take_path(herd_ctx *cx);

/* Starts bash on the text. It gets SIGTERM if this process dies. Unless `log` is NULL, its output
 * is added to that file. */
pid_t herd_shell_start(herd_ctx *cx, const char *text, const char *log);
/* Runs a command to its end, and fails if it does. In the format, %s is quoted as one word, %t is
 * shell text and %d an int. */
void herd_shell(herd_ctx *cx, const char *format, ...);

/* The first line of folder/name, trimmed; "" if there is no such file. */
const char *herd_first_line(herd_ctx *cx, const char *folder, const char *name);
/* The file appears whole, or not at all. */
void herd_put_file(herd_ctx *parent, const char *path, const char *text);
/* Replaces `path` by a symbolic link. */
void herd_symlink(herd_ctx *cx, const char *target, const char *path);

#endif
