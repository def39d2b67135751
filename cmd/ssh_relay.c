/* The ssh relay (`herd serve link`): the process that holds the ssh connection to one PC and copies
 * bytes between the broker and the agent there. Logins block, so the broker does not make them. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cmd/openssh.h"
#include "cmd/protocol.h"
#include "cmd/ssh.h"
#include "os/channel.h"

enum { MAX_PREAMBLE = 1 << 20, MAX_ERRORS = 1 << 14 };

typedef struct {
    herd_ctx *cx;
    herd_ssh *ssh; /* NULL where OpenSSH makes the connection. */
    herd_openssh openssh;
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

/* Returns a count, 0 for nothing yet, or -1 at the end. */
static int read_agent(relay *r, bool errors, char *bytes, int size) {
    if (r->ssh)
        return herd_ssh_read(r->ssh, errors, bytes, size);
    struct pollfd ready = {.fd = errors ? r->openssh.errors : r->openssh.data, .events = POLLIN};
    if (poll(&ready, 1, 0) <= 0)
        return 0;
    ssize_t count = read(ready.fd, bytes, size);
    return count > 0 ? (int)count : -1;
}

static bool write_agent(relay *r, const char *bytes, int size) {
    return r->ssh ? herd_ssh_write(r->ssh, bytes, size)
                  : herd_write_fully(r->openssh.data, bytes, size);
}

static void collect_errors(relay *r) {
    char bytes[1024];
    for (int count; (count = read_agent(r, true, bytes, sizeof bytes)) > 0;) {
        if (r->errors.n > MAX_ERRORS)
            r->errors.n = 0;
        herd_text_add(&r->errors, bytes, count);
    }
}

/* False at the end of the agent's output. */
static bool copy_from_agent(relay *r) {
    char bytes[1 << 15];
    for (int count = 1; count > 0 && !herd_error(r->cx);) {
        count = read_agent(r, false, bytes, sizeof bytes);
        collect_errors(r);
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
        struct pollfd polls[] = {
            {.fd = STDIN_FILENO, .events = POLLIN},
            {.fd = r->ssh ? herd_ssh_fd(r->ssh) : r->openssh.data, .events = POLLIN}};
        if (poll(polls, HERD_LEN(polls), 100) <= 0 || !polls[0].revents)
            continue;
        ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
        if (count <= 0 || !write_agent(r, bytes, (int)count))
            return;
    }
}

static const char *last_line(char *text) {
    text = herd_trim(text);
    const char *newline = strrchr(text, '\n');
    return newline ? newline + 1 : text;
}

static void log_in(relay *r, const herd_host_spec *spec, const char *command) {
    /* ssh has no terminal here, also as a ProxyJump, and must not open a window instead. */
    setenv("SSH_ASKPASS_REQUIRE", "never", 1);
    unsetenv("DISPLAY");
    r->openssh = herd_openssh_look_up(r->cx, spec);
    if (r->openssh.needed)
        herd_openssh_start(&r->openssh, command);
    else
        r->ssh = herd_ssh_run(r->cx, spec, command, r->openssh.accepts_new, &r->refused);
}

/* The dynamic loader names the version of the C library that it lacks. */
static void explain_missing_agent(relay *r, const char *herd) {
    const char *cause = last_line(r->errors.n ? r->errors.v : r->preamble.v);
    bool unfit = strstr(cause, "GLIBC_") || strstr(cause, "Exec format error");
    herd_fail(r->cx, "cannot run %s (%.300s); %s", herd, cause,
              unfit ? "build Herd on the PC with the oldest system, or give this one a build of "
                      "its own as herd=PATH in the machines file"
                    : "put Herd there, or give its path as herd=PATH in the machines file");
}

void herd_serve_ssh_relay(herd_ctx *cx, const char *address, const char *herd) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    relay r = {.cx = cx, .preamble = herd_text_new(cx), .errors = herd_text_new(cx)};
    herd_host_specs machines = herd_machines_parse(cx, address);
    if (!herd_error(cx))
        log_in(&r, machines.v, agent_command(cx, herd));
    if (!herd_error(cx))
        copy_both_ways(&r);
    /* After the greeting a message may be half copied, so closing is the only report possible. */
    if (r.greeted)
        return;
    if (r.openssh.pid && !herd_error(cx)) {
        close(r.openssh.data);
        r.refused = herd_openssh_explain(&r.openssh, r.errors.v);
    }
    explain_missing_agent(&r, herd);
    herd_msg *down = herd_msg_new(cx, "down");
    herd_msg_put(down, "problem", herd_error(cx));
    herd_msg_put_number(down, "refused", r.refused);
    herd_msg_write(down, STDOUT_FILENO);
}
