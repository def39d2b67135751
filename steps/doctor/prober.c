#include "steps/doctor/prober.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cmd/protocol.h"
#include "ops/step_control.h"
#include "os/channel.h"
#include "steps/config/shell_utils.h"
#include "steps/doctor/probe.h"

struct herd_prober {
    herd_ctx *cx;
    const char *herd;
    const char *runner; /* Shell text. */
    herd_rendezvous rendezvous;
    int probes; /* How many have been started. */
};

static void write_bulk(const herd_prober *p) {
    const char *path = herd_format(p->cx, "%s.bulk", p->rendezvous.path);
    uint32_t *noise = herd_alloc(p->cx, HERD_BULK_BYTES, 1);
    for (size_t i = 0; i < HERD_BULK_BYTES / sizeof *noise; i++)
        noise[i] = herd_hash(i);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !herd_write_fully(fd, (char *)noise, HERD_BULK_BYTES) || close(fd) != 0)
        herd_fail(p->cx, "cannot write %s: %m. Is the disk full?", path);
    herd_release(noise);
}

static void remove_folder(void *folder) {
    herd_remove_folder(folder);
}

herd_prober *herd_prober_new(herd_ctx *cx, const herd_prober_options *options) {
    herd_prober *p = HERD_NEW(cx, herd_prober, 1);
    char *folder = herd_format(cx, ".herd-doctor.%d", getpid());
    herd_make_folder(cx, folder);
    herd_defer(cx, remove_folder, folder);
    p->cx = cx;
    p->herd = options->herd;
    p->runner = herd_format(cx, "%s run", herd_shell_quote(cx, p->herd));
    if (options->machines)
        p->runner =
            herd_format(cx, "%s --machines %s", p->runner, herd_shell_quote(cx, options->machines));
    p->rendezvous =
        herd_rendezvous_listen(cx, folder, options->address, herd_parse_ports(cx, options->ports));
    herd_msg_put_number(p->rendezvous.message, "share-gpus", options->share_gpus);
    HERD_EACH (word, options->words)
        herd_msg_put(p->rendezvous.message, "word", *word);
    herd_rendezvous_publish(cx, &p->rendezvous);
    write_bulk(p);
    return p;
}

/* Accepts a probe's connection, makes its .late file, and sends the bytes that time the link. */
static void answer_call(const herd_prober *p, const char *stem) {
    static const char zeros[1 << 16];
    int fd = accept4(p->rendezvous.listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    herd_ctx *cx = herd_ctx_new(p->cx);
    herd_channel *channel = herd_channel_new(cx, fd, fd);
    if (herd_rendezvous_admits(&p->rendezvous, herd_channel_wait(cx, channel, 2))) {
        herd_put_file(cx, herd_format(cx, "%s.late", stem), "");
        double end = herd_now() + 2 * HERD_TRANSFER_SECONDS;
        for (size_t sent = 0; sent < HERD_BULK_BYTES && herd_now() < end;) {
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 100);
            ssize_t count = send(fd, zeros, sizeof zeros, MSG_NOSIGNAL | MSG_DONTWAIT);
            sent += HERD_MAX(count, 0);
        }
    }
    herd_ctx_free(cx);
}

/* The last line of a job's log that the runner did not write itself. */
static const char *last_error_in(herd_ctx *cx, const char *path) {
    herd_strings lines = herd_split(cx, herd_read_text_file(cx, path), "\n");
    const char *found = "it printed nothing";
    HERD_EACH (line, lines)
        found = **line && **line != '#' ? *line : found;
    return found;
}

/* The line in which the runner says why it could not make the job's log, or "". */
static const char *runner_reason(herd_ctx *cx, const char *path) {
    const char *reason = strstr(herd_read_text_file(cx, path), "cannot create ");
    return reason ? herd_strndup(cx, reason, strcspn(reason, "\n")) : "";
}

const herd_msg *herd_prober_run(herd_prober *p, herd_findings *f, const char *pc, const char *task,
                                int gpus) {
    herd_ctx *cx = p->cx;
    const char *stem = herd_format(cx, "%s.%d", p->rendezvous.path, ++p->probes);
    const char *log = herd_format(cx, "%s.log", stem), *call = herd_format(cx, "%s.call", stem);
    pid_t pid = herd_shell_start(
        cx,
        herd_format(cx, "exec %s --rerun false --pc %s --gpu %d %s %s probe %s %d %s", p->runner,
                    herd_shell_quote(cx, pc), gpus, log, herd_shell_quote(cx, p->herd),
                    p->rendezvous.path, p->probes, task),
        call);
    while (pid && waitpid(pid, NULL, WNOHANG) == 0)
        if (poll(&(struct pollfd){p->rendezvous.listener, POLLIN, 0}, 1, 20) > 0)
            answer_call(p, stem);
    const char *result = herd_format(cx, "%s.result", stem);
    if (herd_exists(result))
        return herd_msg_load(cx, result);
    if (herd_exists(log) && strstr(herd_read_text_file(cx, log), "# Started at")) {
        herd_finding(f, HERD_FAULT, "Herd", "the probe failed: %s", last_error_in(cx, log));
        herd_suggest_fix(
            "every PC needs this version of Herd under the same path, as from the shared disk.");
    } else if (strstr(runner_reason(cx, call), HERD_OTHER_UID)) {
        herd_finding(f, HERD_FAULT, "user id", "%s", runner_reason(cx, call));
        herd_suggest_fix("NFS knows users by number, so give yours the same on every PC, with "
                         "`usermod -u` and `groupmod -g`.");
    } else if (strstr(runner_reason(cx, call), "Read-only file system")) {
        herd_finding(f, HERD_FAULT, "shared directory", "%s", runner_reason(cx, call));
        herd_suggest_fix("export it and mount it for writing.");
    } else {
        herd_finding(f, HERD_FAULT, "unshared directory",
                     "%s does not see what this PC writes here (%s)", pc, last_error_in(cx, call));
        herd_suggest_fix(
            "export this directory by NFS, and mount it on every PC under the same path.");
    }
    return NULL;
}
