/* herd doctor: runs a probe on each PC through the runner, and judges what they measure. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/cluster_status.h"
#include "os/channel.h"
#include "steps/config/files.h"
#include "steps/doctor/estimate.h"
#include "steps/doctor/probe.h"
#include "steps/doctor/trial.h"
#include "steps/report/utilization.h"
#include "tools/programs.h"

/* A healthy 1 Gb link carries 117 MB/s, and a 100 Mb one 12. */
#define SLOW_LINK 25e6
#define SLOW_SHARE 15e6
#define LITTLE_ROOM 1e9

typedef enum { OK, NOTE, FAULT } verdict;

typedef struct {
    herd_ctx *cx;
    const char *runner, *herd, *use_gpu;
    const herd_train_options *options; /* NULL without a model to time. */
    herd_rendezvous rendezvous;
    int probes, faults;
    herd_timed_pcs timed;
    double model_bytes;
} doctor;

HERD_PRINTF(4, 5)
static void say(doctor *d, verdict v, const char *topic, const char *format, ...) {
    va_list args;
    va_start(args, format);
    printf("  %-6s%s: %s\n", (const char *[]){"ok", "note", "FAULT"}[v], topic,
           herd_vformat(d->cx, format, args));
    va_end(args);
    d->faults += v == FAULT;
}

static void fix(const char *text) {
    printf("        Fix: %s\n", text);
}

static void write_bulk(const doctor *d) {
    const char *path = herd_format(d->cx, "%s.bulk", d->rendezvous.path);
    uint32_t *noise = herd_alloc(d->cx, HERD_BULK_BYTES, 1);
    for (size_t i = 0; i < HERD_BULK_BYTES / sizeof *noise; i++)
        noise[i] = herd_hash(i);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || !herd_write_fully(fd, (char *)noise, HERD_BULK_BYTES) || close(fd) != 0)
        herd_fail(d->cx, "cannot write %s: %m. Is the disk full?", path);
    herd_release(noise);
}

