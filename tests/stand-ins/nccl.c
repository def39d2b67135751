/* Stands in for libnccl.so.2, on host memory. Ranks talk over TCP, so a test LAN's links delay,
 * count and cut their traffic. Like NCCL it reads NCCL_SOCKET_IFNAME once in a process, refuses two
 * ranks on one card, fails when a peer closes, and waits for ever for one that is silent. */
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/stand-ins/pc.h"

enum { SUCCESS = 0, SYSTEM_ERROR = 2, INVALID_USAGE = 5 };
enum { FLOAT32 = 7, FLOAT64 = 8, BFLOAT16 = 9, MAX_RANKS = 64, NOBODY = -1 };

typedef union {
    char bytes[128];
    struct {
        struct sockaddr_in address;
        int listener; /* In the process of rank 0. */
    } root;
} unique_id;

/* What each rank tells the others when it connects. */
typedef struct {
    int rank;
    struct sockaddr_in address;
    char place[128]; /* Its host and card. */
} greeting;

typedef struct {
    int rank, size;
    int sockets[MAX_RANKS];
} communicator;

/* The address of the first interface that the variable selects. It is 0 if there is none. */
static in_addr_t own_address(void) {
    static bool known;
    static in_addr_t address;
    struct ifaddrs *all;
    if (known || getifaddrs(&all) != 0)
        return address;
    known = true;
    const char *wanted = getenv("NCCL_SOCKET_IFNAME");
    for (const struct ifaddrs *i = all; i && wanted && !address; i = i->ifa_next)
        if (i->ifa_addr && i->ifa_addr->sa_family == AF_INET &&
            (*wanted == '=' ? !strcmp(i->ifa_name, wanted + 1)
                            : !strncmp(i->ifa_name, wanted, strlen(wanted))))
            address = ((struct sockaddr_in *)i->ifa_addr)->sin_addr.s_addr;
    freeifaddrs(all);
    return address;
}

static int open_listener(struct sockaddr_in *at) {
    *at = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {own_address()}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!at->sin_addr.s_addr || bind(fd, (struct sockaddr *)at, sizeof *at) != 0 ||
        listen(fd, MAX_RANKS) != 0 ||
        getsockname(fd, (struct sockaddr *)at, &(socklen_t){sizeof *at}) != 0)
        return -1;
    pretend_note("nccl-listens %s %d", inet_ntoa(at->sin_addr), ntohs(at->sin_port));
    return fd;
}

/* Sends on one socket while it receives on another. Either size may be 0. */
static bool transfer(int to, const void *out, size_t unsent, int from, void *in, size_t missing) {
    setsockopt(to, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    while (unsent || missing) {
        struct pollfd polls[] = {{.fd = unsent ? to : -1, .events = POLLOUT},
                                 {.fd = missing ? from : -1, .events = POLLIN}};
        poll(polls, 2, -1);
        ssize_t sent = polls[0].revents ? send(to, out, unsent, MSG_DONTWAIT | MSG_NOSIGNAL) : 0;
        ssize_t got = polls[1].revents ? recv(from, in, missing, 0) : 0;
        if (sent < 0 || got < 0 || (polls[1].revents && !got))
            return false;
        out = sent ? (const char *)out + sent : out;
        in = got ? (char *)in + got : in;
        unsent -= sent;
        missing -= got;
    }
    return true;
}

static bool send_to(const communicator *c, int rank, const void *bytes, size_t size) {
    return transfer(c->sockets[rank], bytes, size, NOBODY, NULL, 0);
}

static bool receive_from(const communicator *c, int rank, void *bytes, size_t size) {
    return transfer(NOBODY, NULL, 0, c->sockets[rank], bytes, size);
}

static bool call(communicator *c, int rank, const struct sockaddr_in *at, const greeting *own) {
    c->sockets[rank] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return connect(c->sockets[rank], (const struct sockaddr *)at, sizeof *at) == 0 &&
           send_to(c, rank, own, sizeof *own);
}

/* Every rank calls rank 0, gets all the greetings from it, and calls each other rank below it. */
static bool connect_ranks(communicator *c, const unique_id *id, greeting *all) {
    greeting own = all[c->rank];
    int listener = c->rank ? open_listener(&own.address) : id->root.listener;
    bool ok = listener >= 0;
    if (c->rank)
        ok = ok && call(c, 0, &id->root.address, &own) &&
             receive_from(c, 0, all, c->size * sizeof *all);
    for (int rank = 1; ok && rank < c->rank; rank++)
        ok = call(c, rank, &all[rank].address, &own);
    for (int count = c->rank + 1; ok && count < c->size; count++) {
        greeting other;
        int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
        if ((ok = fd >= 0 && transfer(NOBODY, NULL, 0, fd, &other, sizeof other))) {
            c->sockets[other.rank] = fd;
            all[other.rank] = other;
        }
    }
    for (int rank = 1; ok && c->rank == 0 && rank < c->size; rank++)
        ok = send_to(c, rank, all, c->size * sizeof *all);
    close(listener);
    return ok;
}

int ncclGetVersion(int *version) {
    *version = 20000;
    return SUCCESS;
}

const char *ncclGetErrorString(int status) {
    return status == INVALID_USAGE ? "invalid usage" : "unhandled system error";
}

int ncclGetUniqueId(unique_id *id) {
    id->root.listener = open_listener(&id->root.address);
    return id->root.listener < 0 ? SYSTEM_ERROR : SUCCESS;
}

int ncclCommInitRank(communicator **made, int size, unique_id id, int rank) {
    while (pretend_setting(PRETEND_WHOLE_PC, "p2p-hangs", 0) && !getenv("NCCL_P2P_DISABLE"))
        pause();
    communicator *c = *made = calloc(1, sizeof *c);
    *c = (communicator){.rank = rank, .size = size};
    greeting all[MAX_RANKS] = {0};
    char host[64] = "";
    gethostname(host, sizeof host - 1);
    const char *host_id = getenv("NCCL_HOSTID");
    all[rank].rank = rank;
    snprintf(all[rank].place, sizeof all->place, "%s %d", host_id ? host_id : host,
             pretend_card(0));
    if (pretend_setting(PRETEND_WHOLE_PC, "nccl-fails", 0) || !connect_ranks(c, &id, all))
        return SYSTEM_ERROR;
    for (int other = 0; other < size; other++)
        if (other != rank && !strcmp(all[other].place, all[rank].place))
            return INVALID_USAGE;
    return SUCCESS;
}

static size_t size_of(int type) {
    static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2};
    return sizes[type];
}

