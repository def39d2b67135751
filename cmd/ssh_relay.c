/* The ssh relay (`herd serve link`): the process that holds the ssh connection to one PC and copies
 * bytes between the broker and the agent there. Logins block, so the broker does not make them. */
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cmd/protocol.h"
#include "cmd/ssh.h"
#include "os/channel.h"

enum { MAX_PREAMBLE = 1 << 20, MAX_ERROR_TAIL = 300 };

typedef struct {
    herd_ctx *cx;
    herd_ssh *ssh;
    herd_text preamble; /* The output up to the agent's greeting. */
    herd_text errors;   /* The end of the error stream. */
    bool greeted, refused;
} relay;

/* The login shell may be csh or fish, so the command gives it only plain words. */
static const char *agent_command(herd_ctx *cx, const char *herd) {
    return herd_format(cx,
                       "exec /bin/sh -c 'test -x \"$0\" && exec \"$0\" serve remote-agent; "
                       "exec herd serve remote-agent' %s",
                       herd_shell_quote(cx, herd));
}

static void await_greeting(relay *r, const char *bytes, int count) {
    static const char start[] = "\n" HERD_AGENT_GREETING;
    herd_text_add(&r->preamble, bytes, count);
    char *end = r->preamble.v + r->preamble.n;
    char *found = memmem(r->preamble.v, r->preamble.n, start, strlen(start));
    char *version = found ? found + strlen(start) : end;
    char *newline = memchr(version, '\n', end - version);
    if (!newline) {
        if (r->preamble.n > MAX_PREAMBLE)
            herd_fail(r->cx, "prints without end at login");
        return;
    }
    *newline = '\0';
    r->greeted = !strcmp(version, HERD_RUNNER_VERSION);
    r->refused = !r->greeted;
    if (r->greeted)
        herd_write_fully(STDOUT_FILENO, newline + 1, end - newline - 1);
    else
        herd_fail(r->cx,
                  "has another version of Herd, %.40s, than this PC's " HERD_RUNNER_VERSION
                  "; install the same on both",
                  version);
}

/* False at the end of the agent's output. */
static bool copy_from_agent(relay *r) {
    char bytes[1 << 15];
    for (int count = 1; count > 0 && !herd_error(r->cx);) {
        while ((count = herd_ssh_read(r->ssh, true, bytes, MAX_ERROR_TAIL)) > 0) {
            if (r->errors.n > MAX_ERROR_TAIL)
                r->errors.n = 0;
            herd_text_add(&r->errors, bytes, count);
        }
        count = herd_ssh_read(r->ssh, false, bytes, sizeof bytes);
        if (count < 0)
            return false;
        if (!r->greeted)
            await_greeting(r, bytes, count);
        else if (!herd_write_fully(STDOUT_FILENO, bytes, count))
            return false;
    }
    return !herd_error(r->cx);
}

static void copy_both_ways(relay *r) {
    char bytes[1 << 15];
    while (copy_from_agent(r)) {
        struct pollfd polls[] = {{.fd = STDIN_FILENO, .events = POLLIN},
                                 {.fd = herd_ssh_fd(r->ssh), .events = POLLIN}};
        if (poll(polls, HERD_LEN(polls), 100) <= 0 || !polls[0].revents)
            continue;
        ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
        if (count <= 0 || !herd_ssh_write(r->ssh, bytes, (int)count))
            return;
    }
}

static const char *last_line(char *text) {
    text = herd_trim(text);
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

void herd_serve_ssh_relay(herd_ctx *cx, const char *address, const char *herd) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    relay r = {.cx = cx, .preamble = herd_text_new(cx), .errors = herd_text_new(cx)};
    herd_host_specs machines = herd_machines_parse(cx, address);
    if (!herd_error(cx))
        r.ssh = herd_ssh_run(cx, machines.v, agent_command(cx, herd), &r.refused);
    if (r.ssh)
        copy_both_ways(&r);
    /* After the greeting a message may be half copied, so closing is the only report possible. */
    if (r.greeted)
        return;
    herd_fail(cx,
              "cannot run %s (%s); put Herd there, or give its path as herd=PATH in the "
              "machines file",
              herd, last_line(r.errors.n ? r.errors.v : r.preamble.v));
    herd_msg *down = herd_msg_new(cx, "down");
    herd_msg_put(down, "problem", herd_error(cx));
    herd_msg_put_number(down, "refused", r.refused);
    herd_msg_write(down, STDOUT_FILENO);
}
