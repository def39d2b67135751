#include "steps/launch.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/cards.h"
#include "base/crew.h"
#include "base/wire.h"
#include "cmd/survey.h"
#include "steps/shell.h"

enum { FRUITLESS_CALLS = 2, LONGEST_PAUSE = 30 };

typedef struct {
    pid_t pid;
    double due;
    int calls, fruitless; /* The latter in a row. */
} slot;

struct herd_launcher {
    herd_ctx *cx;
    const herd_recipe *r;
    const char *call, *herd, *meeting, *token;
    int socket;
    HERD_LIST(slot) slots;
};

static void count_runners(herd_ctx *cx, const char *machines, herd_capacity *c) {
    const herd_survey *survey = herd_survey_take(cx, machines);
    c->most = c->gpus ? survey->gpus : survey->cores;
    HERD_EACH (pc, survey->pcs) {
        if (!pc->listed)
            continue;
        c->elsewhere |= !pc->local;
        if (!pc->up)
            HERD_WARN("Starting without %s, which %s", pc->name, pc->problem);
        else if (!c->gpus)
            c->free += pc->cores - pc->cores_used;
        else
            HERD_EACH (card, pc->cards)
                c->free += !strcmp(card->state, "free");
    }
}

herd_capacity herd_capacity_of(herd_ctx *cx, const herd_recipe *r) {
    const char *machines, *use = r->machine.use_gpu;
    herd_capacity c = {.gpus = !r->share_gpus &&
                               (!strcmp(use, "optional") ? herd_machine_wants_gpu(cx, r->machine)
                                                         : strcmp(use, "no") != 0),
                       .runner = herd_cmd_is_runner(cx, r->cmd, &machines)};
    const char *local = strstr(r->cmd, "run.pl");
    if (c.runner)
        count_runners(cx, machines, &c);
    else if (local && (local == r->cmd || strchr("/ ", local[-1])))
        c.most = c.free = c.gpus ? HERD_MAX(herd_cards_find(cx).n, 1) : herd_cpu_count();
    else
        c.elsewhere = true;
    return c;
}

static void listen_on(herd_launcher *l, const char *address, herd_msg *meeting) {
    struct sockaddr_in at = {.sin_family = AF_INET};
    socklen_t size = sizeof at;
    if (*address && inet_pton(AF_INET, address, &at.sin_addr) != 1)
        herd_fail(l->cx, "--address is '%s', which is no IPv4 address", address);
    l->socket = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (herd_error(l->cx) || bind(l->socket, (struct sockaddr *)&at, size) != 0 ||
        listen(l->socket, SOMAXCONN) != 0 ||
        getsockname(l->socket, (struct sockaddr *)&at, &size) != 0)
        herd_fail(l->cx, "cannot listen for the workers: %m");
    herd_msg_put_number(meeting, "port", ntohs(at.sin_port));
    struct ifaddrs *all = NULL;
    if (!*address)
        getifaddrs(&all);
    for (const struct ifaddrs *each = all; each; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && each->ifa_flags & IFF_UP &&
            !(each->ifa_flags & IFF_LOOPBACK))
            herd_msg_put(
                meeting, "address",
                herd_strdup(l->cx, inet_ntoa(((struct sockaddr_in *)each->ifa_addr)->sin_addr)));
    freeifaddrs(all);
    herd_msg_put(meeting, "address", *address ? address : "127.0.0.1");
}

static void write_meeting(herd_launcher *l, herd_msg *m, char **words) {
    uint64_t secret[3] = {0};
    if (getrandom(secret, sizeof secret, 0) != sizeof secret)
        herd_fail(l->cx, "cannot draw a random token: %m");
    l->token = herd_format(l->cx, "%016llx%016llx", (unsigned long long)secret[0],
                           (unsigned long long)secret[1]);
    /* A new name for each run, since a PC may remember an old file for a minute. */
    l->meeting = herd_format(l->cx, "%s/herd.work/%08x", l->r->dir, (unsigned)secret[2]);
    herd_msg_put(m, "token", l->token);
    herd_msg_put_number(m, "archives", l->r->archives);
    herd_msg_put_number(m, "multitask", l->r->multitask);
    herd_msg_put_number(m, "frames", l->r->frames_per_eg);
    herd_msg_put_number(m, "first-jobs", l->r->first_jobs);
    herd_msg_put_number(m, "last-jobs", l->r->last_jobs);
    for (; *words; words++)
        herd_msg_put(m, "word", *words);
    herd_shell(l->cx, "rm -rf %s/herd.work; mkdir -p %s/herd.work", l->r->dir, l->r->dir);
    int fd = open(l->meeting, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !herd_msg_write(m, fd) || close(fd) != 0)
        herd_fail(l->cx, "cannot write %s: %m", l->meeting);
}

