#include "cmd/machines.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <ifaddrs.h>
#include <limits.h>
#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "cmd/protocol.h"

#define DEFAULT_SILENCE 8

bool herd_parse_memory(const char *text, double *bytes) {
    static const char units[] = "KMGT";
    size_t digits = strspn(text, "0123456789.");
    char *end;
    double value = strtod(text, &end);
    if (!digits || end != text + digits)
        return false;
    const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    if (unit) {
        value = ldexp(value, 10 * (int)(unit - units + 1));
        end++;
    }
    if ((*end && strcasecmp(end, "B") && strcasecmp(end, "iB")) || value > 0x1p52)
        return false;
    *bytes = round(value); /* Whole numbers add and subtract exactly. */
    return true;
}

const char *herd_show_memory(herd_ctx *cx, double bytes) {
    bool large = bytes >= 0x1p30;
    return herd_format(cx, "%g%c", round(10 * bytes / (large ? 0x1p30 : 0x1p20)) / 10,
                       large ? 'G' : 'M');
}

/* Letters, digits and `others`, and not mistakable for an option. */
static bool is_name(const char *text, const char *others) {
    for (const char *at = text; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr(others, *at))
            return false;
    return *text && *text != '-' && strlen(text) < 256;
}

static void parse_address(herd_ctx *cx, const char *address, herd_host_spec *m) {
    m->address = address;
    char *host = herd_strdup(cx, address), *at = strrchr(host, '@'), *port = NULL;
    if (at) {
        *at = '\0';
        m->user = host;
        host = at + 1;
    }
    char *bracket = *host == '[' ? strchr(host, ']') : NULL, *colon = strchr(host, ':');
    if (bracket && (bracket[1] == ':' || !bracket[1])) {
        port = bracket[1] ? bracket + 2 : NULL;
        *bracket = '\0';
        host++;
    } else if (colon && colon == strrchr(host, ':')) {
        *colon = '\0';
        port = colon + 1;
    }
    m->host = host;
    struct in6_addr ipv6;
    if (m->user && !is_name(m->user, "._-@"))
        herd_fail(cx, "'%s' is not a user name", m->user);
    if (!is_name(host, "._-") && inet_pton(AF_INET6, host, &ipv6) != 1)
        herd_fail(cx, "'%s' is not a host name or address", host);
    if (port && !(herd_parse_int(port, &m->port) && m->port >= 1 && m->port <= 65535))
        herd_fail(cx, "'%s' is not a port number", port);
}

static bool set_gpus(herd_ctx *cx, const char *value, herd_host_spec *m) {
    m->gpus_declared = true;
    if (!strcmp(value, "none"))
        return true;
    m->gpus = herd_split(cx, value, ",");
    if (m->gpus.n > HERD_MAX_CARDS)
        return false;
    HERD_EACH (id, m->gpus) {
        int index;
        if (herd_parse_int(*id, &index) && index >= 0)
            *id = herd_format(cx, "%d", index);
        else if (!is_name(*id, "-") || (strncmp(*id, "GPU-", 4) && strncmp(*id, "MIG-", 4)))
            return false;
        for (const char **earlier = m->gpus.v; earlier < id; earlier++)
            if (!strcmp(*earlier, *id))
                return false;
    }
    return true;
}

static bool set_cores(herd_ctx *cx, const char *value, herd_host_spec *m) {
    (void)cx;
    return herd_parse_int(value, &m->cores) && m->cores >= 1 && m->cores <= HERD_MAX_CORES;
}

static bool set_memory(herd_ctx *cx, const char *value, herd_host_spec *m) {
    (void)cx;
    return herd_parse_memory(value, &m->memory) && m->memory >= 0x1p20;
}

static bool set_busy(herd_ctx *cx, const char *value, herd_host_spec *m) {
    (void)cx;
    m->use_busy = !strcmp(value, "use");
    return m->use_busy || !strcmp(value, "wait");
}

static bool set_silence(herd_ctx *cx, const char *value, herd_host_spec *m) {
    (void)cx;
    return herd_parse_double(value, &m->silence) && m->silence >= 2 && m->silence <= 3600;
}

static bool set_herd(herd_ctx *cx, const char *value, herd_host_spec *m) {
    (void)cx;
    m->herd = value;
    return *value == '/';
}

static const struct {
    const char *prefix;
    bool (*set)(herd_ctx *cx, const char *value, herd_host_spec *m);
    const char *wants;
} settings[] = {
    {"gpus=", set_gpus, "different card numbers or UUIDs, as in gpus=0,1, or none"},
    {"cores=", set_cores, "a number from 1 to 4096"},
    {"mem=", set_memory, "a size, as in mem=16G"},
    {"busy=", set_busy, "wait or use"},
    {"silence=", set_silence, "seconds, from 2 to 3600"},
    {"herd=", set_herd, "the full path of the herd program"},
};

