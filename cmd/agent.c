/* The agent: one on each PC, on the end of the broker's one connection. It starts a shepherd for
 * each job, and never touches a shared folder, so its heartbeat goes on when NFS hangs. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/daemon.h"
#include "cmd/protocol.h"
#include "cmd/shepherd.h"
#include "os/channel.h"
#include "os/gpu_lock.h"

#define FIRST_LEASE 60.0 /* Seconds to wait for the first lease. No job starts before it. */
#define CARD_PERIOD 2    /* Seconds between questions to nvidia-smi. */
enum { REPLY_FD = 3, SPARE_DESCRIPTORS = 14 };

typedef struct {
    herd_ctx *cx;
    pid_t pid;
    int id;
    herd_channel *channel;
    herd_msg *reply;
    double kill_at; /* When to stop waiting for a shepherd that was told to end. */
} shepherd;

typedef struct {
    herd_ctx *cx;
    herd_channel *broker, *cards;
    pid_t card_watcher;
    int signals;
    /* The shepherds share the lease, and enforce it even if the agent hangs. */
    _Atomic double *lease;
    HERD_LIST(shepherd) shepherds;
    HERD_LIST(herd_msg *) queued; /* Orders to start, each with a context of its own. */
    bool greeted, stopping;
    double next_heartbeat;
    int waiters;        /* The file by which runners tell each other that they wait for cards. */
    double waits_until; /* This runner says so until then. */
} agent;

/* The helper's only descriptor above 2 is REPLY_FD, which the agent reads through *channel. */
static pid_t start_helper(herd_ctx *cx, herd_spawn_options options, herd_channel **channel) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) {
        herd_fail(cx, "cannot start a process: %m");
        return 0;
    }
    options.fds[0] = (herd_redirect)HERD_REDIRECT(REPLY_FD, ends[1]);
    options.close_others = options.new_group = true;
    pid_t pid = herd_spawn(cx, &options);
    int cause = errno;
    close(ends[1]);
    *channel = herd_channel_new(cx, ends[0], ends[0]);
    errno = cause;
    return pid;
}

static void describe_pc(herd_msg *hello, herd_cards cards) {
    cpu_set_t allowed;
    bool limited = sched_getaffinity(0, sizeof allowed, &allowed) == 0;
    herd_msg_put_number(hello, "cores",
                        limited ? CPU_COUNT(&allowed) : (int)sysconf(_SC_NPROCESSORS_ONLN));
    herd_msg_put_number(hello, "memory", (double)sysconf(_SC_PHYS_PAGES) * getpagesize());
    HERD_EACH (card, cards) {
        herd_msg_put(hello, "card", card->id);
        herd_msg_put(hello, "uuid", card->uuid);
        herd_msg_put(hello, "name", card->name);
        herd_msg_put_number(hello, "size", card->memory);
    }
}

/* nvidia-smi can take seconds, so a process of its own asks it. */
static int watch_cards(void *cx) {
    fcntl(REPLY_FD, F_SETFD, FD_CLOEXEC);
    double asked = herd_now();
    herd_cards cards = herd_cards_find(cx);
    for (bool first = true;; first = false) {
        herd_ctx *round = herd_ctx_new(cx);
        herd_msg *m = herd_msg_new(round, first ? "hello" : "busy");
        if (first)
            describe_pc(m, cards);
        HERD_EACH (card, cards)
            if (card->busy)
                herd_msg_put(m, "busy", card->id);
        herd_msg_put_number(m, "age", herd_now() - asked);
        if (!herd_msg_write(m, REPLY_FD) || !cards.n)
            return 0;
        herd_ctx_free(round);
        sleep(CARD_PERIOD);
        asked = herd_now();
        herd_cards_update(cards);
    }
}

static void send_with_clock(agent *a, herd_msg *m) {
    herd_msg_put_number(m, "clock", herd_lease_clock());
    herd_msg_put_number(m, "others-wait",
                        herd_card_waiters_update(a->waiters, herd_now() < a->waits_until));
    herd_channel_send(a->broker, m);
    a->greeted = true;
    a->next_heartbeat = herd_now() + HERD_BEAT_PERIOD;
}

