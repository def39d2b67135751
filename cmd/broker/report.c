#include "cmd/broker/broker.h"
#include "cmd/request.h"

static const char *slot_state(herd_broker *b, const herd_call_host *seat, const herd_slot *slot) {
    return slot->job ? "running" : herd_slot_is_taken(b, seat, slot) ? "busy" : "free";
}

static void report_pc(herd_broker *b, herd_channel *to, const herd_call_host *seat, bool listed) {
    const herd_pc *pc = seat->pc;
    herd_msg *m = herd_msg_new(b->turn, "pc");
    herd_msg_put(m, "name", pc->name);
    herd_msg_put_number(m, "listed", listed);
    herd_msg_put_number(m, "local", pc->local);
    herd_msg_put_number(m, "up", pc->state == HERD_PC_UP);
    herd_msg_put(m, "problem", pc->problem ? pc->problem : "");
    herd_msg_put_number(m, "cores", herd_seat_cores(seat));
    herd_msg_put_number(m, "cores-used", pc->load.cores + pc->load.gpu_jobs);
    herd_msg_put_number(m, "memory", herd_seat_memory(seat));
    herd_msg_put_number(m, "memory-used", pc->load.memory);
    herd_wire_send(to, m);
    herd_slots slots = herd_seat_slots(b->turn, seat);
    HERD_EACH (slot, slots) {
        m = herd_msg_new(b->turn, "card");
        herd_msg_put(m, "id", (*slot)->card.id);
        herd_msg_put(m, "uuid", (*slot)->card.uuid);
        herd_msg_put(m, "name", (*slot)->card.name);
        herd_msg_put_number(m, "memory", (*slot)->card.memory);
        herd_msg_put(m, "state", slot_state(b, seat, *slot));
        herd_wire_send(to, m);
    }
}

static const herd_call_host *seat_on(const herd_call *call, const herd_pc *pc) {
    HERD_EACH (seat, call->seats)
        if (seat->pc == pc)
            return seat;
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
        herd_msg *m = job_row(b, "running", job->call, job->task.number, job->started);
        herd_msg_put(m, "pc", job->seat->pc->name);
        HERD_EACH (slot, job->seat->pc->slots)
            if ((*slot)->job == job)
                herd_msg_put(m, "card", (*slot)->card.id);
        herd_wire_send(to, m);
    }
    HERD_EACH (each, b->calls) {
        const herd_call *call = *each;
        if (!call->waiting.n)
            continue;
        int next = call->waiting.v[call->waiting.n - 1].number;
        herd_msg *m = job_row(b, "waiting", call, next, call->arrived);
        herd_msg_put_number(m, "count", call->waiting.n);
        herd_wire_send(to, m);
    }
}

/* The asker's PCs, then those that only other calls are using, then the jobs. */
void herd_broker_report(herd_broker *b, herd_call *call) {
    HERD_EACH (seat, call->seats)
        report_pc(b, call->wire, seat, true);
    HERD_EACH (pc, b->pcs) {
        const herd_call_host *seat = NULL;
        for (int i = 0; i < b->calls.n && !seat; i++)
            seat = seat_on(b->calls.v[i], *pc);
        if (seat && !seat_on(call, *pc))
            report_pc(b, call->wire, seat, false);
    }
    report_jobs(b, call->wire);
}
