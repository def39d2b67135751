#include "steps/doctor/probe.h"

#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "distributed/local.h"
#include "io/cache_dir.h"
#include "ops/cpu/blas.h"
#include "os/channel.h"
#include "os/file.h"
#include "os/gpu_lock.h"
#include "os/process.h"
#include "steps/config/shell_utils.h"
#include "steps/doctor/card_check.h"
#include "steps/doctor/trial.h"

/* What a command prints, whether or not it succeeds. */
static char *output_of(herd_ctx *cx, const char *command) {
    return herd_trim(herd_output_of(cx, command, NULL));
}

/* Reads and closes fd, giving up after `seconds`. Returns bytes a second. */
static double rate_of(herd_ctx *cx, int fd, double seconds) {
    enum { PIECE = 256 << 10 };
    char *piece = herd_alloc(cx, PIECE, 1);
    double bytes = 0, began = herd_now();
    for (ssize_t got; herd_now() - began < seconds && (got = read(fd, piece, PIECE)) > 0;)
        bytes += (double)got;
    close(fd);
    return bytes / (herd_now() - began);
}

/* Looks for the late file before the doctor makes it, so that the file system caches its absence
 * as it would for a job. The delay is the time until the file shows. */
static void time_link_and_delay(const herd_rendezvous *rendezvous, const char *late,
                                herd_msg *result) {
    herd_ctx *cx = result->cx;
    bool early = access(late, F_OK) == 0;
    int fd = herd_rendezvous_connect(cx, rendezvous);
    if (fd < 0 || early)
        return;
    herd_msg *greeting = herd_msg_new(cx, "probe");
    herd_msg_pass_on(greeting, rendezvous->message, "token");
    herd_msg_write(greeting, fd);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){5, 0}, sizeof(struct timeval));
    double began = herd_now();
    herd_msg_put_number(result, "link", rate_of(cx, fd, HERD_TRANSFER_SECONDS));
    bool seen = access(late, F_OK) == 0, at_once = seen;
    for (; !seen && herd_now() - began < HERD_LONGEST_DELAY; seen = access(late, F_OK) == 0)
        usleep(50000);
    herd_msg_put_number(result, "delay", at_once ? 0 : herd_now() - began);
}

/* The free bytes in the folder or, if it does not exist, in the nearest one above it. */
static double room_in(herd_ctx *cx, const char *folder) {
    struct statvfs disk = {0};
    for (char *at = herd_strdup(cx, folder); statvfs(at, &disk) != 0 && strlen(at) > 1;)
        at = dirname(at);
    return (double)disk.f_bavail * (double)disk.f_frsize;
}

static void look_at_path(herd_msg *result) {
    herd_ctx *cx = result->cx;
    if (!herd_exists("path.sh"))
        return;
    const char *found = output_of(cx, ". ./path.sh >/dev/null 2>&1; command -v nnet3-train");
    struct stat trainer, own;
    herd_msg_put(result, "trainer", *found ? found : "none");
    herd_msg_put_number(result, "foreign",
                        stat(found, &trainer) != 0 || stat("/proc/self/exe", &own) != 0 ||
                            trainer.st_ino != own.st_ino);
}

static void measure_setup(const herd_rendezvous *rendezvous, const char *stem, herd_msg *result) {
    herd_ctx *cx = result->cx;
    time_link_and_delay(rendezvous, herd_format(cx, "%s.late", stem), result);
    int bulk = herd_open_to_read(herd_format(cx, "%s.bulk", rendezvous->path));
    herd_msg_put_number(result, "share", rate_of(cx, bulk, HERD_TRANSFER_SECONDS));
    herd_msg_put_number(result, "share-room", room_in(cx, rendezvous->path));
    herd_msg_put_number(result, "cache-room", room_in(cx, herd_cache_dir_path(cx)));
    look_at_path(result);
    herd_ctx *attempt = herd_ctx_apart(cx);
    if (!herd_blas_load(attempt))
        herd_msg_put(result, "blas", herd_error(attempt));
}

/* nvidia-smi's matrix has a row for each card, with X for itself and OK for each that it can read.
 */
static int pairs_without_p2p(herd_ctx *cx) {
    herd_strings lines = herd_split(cx, output_of(cx, "nvidia-smi topo -p2p r 2>/dev/null"), "\n");
    int count = 0;
    HERD_EACH (line, lines) {
        herd_strings cells = herd_split(cx, herd_trim((char *)*line), "\t ");
        for (int i = 1; i < cells.n && !strncmp(cells.v[0], "GPU", 3); i++)
            count +=
                *cells.v[i] && !strstr("X OK", cells.v[i]) && strncmp(cells.v[i], "GPU", 3) != 0;
    }
    return count / 2;
}

/* Returns the granted cards that can train. */
static herd_strings check_cards(int count, const herd_process_hooks *process, herd_msg *result) {
    herd_ctx *cx = result->cx;
    herd_strings cards = herd_cards_claim(cx, count), sound = {0};
    HERD_EACH (card, cards) {
        const char *problem = herd_check_card(cx, *card, process);
        herd_msg_put(result, "card", *card);
        herd_msg_put(result, "problem", problem ? problem : "");
        if (!problem)
            *HERD_PUSH(cx, sound) = *card;
    }
    return sound;
}

static void measure_gpus(const herd_rendezvous *rendezvous, int cards,
                         const herd_process_hooks *process, herd_msg *result) {
    enum { PATIENCE = 20, MODEL_BYTES = 40 << 20 };
    herd_ctx *cx = result->cx;
    bool share = herd_msg_int(rendezvous->message, "share-gpus");
    herd_strings sound = check_cards(cards, process, result);
    if (!sound.n)
        return;
    herd_msg_put(
        result, "driver",
        output_of(cx, "nvidia-smi --id=0 --query-gpu=driver_version --format=csv,noheader"));
    herd_msg_put_number(result, "no-p2p", pairs_without_p2p(cx));
    herd_local_group group = {.size = HERD_MAX(sound.n, 1 + share),
                              .cards = sound,
                              .gpus = true,
                              .share_gpus = share,
                              .transport = HERD_BY_AUTO,
                              .patience = PATIENCE,
                              .process = process};
    if (group.size < 2)
        return;
    herd_local_trial trial = herd_local_try(cx, group, MODEL_BYTES);
    herd_msg_put_number(result, "ranks", group.size);
    herd_msg_put(result, "transport", trial.transport);
    herd_msg_put_number(result, "seconds", trial.seconds);
}

void herd_run_probe(herd_ctx *cx, const char *path, const char *number, const char *task,
                    const herd_process_hooks *process) {
    herd_rendezvous rendezvous = herd_rendezvous_read(cx, path);
    const char *stem = herd_format(cx, "%s.%s", path, number), *granted = getenv(HERD_GRANTED_GPUS);
    herd_ctx *attempt = herd_ctx_apart(cx);
    herd_msg *result = herd_msg_new(attempt, task);
    int cards = 1;
    if (herd_error(cx))
        return;
    if (granted)
        herd_parse_int(granted, &cards);
    if (!strcmp(task, "setup"))
        measure_setup(&rendezvous, stem, result);
    else if (!strcmp(task, "gpus"))
        measure_gpus(&rendezvous, cards, process, result);
    else
        herd_run_trial(attempt, herd_msg_all(cx, rendezvous.message, "word"), result);
    if (herd_error(attempt))
        herd_msg_put(result, "failure", herd_error(attempt));
    herd_msg_save(cx, result, herd_format(cx, "%s.result", stem));
}
