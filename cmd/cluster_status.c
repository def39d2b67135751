#include "cmd/cluster_status.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wordexp.h>

#include "cmd/client.h"

static herd_cluster_status_pc read_pc(const herd_msg *m) {
    return (herd_cluster_status_pc){
        .name = herd_msg_text(m, "name"),
        .listed = herd_msg_int(m, "listed"),
        .local = herd_msg_int(m, "local"),
        .up = herd_msg_int(m, "up"),
        .others_wait = herd_msg_int(m, "others-wait"),
        .problem = herd_msg_text(m, "problem"),
        .cores = herd_msg_int(m, "cores"),
        .cores_used = herd_msg_int(m, "cores-used"),
        .memory = herd_msg_number(m, "memory"),
        .memory_used = herd_msg_number(m, "memory-used"),
    };
}

static herd_cluster_status_card read_card(const herd_msg *m) {
    return (herd_cluster_status_card){herd_msg_text(m, "id"), herd_msg_text(m, "uuid"),
                                      herd_msg_text(m, "name"), herd_msg_number(m, "memory"),
                                      herd_msg_text(m, "state")};
}

static herd_cluster_status_job read_job(const herd_msg *m) {
    return (herd_cluster_status_job){
        .dir = herd_msg_text(m, "dir"),
        .log = herd_msg_text(m, "log"),
        .gpus = herd_msg_int(m, "gpus"),
        .threads = herd_msg_int(m, "threads"),
        .memory = herd_msg_number(m, "memory"),
        .seconds = herd_msg_number(m, "seconds"),
        .pc = herd_msg_text(m, "pc"),
        .cards = herd_msg_all(m->cx, m, "card"),
        .count = herd_msg_int(m, "count"),
        .waits_for = herd_msg_text(m, "waits-for"),
        .waits_for_room = herd_msg_int(m, "waits-for-room"),
    };
}

static void add_totals(herd_cluster_status *s) {
    HERD_EACH (pc, s->pcs)
        if (pc->listed && pc->up) {
            s->pcs_up++;
            s->gpus += pc->cards.n;
            s->cores += pc->cores;
        }
}

/* Returns whether the message was the last. */
static bool take_row(herd_ctx *cx, const herd_channel *channel, const herd_msg *m,
                     herd_cluster_status *s) {
    if (m ? herd_msg_is(m, "stopped") : channel->closed)
        herd_fail(cx, "the runner's broker has stopped");
    else if (!m)
        return false;
    else if (herd_msg_is(m, "finished"))
        add_totals(s);
    else if (herd_msg_is(m, "pc"))
        *HERD_PUSH(cx, s->pcs) = read_pc(m);
    else if (herd_msg_is(m, "card") && s->pcs.n)
        *HERD_PUSH(cx, s->pcs.v[s->pcs.n - 1].cards) = read_card(m);
    else if (herd_msg_is(m, "running"))
        *HERD_PUSH(cx, s->running) = read_job(m);
    else if (herd_msg_is(m, "waiting"))
        *HERD_PUSH(cx, s->waiting) = read_job(m);
    return !m || herd_error(cx) || herd_msg_is(m, "finished");
}

herd_cluster_status *herd_cluster_status_get(herd_ctx *cx, const char *machines) {
    herd_cluster_status *s = HERD_NEW(cx, herd_cluster_status, 1);
    herd_ctx *connection = herd_ctx_new(cx); /* The broker stays for as long as this is open. */
    herd_msg *request = herd_client_request(connection, "survey", machines);
    herd_channel *channel = herd_client_send(connection, request, true);
    while (!herd_error(cx) && !take_row(cx, channel, herd_channel_wait(cx, channel, 3600), s))
        continue;
    herd_ctx_free(connection);
    return s;
}

herd_channel *herd_cluster_status_ask(herd_ctx *cx, const char *machines) {
    return herd_client_send(cx, herd_client_request(cx, "survey", machines), false);
}

bool herd_cluster_status_collect(herd_ctx *cx, herd_channel *channel, herd_cluster_status *s) {
    herd_channel_pump(channel);
    for (;;) {
        const herd_msg *m = herd_channel_next(cx, channel);
        bool last = take_row(cx, channel, m, s);
        if (last || !m)
            return last;
    }
}

static const char *last_part(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Kaldi has an ssh.pl too, so this looks at what the shell would run. */
static bool leads_to_herd(herd_ctx *cx, const char *program) {
    const char *path = getenv("PATH");
    herd_strings folders = herd_split(cx, strchr(program, '/') || !path ? "" : path, ":");
    HERD_EACH (folder, folders) {
        const char *file = herd_format(cx, "%s%s%s", *folder, **folder ? "/" : "", program);
        char real[PATH_MAX];
        if (access(file, X_OK) == 0 && realpath(file, real))
            return !strcmp(last_part(real), "herd");
    }
    return false;
}

bool herd_cmd_is_runner(herd_ctx *cx, const char *cmd, const char **machines) {
    wordexp_t words;
    *machines = NULL;
    if (wordexp(cmd, &words, WRDE_NOCMD) != 0)
        return false;
    bool found = false;
    for (char **word = words.we_wordv; *word; word++)
        if (!found) /* A wrapper such as retry.pl may come first. */
            found = !strcmp(last_part(*word), "herd")
                        ? word[1] && !strcmp(word[1], "run")
                        : !strcmp(last_part(*word), "ssh.pl") && leads_to_herd(cx, *word);
        else if (!strcmp(*word, "--machines") && word[1])
            *machines = herd_strdup(cx, word[1]);
        else if (!strncmp(*word, "--machines=", 11))
            *machines = herd_strdup(cx, *word + 11);
    wordfree(&words);
    return found;
}
