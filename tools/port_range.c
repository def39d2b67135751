#include "tools/port_range.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static herd_port_range allowed;

void herd_confine_ports(herd_port_range ports) {
    allowed = ports;
}

/* C calls it by another name, because glibc declares bind's argument as a union of its own. */
int herd_bind(int fd, const struct sockaddr *address, socklen_t size) __asm__("bind");

int herd_bind(int fd, const struct sockaddr *address, socklen_t size) {
    struct sockaddr_in at = {0};
    if (allowed.first && size >= sizeof at)
        memcpy(&at, address, sizeof at);
    if (at.sin_family != AF_INET || at.sin_port)
        return (int)syscall(SYS_bind, fd, address, size);
    for (int port = allowed.first; port <= allowed.last; port++) {
        at.sin_port = htons(port);
        int result = (int)syscall(SYS_bind, fd, &at, sizeof at);
        if (result == 0 || errno != EADDRINUSE)
            return result;
    }
    return -1;
}