static void report(agent *a, int id, herd_msg *reply) {
    herd_msg_put_number(reply, "id", id);
    if (!a->stopping) /* Jobs that the agent's own end cuts short are lost, not failed. */
        herd_channel_send(a->broker, reply);
}

static herd_msg *failure(herd_ctx *cx, const char *problem) {
    herd_msg *reply = herd_msg_new(cx, "ended");
    herd_msg_put(reply, "problem", problem);
    herd_msg_put_number(reply, "status", 1);
    return reply;
}

typedef struct {
    const herd_msg *order;
    const _Atomic double *lease;
} shepherd_args;

static int run_shepherd(void *arg) {
    const shepherd_args *args = arg;
    fcntl(REPLY_FD, F_SETFD, FD_CLOEXEC);
    return !herd_msg_write(herd_shepherd_run(herd_ctx_new(NULL), args->order, args->lease),
                           REPLY_FD);
}

/* Returns false if descriptors or processes are short, and a job that ends will free some. */
static bool start(agent *a, const herd_msg *order) {
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    if (a->shepherds.n && (rlim_t)a->shepherds.n + SPARE_DESCRIPTORS >= files.rlim_cur)
        return false;
    shepherd s = {.cx = herd_ctx_new(NULL), .id = herd_msg_int(order, "id"), .kill_at = INFINITY};
    /* The name lacks "herd", so that `pkill herd` leaves the shepherd to end its job. */
    herd_spawn_options options = {.function = run_shepherd,
                                  .arg = &(shepherd_args){order, a->lease},
                                  .name = "job-keeper",
                                  .death_signal = SIGTERM};
    if ((s.pid = start_helper(s.cx, options, &s.channel))) {
        *HERD_PUSH(a->cx, a->shepherds) = s;
        return true;
    }
    bool later = a->shepherds.n && (errno == EMFILE || errno == ENFILE || errno == EAGAIN);
    if (!later)
        report(a, s.id, failure(s.cx, herd_error(s.cx)));
    herd_ctx_free(s.cx);
    return !later;
}

static void enqueue(agent *a, herd_msg *order) {
    herd_msg_put_number(order, "arrived", herd_now());
    herd_text bytes = herd_text_new(order->cx);
    herd_msg_encode(order, &bytes);
    herd_msg_decode(herd_ctx_new(a->cx), bytes.v, bytes.n, HERD_PUSH(a->cx, a->queued));
}

static void dequeue(agent *a, int index) {
    herd_ctx_free(a->queued.v[index]->cx);
    for (a->queued.n--; index < a->queued.n; index++)
        a->queued.v[index] = a->queued.v[index + 1];
}

static void cancel(shepherd *s) {
    kill(s->pid, SIGTERM);
    s->kill_at = HERD_MIN(s->kill_at, herd_now() + (HERD_TERM_GRACE + HERD_KILL_TIME) / 2);
}

static void kill_job(agent *a, int id) {
    HERD_EACH (s, a->shepherds)
        if (s->id == id)
            cancel(s);
    for (int i = a->queued.n - 1; i >= 0; i--)
        if (herd_msg_int(a->queued.v[i], "id") == id) {
            report(a, id, failure(a->queued.v[i]->cx, "cancelled before it started"));
            dequeue(a, i);
        }
}

static void handle_order(agent *a, herd_msg *order) {
    if (herd_msg_int(order, "waits-for-cards"))
        a->waits_until = herd_now() + CARD_PERIOD;
    if (herd_msg_is(order, "lease"))
        *a->lease = HERD_MAX(0, herd_msg_number(order, "until"));
    else if (herd_msg_is(order, "start"))
        enqueue(a, order);
    else if (herd_msg_is(order, "kill"))
        kill_job(a, herd_msg_int(order, "id"));
}

static shepherd *shepherd_of(agent *a, pid_t pid) {
    HERD_EACH (s, a->shepherds)
        if (s->pid == pid)
            return s;
    return NULL;
}

/* The processes of a job whose shepherd was killed become the agent's children. */
static void kill_orphans(agent *a, herd_ctx *cx) {
    double deadline = herd_now() + HERD_BEAT_PERIOD;
    for (bool found = true; found && herd_now() < deadline; usleep(2000)) {
        herd_ints children = herd_children(cx, HERD_BROKER_NAME);
        found = false;
        HERD_EACH (child, children)
            if (*child != a->card_watcher && !shepherd_of(a, *child)) {
                herd_signal_child(*child, SIGKILL);
                waitpid(*child, NULL, WNOHANG);
                found = true;
            }
    }
}

