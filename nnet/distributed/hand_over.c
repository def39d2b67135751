/* A transfer is one connection: a header and the bytes one way, and then one byte back. The header
 * has the receiver's token, which only the group knows. */
#include "distributed/hand_over.h"

#include <arpa/inet.h>
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "base/log.h"
#include "os/progress_counter.h"
#include "os/work_queue.h"

/* Seconds. */
#define PROBE_WAIT 1.5
#define HEADER_WAIT 2.0

typedef struct {
    struct sockaddr_in address; /* Its port is 0 if the member does not listen. */
    unsigned long long token[2];
} endpoint;

typedef struct {
    unsigned long long token[2], size;
} header;

struct herd_hand_over {
    herd_rank_info rank_info;
    double patience;
    endpoint own, *endpoints;
    herd_reach reach;
    herd_work_queue *sender;

    int listener;
    herd_ctx *cx; /* The receiving thread's. */
    herd_received received;
    size_t capacity;
    sem_t arrived;
};

typedef struct {
    const herd_hand_over *h;
    int rank;
    const char *bytes;
    size_t size;
} delivery;

static void set_timeouts(int fd, double seconds) {
    struct timeval limit = {(time_t)seconds,
                            (suseconds_t)(1e6 * (seconds - (double)(long)seconds))};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
}

/* Sends or receives all of the bytes. */
static bool move_bytes(int fd, void *bytes, size_t size, bool sending) {
    for (char *at = bytes, *end = at + size; at < end;) {
        ssize_t count = sending ? send(fd, at, end - at, MSG_NOSIGNAL) : recv(fd, at, end - at, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        at += HERD_MAX(count, 0);
    }
    return true;
}

static bool receive_from(herd_hand_over *h, int fd) {
    header first;
    set_timeouts(fd, HEADER_WAIT);
    if (!move_bytes(fd, &first, sizeof first, false) ||
        memcmp(first.token, h->own.token, sizeof first.token) != 0)
        return false;
    double began = herd_now();
    if (first.size > h->capacity) {
        h->capacity = first.size + first.size / 8;
        h->received.bytes = herd_try_resize(h->cx, h->received.bytes, h->capacity, 1);
    }
    if (herd_error(h->cx))
        herd_member_quit(h->rank_info.member, HERD_WORKER_FAILED, herd_error(h->cx));
    set_timeouts(fd, h->patience);
    if (!move_bytes(fd, h->received.bytes, first.size, false))
        return false;
    h->received.size = first.size;
    h->received.seconds = herd_now() - began;
    move_bytes(fd, &(char){0}, 1, true);
    return true;
}

static void *serve(void *self) {
    for (herd_hand_over *h = self;;) {
        int fd = accept4(h->listener, NULL, NULL, SOCK_CLOEXEC);
        if (fd < 0) {
            usleep(100000);
            continue;
        }
        if (receive_from(h, fd))
            sem_post(&h->arrived);
        close(fd);
    }
    return NULL;
}

/* Returns the socket, or -1. */
static int connect_to(const endpoint *to, double seconds) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    set_timeouts(fd, seconds);
    if (to->address.sin_port &&
        connect(fd, (const struct sockaddr *)&to->address, sizeof to->address) == 0)
        return fd;
    close(fd);
    return -1;
}

static void start_listening(herd_hand_over *h) {
    struct sockaddr_in *at = &h->own.address;
    pthread_t thread;
    at->sin_family = AF_INET;
    h->listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (getrandom(h->own.token, sizeof h->own.token, 0) != sizeof h->own.token ||
        inet_pton(AF_INET, h->rank_info.address, &at->sin_addr) != 1 ||
        bind(h->listener, (struct sockaddr *)at, sizeof *at) != 0 ||
        listen(h->listener, SOMAXCONN) != 0 ||
        getsockname(h->listener, (struct sockaddr *)at, &(socklen_t){sizeof *at}) != 0 ||
        (errno = pthread_create(&thread, NULL, serve, h)) != 0) {
        HERD_WARN("Cannot listen on %s for other workers' jobs: %m.", h->rank_info.address);
        at->sin_port = 0;
    }
}

