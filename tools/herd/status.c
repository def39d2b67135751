/* herd status and herd stop. */
#include <stdio.h>
#include <string.h>

#include "base/json.h"
#include "base/options.h"
#include "cmd/client.h"
#include "cmd/cluster_status.h"
#include "cmd/machines.h"
#include "tools/programs.h"

/* These two echo no command line, unlike the programs whose output goes to logs. */
static bool parse(herd_ctx *cx, char **argv, const herd_opt *opts, int count) {
    herd_strings words = {0};
    *HERD_PUSH(cx, words) = *argv++;
    *HERD_PUSH(cx, words) = "--print-args=false";
    do
        *HERD_PUSH(cx, words) = *argv;
    while (*argv++);
    return herd_parse_args(cx, (char **)words.v, opts, count);
}

static const char *listed(herd_ctx *cx, herd_strings words) {
    herd_text text = herd_text_new(cx);
    HERD_EACH (word, words)
        herd_text_printf(&text, "%s%s", text.n ? "," : "", *word);
    return text.n ? text.v : "-";
}

static const char *duration(herd_ctx *cx, double seconds) {
    long whole = (long)seconds;
    return herd_format(cx, "%ld:%02ld:%02ld", whole / 3600, whole / 60 % 60, whole % 60);
}

static const char *full_log(herd_ctx *cx, const herd_cluster_status_job *job) {
    return *job->log == '/' ? job->log : herd_format(cx, "%s/%s", job->dir, job->log);
}

static void print_pc(herd_ctx *cx, const herd_cluster_status_pc *pc, int width) {
    if (!pc->up) {
        printf("%-*s  down   %s\n", width, pc->name, pc->problem);
        return;
    }
    printf("%-*s  up     %d of %d cores, %s of %s in use\n", width, pc->name, pc->cores_used,
           pc->cores, herd_show_memory(cx, pc->memory_used), herd_show_memory(cx, pc->memory));
    HERD_EACH (card, pc->cards)
        printf("%-*s  GPU %-2s %-8s%s\n", width, "", card->id, card->state,
               *card->name
                   ? herd_format(cx, "%s, %s", card->name, herd_show_memory(cx, card->memory))
                   : "(declared)");
}

static void print_text(herd_ctx *cx, const herd_cluster_status *s) {
    int width = 0, waiting = 0;
    HERD_EACH (pc, s->pcs)
        width = HERD_MAX(width, (int)strlen(pc->name));
    HERD_EACH (pc, s->pcs)
        print_pc(cx, pc, width);
    HERD_EACH (job, s->waiting)
        waiting += job->count;
    printf("\n%d running, %d waiting\n", s->running.n, waiting);
    HERD_EACH (job, s->running)
        printf("running %s  %-*s  GPU %-4s %s\n", duration(cx, job->seconds), width, job->pc,
               listed(cx, job->cards), full_log(cx, job));
    HERD_EACH (job, s->waiting)
        printf("waiting %s  %s%s (--gpu %d --num-threads %d --mem %s)%s%s\n",
               duration(cx, job->seconds), full_log(cx, job),
               job->count > 1 ? herd_format(cx, " and %d more", job->count - 1) : "", job->gpus,
               job->threads, herd_show_memory(cx, job->memory), *job->waits_for ? " for " : "",
               job->waits_for);
}

static void print_json_pc(herd_ctx *cx, const herd_cluster_status_pc *pc) {
    printf("{\"name\": %s, \"up\": %s, \"local\": %s, \"problem\": %s, \"cores\": %d, "
           "\"cores_used\": %d, \"memory\": %.0f, \"memory_used\": %.0f, \"gpus\": [",
           herd_json_string(cx, pc->name), pc->up ? "true" : "false", pc->local ? "true" : "false",
           pc->up ? "null" : herd_json_string(cx, pc->problem), pc->cores, pc->cores_used,
           pc->memory, pc->memory_used);
    HERD_EACH (card, pc->cards)
        printf("%s{\"id\": %s, \"uuid\": %s, \"name\": %s, \"memory\": %.0f, \"state\": %s}",
               card == pc->cards.v ? "" : ", ", herd_json_string(cx, card->id),
               herd_json_string(cx, card->uuid), herd_json_string(cx, card->name), card->memory,
               herd_json_string(cx, card->state));
    printf("]}");
}

static void print_json_jobs(herd_ctx *cx, const char *key, const herd_cluster_status_job *jobs,
                            int count) {
    printf(",\n \"%s\": [", key);
    for (int i = 0; i < count; i++) {
        const herd_cluster_status_job *job = &jobs[i];
        printf("%s\n  {\"log\": %s, \"seconds\": %.1f, \"num_gpus\": %d, \"num_threads\": %d, "
               "\"memory\": %.0f, ",
               i ? "," : "", herd_json_string(cx, full_log(cx, job)), job->seconds, job->gpus,
               job->threads, job->memory);
        if (job->count) {
            printf("\"count\": %d, \"waits_for\": %s}", job->count,
                   herd_json_string(cx, job->waits_for));
            continue;
        }
        printf("\"pc\": %s, \"gpus\": [", herd_json_string(cx, job->pc));
        HERD_EACH (card, job->cards)
            printf("%s%s", card == job->cards.v ? "" : ", ", herd_json_string(cx, *card));
        printf("]}");
    }
    printf("]");
}

static void print_json(herd_ctx *cx, const herd_cluster_status *s) {
    printf("{\"version\": 1,\n \"pcs\": [");
    HERD_EACH (pc, s->pcs) {
        printf("%s\n  ", pc == s->pcs.v ? "" : ",");
        print_json_pc(cx, pc);
    }
    printf("]");
    print_json_jobs(cx, "running", s->running.v, s->running.n);
    print_json_jobs(cx, "waiting", s->waiting.v, s->waiting.n);
    printf("}\n");
}

void herd_main_status(herd_ctx *cx, char **argv) {
    bool as_json = false;
    const char *machines = NULL;
    const herd_opt opts[] = {
        HERD_ABOUT("Shows the runner's PCs and GPUs, and your running and waiting jobs."),
        HERD_OPT("json", &as_json, "print JSON"),
        HERD_OPT("machines", &machines, "the list of PCs, if not the one that herd run finds"),
    };
    if (!parse(cx, argv, opts, HERD_LEN(opts)))
        return;
    const herd_cluster_status *s = herd_cluster_status_get(cx, machines);
    if (!herd_error(cx))
        (as_json ? print_json : print_text)(cx, s);
}

void herd_main_stop(herd_ctx *cx, char **argv) {
    const herd_opt opts[] = {
        HERD_ABOUT("Ends all the jobs that you started with herd run on this PC, and the broker."),
    };
    if (!parse(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_channel *channel = herd_client_send(cx, herd_msg_new(cx, "stop"), false);
    while (channel && !channel->closed)
        herd_channel_wait(cx, channel, 3600);
}