static void read_reply(shepherd *s) {
    herd_channel_pump(s->channel);
    if (!s->reply)
        s->reply = herd_channel_next(s->cx, s->channel);
}

static void reap(agent *a) {
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        shepherd *found = shepherd_of(a, pid);
        if (pid == a->card_watcher)
            a->card_watcher = 0;
        if (!found)
            continue;
        shepherd s = *found;
        *found = a->shepherds.v[--a->shepherds.n];
        read_reply(&s);
        a->stopping |= herd_lease_clock() > *a->lease;
        if (!s.reply)
            kill_orphans(a, s.cx);
        report(a, s.id, s.reply ? s.reply : failure(s.cx, "the job's keeper process was killed"));
        herd_ctx_free(s.cx);
    }
}

static void await_events(agent *a, herd_ctx *cx) {
    herd_polls polls = {0};
    *HERD_PUSH(cx, polls) = (struct pollfd){.fd = a->signals, .events = POLLIN};
    herd_channel_watch(cx, a->broker, &polls);
    herd_channel_watch(cx, a->cards, &polls);
    HERD_EACH (s, a->shepherds)
        herd_channel_watch(cx, s->channel, &polls);
    poll(polls.v, polls.n, a->shepherds.n ? 100 : 250);
    for (struct signalfd_siginfo info; read(a->signals, &info, sizeof info) > 0;)
        a->stopping |= info.ssi_signo != SIGCHLD;
}

static void step(agent *a, herd_ctx *cx) {
    await_events(a, cx);
    a->stopping |= herd_lease_clock() > *a->lease;
    herd_channel_pump(a->broker);
    for (herd_msg *order; (order = herd_channel_next(cx, a->broker));)
        if (!a->stopping && !a->broker->closed)
            handle_order(a, order);
    a->stopping |= a->broker->closed;
    herd_channel_pump(a->cards);
    for (herd_msg *event; (event = herd_channel_next(cx, a->cards));)
        send_with_clock(a, event);
    if (a->greeted && !a->stopping && herd_now() >= a->next_heartbeat)
        send_with_clock(a, herd_msg_new(cx, "beat"));
    HERD_EACH (s, a->shepherds) {
        read_reply(s);
        if (a->stopping && s->kill_at == INFINITY)
            cancel(s);
        if (herd_now() > s->kill_at)
            kill(s->pid, SIGKILL);
    }
    reap(a);
    while (a->queued.n && !a->stopping && start(a, a->queued.v[0]))
        dequeue(a, 0);
}

static int open_signal_fd(void) {
    static const int numbers[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (int i = 0; i < HERD_LEN(numbers); i++)
        sigaddset(&set, numbers[i]);
    herd_reset_signals();
    signal(SIGPIPE, SIG_IGN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

void herd_serve_agent(herd_ctx *cx, bool remote) {
    static const char greeting[] = "\n" HERD_AGENT_GREETING HERD_RUNNER_VERSION "\n";
    agent a = {.cx = cx, .signals = open_signal_fd(), .waiters = herd_card_waiters_open(cx)};
    a.lease =
        mmap(NULL, sizeof *a.lease, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (a.signals < 0 || a.lease == MAP_FAILED || chdir("/") != 0 ||
        (remote && !herd_write_fully(STDOUT_FILENO, greeting, strlen(greeting)))) {
        herd_fail(cx, "cannot start the agent: %m");
        return;
    }
    *a.lease = herd_lease_clock() + FIRST_LEASE;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    a.broker = herd_channel_new(cx, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, REPLY_FD),
                                fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, REPLY_FD));
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC); /* What jobs get as their input. */
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    herd_spawn_options watcher = {.function = watch_cards,
                                  .arg = cx,
                                  .name = "herd-cards",
                                  .death_signal = SIGKILL,
                                  .default_signals = true};
    if (!(a.card_watcher = start_helper(cx, watcher, &a.cards)))
        return;
    while (!a.stopping || a.shepherds.n) {
        herd_ctx *scratch = herd_ctx_new(cx);
        step(&a, scratch);
        herd_ctx_free(scratch);
    }
}
