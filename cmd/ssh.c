#include "cmd/ssh.h"

#if __has_include(<libssh/libssh.h>)

#include <dlfcn.h>
#include <libssh/libssh.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/openssh.h"
#include "os/process.h"

/* clang-format off */
#define FUNCTIONS(X) \
    X(ssh_init) X(ssh_new) X(ssh_free) X(ssh_connect) X(ssh_disconnect) X(ssh_get_error) \
    X(ssh_get_fd) X(ssh_is_connected) X(ssh_options_set) X(ssh_options_get) \
    X(ssh_options_get_port) X(ssh_options_parse_config) X(ssh_string_free_char) X(ssh_key_free) \
    X(ssh_get_server_publickey) X(ssh_pki_export_pubkey_base64) X(ssh_session_is_known_server) \
    X(ssh_userauth_none) X(ssh_userauth_publickey_auto) X(ssh_channel_new) \
    X(ssh_channel_open_session) X(ssh_channel_request_exec) X(ssh_channel_read_nonblocking) \
    X(ssh_channel_write) X(ssh_channel_is_eof) X(ssh_channel_is_closed) \
    X(ssh_session_update_known_hosts)
/* clang-format on */

static struct {
#define X(name) __typeof__(name) *name;
    FUNCTIONS(X)
#undef X
} lib;

struct herd_ssh {
    herd_ctx *cx;
    const herd_host_spec *spec;
    ssh_session session;
    ssh_channel channel;
};

static void load(herd_ctx *cx) {
    void *library = dlopen("libssh.so.4", RTLD_NOW);
    bool whole = library != NULL;
#define X(name) whole = whole && (lib.name = (__typeof__(name) *)dlsym(library, #name));
    FUNCTIONS(X)
#undef X
    if (!whole)
        herd_fail(cx, "needs libssh (Debian's libssh-4) on the calling PC: %s", dlerror());
    else if (lib.ssh_init() != SSH_OK)
        herd_fail(cx, "libssh did not start");
}

static void close_session(void *session) {
    lib.ssh_disconnect(session);
    lib.ssh_free(session);
}

static const char *take_string(herd_ssh *s, char *text) {
    const char *copy = herd_strdup(s->cx, text ? text : "");
    lib.ssh_string_free_char(text);
    return copy;
}

static const char *option(herd_ssh *s, enum ssh_options_e which) {
    char *value = NULL;
    lib.ssh_options_get(s->session, which, &value);
    return take_string(s, value);
}

static void set(herd_ssh *s, enum ssh_options_e which, const void *value) {
    if (value && lib.ssh_options_set(s->session, which, value) != SSH_OK)
        herd_fail(s->cx, "is not an address that libssh takes: %s", lib.ssh_get_error(s->session));
}

static void set_user_and_port(herd_ssh *s) {
    set(s, SSH_OPTIONS_USER, s->spec->user);
    set(s, SSH_OPTIONS_PORT, s->spec->port ? &s->spec->port : NULL);
}

/* libssh 0.10 takes no name with an underscore, which is a common thing in an alias. OpenSSH can
 * look that up. Returns the name of a config file that has its answer. */
static const char *config_for_alias(herd_ssh *s, const char *folder) {
    const char *config = folder ? herd_format(s->cx, "%s/config", folder) : "";
    const char *script =
        herd_format(s->cx,
                    "ssh -G %s%s %s | grep -E '^(hostname|user|port|identity(file|agent)"
                    "|proxy(command|jump)|userknownhostsfile) '",
                    access(config, R_OK) ? "" : "-F ",
                    access(config, R_OK) ? "" : herd_shell_quote(s->cx, config), s->spec->host);
    int status, fd = memfd_create("config", MFD_CLOEXEC);
    herd_strings lines = herd_split(s->cx, herd_output_of(s->cx, script, &status), "\n");
    HERD_EACH (line, lines)
        if (strncmp(*line, "hostname ", 9) || !strchr(*line, '_'))
            dprintf(fd, "%s\n", *line);
        else
            herd_fail(s->cx,
                      "has an underscore in its name, which libssh refuses; list its address");
    if (status != 0)
        herd_fail(s->cx, "is not a name that libssh takes, and `ssh -G` cannot look it up");
    return herd_format(s->cx, "/proc/self/fd/%d", fd);
}

