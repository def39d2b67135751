#include "steps/config/shell_utils.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "io/out.h"
#include "os/owned_folder.h"
#include "os/process.h"

const char *herd_take_path(herd_ctx *cx) {
    char *self = realpath("/proc/self/exe", NULL);
    if (!self) {
        herd_fail(cx, "cannot find this program's file: %m");
        return "herd";
    }
    herd_defer(cx, free, self);
    const char *rest = getenv("PATH");
    setenv("PATH",
           herd_format(cx, "%.*s:%s", (int)(strrchr(self, '/') - self), self,
                       rest ? rest : "/usr/bin:/bin"),
           1);
    return self;
}

pid_t herd_shell_start(herd_ctx *cx, const char *text, const char *log) {
    const char *staging = getenv(HERD_STAGING_FOLDER);
    if (staging && herd_staging_is_gone(staging))
        herd_fail(cx, "this run no longer owns its folder");
    if (herd_error(cx))
        return 0;
    fflush(NULL);
    herd_spawn_options options = {.script = text,
                                  .fds = {HERD_REDIRECT(STDIN_FILENO, HERD_NO_FILE)},
                                  .death_signal = SIGTERM};
    int fd = log ? open(log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666) : -1;
    if (fd >= 0) {
        options.fds[1] = (herd_redirect)HERD_REDIRECT(STDOUT_FILENO, fd);
        options.fds[2] = (herd_redirect)HERD_REDIRECT(STDERR_FILENO, fd);
    }
    pid_t pid = herd_spawn(cx, &options);
    if (fd >= 0)
        close(fd);
    return pid;
}

void herd_shell(herd_ctx *cx, const char *format, ...) {
    herd_text text = herd_text_new(cx);
    va_list args;
    va_start(args, format);
    for (const char *at = format; *at; at++)
        if (*at != '%')
            herd_text_add(&text, at, 1);
        else if (*++at == 'd')
            herd_text_printf(&text, "%d", va_arg(args, int));
        else if (*at == 't')
            herd_text_printf(&text, "%s", va_arg(args, const char *));
        else
            herd_text_printf(&text, "%s", herd_shell_quote(cx, va_arg(args, const char *)));
    va_end(args);
    if (herd_wait(herd_shell_start(cx, text.v, NULL)))
        herd_fail(cx, "this command failed: %s", text.v);
}

const char *herd_first_line(herd_ctx *cx, const char *folder, const char *name) {
    const char *path = herd_format(cx, "%s/%s", folder, name);
    herd_strings lines =
        herd_clean_lines(cx, herd_exists(path) ? herd_read_text_file(cx, path) : "");
    return lines.n ? lines.v[0] : "";
}

void herd_put_file(herd_ctx *parent, const char *path, const char *text) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_out *out = herd_out_open_raw(cx, path);
    herd_write_text(out, text);
    herd_out_close(out);
    herd_ctx_free(cx);
}

void herd_symlink(herd_ctx *cx, const char *target, const char *path) {
    if (!herd_error(cx) &&
        ((!herd_remove_file(path) && errno != ENOENT) || symlink(target, path) != 0))
        herd_fail(cx, "cannot make the link %s: %m", path);
}
