/* herd work: what --cmd starts for each worker. It holds the GPU for the whole run, but leaves the
 * work to a child, and starts a new one for each group of workers. */
#include <limits.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "distributed/average.h"
#include "distributed/peers.h"
#include "distributed/rendezvous.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "os/netfs.h"
#include "os/process.h"
#include "steps/config/egs_dir.h"
#include "steps/config/shell_utils.h"
#include "steps/train/protocol.h"
#include "steps/train/worker.h"
#include "tools/port_range.h"
#include "tools/programs.h"
#include "tools/worker_process.h"

typedef struct {
    const char *path;
    int slot;
    const char *card; /* Or "". */
    herd_rendezvous rendezvous;
    herd_train_options options;
    herd_schedule schedule;
    int socket;              /* The connection of the present child. */
    _Atomic long *heartbeat; /* In memory that the child shares. */
} worker_slot;

static bool read_rendezvous(herd_ctx *cx, worker_slot *p) {
    p->rendezvous = herd_rendezvous_read(cx, p->path);
    const herd_msg *run = p->rendezvous.message;
    if (herd_error(cx))
        return false;
    herd_strings words = herd_msg_all(cx, run, "word");
    *HERD_PUSH(cx, words) = NULL;
    herd_train_options *opt = &p->options;
    if (!herd_train_options_parse(cx, (char **)words.v, opt))
        return false;
    herd_egs_dir_load_corpus(cx, opt);
    opt->archives = herd_msg_int(run, "archives");
    opt->multitask = herd_msg_int(run, "multitask");
    opt->frames_per_eg = herd_msg_int(run, "frames");
    opt->first_jobs = herd_msg_int(run, "first-jobs");
    opt->last_jobs = herd_msg_int(run, "last-jobs");
    opt->fitted_workers = herd_msg_int(run, "fitted-workers");
    p->schedule = herd_schedule_new(cx, opt);
    return !herd_error(cx);
}

static herd_msg *join_message(herd_ctx *cx, const worker_slot *p) {
    char *host = herd_alloc(cx, HOST_NAME_MAX + 1, 1);
    gethostname(host, HOST_NAME_MAX);
    bool remote = herd_on_network(p->options.egs_dir);
    herd_msg *m = herd_msg_new(cx, "join");
    herd_msg_pass_on(m, p->rendezvous.message, "token");
    herd_msg_put_number(m, "slot", p->slot);
    herd_msg_put(m, "host", host);
    herd_msg_put(m, "card", p->card);
    herd_msg_put_number(m, "remote", remote);
    return m;
}

/* Left to itself, malloc comes to take blocks of up to 32 MB from its heaps. There the gaps between
 * CUDA's graphs would keep 100 MB or more that is free. */
static void unmap_large_blocks_when_freed(void) {
    mallopt(M_MMAP_THRESHOLD, 256 << 10);
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
}

static int run_child(void *arg) {
    const worker_slot *p = arg;
    herd_ctx *cx = herd_ctx_new(NULL);
    signal(SIGCHLD, SIG_DFL);
    if (*p->card)
        unmap_large_blocks_when_freed();
    herd_port_range ports = herd_parse_ports(cx, p->options.ports);
    if (ports.last > ports.first) /* The first is left to the driver. */
        herd_confine_ports((herd_port_range){ports.first + 1, ports.last});
    const char *folders[] = {p->options.dir, p->options.egs_dir};
    herd_msg_write(join_message(cx, p), p->socket);
    herd_member *member = herd_member_new(
        p->socket, (herd_member_options){.process = &herd_worker_process,
                                         .patience = p->options.patience,
                                         .heartbeat = p->heartbeat,
                                         .folders = {.v = folders, .n = HERD_LEN(folders)}});
    herd_rank_info rank_info = herd_member_await_group(member, cx, p->path);
    herd_nccl_configure(cx, rank_info);
    herd_work(cx, &p->schedule, rank_info);
    HERD_VLOG(HERD_LEVEL_ERROR, "%s", herd_error(cx));
    herd_member_quit(member, HERD_WORKER_FAILED, herd_error(cx));
}

/* A handler makes SIGCHLD cut a sleep short. */
static void wake(int number) {
    (void)number;
}

/* Waits for the child, and kills it if it freezes. */
static void await_child(const worker_slot *p, pid_t child) {
    herd_awake_clock clock = {herd_now(), 0};
    long count = -1;
    int status = 0;
    for (double heard = 0; waitpid(child, &status, WNOHANG) == 0; usleep(200000)) {
        double now = herd_awake_now(&clock);
        if (*p->heartbeat != count)
            heard = now;
        count = *p->heartbeat;
        if (now - heard > p->options.patience)
            kill(child, SIGKILL);
    }
    if (WIFSIGNALED(status))
        HERD_WARN("The worker's process was killed by signal %d (%s).", WTERMSIG(status),
                  strsignal(WTERMSIG(status)));
}

/* Runs one child after another, for as long as the driver listens. */
static void serve(herd_ctx *cx, worker_slot *p) {
    p->heartbeat =
        mmap(NULL, sizeof *p->heartbeat, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (p->heartbeat == MAP_FAILED)
        herd_fail(cx, "cannot share memory with the worker's process: %m");
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
    int children = 0;
    for (; !herd_error(cx) && (p->socket = herd_rendezvous_connect(cx, &p->rendezvous)) >= 0;
         children++) {
        pid_t child = herd_spawn(
            cx, &(herd_spawn_options){.function = run_child, .arg = p, .death_signal = SIGKILL});
        close(p->socket);
        if (child)
            await_child(p, child);
        if (access(p->path, F_OK) != 0)
            return;
    }
    if (!children)
        herd_fail(cx,
                  "cannot reach herd train on port %d: %m. A firewall may be in the way, or it "
                  "may need --address",
                  herd_msg_int(p->rendezvous.message, "port"));
}

/* Leaves this process and its children one card to see. Workers that share cards take them in turn,
 * and hold none. */
static void take_card(herd_ctx *cx, worker_slot *p) {
    const herd_train_options *opt = &p->options;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (opt->share_gpus && visible && !*visible) /* The runner was asked for no card. */
        unsetenv("CUDA_VISIBLE_DEVICES");
    if (!herd_device_wants_gpu(cx, opt->device_options))
        return;
    herd_cards cards = herd_cards_visible(cx);
    if (!cards.n)
        return;
    if (opt->share_gpus) {
        p->card = cards.v[(p->slot - 1) % cards.n].id;
    } else {
        herd_strings held = herd_cards_claim(cx, 1);
        if (!held.n)
            herd_fail(cx, "other jobs hold every GPU of this PC");
        p->card = held.n ? held.v[0] : "";
    }
    herd_card_make_visible(p->card, setenv);
}

void herd_main_work(herd_ctx *cx, char **argv) {
    worker_slot p = {.card = ""};
    const char *number;
    const herd_opt opts[] = {
        HERD_ABOUT("A worker of herd train, which starts it."),
        HERD_ARG("rendezvous-file", &p.path, "where to find the run"),
        HERD_ARG("number", &number, "of this worker"),
    };
    herd_take_path(cx);
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)) || !read_rendezvous(cx, &p))
        return;
    if (!herd_parse_int(number, &p.slot) || p.slot < 1)
        herd_fail(cx, "'%s' is no number of a worker", number);
    else
        take_card(cx, &p);
    if (!herd_error(cx))
        serve(cx, &p);
}