static void configure(herd_ssh *s) {
    const long timeout = HERD_CONNECT_SECONDS;
    const int yes = 1;
    const char *home = getenv("HOME"), *folder = home ? herd_format(s->cx, "%s/.ssh", home) : NULL;
    const char *config = NULL;
    if (folder && access(folder, X_OK) == 0)
        set(s, SSH_OPTIONS_SSH_DIR, folder);
    if (lib.ssh_options_set(s->session, SSH_OPTIONS_HOST, s->spec->host) != SSH_OK) {
        config = config_for_alias(s, folder);
        set(s, SSH_OPTIONS_HOST, "alias.invalid");
    }
    set(s, SSH_OPTIONS_TIMEOUT, &timeout);
    set(s, SSH_OPTIONS_NODELAY, &yes);
    set_user_and_port(s); /* For the config's Match lines. */
    if (!herd_error(s->cx) && lib.ssh_options_parse_config(s->session, config) != SSH_OK)
        herd_fail(s->cx, "is out of reach because libssh cannot read ~/.ssh/config: %s",
                  lib.ssh_get_error(s->session));
    set_user_and_port(s); /* The machines file wins over the config. */
    set(s, SSH_OPTIONS_STRICTHOSTKEYCHECK, &yes);
}

/* libssh skips @revoked lines. A key that is revoked for one host is good for none. */
static bool revokes(const char *path, const char *key) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *line = NULL;
    bool found = false;
    for (size_t size = 0; !found && getline(&line, &size, file) > 0;)
        found = !strncmp(line + strspn(line, " \t"), "@revoked", 8) && strstr(line, key);
    free(line);
    fclose(file);
    return found;
}

static const char *host_key(herd_ssh *s) {
    ssh_key key = NULL;
    char *text = NULL;
    if (lib.ssh_get_server_publickey(s->session, &key) == SSH_OK)
        lib.ssh_pki_export_pubkey_base64(key, &text);
    lib.ssh_key_free(key);
    return take_string(s, text);
}

static void check_host_key(herd_ssh *s, bool accepts_new) {
    enum ssh_known_hosts_e verdict = lib.ssh_session_is_known_server(s->session);
    const char *key = host_key(s), *host = option(s, SSH_OPTIONS_HOST);
    const char *files[] = {option(s, SSH_OPTIONS_KNOWNHOSTS),
                           option(s, SSH_OPTIONS_GLOBAL_KNOWNHOSTS)};
    for (int i = 0; i < HERD_LEN(files); i++)
        if (revokes(files[i], key))
            herd_fail(s->cx, "has a host key that is revoked in %s; give it a new key, then run %s",
                      files[i], herd_manual_command(s->cx, s->spec, "ssh"));
    unsigned port = 22;
    lib.ssh_options_get_port(s->session, &port);
    if (verdict == SSH_KNOWN_HOSTS_CHANGED || verdict == SSH_KNOWN_HOSTS_OTHER)
        herd_fail(s->cx,
                  "has a host key that has changed; if you know why, run `ssh-keygen -R %s` "
                  "and then %s",
                  port == 22 ? host : herd_format(s->cx, "'[%s]:%u'", host, port),
                  herd_manual_command(s->cx, s->spec, "ssh"));
    else if (verdict == SSH_KNOWN_HOSTS_ERROR)
        herd_fail(s->cx, "has a host key that cannot be checked against %s: %s", files[0],
                  lib.ssh_get_error(s->session));
    else if (verdict != SSH_KNOWN_HOSTS_OK && accepts_new && !herd_error(s->cx))
        lib.ssh_session_update_known_hosts(s->session);
    else if (verdict != SSH_KNOWN_HOSTS_OK)
        herd_fail(s->cx, "has an unknown host key; run %s once and check the fingerprint",
                  herd_manual_command(s->cx, s->spec, "ssh"));
}