static endpoint parse_endpoint(herd_ctx *cx, const char *text) {
    endpoint e = {.address.sin_family = AF_INET};
    herd_strings words = herd_split(cx, text, " ");
    if (words.n != 2 + HERD_LEN(e.token))
        return e;
    inet_pton(AF_INET, words.v[0], &e.address.sin_addr);
    e.address.sin_port = htons(strtoul(words.v[1], NULL, 10));
    for (int i = 0; i < HERD_LEN(e.token); i++)
        e.token[i] = strtoull(words.v[2 + i], NULL, 16);
    return e;
}

static herd_reach probe(const herd_hand_over *h) {
    const herd_rank_info *info = &h->rank_info;
    herd_reach reach = HERD_REACHES_ALL;
    for (int rank = 0; rank < info->size; rank++) {
        bool near = info->pcs.v[rank] == info->pcs.v[info->rank];
        if (!near && reach != HERD_REACHES_ALL)
            continue;
        int fd = connect_to(&h->endpoints[rank], PROBE_WAIT);
        herd_count_progress();
        if (fd >= 0)
            close(fd);
        else if (near)
            return HERD_REACHES_NOBODY;
        else
            reach = HERD_REACHES_OWN_PC;
    }
    return reach;
}

herd_hand_over *herd_hand_over_open(herd_ctx *cx, herd_rank_info rank_info) {
    herd_hand_over *h = HERD_NEW(cx, herd_hand_over, 1);
    *h = (herd_hand_over){.rank_info = rank_info,
                          .patience = herd_member_options_of(rank_info.member)->patience,
                          .endpoints = HERD_NEW(cx, endpoint, rank_info.size),
                          .sender = herd_work_queue_new(cx),
                          .cx = herd_ctx_apart(cx)};
    if (herd_error(cx))
        return h;
    sem_init(&h->arrived, 0, 0);
    start_listening(h);
    const char *own = herd_format(cx, "%s %d %llx %llx", rank_info.address,
                                  ntohs(h->own.address.sin_port), h->own.token[0], h->own.token[1]);
    herd_strings all = herd_member_gather(rank_info.member, cx, own);
    for (int rank = 0; rank < HERD_MIN(all.n, rank_info.size); rank++)
        h->endpoints[rank] = parse_endpoint(cx, all.v[rank]);
    h->reach = probe(h);
    return h;
}

herd_reach herd_hand_over_reach(const herd_hand_over *h) {
    return h->reach;
}

/* A failure usually means that the receiver is lost. So this waits for the coordinator to find that
 * out and end the group, before this member takes the blame. */
static void deliver(herd_ctx *own, void *arg) {
    const delivery *d = arg;
    const endpoint *to = &d->h->endpoints[d->rank];
    header first = {{to->token[0], to->token[1]}, d->size};
    int fd = connect_to(to, d->h->patience);
    if (fd >= 0)
        herd_close_with(own, fd);
    if (fd >= 0 && move_bytes(fd, &first, sizeof first, true) &&
        move_bytes(fd, (char *)d->bytes, d->size, true) && move_bytes(fd, &(char){0}, 1, false))
        return;
    const char *why = herd_format(own, "cannot hand a job over to the worker at %s: %m",
                                  inet_ntoa(to->address.sin_addr));
    for (double end = herd_now() + 2 * d->h->patience; herd_now() < end;)
        usleep(100000);
    herd_member_quit(d->h->rank_info.member, HERD_WORKER_FAILED, why);
}

void herd_hand_over_send(herd_hand_over *h, int rank, const char *bytes, size_t size) {
    herd_ctx *own = herd_ctx_new(NULL);
    delivery d = {.h = h, .rank = rank, .bytes = bytes, .size = size};
    herd_work_queue_add(h->sender, own, deliver, herd_memdup(own, &d, sizeof d));
}

/* Waiting counts as progress, since a delay is the sender's to answer for. */
herd_received herd_hand_over_receive(herd_hand_over *h) {
    for (struct timespec limit;; herd_count_progress()) {
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += limit.tv_nsec >= 900000000;
        limit.tv_nsec = (limit.tv_nsec + 100000000) % 1000000000;
        if (sem_timedwait(&h->arrived, &limit) == 0)
            return h->received;
    }
}