static void parse_setting(herd_ctx *cx, const char *word, herd_host_spec *m, unsigned *seen) {
    for (int i = 0; i < HERD_LEN(settings); i++) {
        size_t length = strlen(settings[i].prefix);
        if (strncmp(word, settings[i].prefix, length))
            continue;
        if (*seen & 1U << i)
            herd_fail(cx, "%s is given twice", settings[i].prefix);
        else if (!settings[i].set(cx, word + length, m))
            herd_fail(cx, "'%s': %s takes %s", word, settings[i].prefix, settings[i].wants);
        *seen |= 1U << i;
        return;
    }
    herd_fail(cx,
              "'%s' is not one of gpus=, cores=, mem=, busy=, silence= and herd=; "
              "each PC has a line of its own",
              word);
}

static void parse_line(herd_ctx *cx, const char *text, int line, herd_host_specs *machines) {
    herd_strings words = herd_split(cx, text, " \t");
    herd_host_spec m = {.line = line, .silence = DEFAULT_SILENCE};
    unsigned seen = 0;
    parse_address(cx, words.v[0], &m);
    for (int i = 1; i < words.n && !herd_error(cx); i++)
        if (*words.v[i])
            parse_setting(cx, words.v[i], &m, &seen);
    HERD_EACH (earlier, *machines)
        if (!strcasecmp(earlier->address, m.address)) {
            if (seen)
                herd_fail(cx, "%s is already on line %d; give its settings there", m.address,
                          earlier->line);
            return;
        }
    if (machines->n == HERD_MAX_MACHINES)
        herd_fail(cx, "more than %d PCs", HERD_MAX_MACHINES);
    *HERD_PUSH(cx, *machines) = m;
}

herd_host_specs herd_machines_parse(herd_ctx *cx, const char *text) {
    herd_host_specs machines = {0};
    herd_strings lines = herd_clean_lines(cx, text);
    for (int i = 0; i < lines.n && !herd_error(cx); i++) {
        if (*lines.v[i])
            parse_line(cx, lines.v[i], i + 1, &machines);
        herd_blame(cx, "line %d", i + 1);
    }
    if (!machines.n)
        herd_fail(cx, "no PC is listed");
    return herd_error(cx) ? (herd_host_specs){0} : machines;
}

static const char *checked(herd_ctx *cx, const char *text, const char *source) {
    if (herd_error(cx))
        return "";
    herd_machines_parse(cx, text);
    herd_blame(cx, "%s", source);
    return text;
}

/* CUDA_VISIBLE_DEVICES limits the cards, unless the runner itself set it for an enclosing job. */
static const char *this_pc_alone(herd_ctx *cx) {
    const char *visible = getenv(HERD_JOB_LOG) ? NULL : getenv("CUDA_VISIBLE_DEVICES");
    if (!visible || !strcmp(visible, "all"))
        return "localhost";
    herd_text line = herd_text_new(cx);
    herd_text_printf(&line, "localhost gpus=");
    if (!*visible || *visible == '-' || !strcmp(visible, "NoDevFiles"))
        visible = "none";
    for (; *visible; visible++)
        if (*visible != ' ')
            herd_text_add(&line, visible, 1);
    return checked(cx, line.v, "CUDA_VISIBLE_DEVICES");
}

const char *herd_machines_path(const char *path) {
    if (!path)
        path = getenv("HERD_MACHINES");
    if (path && *path)
        return path;
    struct stat status;
    bool absent = lstat(HERD_MACHINES_FILE, &status) != 0 && (errno == ENOENT || errno == ENOTDIR);
    return absent ? NULL : HERD_MACHINES_FILE;
}

const char *herd_machines_load(herd_ctx *cx, const char *path) {
    path = herd_machines_path(path);
    return path ? checked(cx, herd_read_text_file(cx, path), path) : this_pc_alone(cx);
}

static bool is_own_name(const char *host) {
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, HOST_NAME_MAX);
    if (!strcasecmp(host, own) || !strcasecmp(host, "localhost"))
        return true;
    /* One of the two may lack the domain. */
    size_t length = strcspn(host, ".");
    return length == strcspn(own, ".") && !strncasecmp(host, own, length) &&
           (!host[length] || !own[length]);
}

static bool is_own_address(const char *host) {
    struct in_addr wanted;
    struct ifaddrs *all;
    if (inet_pton(AF_INET, host, &wanted) != 1 || getifaddrs(&all) != 0)
        return !strcmp(host, "::1");
    bool found = false;
    for (struct ifaddrs *one = all; one; one = one->ifa_next)
        if (one->ifa_addr && one->ifa_addr->sa_family == AF_INET)
            found |= ((struct sockaddr_in *)one->ifa_addr)->sin_addr.s_addr == wanted.s_addr;
    freeifaddrs(all);
    return found;
}

bool herd_host_is_local(const herd_host_spec *spec) {
    if (spec->port)
        return false;
    if (spec->user) {
        const struct passwd *me = getpwuid(geteuid());
        if (!me || strcmp(me->pw_name, spec->user))
            return false;
    }
    return is_own_name(spec->host) || is_own_address(spec->host);
}
