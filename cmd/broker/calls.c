/* The broker's callers: reading their requests, refusing those that no PC can meet, and answering.
 */
#include <string.h>
#include <strings.h>

#include "cmd/broker/broker.h"
#include "cmd/protocol.h"
#include "cmd/request.h"

/* Seconds. */
#define LOGIN_WAIT 2.0
#define RETRY_PERIOD 2.0
#define REFUSED_RETRY_PERIOD 60.0 /* Frequent failed logins get a PC banned. */

void herd_call_accept(herd_broker *b, int fd) {
    herd_ctx *cx = herd_ctx_new(b->cx);
    herd_call *call = HERD_NEW(cx, herd_call, 1);
    *call = (herd_call){.cx = cx, .channel = herd_channel_new(cx, fd, fd)};
    *HERD_PUSH(b->cx, b->calls) = call;
}

static void reply(herd_broker *b, herd_call *call, const char *type, const char *text) {
    herd_msg *m = herd_msg_new(b->turn, type);
    herd_msg_put(m, "text", text);
    herd_channel_send(call->channel, m);
}

void herd_call_warn(herd_broker *b, herd_call *call, const char *format, ...) {
    va_list args;
    va_start(args, format);
    reply(b, call, "warning", herd_vformat(b->turn, format, args));
    va_end(args);
}

void herd_call_warn_of(herd_broker *b, herd_call *call, herd_pc *pc, const char *problem) {
    if (herd_pc_has_warned(pc, call->group))
        return;
    *HERD_PUSH(pc->cx, pc->warned) = call->group;
    herd_call_warn(b, call, "going on without %s, which %s", pc->name, problem);
}

void herd_call_cancel(herd_broker *b, herd_call *call) {
    if (call->cancelled)
        return;
    call->cancelled = true;
    call->waiting.n = 0;
    HERD_EACH (job, b->jobs)
        if ((*job)->call == call)
            herd_job_kill(b, *job);
}

static void refuse(herd_broker *b, herd_call *call, const char *reason) {
    call->waiting.n = 0;
    reply(b, call, "refused", reason);
}

static void free_ctx(void *cx) {
    herd_ctx_free(cx);
}

static void add_call_host(herd_broker *b, herd_call *call, const herd_host_spec *line) {
    const char *only = herd_msg_text(call->request, "pc");
    herd_pc *pc = herd_pc_find(b, line);
    call->has_remote_pc |= !pc->local;
    if (*only && strcasecmp(only, line->address) && strcasecmp(only, pc->name))
        return;
    HERD_EACH (call_host, call->call_hosts)
        if (call_host->pc == pc)
            return;
    herd_call_host *call_host = HERD_PUSH(call->cx, call->call_hosts);
    *call_host = (herd_call_host){.pc = pc, .line = line};
    /* A new script's call tries a PC that is down at once, since the user may have mended it. */
    if (pc->state == HERD_PC_DOWN && !herd_pc_has_warned(pc, call->group)) {
        herd_pc_connect(b, call, call_host);
        pc->awaited_until = b->now + LOGIN_WAIT;
    }
}

static void add_call_hosts(herd_broker *b, herd_call *call) {
    herd_ctx *parsing = herd_ctx_new(NULL); /* A bad file must not fail the broker. */
    herd_defer(call->cx, free_ctx, parsing);
    herd_host_specs lines = herd_machines_parse(parsing, herd_msg_text(call->request, "machines"));
    HERD_EACH (line, lines)
        add_call_host(b, call, line);
}

static void take_jobs(herd_broker *b, herd_call *call) {
    const herd_msg *m = call->request;
    call->gpus = HERD_MAX(herd_msg_int(m, "gpus"), 0);
    call->threads = HERD_MAX(herd_msg_int(m, "threads"), 1);
    call->memory = HERD_MAX(herd_msg_number(m, "memory"), 0);
    call->max_running = herd_msg_int(m, "max-running");
    call->rerun = herd_msg_int(m, "rerun");
    call->nested = herd_msg_int(m, "nested");
    int first = HERD_MAX(herd_msg_int(m, "first"), 1), last = herd_msg_int(m, "last");
    herd_strings skipped = herd_msg_all(b->turn, m, "skip"); /* In rising order. */
    for (int number = last; number >= first && last - number < HERD_MAX_JOBS; number--) {
        int skip = 0;
        if (skipped.n && herd_parse_int(skipped.v[skipped.n - 1], &skip) && skip == number)
            skipped.n--;
        else
            HERD_PUSH(call->cx, call->waiting)->number = number;
    }
}

static void take_request(herd_broker *b, herd_call *call) {
    call->arrived = call->active_at = b->now;
    call->group = herd_msg_int(call->request, "group");
    reply(b, call, "accepted", "");
    b->stopping |= herd_msg_is(call->request, "stop");
    if (b->stopping)
        return;
    add_call_hosts(b, call);
    if (herd_msg_is(call->request, "call"))
        take_jobs(b, call);
}

