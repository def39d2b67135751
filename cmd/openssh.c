#include "cmd/openssh.h"

#include <fcntl.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "os/process.h"

enum { LOGIN_FAILED = 255 }; /* The exit status of ssh. */

const char *herd_manual_command(herd_ctx *cx, const herd_host_spec *spec, const char *program) {
    return herd_format(cx, "`%s %s%s%s%s`", program,
                       spec->port ? herd_format(cx, "-p %d ", spec->port) : "",
                       spec->user ? spec->user : "", spec->user ? "@" : "", spec->host);
}

/* Herd looks for .ssh in $HOME, and OpenSSH in the account's folder. Where they differ, this gives
 * ssh a configuration that starts from $HOME. */
static const char *config_option(herd_ctx *cx) {
    const char *home = getenv("HOME");
    const struct passwd *account = getpwuid(getuid());
    if (!home || (account && !strcmp(home, account->pw_dir)))
        return "";
    int fd = memfd_create("config", MFD_CLOEXEC);
    dprintf(fd,
            "Include \"%1$s/.ssh/config\"\nUserKnownHostsFile \"%1$s/.ssh/known_hosts\"\n"
            "IdentityFile \"%1$s/.ssh/id_ed25519\"\nIdentityFile \"%1$s/.ssh/id_ecdsa\"\n"
            "IdentityFile \"%1$s/.ssh/id_rsa\"\nInclude /etc/ssh/ssh_config\n",
            home);
    return herd_format(cx, "-F /proc/%d/fd/%d ", getpid(), fd);
}

/* The value of a line of `ssh -G`, or "". */
static const char *setting(const herd_openssh *ssh, const char *name) {
    size_t length = strlen(name);
    HERD_EACH (line, ssh->settings)
        if (!strncmp(*line, name, length) && (*line)[length] == ' ')
            return *line + length + 1;
    return "";
}

static bool is_on(const herd_openssh *ssh, const char *name) {
    const char *value = setting(ssh, name);
    return *value && strcmp(value, "no") != 0 && strcmp(value, "false") != 0 &&
           strcmp(value, "none") != 0;
}

/* libssh reads only the first file of a list, and knows no certificate authorities. */
static bool files_need_openssh(const herd_openssh *ssh, const char *name) {
    herd_strings files = herd_split(ssh->cx, setting(ssh, name), " ");
    for (int i = 0; i < files.n; i++) {
        const char *text = herd_read_text_file(herd_ctx_apart(ssh->cx), files.v[i]);
        if (i ? *text : strstr(text, "@cert-authority") != NULL)
            return true;
    }
    return false;
}

herd_openssh herd_openssh_look_up(herd_ctx *cx, const herd_host_spec *spec) {
    herd_openssh ssh = {.cx = cx, .spec = spec};
    ssh.arguments = herd_format(
        cx, "%s%s%s%s", config_option(cx), spec->port ? herd_format(cx, "-p %d ", spec->port) : "",
        spec->user ? herd_format(cx, "-l %s ", spec->user) : "", spec->host);
    int status;
    const char *answer =
        herd_output_of(cx, herd_format(cx, "exec ssh -G %s 2>/dev/null", ssh.arguments), &status);
    if (status != 0)
        return ssh;
    ssh.settings = herd_split(cx, answer, "\n");
    const char *strict = setting(&ssh, "stricthostkeychecking");
    ssh.accepts_new = !strcmp(strict, "false") || !strcmp(strict, "accept-new");
    static const char *const unknown_to_libssh[] = {"hostkeyalias", "knownhostscommand",
                                                    "revokedhostkeys", "verifyhostkeydns",
                                                    "nohostauthenticationforlocalhost"};
    for (int i = 0; i < HERD_LEN(unknown_to_libssh); i++)
        ssh.needed |= is_on(&ssh, unknown_to_libssh[i]);
    ssh.needed |= files_need_openssh(&ssh, "userknownhostsfile") ||
                  files_need_openssh(&ssh, "globalknownhostsfile");
    return ssh;
}

