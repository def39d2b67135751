/* A job in the broker, from the order to start it until it ends or its PC is lost. */
#include <string.h>

#include "cmd/broker/broker.h"
#include "cmd/protocol.h"
#include "cmd/request.h"

/* Seconds. */
#define HELD_RETRY_PERIOD 0.5
#define LONGEST_CACHING 60.0
enum {
    MAX_LOSSES = 3, /* The job itself may be what brings PCs down. */
    MAX_CHANGES = 64,
};

static void note_change(herd_broker *b, const char *folder) {
    herd_change *place = NULL, *oldest = b->changes.v;
    HERD_EACH (change, b->changes) {
        if (!strcmp(change->folder, folder))
            place = change;
        if (change->serial < oldest->serial)
            oldest = change;
    }
    if (!place)
        place = b->changes.n < MAX_CHANGES ? HERD_PUSH(b->cx, b->changes) : oldest;
    herd_release(place->folder);
    *place = (herd_change){herd_strdup(b->cx, folder), ++b->last_change, b->now};
}

static void describe_loss(const herd_broker *b, const herd_broker_job *job, herd_msg *order) {
    const herd_pending_job *pending = &job->pending;
    herd_msg_put(order, "rerun-of", pending->lost_on->name);
    /* One PC's kernel keeps its own writes in order. */
    herd_msg_put_number(order, "fence",
                        pending->losses > 1 || pending->lost_on != job->call_host->pc);
    herd_msg_put_number(order, "repeat", pending->repeat);
    herd_msg_put_number(order, "age", b->now - pending->lost_start);
    herd_msg_pass_on(order, job->call->request, "first");
    herd_msg_pass_on(order, job->call->request, "last");
}

static herd_msg *start_order(herd_broker *b, const herd_broker_job *job) {
    static const char *const from_caller[] = {"dir",   "log",  "command", "name", "threads",
                                              "umask", "nice", "uid",     "env"};
    const herd_pc *pc = job->call_host->pc;
    herd_msg *m = herd_msg_new(b->turn, "start");
    herd_msg_put_number(m, "id", job->id);
    herd_msg_put_number(m, "job", job->pending.number);
    herd_msg_put_number(m, "remote", !pc->local);
    herd_msg_put_number(m, "refresh", job->call->has_remote_pc);
    if (job->pending.lost_on)
        describe_loss(b, job, m);
    for (int i = 0; i < HERD_LEN(from_caller); i++)
        herd_msg_pass_on(m, job->call->request, from_caller[i]);
    HERD_EACH (change, b->changes)
        if (change->serial > pc->refreshed && b->now < change->at + LONGEST_CACHING)
            herd_msg_put(m, "folder", change->folder);
    return m;
}

void herd_job_start(herd_broker *b, herd_call *call, herd_call_host *call_host, herd_load load,
                    herd_slots slots) {
    herd_ctx *cx = herd_ctx_new(b->cx);
    herd_broker_job *job = HERD_NEW(cx, herd_broker_job, 1);
    *job = (herd_broker_job){.cx = cx,
                             .id = ++b->last_job,
                             .call = call,
                             .pending = call->waiting.v[--call->waiting.n],
                             .call_host = call_host,
                             .load = load,
                             .started = b->now,
                             .refreshes = b->last_change};
    *HERD_PUSH(b->cx, b->jobs) = job;
    call->running++;
    herd_load_add(&call_host->pc->load, load, 1);
    call_host->pc->last_job = job->id;
    herd_msg *order = start_order(b, job);
    HERD_EACH (slot, slots) {
        (*slot)->job = job;
        (*slot)->last_job = job->id;
        herd_msg_put(order, "card", (*slot)->card.id);
        herd_msg_put(order, "uuid", (*slot)->card.uuid);
    }
    herd_channel_send(call_host->pc->channel, order);
}

void herd_job_kill(herd_broker *b, const herd_broker_job *job) {
    if (job->dead_at)
        return;
    herd_msg *order = herd_msg_new(b->turn, "kill");
    herd_msg_put_number(order, "id", job->id);
    herd_channel_send(job->call_host->pc->channel, order);
}

/* Frees the cards, cores and memory of the job at `index`, and removes it from the list. */
static void remove_job(herd_broker *b, int index) {
    herd_broker_job *job = b->jobs.v[index];
    herd_pc *pc = job->call_host->pc;
    HERD_EACH (slot, pc->slots)
        if ((*slot)->job == job) {
            (*slot)->job = NULL;
            (*slot)->freed_at = b->now;
        }
    herd_load_add(&pc->load, job->load, -1);
    job->call->running--;
    job->call->active_at = b->now;
    memmove(b->jobs.v + index, b->jobs.v + index + 1, (--b->jobs.n - index) * sizeof *b->jobs.v);
    herd_ctx_free(job->cx);
}

static void queue_again(const herd_broker_job *job) {
    if (!job->call->cancelled)
        *HERD_PUSH(job->call->cx, job->call->waiting) = job->pending;
}