void herd_calls_listen(herd_broker *b) {
    HERD_EACH (each, b->calls) {
        herd_call *call = *each;
        herd_channel_pump(call->channel);
        if (!call->request && (call->request = herd_channel_next(call->cx, call->channel)))
            take_request(b, call);
        if (call->channel->closed)
            herd_call_cancel(b, call);
    }
}

static bool tried_for(const herd_call *call, const herd_pc *pc) {
    return pc->failed_at >= call->arrived;
}

/* Whether some PC can run the call's jobs, or may yet turn out to. */
static bool may_be_runnable(herd_broker *b, herd_call *call) {
    HERD_EACH (call_host, call->call_hosts)
        if (call_host->pc->state == HERD_PC_UP && !herd_call_host_shortfall(b, call, call_host))
            return true;
    bool possible = false;
    HERD_EACH (call_host, call->call_hosts) {
        herd_pc *pc = call_host->pc;
        if (herd_call_host_shortfall(b, call, call_host))
            continue;
        if (!tried_for(call, pc) && pc->state == HERD_PC_DOWN)
            herd_pc_connect(b, call, call_host);
        possible |= !tried_for(call, pc) || (b->now < pc->expected_until && !pc->refused);
    }
    return possible;
}

static const char *why_refused(herd_broker *b, herd_call *call) {
    if (!call->call_hosts.n)
        return herd_format(b->turn, "the PC %s is not in the machines file",
                           herd_msg_text(call->request, "pc"));
    herd_text text = herd_text_new(b->turn);
    herd_text_printf(&text, "no PC can run this job:");
    bool too_much_memory = false;
    HERD_EACH (call_host, call->call_hosts) {
        const char *shortfall = herd_call_host_shortfall(b, call, call_host);
        herd_text_printf(&text, "\n  %s %s", call_host->pc->name,
                         shortfall ? shortfall : call_host->pc->problem);
        too_much_memory |= shortfall && herd_call_host_lacks_memory(call, call_host);
    }
    if (too_much_memory)
        herd_text_printf(
            &text,
            "\n  Lower --mem, which a recipe sets in cmd.sh or in its scripts. Or declare more "
            "with mem= in the machines file: a declared size is trusted.");
    return text.v;
}

static void reconnect(herd_broker *b, herd_call *call) {
    HERD_EACH (call_host, call->call_hosts) {
        herd_pc *pc = call_host->pc;
        if (pc->state == HERD_PC_DOWN &&
            b->now > pc->tried_at + (pc->refused ? REFUSED_RETRY_PERIOD : RETRY_PERIOD))
            herd_pc_connect(b, call, call_host);
    }
}

/* This waits until some PC can run the call. Before that the call may still be refused, and the
 * refusal would name the same problems. */
static void warn_of_absent_pcs(herd_broker *b, herd_call *call) {
    bool goes_on = false;
    HERD_EACH (call_host, call->call_hosts)
        goes_on |=
            call_host->pc->state == HERD_PC_UP && !herd_call_host_shortfall(b, call, call_host);
    HERD_EACH (call_host, call->call_hosts)
        if (goes_on && call_host->pc->state != HERD_PC_UP)
            herd_call_warn_of(b, call, call_host->pc,
                              call_host->pc->problem ? call_host->pc->problem
                                                     : "has not answered yet");
}

/* A PC that was down is tried again, since the user may have just mended it. */
static bool every_pc_is_known(herd_broker *b, herd_call *call) {
    bool known = true;
    HERD_EACH (call_host, call->call_hosts) {
        if (call_host->pc->state == HERD_PC_UP || tried_for(call, call_host->pc))
            continue;
        if (call_host->pc->state == HERD_PC_DOWN)
            herd_pc_connect(b, call, call_host);
        known = false;
    }
    return known;
}

static void update_call(herd_broker *b, herd_call *call) {
    if (b->stopping) {
        if (!call->cancelled && !herd_msg_is(call->request, "stop"))
            reply(b, call, "stopped", "");
        herd_call_cancel(b, call);
        return;
    }
    if (call->cancelled || call->answered)
        return;
    if (herd_msg_is(call->request, "survey")) {
        if (!every_pc_is_known(b, call))
            return;
        herd_broker_report(b, call);
    }
    if (call->waiting.n && !may_be_runnable(b, call))
        refuse(b, call, why_refused(b, call));
    if (call->waiting.n || call->running) {
        reconnect(b, call);
        if (!herd_call_awaits_logins(b, call))
            warn_of_absent_pcs(b, call);
    } else {
        call->answered = true;
        reply(b, call, "finished", "");
    }
}

void herd_calls_update(herd_broker *b) {
    /* Newest first, so that a login uses the newest SSH_AUTH_SOCK. */
    for (int i = b->calls.n - 1; i >= 0; i--)
        if (b->calls.v[i]->request)
            update_call(b, b->calls.v[i]);
    int kept = 0;
    HERD_EACH (call, b->calls)
        if ((*call)->channel->closed && !(*call)->running)
            herd_ctx_free((*call)->cx);
        else
            b->calls.v[kept++] = *call;
    b->calls.n = kept;
}
