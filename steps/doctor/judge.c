#include "steps/doctor/judge.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "steps/doctor/probe.h"
#include "steps/report/utilization.h"

/* In bytes a second. A healthy 1 Gb link carries 117 MB/s, and a 100 Mb one 12. */
#define SLOW_LINK 25e6
#define SLOW_SHARE 15e6
/* In bytes. */
#define LITTLE_ROOM 1e9

/* Returns false if the link is slow, which would also explain a slow shared folder. */
static bool judge_link(herd_findings *f, double rate) {
    if (!rate) {
        herd_finding(f, HERD_FAULT, "link",
                     "it cannot call this PC back on a TCP port, as workers must");
        herd_suggest_fix(
            "let the firewall pass TCP between the PCs, or the range that --ports gives; or give "
            "herd train this PC's --address.");
    } else if (rate < SLOW_LINK) {
        herd_finding(f, HERD_FAULT, "slow link", "%.1f MB/s, where 1 Gb Ethernet carries 117",
                     rate / 1e6);
        herd_suggest_fix(
            "look at `ethtool` for the speed that was agreed, and try another cable or port.");
    } else {
        herd_finding(f, HERD_OK, "link", "%.0f MB/s", rate / 1e6);
    }
    return !rate || rate >= SLOW_LINK;
}

static void judge_share(herd_findings *f, const herd_msg *m, bool link_is_sound) {
    double rate = herd_msg_number(m, "share"), delay = herd_msg_number(m, "delay");
    if (rate < SLOW_SHARE && link_is_sound) {
        herd_finding(f, HERD_FAULT, "slow input", "the shared directory gives %.1f MB/s",
                     rate / 1e6);
        herd_suggest_fix("see what else loads the file server, and mount with rsize=1048576.");
    } else {
        herd_finding(f, HERD_OK, "shared directory", "%.0f MB/s", rate / 1e6);
    }
    if (delay > 0)
        herd_finding(
            f, HERD_NOTE, "delay",
            "new files show after %s%.0f s. Herd and its runner allow for that; the mount option "
            "lookupcache=positive ends it",
            delay >= HERD_LONGEST_DELAY ? "more than " : "", delay);
}

static void judge_disks(herd_findings *f, const herd_msg *m) {
    double share = herd_msg_number(m, "share-room"), cache = herd_msg_number(m, "cache-room");
    herd_finding(f,
                 share < LITTLE_ROOM   ? HERD_FAULT
                 : cache < LITTLE_ROOM ? HERD_NOTE
                                       : HERD_OK,
                 "disk room", "%.1f GB here, and %.1f GB for the cache of archives", share / 1e9,
                 cache / 1e9);
    if (fmin(share, cache) < LITTLE_ROOM)
        herd_suggest_fix(
            "remove old examples and models; HERD_CACHE_DIR moves the cache to another disk.");
}

static void judge_path(herd_findings *f, const herd_msg *m) {
    const char *trainer = herd_msg_text(m, "trainer");
    if (herd_msg_int(m, "foreign")) {
        herd_finding(f, HERD_FAULT, "path.sh", "its nnet3-train is %s, and not this Herd's",
                     trainer);
        herd_suggest_fix("run `herd init`, which ends path.sh with herd.sh, and leave HERD unset.");
    } else if (*trainer) {
        herd_finding(f, HERD_OK, "path.sh", "Herd's programs come first");
    }
}

static void judge_build(herd_findings *f, const herd_msg *m) {
    if (*herd_msg_text(m, "blas")) {
        herd_finding(f, HERD_FAULT, "build", "%s", herd_msg_text(m, "blas"));
        herd_suggest_fix("run `sudo apt-get install libopenblas0` on that PC.");
    } else {
        herd_finding(f, HERD_OK, "build", "it runs there, and finds OpenBLAS");
    }
}

void herd_judge_setup(herd_findings *f, const herd_msg *m, bool local) {
    judge_share(f, m, local || judge_link(f, herd_msg_number(m, "link")));
    judge_build(f, m);
    judge_disks(f, m);
    judge_path(f, m);
}

static bool is_listed(const herd_cluster_status_pc *pc, const char *id) {
    HERD_EACH (card, pc->cards)
        if (!strcmp(card->id, id) && *card->uuid)
            return true;
    return false;
}