/* Whether its call has ended, or was never made. */
static bool is_idle(slot *s) {
    if (s->pid && waitpid(s->pid, NULL, WNOHANG) != 0) {
        s->pid = 0;
        s->due = herd_now() + HERD_MIN(1 << HERD_MIN(s->fruitless, 8), LONGEST_PAUSE) / 2.0;
    }
    return !s->pid;
}

static void wait_for_calls(herd_launcher *l, double seconds, int most_fruitless) {
    double end = herd_now() + seconds;
    HERD_EACH (s, l->slots)
        while (s->fruitless <= most_fruitless && !is_idle(s) && herd_now() < end)
            usleep(5000);
}

static void stop_all(void *launcher) {
    herd_launcher *l = launcher;
    close(l->socket);
    unlink(l->meeting);
    wait_for_calls(l, 2, 0);
    HERD_EACH (s, l->slots)
        if (s->pid)
            kill(s->pid, SIGTERM);
    wait_for_calls(l, 5, INT32_MAX);
    herd_ctx *own = herd_ctx_new(NULL);
    herd_shell(own, "rm -rf %s/herd.work", l->r->dir);
    herd_ctx_free(own);
}

herd_launcher *herd_launch_workers(herd_ctx *cx, const herd_recipe *r, char **words,
                                   const char *herd, herd_capacity capacity, int count) {
    herd_launcher *l = HERD_NEW(cx, herd_launcher, 1);
    *l = (herd_launcher){cx, r,
                         herd_format(cx, "exec %s%s%s", r->cmd, capacity.gpus ? " --gpu 1" : "",
                                     capacity.runner ? " --rerun false" : ""),
                         .herd = herd};
    herd_msg *meeting = herd_msg_new(cx, HERD_VERSION);
    listen_on(l, *r->address || capacity.elsewhere ? r->address : "127.0.0.1", meeting);
    write_meeting(l, meeting, words);
    herd_defer(cx, stop_all, l);
    while (l->slots.n < count)
        HERD_PUSH(cx, l->slots);
    herd_launcher_tend(l);
    return l;
}

int herd_launcher_socket(const herd_launcher *l) {
    return l->socket;
}

const char *herd_launcher_token(const herd_launcher *l) {
    return l->token;
}

void herd_launcher_greet(herd_launcher *l, int number) {
    if (number >= 1 && number <= l->slots.n)
        l->slots.v[number - 1].fruitless = 0;
}

static void call(herd_launcher *l, slot *s) {
    herd_ctx *cx = herd_ctx_new(l->cx);
    int number = (int)(s - l->slots.v) + 1;
    const char *again = s->calls++ ? herd_format(cx, ".%d", s->calls) : "";
    const char *log = herd_format(cx, "%s/log/worker.%d%s.log", l->r->dir, number, again);
    s->fruitless++;
    s->pid = herd_shell_start(cx,
                              herd_format(cx, "%s %s %s work %s %d", l->call,
                                          herd_shell_quote(cx, log), herd_shell_quote(cx, l->herd),
                                          herd_shell_quote(cx, l->meeting), number),
                              herd_format(cx, "%s/log/launch.log", l->r->dir));
    herd_ctx_free(cx);
}

void herd_launcher_tend(herd_launcher *l) {
    bool hopeless = true;
    HERD_EACH (s, l->slots) {
        bool idle = is_idle(s);
        hopeless &= s->fruitless >= FRUITLESS_CALLS + !idle;
        if (idle && herd_now() >= s->due)
            call(l, s);
    }
    if (hopeless)
        herd_fail(l->cx, "no worker starts through '%s'; see launch.log and worker.1.log in %s/log",
                  l->r->cmd, l->r->dir);
}
