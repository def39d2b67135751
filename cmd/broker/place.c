/* Calls are served in their order of arrival, and a later job starts early only in room that no
 * earlier one is waiting for: the first CPU job and the first GPU job that wait for a PC each
 * reserve what they need there.
 *
 * Every card comes with a core. A GPU job never waits for that core, so CPU jobs cannot hold up
 * training, and CPU jobs leave it alone while the job runs. Yet one CPU job may always run, or GPU
 * jobs could keep a small PC to themselves for ever. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/affinity.h"
#include "cmd/broker/broker.h"
#include "cmd/request.h"

enum { MAX_VISITS = 8192 };

int herd_call_host_cores(const herd_call_host *call_host) {
    return call_host->line->cores ? call_host->line->cores : call_host->pc->cores;
}

double herd_call_host_memory(const herd_call_host *call_host) {
    return call_host->line->memory > 0 ? call_host->line->memory : call_host->pc->memory;
}

bool herd_slot_is_taken(const herd_broker *b, const herd_call_host *call_host,
                        const herd_slot *slot) {
    return (slot->card.busy && !call_host->line->use_busy) || b->now < slot->held_until;
}

const char *herd_call_host_shortfall(herd_broker *b, const herd_call *call,
                                     const herd_call_host *call_host) {
    if (call_host->unfit)
        return call_host->unfit;
    const herd_host_spec *line = call_host->line;
    bool up = call_host->pc->state == HERD_PC_UP;
    if (call->gpus && (up || line->gpus_declared)) {
        int cards = line->gpus_declared ? line->gpus.n : herd_call_host_slots(b->turn, call_host).n;
        if (cards < call->gpus)
            return herd_format(
                b->turn, "has %d GPU%s%s, and the job asks for %d", cards, cards == 1 ? "" : "s",
                line->gpus_declared ? " allowed" : " that nvidia-smi lists", call->gpus);
    }
    if ((up || line->memory > 0) && herd_call_host_memory(call_host) < call->memory)
        return herd_format(b->turn, "has %s of memory, and the job asks for %s",
                           herd_show_memory(b->turn, herd_call_host_memory(call_host)),
                           herd_show_memory(b->turn, call->memory));
    return NULL;
}

bool herd_call_awaits_logins(const herd_broker *b, const herd_call *call) {
    HERD_EACH (call_host, call->call_hosts)
        if (call_host->pc->state == HERD_PC_CONNECTING && b->now < call_host->pc->awaited_until)
            return true;
    return false;
}

void herd_load_add(herd_load *sum, herd_load load, int sign) {
    sum->jobs += sign * load.jobs;
    sum->gpu_jobs += sign * load.gpu_jobs;
    sum->cards += sign * load.cards;
    sum->cores += sign * load.cores;
    sum->memory += sign * load.memory;
}

static herd_load load_of(const herd_call *call, const herd_call_host *call_host) {
    int gpu_jobs = call->gpus > 0;
    return (herd_load){1, gpu_jobs, call->gpus,
                       HERD_MIN(call->threads, herd_call_host_cores(call_host)) - gpu_jobs,
                       call->memory};
}

static int longest_unused_first(const void *one, const void *other) {
    const herd_slot *a = *(herd_slot *const *)one, *b = *(herd_slot *const *)other;
    return a->card.busy != b->card.busy ? a->card.busy - b->card.busy
           : a->last_job != b->last_job ? a->last_job - b->last_job
                                        : strverscmp(a->card.id, b->card.id);
}

/* The cards that only jobs of this broker can be using; with `idle`, those that none is using. */
static herd_slots own_slots(herd_broker *b, const herd_call_host *call_host, bool idle) {
    herd_slots all = herd_call_host_slots(b->turn, call_host), own = {0};
    HERD_EACH (slot, all)
        if (!herd_slot_is_taken(b, call_host, *slot) && !(idle && (*slot)->job))
            *HERD_PUSH(b->turn, own) = *slot;
    if (own.n)
        qsort(own.v, own.n, sizeof *own.v, longest_unused_first);
    return own;
}

static bool is_usable(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    return herd_pc_is_answering(b, call_host->pc) && !herd_call_host_shortfall(b, call, call_host);
}

static bool fits(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    const herd_pc *pc = call_host->pc;
    herd_load need = load_of(call, call_host), used = pc->load;
    herd_load_add(&used, pc->reserved[0], 1);
    herd_load_add(&used, pc->reserved[1], 1);
    used.gpu_jobs = pc->load.gpu_jobs;
    if (need.cards && own_slots(b, call_host, true).n - pc->reserved[1].cards < need.cards)
        return false;
    /* The job that made this call holds its own room while it waits, so it lends that. */
    if (call->nested && !call->running)
        return true;
    if (need.memory > 0 && used.memory + need.memory > herd_call_host_memory(call_host))
        return false;
    return !need.cores || !used.cores ||
           used.cores + used.gpu_jobs + need.cores + need.gpu_jobs <=
               herd_call_host_cores(call_host);
}