/* Returns false if the connection broke, because that does not count as a refusal. */
static bool authenticate(herd_ssh *s) {
    int answer = lib.ssh_userauth_none(s->session, NULL);
    if (answer != SSH_AUTH_SUCCESS && answer != SSH_AUTH_ERROR)
        answer = lib.ssh_userauth_publickey_auto(s->session, NULL, "");
    if (answer == SSH_AUTH_ERROR || answer == SSH_AUTH_AGAIN) {
        herd_fail(s->cx, "broke off the login: %s", lib.ssh_get_error(s->session));
        return false;
    }
    if (answer != SSH_AUTH_SUCCESS)
        herd_fail(s->cx,
                  "accepts none of your keys; run %s, or `ssh-add` if the key has a passphrase",
                  herd_manual_command(s->cx, s->spec, "ssh-copy-id"));
    return true;
}

herd_ssh *herd_ssh_run(herd_ctx *cx, const herd_host_spec *spec, const char *command,
                       bool accepts_new, bool *refused) {
    *refused = true;
    load(cx);
    if (herd_error(cx))
        return NULL;
    herd_ssh *s = HERD_NEW(cx, herd_ssh, 1);
    *s = (herd_ssh){.cx = cx, .spec = spec, .session = lib.ssh_new()};
    herd_defer(cx, close_session, s->session);
    configure(s);
    if (!herd_error(cx) && lib.ssh_connect(s->session) != SSH_OK) {
        *refused = false;
        herd_fail(cx, "cannot be reached: %s", lib.ssh_get_error(s->session));
    }
    if (!herd_error(cx))
        check_host_key(s, accepts_new);
    if (!herd_error(cx))
        *refused = authenticate(s);
    if (herd_error(cx))
        return NULL;
    *refused = false;
    s->channel = lib.ssh_channel_new(s->session);
    if (s->channel && lib.ssh_channel_open_session(s->channel) == SSH_OK &&
        lib.ssh_channel_request_exec(s->channel, command) == SSH_OK)
        return s;
    herd_fail(cx, "will not run a command: %s", lib.ssh_get_error(s->session));
    return NULL;
}

int herd_ssh_fd(herd_ssh *s) {
    return lib.ssh_get_fd(s->session);
}

int herd_ssh_read(herd_ssh *s, bool errors, char *bytes, int size) {
    int count = lib.ssh_channel_read_nonblocking(s->channel, bytes, size, errors);
    if (count > 0)
        return count;
    bool ended = (count < 0 && count != SSH_AGAIN) || lib.ssh_channel_is_eof(s->channel) ||
                 lib.ssh_channel_is_closed(s->channel) || !lib.ssh_is_connected(s->session);
    return ended ? -1 : 0;
}

bool herd_ssh_write(herd_ssh *s, const char *bytes, int size) {
    for (int sent; size > 0; bytes += sent, size -= sent)
        if ((sent = lib.ssh_channel_write(s->channel, bytes, size)) < 0)
            return false;
    return true;
}

#else /* A build without libssh's headers runs jobs on its own PC alone. */

#include <stdlib.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

herd_ssh *herd_ssh_run(herd_ctx *cx, const herd_host_spec *spec, const char *command,
                       bool accepts_new, bool *refused) {
    *refused = true;
    herd_fail(cx, "needs ssh, which this build lacks; install libssh-dev and build Herd anew");
    return NULL;
}

int herd_ssh_fd(herd_ssh *s) {
    abort();
}

int herd_ssh_read(herd_ssh *s, bool errors, char *bytes, int size) {
    abort();
}

bool herd_ssh_write(herd_ssh *s, const char *bytes, int size) {
    abort();
}

#endif
