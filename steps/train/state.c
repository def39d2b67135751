#include "steps/train/state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/text.h"
#include "os/channel.h"
#include "steps/config/files.h"

enum { FORMAT = 1, LOCK_TRIES = 30 };

/* Commands and workers inherit the lock, so it waits a little for those of a run that was just
 * killed. Where the file system has no locks, the run goes on without one. */
static void take_lock(herd_ctx *cx, const char *dir) {
    const char *path = herd_format(cx, "%s/herd.lock", dir);
    int fd = open(path, O_RDWR | O_CREAT, 0666);
    if (fd < 0) {
        herd_fail(cx, "cannot write %s: %m", path);
        return;
    }
    herd_close_with(cx, fd);
    for (int tries = 1; flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; tries++) {
        if (tries == LOCK_TRIES) {
            herd_fail(cx, "another run, or a command that it started, is at work in %s", dir);
            break;
        }
        usleep(100000);
    }
}

static const char *network_digest(herd_ctx *cx, const herd_train_options *opt) {
    const char *path =
        *opt->config ? opt->config : herd_format(cx, "%s/configs/final.config", opt->dir);
    herd_strings lines =
        herd_clean_lines(cx, herd_exists(path) ? herd_read_text_file(cx, path) : "");
    uint32_t hash = 0;
    HERD_EACH (line, lines)
        for (const char *c = *line; *c; c++)
            hash = herd_hash(hash + (unsigned char)*c);
    return herd_format(cx, "network=%08x", hash);
}

/* What follows `name=` on a line of the file, or NULL. */
static const char *recorded(herd_strings lines, const char *name, size_t length) {
    HERD_EACH (line, lines)
        if (!strncmp(*line, name, length) && (*line)[length] == '=')
            return *line + length + 1;
    return NULL;
}

static int number(const herd_state *s, herd_strings lines, const char *name) {
    const char *text = recorded(lines, name, strlen(name));
    int value = 0;
    if (!text || !herd_parse_int(text, &value))
        herd_fail(s->cx,
                  "%s is damaged: it has no number for '%s'. Remove it, and give --stage "
                  "to go on from a model that exists",
                  s->path, name);
    return value;
}

/* A setting that the file lacks is one that a later version of Herd has added. */
static void resume(herd_state *s, herd_strings lines) {
    HERD_EACH (setting, s->settings) {
        size_t length = strcspn(*setting, "=");
        const char *old = recorded(lines, *setting, length);
        if (old && strcmp(old, *setting + length + 1) != 0)
            herd_fail(s->cx,
                      "%s holds a run with %.*s=%s, and this one has %s. To start afresh, use "
                      "another --dir or remove %s; to go on with new settings, give --stage",
                      s->options->dir, (int)length, *setting, old, *setting, s->path);
    }
    s->next = number(s, lines, "next");
    s->jobs = number(s, lines, "fitted-jobs");
}

herd_state herd_state_open(herd_ctx *cx, const herd_train_options *opt) {
    herd_state s = {cx, opt, herd_format(cx, "%s/herd.run", opt->dir), .next = opt->stage};
    take_lock(cx, opt->dir);
    *HERD_PUSH(cx, s.settings) = herd_format(cx, "driver=%d", opt->driver);
    *HERD_PUSH(cx, s.settings) = network_digest(cx, opt);
    HERD_EACH (setting, opt->fixed) {
        char *line = herd_strdup(cx, *setting);
        for (char *end; (end = strchr(line, '\n'));)
            *end = ' ';
        *HERD_PUSH(cx, s.settings) = line;
    }
    if (herd_error(cx) || !herd_exists(s.path))
        return s;
    herd_strings lines = herd_split(cx, herd_read_text_file(cx, s.path), "\n");
    if (number(&s, lines, "format") > FORMAT)
        herd_fail(cx, "%s was written by a later version of Herd", s.path);
    if (number(&s, lines, "stage") == opt->stage)
        resume(&s, lines);
    return s;
}

void herd_state_advance(herd_state *s, int next) {
    herd_ctx *cx = herd_ctx_new(s->cx);
    herd_text text = herd_text_new(cx);
    herd_text_printf(&text, "format=%d\nnext=%d\nstage=%d\nfitted-jobs=%d\n", FORMAT, next,
                     s->options->stage, s->jobs);
    HERD_EACH (setting, s->settings)
        herd_text_printf(&text, "%s\n", *setting);
    herd_put_file(cx, s->path, text.v);
    if (!herd_error(cx))
        s->next = next;
    herd_ctx_free(cx);
}
