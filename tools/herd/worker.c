/* herd work: what --cmd starts for each worker. It holds the GPU for the whole run, but leaves the
 * work to a child, which can then be ended at any moment and replaced. */
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "distributed/coordinator.h"
#include "distributed/rendezvous.h"
#include "io/cache.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "steps/config/egs_dir.h"
#include "steps/config/files.h"
#include "steps/train/protocol.h"
#include "steps/train/worker.h"
#include "tools/programs.h"

typedef struct {
    const char *path, *slot;
    herd_rendezvous rendezvous;
    herd_train_options options;
    herd_schedule schedule;
} post;

static bool read_rendezvous(herd_ctx *cx, post *p) {
    p->rendezvous = herd_rendezvous_read(cx, p->path);
    const herd_msg *run = p->rendezvous.message;
    if (herd_error(cx))
        return false;
    herd_strings words = herd_msg_all(cx, run, "word");
    *HERD_PUSH(cx, words) = NULL;
    herd_train_options *opt = &p->options;
    if (!herd_train_options_parse(cx, (char **)words.v, opt))
        return false;
    opt->archives = herd_msg_int(run, "archives");
    opt->multitask = herd_msg_int(run, "multitask");
    opt->frames_per_eg = herd_msg_int(run, "frames");
    opt->first_jobs = herd_msg_int(run, "first-jobs");
    opt->last_jobs = herd_msg_int(run, "last-jobs");
    p->schedule = herd_schedule_new(cx, opt);
    return !herd_error(cx);
}

static herd_msg *introduction(herd_ctx *cx, const post *p) {
    char *host = herd_alloc(cx, HOST_NAME_MAX + 1, 1);
    gethostname(host, HOST_NAME_MAX);
    bool remote = herd_on_network(p->options.egs_dir);
    herd_msg *m = herd_msg_new(cx, "join");
    herd_msg_pass_on(m, p->rendezvous.message, "token");
    herd_msg_put(m, "slot", p->slot);
    herd_msg_put(m, "host", host);
    herd_msg_put_number(m, "remote", remote);
    for (int archive = 1; remote && archive <= p->options.archives; archive++)
        if (herd_cache_holds(herd_archive_path(cx, &p->options, herd_format(cx, "%d", archive))))
            herd_msg_put_number(m, "holds", archive);
    return m;
}

static _Noreturn void be_worker(herd_ctx *cx, const post *p, int socket, _Atomic long *heartbeat) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    herd_msg_write(introduction(cx, p), socket);
    herd_member *member = herd_member_new(socket, p->options.patience, heartbeat);
    herd_work(cx, &p->schedule, member, p->path);
    HERD_VLOG(HERD_LEVEL_ERROR, "%s", herd_error(cx));
    herd_member_quit(member, "failed", herd_error(cx));
}

static void wake(int number) {
    (void)number;
}

/* Waits for the child, and kills it if it freezes. */
static void watch(pid_t child, const _Atomic long *heartbeat, double patience) {
    herd_awake_clock clock = {herd_now(), 0};
    long count = -1;
    for (double heard = 0; waitpid(child, NULL, WNOHANG) == 0; usleep(200000)) {
        double now = herd_awake_now(&clock);
        if (*heartbeat != count)
            heard = now;
        count = *heartbeat;
        if (now - heard > patience)
            kill(child, SIGKILL);
    }
}

static void serve(herd_ctx *cx, const post *p) {
    _Atomic long *heartbeat =
        mmap(NULL, sizeof *heartbeat, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
    int lives = 0;
    for (int socket;
         heartbeat != MAP_FAILED && (socket = herd_rendezvous_connect(cx, &p->rendezvous)) >= 0;
         lives++) {
        pid_t child = fork();
        if (child == 0) {
            signal(SIGCHLD, SIG_DFL);
            be_worker(cx, p, socket, heartbeat);
        }
        close(socket);
        if (child < 0)
            break;
        watch(child, heartbeat, p->options.patience);
        if (access(p->path, F_OK) != 0)
            return;
    }
    if (!lives)
        herd_fail(cx,
                  "cannot reach herd train on port %d: %m. A firewall may be in the way, or it "
                  "may need --address",
                  herd_msg_int(p->rendezvous.message, "port"));
}

void herd_main_work(herd_ctx *cx, char **argv) {
    post p;
    const herd_opt opts[] = {
        HERD_ABOUT("A worker of herd train, which starts it."),
        HERD_ARG("meeting-file", &p.path, "where to find the run"),
        HERD_ARG("number", &p.slot, "of this worker"),
    };
    herd_take_path(cx);
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)) || !read_rendezvous(cx, &p))
        return;
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (p.options.share_gpus && visible && !*visible) /* The runner was asked for no card. */
        unsetenv("CUDA_VISIBLE_DEVICES");
    if (!p.options.share_gpus && herd_device_wants_gpu(cx, p.options.device_options) &&
        herd_cards_find(cx).n && !herd_cards_claim(cx, 1))
        herd_fail(cx, "other jobs hold every GPU of this PC");
    if (!herd_error(cx))
        serve(cx, &p);
}