/* The share of the PC that is in use, by what the call's jobs need most. */
static double fullness(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    const herd_load *used = &call_host->pc->load;
    if (call->gpus)
        return 1 -
               (double)own_slots(b, call_host, true).n / herd_call_host_slots(b->turn, call_host).n;
    return (double)(used->cores + used->gpu_jobs) / herd_call_host_cores(call_host);
}

static herd_visit *visit_of(herd_broker *b, uint64_t archive, const herd_pc *pc) {
    HERD_EACH (visit, b->visits)
        if (visit->archive == archive && visit->pc == pc)
            return visit;
    return NULL;
}

static int last_visit(herd_broker *b, uint64_t archive, const herd_pc *pc) {
    const herd_visit *visit = archive ? visit_of(b, archive, pc) : NULL;
    return visit ? visit->job : 0;
}

static void note_visit(herd_broker *b, uint64_t archive, herd_pc *pc) {
    herd_visit *visit = visit_of(b, archive, pc);
    if (!visit)
        visit = b->visits.n < MAX_VISITS ? HERD_PUSH(b->cx, b->visits)
                                         : &b->visits.v[b->last_job % MAX_VISITS];
    *visit = (herd_visit){archive, pc, b->last_job};
}

/* Cards take turns, so the six jobs of an iteration get six cards even if some end early. */
static int last_turn(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    herd_slots idle = call->gpus ? own_slots(b, call_host, true) : (herd_slots){0};
    return !call->gpus ? 0 : idle.n ? idle.v[0]->last_job : INT_MAX;
}

/* Best is the PC that last read the job's archive, then that of the card whose turn it is, then the
 * emptiest, then the longest unused. */
static bool is_better(herd_broker *b, const herd_call *call, uint64_t archive,
                      const herd_call_host *one, const herd_call_host *other) {
    const double drawbacks[] = {
        last_visit(b, archive, other->pc) - last_visit(b, archive, one->pc),
        last_turn(b, call, one) - last_turn(b, call, other),
        fullness(b, call, one) - fullness(b, call, other),
        one->pc->last_job - other->pc->last_job,
    };
    for (int i = 0; i < HERD_LEN(drawbacks); i++)
        if (drawbacks[i] != 0)
            return drawbacks[i] < 0;
    return false;
}

static uint64_t next_archive(herd_broker *b, const herd_call *call) {
    const herd_msg *m = call->request;
    const char *command =
        herd_for_job(b->turn, herd_msg_text(m, "command"), herd_msg_text(m, "name"),
                     call->waiting.v[call->waiting.n - 1].number);
    return herd_archive_key(herd_msg_text(m, "dir"), command);
}

static bool start_next(herd_broker *b, herd_call *call) {
    herd_call_host *best = NULL;
    uint64_t archive = 0;
    HERD_EACH (call_host, call->call_hosts) {
        if (!is_usable(b, call, call_host) || !fits(b, call, call_host))
            continue;
        if (!best)
            archive = next_archive(b, call);
        if (!best || is_better(b, call, archive, call_host, best))
            best = call_host;
    }
    if (!best)
        return false;
    herd_slots slots = own_slots(b, best, true);
    slots.n = call->gpus;
    herd_job_start(b, call, best, load_of(call, best), slots);
    if (archive)
        note_visit(b, archive, best->pc);
    call->reserved_on = NULL;
    return true;
}

/* The choice of PC is kept, so that room gathers in one place. */
static void reserve(herd_broker *b, herd_call *call) {
    int kind = call->gpus > 0;
    herd_call_host *best = NULL;
    bool usable = false, ours_to_give = false;
    HERD_EACH (call_host, call->call_hosts) {
        if (!is_usable(b, call, call_host))
            continue;
        usable = true;
        if (kind && own_slots(b, call_host, false).n < call->gpus)
            continue;
        ours_to_give = true;
        if (call_host->pc->reserved[kind].jobs || (best && best->pc == call->reserved_on))
            continue;
        if (!best || call_host->pc == call->reserved_on || is_better(b, call, 0, call_host, best))
            best = call_host;
    }
    if (best) {
        best->pc->reserved[kind] = load_of(call, best);
        call->reserved_on = best->pc;
    }
    if (usable && !ours_to_give && !call->told_of_wait) {
        call->told_of_wait = true;
        herd_call_warn(b, call,
                       "waiting for GPUs that other programs are using; "
                       "busy=use in the machines file would share them");
    }
}

static bool wants_more(const herd_call *call) {
    return call->waiting.n && (call->max_running <= 0 || call->running < call->max_running);
}

void herd_place_jobs(herd_broker *b) {
    HERD_EACH (pc, b->pcs)
        memset((*pc)->reserved, 0, sizeof(*pc)->reserved);
    HERD_EACH (each, b->calls) {
        herd_call *call = *each;
        if (herd_call_awaits_logins(b, call))
            continue;
        while (wants_more(call) && start_next(b, call))
            continue;
        if (wants_more(call))
            reserve(b, call);
    }
}