static herd_msg *outcome(herd_broker *b, const herd_broker_job *job, int status,
                         const char *problem) {
    herd_msg *m = herd_msg_new(b->turn, "ended");
    herd_msg_put_number(m, "job", job->pending.number);
    herd_msg_put(m, "pc", job->call_host->pc->name);
    herd_msg_put_number(m, "local", job->call_host->pc->local);
    herd_msg_put_number(m, "status", status);
    herd_msg_put(m, "problem", problem);
    return m;
}

static void handle_ended(herd_broker *b, herd_broker_job *job, const herd_msg *event) {
    herd_pc *pc = job->call_host->pc;
    if (job->call->has_remote_pc)
        pc->refreshed = HERD_MAX(pc->refreshed, job->refreshes);
    herd_strings folders = herd_msg_all(b->turn, event, "folder");
    HERD_EACH (folder, folders)
        note_change(b, *folder);
    herd_strings warnings = herd_msg_all(b->turn, event, "warning");
    HERD_EACH (warning, warnings)
        herd_call_warn(b, job->call, "%s", *warning);
    const herd_pc *lost = job->pending.lost_on;
    if (lost && !lost->local && herd_msg_int(event, "exposed") && !herd_msg_int(event, "status")) {
        job->provisional_at = b->now;
        return;
    }
    herd_msg *m = outcome(b, job, herd_msg_int(event, "status"), herd_msg_text(event, "problem"));
    herd_msg_pass_on(m, event, "logged");
    herd_channel_send(job->call->channel, m);
}

static void handle_unfit(herd_broker *b, const herd_broker_job *job, const herd_msg *event) {
    herd_call *call = job->call;
    queue_again(job);
    if (job->call_host->unfit)
        return;
    job->call_host->unfit = herd_strdup(call->cx, herd_msg_text(event, "problem"));
    if (call->call_hosts.n > 1)
        herd_call_warn_of(b, call, job->call_host->pc, job->call_host->unfit);
}

static void handle_held(herd_broker *b, const herd_broker_job *job, const herd_msg *event) {
    queue_again(job);
    HERD_EACH (slot, job->call_host->pc->slots)
        if (!strcmp((*slot)->card.id, herd_msg_text(event, "card")))
            (*slot)->held_until = b->now + HELD_RETRY_PERIOD;
}

void herd_job_handle_event(herd_broker *b, const herd_pc *pc, const herd_msg *event) {
    int id = herd_msg_int(event, "id");
    for (int i = 0; i < b->jobs.n; i++) {
        herd_broker_job *job = b->jobs.v[i];
        if (job->id != id || job->call_host->pc != pc)
            continue;
        if (herd_msg_is(event, "held"))
            handle_held(b, job, event);
        else if (herd_msg_is(event, "unfit"))
            handle_unfit(b, job, event);
        else
            handle_ended(b, job, event);
        if (!job->provisional_at)
            remove_job(b, i);
        return;
    }
}

static const char *log_of(herd_broker *b, const herd_broker_job *job) {
    const herd_msg *request = job->call->request;
    return herd_for_job(b->turn, herd_msg_text(request, "log"), herd_msg_text(request, "name"),
                        job->pending.number);
}

static void recover(herd_broker *b, herd_broker_job *job) {
    herd_call *call = job->call;
    const herd_pc *pc = job->call_host->pc;
    job->pending = (herd_pending_job){.number = job->pending.number,
                                      .losses = job->pending.losses + 1,
                                      .lost_on = pc,
                                      .lost_start = job->started,
                                      .lost_at = b->now};
    if (call->rerun && job->pending.losses < MAX_LOSSES) {
        if (!call->cancelled)
            herd_call_warn(b, call, "%s was lost; running %s again", pc->name, log_of(b, job));
        queue_again(job);
        return;
    }
    const char *problem = herd_format(
        b->turn, "%s; it may still write to the job's outputs, until it is restarted",
        call->rerun ? herd_format(b->turn, "the job has lost its PC %d times", MAX_LOSSES)
                    : "the PC was lost");
    herd_channel_send(call->channel, outcome(b, job, 1, problem));
}

/* A provisional success stands once a login that began after it has found the lost PC still away.
 * If that PC is back, it may have truncated an output before the output was protected, so the job
 * runs once more. Returns whether either has happened. */
static bool settle(herd_broker *b, herd_broker_job *job) {
    const herd_pc *lost = job->pending.lost_on;
    if (job->call->cancelled)
        return true;
    if (lost->state == HERD_PC_UP || lost->refused || lost->heard_at > job->pending.lost_at) {
        herd_call_warn(b, job->call, "%s came back while %s ran again; running it once more",
                       lost->name, log_of(b, job));
        job->pending.repeat = true;
        queue_again(job);
        return true;
    }
    if (lost->state != HERD_PC_DOWN || lost->tried_at < job->provisional_at)
        return false;
    herd_channel_send(job->call->channel, outcome(b, job, 0, ""));
    return true;
}

void herd_jobs_recover(herd_broker *b) {
    for (int i = b->jobs.n - 1; i >= 0; i--) {
        herd_broker_job *job = b->jobs.v[i];
        if (job->provisional_at) {
            if (settle(b, job))
                remove_job(b, i);
        } else if (job->dead_at && b->now > job->dead_at) {
            recover(b, job);
            remove_job(b, i);
        }
    }
}