/* Makes the late file for a probe that calls, and sends it bytes until it has had enough. */
static void answer_call(const doctor *d, const char *stem) {
    static const char zeros[1 << 16];
    int fd = accept4(d->rendezvous.listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return;
    herd_ctx *cx = herd_ctx_new(d->cx);
    herd_channel *channel = herd_channel_new(cx, fd, fd);
    if (herd_rendezvous_admits(&d->rendezvous, herd_channel_wait(cx, channel, 2))) {
        herd_put_file(cx, herd_format(cx, "%s.late", stem), "");
        double end = herd_now() + 2 * HERD_TRANSFER_SECONDS;
        for (size_t sent = 0; sent < HERD_BULK_BYTES && herd_now() < end;) {
            poll(&(struct pollfd){fd, POLLOUT, 0}, 1, 100);
            ssize_t count = send(fd, zeros, sizeof zeros, MSG_NOSIGNAL | MSG_DONTWAIT);
            sent += HERD_MAX(count, 0);
        }
    }
    herd_ctx_free(cx);
}

static const char *last_error_in(herd_ctx *cx, const char *path) {
    herd_strings lines = herd_split(cx, herd_read_text_file(cx, path), "\n");
    const char *found = "it ended without a word";
    HERD_EACH (line, lines)
        found = **line && **line != '#' ? *line : found;
    return found;
}

/* NULL, after naming the fault, if there is no result. */
static const herd_msg *probe(doctor *d, const herd_cluster_status_pc *pc, const char *task,
                             int gpus) {
    herd_ctx *cx = d->cx;
    const char *stem = herd_format(cx, "%s.%d", d->rendezvous.path, ++d->probes);
    const char *log = herd_format(cx, "%s.log", stem), *call = herd_format(cx, "%s.call", stem);
    pid_t pid = herd_shell_start(
        cx,
        herd_format(cx, "exec %s --rerun false --pc %s --gpu %d %s %s probe %s %d %s", d->runner,
                    herd_shell_quote(cx, pc->name), gpus, log, herd_shell_quote(cx, d->herd),
                    d->rendezvous.path, d->probes, task),
        call);
    while (pid && waitpid(pid, NULL, WNOHANG) == 0)
        if (poll(&(struct pollfd){d->rendezvous.listener, POLLIN, 0}, 1, 20) > 0)
            answer_call(d, stem);
    const char *result = herd_format(cx, "%s.result", stem);
    if (herd_exists(result))
        return herd_msg_load(cx, result);
    if (herd_exists(log) && strstr(herd_read_text_file(cx, log), "# Started at")) {
        say(d, FAULT, "Herd", "the probe failed: %s", last_error_in(cx, log));
        fix("every PC needs this version of Herd under the same path, as from the shared disk.");
    } else {
        say(d, FAULT, "unshared directory", "%s does not see what this PC writes here (%s)",
            pc->name, last_error_in(cx, call));
        fix("export this directory by NFS, and mount it on every PC under the same path.");
    }
    return NULL;
}

/* Returns whether the link is sound. */
static bool judge_link(doctor *d, double rate) {
    if (!rate) {
        say(d, FAULT, "link", "it cannot call this PC back on a TCP port, as workers must");
        fix("let the firewall pass TCP between the PCs, or give herd train this PC's --address.");
    } else if (rate < SLOW_LINK) {
        say(d, FAULT, "slow link", "%.1f MB/s, where 1 Gb Ethernet carries 117", rate / 1e6);
        fix("look at `ethtool` for the speed that was agreed, and try another cable or port.");
    } else {
        say(d, OK, "link", "%.0f MB/s", rate / 1e6);
    }
    return !rate || rate >= SLOW_LINK;
}

static void judge_share(doctor *d, const herd_msg *m, bool link_is_sound) {
    double rate = herd_msg_number(m, "share"), delay = herd_msg_number(m, "delay");
    if (rate < SLOW_SHARE && link_is_sound) {
        say(d, FAULT, "slow input", "the shared directory gives %.1f MB/s", rate / 1e6);
        fix("see what else loads the file server, and mount with rsize=1048576.");
    } else {
        say(d, OK, "shared directory", "%.0f MB/s", rate / 1e6);
    }
    if (delay > 0)
        say(d, NOTE, "delay",
            "new files show after %s%.0f s. Herd and its runner allow for that; the mount option "
            "lookupcache=positive ends it",
            delay >= HERD_LONGEST_DELAY ? "more than " : "", delay);
}

static void judge_disks(doctor *d, const herd_msg *m) {
    double share = herd_msg_number(m, "share-room"), cache = herd_msg_number(m, "cache-room");
    say(d,
        share < LITTLE_ROOM   ? FAULT
        : cache < LITTLE_ROOM ? NOTE
                              : OK,
        "disk room", "%.1f GB here, and %.1f GB for the cache of archives", share / 1e9,
        cache / 1e9);
    if (fmin(share, cache) < LITTLE_ROOM)
        fix("remove old examples and models; HERD_CACHE_DIR moves the cache to another disk.");
}

static void judge_path(doctor *d, const herd_msg *m) {
    const char *trainer = herd_msg_text(m, "trainer");
    if (herd_msg_int(m, "foreign")) {
        say(d, FAULT, "path.sh", "its nnet3-train is %s, and not this Herd's", trainer);
        fix("make `. FOLDER/herd.sh` the last line of path.sh, and leave HERD unset.");
    } else if (*trainer) {
        say(d, OK, "path.sh", "Herd's programs come first");
    }
}

static void judge_gpus(doctor *d, const herd_msg *m) {
    const char *failure = herd_msg_text(m, "failure"), *transport = herd_msg_text(m, "means");
    if (*failure) {
        say(d, FAULT, "GPUs", "%s", failure);
        fix("build Herd where nvcc is, and install a driver that is as new as that toolkit.");
        return;
    }
    say(d, OK, "GPUs", "CUDA starts on each, with driver %s", herd_msg_text(m, "driver"));
    if (herd_msg_int(m, "no-p2p"))
        say(d, NOTE, "P2P",
            "%d pairs of cards have none, which is usual for GeForce; Herd needs none",
            herd_msg_int(m, "no-p2p"));
    if (herd_msg_int(m, "ranks") < 2)
        return;
    bool fell_back = strncmp(transport, "NCCL", 4) != 0;
    say(d, fell_back ? FAULT : OK, "NCCL", "40 MB are averaged through %s in %.0f ms", transport,
        1e3 * herd_msg_number(m, "seconds"));
    if (fell_back)
        fix("install libnccl2. If it is there, NCCL_DEBUG=WARN shows why it fails.");
}

static void judge_trial(doctor *d, const herd_msg *m, herd_timed_pc pc) {
    if (*herd_msg_text(m, "failure")) {
        say(d, FAULT, "trial", "%s", herd_msg_text(m, "failure"));
        fix("give a model and examples that belong together; --exit-stage=0 makes both.");
        return;
    }
    pc.startup = herd_msg_number(m, "startup");
    pc.input = herd_msg_number(m, "input");
    pc.compute = herd_msg_number(m, "compute");
    say(d, OK, "trial", "a job takes %.2f s on %s", pc.compute, herd_msg_text(m, "device"));
    herd_strings rows = herd_msg_all(d->cx, m, "row");
    HERD_EACH (row, rows)
        printf("        %s\n", *row);
    printf("        The largest that fits is about %.0f (an estimate).\n",
           herd_msg_number(m, "largest"));
    if (pc.input > pc.compute) {
        say(d, FAULT, "slow input", "reading a job's examples takes %.2f s", pc.input);
        fix("give each GPU more cores, and keep the examples where Herd can cache them.");
    }
    d->model_bytes = herd_msg_number(m, "model");
    *HERD_PUSH(d->cx, d->timed) = pc;
}

static void examine(doctor *d, const herd_cluster_status_pc *pc) {
    printf("%s\n", pc->name);
    if (!pc->up) {
        say(d, FAULT, "login", "%s %s", pc->name, pc->problem);
        fix("`ssh` to it must work from here without a question; or take it off the list.");
        return;
    }
    int idle = 0, cards = strcmp(d->use_gpu, "no") ? pc->cards.n : 0;
    for (int i = 0; i < cards; i++)
        idle += !strcmp(pc->cards.v[i].state, "free");
    say(d, OK, pc->local ? "this PC" : "login",
        "Herd " HERD_VERSION ", %d cores, %.0f GB, %d GPUs%s", pc->cores, pc->memory / 1e9,
        pc->cards.n, pc->cards.n ? herd_format(d->cx, " (%s)", pc->cards.v->name) : "");
    const herd_msg *m = probe(d, pc, "setup", 0);
    if (!m)
        return;
    double link = pc->local ? 0 : herd_msg_number(m, "link");
    judge_share(d, m, pc->local || judge_link(d, link));
    judge_disks(d, m);
    judge_path(d, m);
    if (idle < cards)
        say(d, NOTE, "GPUs", "%d are busy, and are not checked", cards - idle);
    if (idle && (m = probe(d, pc, "gpus", idle)))
        judge_gpus(d, m);
    bool on_cpu = !cards && strcmp(d->use_gpu, "yes") != 0;
    if (d->options && (idle || on_cpu) && (m = probe(d, pc, "trial", idle > 0)))
        judge_trial(d, m, (herd_timed_pc){pc->name, on_cpu ? pc->cores : cards, .link = link});
}

static void compare_pcs(doctor *d) {
    double fastest = INFINITY;
    HERD_EACH (pc, d->timed)
        fastest = fmin(fastest, pc->compute);
    HERD_EACH (pc, d->timed)
        if (pc->compute > HERD_SLOW_WORKER * fastest)
            say(d, NOTE, "slow worker",
                "%s takes %.1f times as long as the fastest. herd train deals it fewer jobs, but "
                "Kaldi's drivers wait for it",
                pc->name, pc->compute / fastest);
}

static void remove_folder(void *folder) {
    herd_remove_folder(folder);
}

static void make_rounds(doctor *d, const char *machines, herd_strings words, bool share_gpus) {
    herd_ctx *cx = d->cx;
    const herd_cluster_status *cluster = herd_cluster_status_get(cx, machines);
    bool elsewhere = false;
    HERD_EACH (pc, cluster->pcs)
        elsewhere |= pc->listed && !pc->local;
    char *folder = herd_format(cx, ".herd-doctor.%d", getpid());
    herd_make_folder(cx, folder);
    herd_defer(cx, remove_folder, folder);
    d->runner =
        herd_format(cx, "%s run%s%s", herd_shell_quote(cx, d->herd), machines ? " --machines " : "",
                    machines ? herd_shell_quote(cx, machines) : "");
    d->rendezvous = herd_rendezvous_listen(cx, folder,
                                           !elsewhere   ? "127.0.0.1"
                                           : d->options ? d->options->address
                                                        : "");
    herd_msg_put_number(d->rendezvous.message, "share-gpus", share_gpus);
    HERD_EACH (word, words)
        herd_msg_put(d->rendezvous.message, "word", *word);
    herd_rendezvous_publish(cx, &d->rendezvous);
    write_bulk(d);
    HERD_EACH (pc, cluster->pcs)
        if (pc->listed && !herd_error(cx))
            examine(d, pc);
}

/* Whether the words are those of a run, and not the doctor's own. */
static bool describes_run(char **words) {
    bool found = *words && **words != '-';
    for (; *words; words++)
        found |= !strncmp(*words, "--egs.dir", strlen("--egs.dir"));
    return found;
}

void herd_main_doctor(herd_ctx *cx, char **argv) {
    doctor d = {cx, .herd = herd_take_path(cx), .use_gpu = "optional"};
    const char *machines = NULL;
    bool share_gpus = false;
    herd_train_options options;
    herd_strings words = {0};
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Checks the PCs of .queue/machines, or this one, from a recipe's folder. Given the\n"
            "words of herd train, it also times the model and estimates the run:\n\n"
            "  herd doctor chain FLAGS\n"
            "  herd doctor --trainer.input-model MODEL --egs.dir EGS [FLAGS]"),
        HERD_OPT("machines", &machines, "the list of PCs, as for herd run"),
        HERD_OPT("use-gpu", &d.use_gpu, "no leaves the GPUs out"),
        HERD_OPT("share-gpus", &share_gpus, "try NCCL even on one card"),
    };
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (describes_run(argv + 1)) {
        for (char **word = argv + 1; *word; word++)
            *HERD_PUSH(cx, words) = *word;
        if (!herd_trial_options(cx, words, &options))
            return;
        herd_schedule_new(cx, &options);
        herd_cmd_is_runner(cx, options.cmd, &machines);
        d.options = &options;
        d.use_gpu = options.device_options.use_gpu;
        share_gpus = options.share_gpus;
    } else if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts))) {
        return;
    }
    if (!herd_error(cx))
        make_rounds(&d, machines, words, share_gpus);
    if (herd_error(cx))
        return;
    compare_pcs(&d);
    if (d.timed.n)
        herd_print_estimates(cx, d.options, d.timed, d.model_bytes);
    else if (d.options && !d.faults)
        say(&d, FAULT, "trial", "no GPU is free to time the model on; --use-gpu=no uses the CPU");
    printf(d.faults ? "\nFaults: %d\n" : "\nNo faults\n", d.faults);
    herd_set_status(cx, d.faults > 0);
}
