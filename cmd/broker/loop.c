/* The broker's event loop, which ends when the broker is idle or `herd stop` is called. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/broker/broker.h"
#include "cmd/protocol.h"

/* The caller that starts the broker has made the socket already. */
enum { LISTENER = STDIN_FILENO, TICK_MILLISECONDS = 100 };
#define DEFAULT_IDLE_SECONDS 120

/* Each caller costs a descriptor. Some are kept for links, and further callers wait outside. */
static int most_callers(void) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    files.rlim_cur = HERD_MAX(files.rlim_cur, HERD_MIN(files.rlim_max, 16384));
    setrlimit(RLIMIT_NOFILE, &files);
    int limit = (int)HERD_MIN(files.rlim_cur, 16384);
    return HERD_MAX(limit - HERD_MAX(limit / 4, 16), 1);
}

static void accept_callers(herd_broker *b, int most) {
    for (int fd; b->calls.n < most && (fd = accept4(LISTENER, NULL, NULL, SOCK_CLOEXEC)) >= 0;) {
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
            herd_call_accept(b, fd);
        else
            close(fd);
    }
}

static void await_events(herd_broker *b, bool accepting) {
    herd_polls polls = {0};
    if (accepting)
        *HERD_PUSH(b->turn, polls) = (struct pollfd){.fd = LISTENER, .events = POLLIN};
    HERD_EACH (call, b->calls)
        herd_channel_watch(b->turn, (*call)->channel, &polls);
    HERD_EACH (pc, b->pcs)
        if ((*pc)->channel)
            herd_channel_watch(b->turn, (*pc)->channel, &polls);
    poll(polls.v, polls.n, b->calls.n ? TICK_MILLISECONDS : 5 * TICK_MILLISECONDS);
    b->now = herd_now();
}

/* Jobs on lost PCs are not waited for: their lease ends them. */
static bool has_stopped(herd_broker *b) {
    HERD_EACH (job, b->jobs)
        if (!(*job)->dead_at)
            return false;
    return b->stopping;
}

static void finish_callers(herd_broker *b) {
    close(LISTENER);
    HERD_EACH (call, b->calls)
        herd_channel_send((*call)->channel, herd_msg_new(b->cx, "finished"));
}

void herd_serve_broker(herd_ctx *cx) {
    int listening = 0;
    socklen_t size = sizeof listening;
    if (getsockopt(LISTENER, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) != 0 || !listening) {
        herd_fail(cx, "only herd run can start the broker");
        return;
    }
    fcntl(LISTENER, F_SETFL, O_NONBLOCK);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    double idle_limit = DEFAULT_IDLE_SECONDS, busy_at = herd_now();
    if (getenv("HERD_IDLE_SECONDS"))
        herd_parse_double(getenv("HERD_IDLE_SECONDS"), &idle_limit);
    int most = most_callers();
    herd_broker b = {.cx = cx, .now = busy_at};
    do {
        b.turn = herd_ctx_new(cx);
        await_events(&b, b.calls.n < most);
        accept_callers(&b, most);
        herd_pcs_listen(&b);
        herd_calls_listen(&b);
        if (b.calls.n)
            busy_at = b.now;
        herd_jobs_recover(&b);
        herd_calls_update(&b);
        herd_place_jobs(&b);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        herd_ctx_free(b.turn);
    } while (!has_stopped(&b) && (b.calls.n || b.now < busy_at + idle_limit));
    if (b.stopping)
        finish_callers(&b);
}