/* With StrictHostKeyChecking=no, ssh would let a changed key pass; accept-new does not. A shared
 * connection is not used, because it would outlive the PC's loss. */
void herd_openssh_start(herd_openssh *ssh, const char *command) {
    herd_ctx *cx = ssh->cx;
    int data[2], errors[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, data) != 0 ||
        pipe2(errors, O_CLOEXEC) != 0) {
        herd_fail(cx, "cannot be called for want of a socket: %m");
        return;
    }
    const char *script = herd_format(
        cx,
        "exec ssh -T -x -S none -o BatchMode=yes -o ClearAllForwardings=yes -o RemoteCommand=none "
        "-o LogLevel=INFO -o StrictHostKeyChecking=%s %s%s %s",
        ssh->accepts_new ? "accept-new" : "yes",
        is_on(ssh, "connecttimeout")
            ? ""
            : herd_format(cx, "-o ConnectTimeout=%d ", HERD_CONNECT_SECONDS),
        ssh->arguments, herd_shell_quote(cx, command));
    ssh->pid =
        herd_spawn(cx, &(herd_spawn_options){.script = script,
                                             .fds = {HERD_REDIRECT(STDIN_FILENO, data[1]),
                                                     HERD_REDIRECT(STDOUT_FILENO, data[1]),
                                                     HERD_REDIRECT(STDERR_FILENO, errors[1])},
                                             .death_signal = SIGKILL});
    close(data[1]);
    close(errors[1]);
    ssh->data = data[0];
    ssh->errors = errors[0];
}

/* The name under which the known-hosts files list the PC, as a shell needs it typed. */
static const char *known_as(const herd_openssh *ssh) {
    const char *host = setting(ssh, "hostname"), *port = setting(ssh, "port");
    if (is_on(ssh, "hostkeyalias"))
        return herd_shell_quote(ssh->cx, setting(ssh, "hostkeyalias"));
    return strcmp(port, "22") ? herd_format(ssh->cx, "'[%s]:%s'", host, port) : host;
}

/* ssh prints "Offending TYPE key in FILE:LINE". */
static const char *offending_file(herd_ctx *cx, const char *errors) {
    const char *line = strstr(errors, "Offending "), *file = line ? strstr(line, " in ") : NULL;
    if (!file)
        return "~/.ssh/known_hosts";
    return herd_shell_quote(cx, herd_strndup(cx, file + 4, strcspn(file + 4, ":")));
}

bool herd_openssh_explain(herd_openssh *ssh, const char *errors) {
    herd_ctx *cx = ssh->cx;
    if (herd_error(cx) || herd_wait(ssh->pid) != LOGIN_FAILED)
        return false;
    const char *by_hand = herd_manual_command(cx, ssh->spec, "ssh");
    if (strcasestr(errors, "revoked"))
        herd_fail(cx, "has a host key that is revoked; give it a new key, then run %s", by_hand);
    else if (strstr(errors, "HAS CHANGED"))
        herd_fail(cx,
                  "has a host key that has changed; if you know why, run `ssh-keygen -f %s -R %s` "
                  "and then %s",
                  offending_file(cx, errors), known_as(ssh), by_hand);
    else if (strstr(errors, "Host key verification failed"))
        herd_fail(cx, "has an unknown host key; run %s once and check the fingerprint", by_hand);
    else if (strstr(errors, "Permission denied"))
        herd_fail(cx, "accepts none of your keys; run %s, or `ssh-add` if the key has a passphrase",
                  herd_manual_command(cx, ssh->spec, "ssh-copy-id"));
    bool refused = herd_error(cx);
    herd_strings lines = herd_split(cx, herd_trim(herd_strdup(cx, errors)), "\n");
    herd_fail(cx, "cannot be reached: %s", lines.v[lines.n - 1]);
    return refused;
}