/* Returns how many cards can train. */
static int judge_cards(herd_findings *f, const herd_msg *m, const herd_cluster_status_pc *pc) {
    herd_strings ids = herd_msg_all(f->cx, m, "card"), problems = herd_msg_all(f->cx, m, "problem");
    int sound = 0;
    for (int i = 0; i < HERD_MIN(ids.n, problems.n); i++) {
        const char *topic = herd_format(f->cx, "GPU %s", ids.v[i]);
        if (!*problems.v[i]) {
            sound++;
        } else if (is_listed(pc, ids.v[i])) {
            herd_finding(f, HERD_FAULT, topic, "%s", problems.v[i]);
            herd_suggest_fix(
                "build Herd where nvcc is, with a driver that is as new as that toolkit; "
                "or leave this card out of gpus= in the machines file.");
        } else {
            herd_finding(
                f, HERD_FAULT, topic,
                "gpus= in the machines file names it, but nvidia-smi on %s lists no such card (%s)",
                pc->name, problems.v[i]);
            herd_suggest_fix(
                "give gpus= the numbers that `nvidia-smi -L` prints there, or remove it.");
        }
    }
    return sound;
}

void herd_judge_gpus(herd_findings *f, const herd_msg *m, const herd_cluster_status_pc *pc) {
    const char *failure = herd_msg_text(m, "failure"), *transport = herd_msg_text(m, "transport");
    int sound = judge_cards(f, m, pc);
    if (sound)
        herd_finding(f, HERD_OK, "GPUs", "a small network trains on %d, with driver %s", sound,
                     herd_msg_text(m, "driver"));
    if (*failure) {
        herd_finding(f, HERD_FAULT, "NCCL", "%s", failure);
        herd_suggest_fix("NCCL_DEBUG=WARN shows more; --averaging files does without NCCL.");
        return;
    }
    if (herd_msg_int(m, "no-p2p"))
        herd_finding(f, HERD_NOTE, "P2P",
                     "%d pairs of cards have none, which is usual for GeForce; Herd needs none",
                     herd_msg_int(m, "no-p2p"));
    if (herd_msg_int(m, "ranks") < 2)
        return;
    bool fell_back = strncmp(transport, "NCCL", 4) != 0;
    herd_finding(f, fell_back ? HERD_FAULT : HERD_OK, "NCCL",
                 "40 MB are averaged through %s in %.0f ms", transport,
                 1e3 * herd_msg_number(m, "seconds"));
    if (fell_back)
        herd_suggest_fix("install libnccl2. If it is there, NCCL_DEBUG=WARN shows why it fails.");
}

bool herd_judge_trial(herd_findings *f, const herd_msg *m, herd_timed_pc *pc) {
    if (*herd_msg_text(m, "failure")) {
        herd_finding(f, HERD_FAULT, "trial", "%s", herd_msg_text(m, "failure"));
        herd_suggest_fix(
            "give a model and examples that belong together; --exit-stage=0 makes both.");
        return false;
    }
    pc->startup = herd_msg_number(m, "startup");
    pc->input = herd_msg_number(m, "input");
    pc->compute = herd_msg_number(m, "compute");
    herd_finding(f, HERD_OK, "trial", "a job takes %.2f s on %s", pc->compute,
                 herd_msg_text(m, "device"));
    herd_strings rows = herd_msg_all(f->cx, m, "row");
    HERD_EACH (row, rows)
        printf("        %s\n", *row);
    printf("        The largest that fits is about %.0f (an estimate).\n",
           herd_msg_number(m, "largest"));
    if (pc->input > pc->compute) {
        herd_finding(f, HERD_FAULT, "slow input", "reading a job's examples takes %.2f s",
                     pc->input);
        herd_suggest_fix(
            "give each GPU more cores, and keep the examples where Herd can cache them.");
    }
    return true;
}

void herd_judge_speeds(herd_findings *f, herd_timed_pcs pcs) {
    double fastest = INFINITY;
    HERD_EACH (pc, pcs)
        fastest = fmin(fastest, pc->compute);
    HERD_EACH (pc, pcs)
        if (pc->compute > HERD_SLOW_WORKER * fastest)
            herd_finding(
                f, HERD_NOTE, "slow worker",
                "%s takes %.1f times as long as the fastest. herd train gives it fewer jobs, but "
                "Kaldi's drivers wait for it",
                pc->name, pc->compute / fastest);
}