/* Rounds to the nearest, and a tie to the even one. */
static uint16_t add_bfloat16(uint16_t a, uint16_t b) {
    union {
        uint32_t bits;
        float value;
    } sum = {(uint32_t)a << 16}, term = {(uint32_t)b << 16};
    sum.value += term.value;
    return (sum.bits + 0x7fff + (sum.bits >> 16 & 1)) >> 16;
}

static void add(void *sum, const void *terms, size_t count, int type) {
    for (size_t i = 0; i < count; i++)
        if (type == FLOAT32)
            ((float *)sum)[i] += ((const float *)terms)[i];
        else if (type == FLOAT64)
            ((double *)sum)[i] += ((const double *)terms)[i];
        else if (type == BFLOAT16)
            ((uint16_t *)sum)[i] = add_bfloat16(((uint16_t *)sum)[i], ((const uint16_t *)terms)[i]);
        else
            abort();
}

/* A ring: each rank's part goes round once to be summed, and once more to be copied. */
int ncclAllReduce(const void *from, void *to, size_t count, int type, int op, communicator *c,
                  void *stream) {
    (void)op, (void)stream;
    size_t width = size_of(type), n = c->size;
    char *data = memmove(to, from, count * width), *terms = malloc((count / n + 1) * width);
    int next = c->sockets[(c->rank + 1) % n], previous = c->sockets[(c->rank + n - 1) % n];
    bool ok = true;
    for (size_t step = 0; ok && step < 2 * (n - 1); step++) {
        size_t out = (c->rank + 2 * n - step) % n, in = (out + n - 1) % n;
        size_t out_at = count * out / n, out_count = count * (out + 1) / n - out_at;
        size_t in_at = count * in / n, in_count = count * (in + 1) / n - in_at;
        bool summing = step < n - 1;
        ok = transfer(next, data + out_at * width, out_count * width, previous,
                      summing ? terms : data + in_at * width, in_count * width);
        if (ok && summing && !pretend_setting(PRETEND_WHOLE_PC, "time-only", 0))
            add(data + in_at * width, terms, in_count, type);
    }
    free(terms);
    return ok ? SUCCESS : SYSTEM_ERROR;
}

int ncclReduce(const void *from, void *to, size_t count, int type, int op, int root,
               communicator *c, void *stream) {
    (void)op, (void)stream;
    size_t size = count * size_of(type);
    if (pretend_bus_transfer(PRETEND_WHOLE_PC, size))
        return SUCCESS;
    if (c->rank != root)
        return send_to(c, root, from, size) ? SUCCESS : SYSTEM_ERROR;
    memmove(to, from, size);
    char *terms = malloc(size);
    bool ok = true;
    for (int rank = 0; ok && rank < c->size; rank++)
        if (rank != root && (ok = receive_from(c, rank, terms, size)))
            add(to, terms, count, type);
    free(terms);
    return ok ? SUCCESS : SYSTEM_ERROR;
}

int ncclBroadcast(const void *from, void *to, size_t count, int type, int root, communicator *c,
                  void *stream) {
    (void)stream;
    size_t size = count * size_of(type);
    if (pretend_bus_transfer(PRETEND_WHOLE_PC, size))
        size = 1; /* The others still wait for the root. */
    if (c->rank != root)
        return receive_from(c, root, to, size) ? SUCCESS : SYSTEM_ERROR;
    memmove(to, from, size);
    bool ok = true;
    for (int rank = 0; ok && rank < c->size; rank++)
        ok = rank == root || send_to(c, rank, to, size);
    return ok ? SUCCESS : SYSTEM_ERROR;
}
