#include "distributed/rendezvous.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "io/in.h"
#include "os/channel.h"

herd_port_range herd_parse_ports(herd_ctx *cx, const char *text) {
    herd_port_range ports = {0};
    if (!*text)
        return ports;
    const char *dash = strchr(text, '-'),
               *first = dash ? herd_strndup(cx, text, dash - text) : text;
    if (herd_parse_int(first, &ports.first) &&
        herd_parse_int(dash ? dash + 1 : text, &ports.last) && ports.first >= 1 &&
        ports.first <= ports.last && ports.last <= UINT16_MAX)
        return ports;
    herd_fail(cx, "--ports is '%s', but must be a TCP port or a range such as 29500-29999", text);
    return (herd_port_range){0};
}

/* Returns the socket and completes *at, or returns -1 with errno set. */
static int try_to_listen(struct sockaddr_in *at) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || (bind(fd, (struct sockaddr *)at, sizeof *at) == 0 && listen(fd, SOMAXCONN) == 0 &&
                   getsockname(fd, (struct sockaddr *)at, &(socklen_t){sizeof *at}) == 0))
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}

static int listen_on(herd_ctx *cx, const char *address, herd_port_range ports, herd_msg *m) {
    struct sockaddr_in at = {.sin_family = AF_INET};
    if (*address && inet_pton(AF_INET, address, &at.sin_addr) != 1)
        herd_fail(cx, "--address is '%s', which is no IPv4 address", address);
    int fd = -1;
    for (int port = ports.first; fd < 0 && !herd_error(cx); port++) {
        at.sin_port = htons(port);
        if ((fd = try_to_listen(&at)) < 0 && (errno != EADDRINUSE || port == ports.last))
            herd_fail(cx, "cannot listen for the workers on port %d: %m", port);
    }
    herd_close_with(cx, fd);
    herd_msg_put_number(m, "port", ntohs(at.sin_port));
    return fd;
}

static void put_addresses(herd_msg *m, const char *address) {
    struct ifaddrs *all = NULL;
    if (!*address)
        getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && each->ifa_flags & IFF_UP &&
            !(each->ifa_flags & IFF_LOOPBACK))
            herd_msg_put(
                m, "address",
                herd_strdup(m->cx, inet_ntoa(((struct sockaddr_in *)each->ifa_addr)->sin_addr)));
    freeifaddrs(all);
    herd_msg_put(m, "address", *address ? address : "127.0.0.1");
}

herd_rendezvous herd_rendezvous_listen(herd_ctx *cx, const char *folder, const char *address,
                                       herd_port_range ports) {
    unsigned long long secret[3] = {0};
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        herd_fail(cx, "cannot draw a random token: %m");
    herd_msg *m = herd_msg_new(cx, HERD_VERSION);
    herd_msg_put(m, "token", herd_format(cx, "%016llx%016llx", secret[0], secret[1]));
    put_addresses(m, address);
    /* A new name each time, since a PC may remember an old file for a minute. */
    return (herd_rendezvous){m, herd_format(cx, "%s/%08x", folder, (unsigned)secret[2]),
                             listen_on(cx, address, ports, m)};
}

void herd_msg_save(herd_ctx *cx, const herd_msg *m, const char *path) {
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !herd_msg_write(m, fd) || close(fd) != 0)
        herd_fail(cx, "cannot write %s: %m", path);
}

void herd_rendezvous_publish(herd_ctx *cx, const herd_rendezvous *m) {
    herd_msg_save(cx, m->message, m->path);
}

bool herd_rendezvous_admits(const herd_rendezvous *m, const herd_msg *greeting) {
    return greeting &&
           !strcmp(herd_msg_text(greeting, "token"), herd_msg_text(m->message, "token"));
}

herd_msg *herd_msg_load(herd_ctx *cx, const char *path) {
    size_t size;
    herd_msg *m;
    const char *bytes = herd_read_rest(herd_in_open_raw(cx, path), &size);
    if (!herd_error(cx) && herd_msg_decode(cx, bytes, size, &m) > 0)
        return m;
    herd_fail(cx, "%s holds no message of Herd's", path);
    return herd_msg_new(cx, "");
}

herd_rendezvous herd_rendezvous_read(herd_ctx *cx, const char *path) {
    herd_msg *m = herd_msg_load(cx, path);
    if (!herd_msg_is(m, HERD_VERSION))
        herd_fail(cx, "the caller has Herd %s, and this PC " HERD_VERSION, m->type);
    return (herd_rendezvous){m, path, -1};
}

int herd_rendezvous_connect(herd_ctx *cx, const herd_rendezvous *m) {
    herd_strings addresses = herd_msg_all(cx, m->message, "address");
    HERD_EACH (address, addresses) {
        struct sockaddr_in to = {.sin_family = AF_INET,
                                 .sin_port = htons(herd_msg_int(m->message, "port"))};
        int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
        setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){3, 0}, sizeof(struct timeval));
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        if (inet_pton(AF_INET, *address, &to.sin_addr) == 1 &&
            connect(fd, (struct sockaddr *)&to, sizeof to) == 0)
            return fd;
        close(fd);
    }
    return -1;
}
