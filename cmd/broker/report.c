/* The broker's answer to a survey, which `herd status` prints. */
#include "cmd/broker/broker.h"
#include "cmd/request.h"

static const char *slot_state(herd_broker *b, const herd_call_host *call_host,
                              const herd_slot *slot) {
    return slot->job ? "running" : herd_slot_is_taken(b, call_host, slot) ? "busy" : "free";
}

static void report_pc(herd_broker *b, herd_channel *to, const herd_call_host *call_host,
                      bool listed) {
    const herd_pc *pc = call_host->pc;
    herd_msg *m = herd_msg_new(b->turn, "pc");
    herd_msg_put(m, "name", pc->name);
    herd_msg_put_number(m, "listed", listed);
    herd_msg_put_number(m, "local", pc->local);
    herd_msg_put_number(m, "up", pc->state == HERD_PC_UP);
    herd_msg_put(m, "problem", pc->problem ? pc->problem : "");
    herd_msg_put_number(m, "others-wait", pc->others_wait);
    herd_msg_put_number(m, "cores", herd_call_host_cores(call_host));
    herd_msg_put_number(m, "cores-used", pc->load.cores + pc->load.gpu_jobs);
    herd_msg_put_number(m, "memory", herd_call_host_memory(call_host));
    herd_msg_put_number(m, "memory-used", pc->load.memory);
    herd_channel_send(to, m);
    herd_slots slots = herd_call_host_slots(b->turn, call_host);
    HERD_EACH (slot, slots) {
        m = herd_msg_new(b->turn, "card");
        herd_msg_put(m, "id", (*slot)->card.id);
        herd_msg_put(m, "uuid", (*slot)->card.uuid);
        herd_msg_put(m, "name", (*slot)->card.name);
        herd_msg_put_number(m, "memory", (*slot)->card.memory);
        herd_msg_put(m, "state", slot_state(b, call_host, *slot));
        herd_channel_send(to, m);
    }
}

static const herd_call_host *call_host_on(const herd_call *call, const herd_pc *pc) {
    HERD_EACH (call_host, call->call_hosts)
        if (call_host->pc == pc)
            return call_host;
    return NULL;
}

static herd_msg *job_row(herd_broker *b, const char *type, const herd_call *call, int number,
                         double since) {
    const herd_msg *request = call->request;
    const char *name = herd_msg_text(request, "name");
    herd_msg *m = herd_msg_new(b->turn, type);
    herd_msg_pass_on(m, request, "dir");
    herd_msg_put(m, "log", herd_for_job(b->turn, herd_msg_text(request, "log"), name, number));
    herd_msg_put_number(m, "seconds", b->now - since);
    herd_msg_put_number(m, "gpus", call->gpus);
    herd_msg_put_number(m, "threads", call->threads);
    herd_msg_put_number(m, "memory", call->memory);
    return m;
}

static void report_jobs(herd_broker *b, herd_channel *to) {
    HERD_EACH (each, b->jobs) {
        const herd_broker_job *job = *each;
        herd_msg *m = job_row(b, "running", job->call, job->pending.number, job->started);
        herd_msg_put(m, "pc", job->call_host->pc->name);
        HERD_EACH (slot, job->call_host->pc->slots)
            if ((*slot)->job == job)
                herd_msg_put(m, "card", (*slot)->card.id);
        herd_channel_send(to, m);
    }
    HERD_EACH (each, b->calls) {
        const herd_call *call = *each;
        if (!call->waiting.n)
            continue;
        int next = call->waiting.v[call->waiting.n - 1].number;
        herd_msg *m = job_row(b, "waiting", call, next, call->arrived);
        herd_msg_put_number(m, "count", call->waiting.n);
        herd_msg_put(m, "waits-for", herd_call_waits_for(b, call));
        herd_msg_put_number(m, "waits-for-room", herd_call_waits_for_room(b, call));
        if (call->call_hosts.n == 1)
            herd_msg_put(m, "pc", call->call_hosts.v->pc->name);
        herd_channel_send(to, m);
    }
}

/* The rows are the caller's PCs, the PCs that only other calls use, and then the jobs. */
void herd_broker_report(herd_broker *b, herd_call *call) {
    HERD_EACH (call_host, call->call_hosts)
        report_pc(b, call->channel, call_host, true);
    HERD_EACH (pc, b->pcs) {
        const herd_call_host *call_host = NULL;
        for (int i = 0; i < b->calls.n && !call_host; i++)
            call_host = call_host_on(b->calls.v[i], *pc);
        if (call_host && !call_host_on(call, *pc))
            report_pc(b, call->channel, call_host, false);
    }
    report_jobs(b, call->channel);
}
