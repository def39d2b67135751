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

#include "cmd/archive_affinity.h"
#include "cmd/broker/broker.h"
#include "cmd/request.h"

enum { MAX_ARCHIVE_USES = 8192 };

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

bool herd_call_host_lacks_memory(const herd_call *call, const herd_call_host *call_host) {
    bool known = call_host->pc->state == HERD_PC_UP || call_host->line->memory > 0;
    return known && herd_call_host_memory(call_host) < call->memory;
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
    if (herd_call_host_lacks_memory(call, call_host))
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
    return (herd_load){.jobs = 1,
                       .gpu_jobs = gpu_jobs,
                       .cards = call->gpus,
                       .cores = HERD_MIN(call->threads, herd_call_host_cores(call_host)) - gpu_jobs,
                       .memory = call->memory};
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

herd_shortage herd_call_host_shortage(herd_broker *b, const herd_call *call,
                                      const herd_call_host *call_host, bool reserved) {
    if (!is_usable(b, call, call_host))
        return HERD_LACKS_PC;
    const herd_pc *pc = call_host->pc;
    herd_load need = load_of(call, call_host), used = pc->load;
    for (int kind = 0; reserved && kind < HERD_LEN(pc->reserved); kind++)
        herd_load_add(&used, pc->reserved[kind], 1);
    used.gpu_jobs = pc->load.gpu_jobs;
    if (need.cards && own_slots(b, call_host, true).n - (used.cards - pc->load.cards) < need.cards)
        return own_slots(b, call_host, false).n < need.cards ? HERD_LACKS_BUSY_CARDS
                                                             : HERD_LACKS_CARDS;
    /* The job that made this call holds its own room while it waits, so it lends that. */
    if (call->nested && !call->running)
        return HERD_LACKS_NOTHING;
    if (need.memory > 0 && used.memory + need.memory > herd_call_host_memory(call_host))
        return HERD_LACKS_MEMORY;
    int cores = used.cores + used.gpu_jobs + need.cores + need.gpu_jobs;
    return need.cores && used.cores && cores > herd_call_host_cores(call_host) ? HERD_LACKS_CORES
                                                                               : HERD_LACKS_NOTHING;
}

/* The share of the PC that is in use, by what the call's jobs need most. */
static double fullness(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    const herd_load *used = &call_host->pc->load;
    if (call->gpus)
        return 1 -
               (double)own_slots(b, call_host, true).n / herd_call_host_slots(b->turn, call_host).n;
    return (double)(used->cores + used->gpu_jobs) / herd_call_host_cores(call_host);
}

static herd_archive_use *find_use(herd_broker *b, uint64_t archive, const herd_pc *pc) {
    HERD_EACH (use, b->archive_uses)
        if (use->archive == archive && use->pc == pc)
            return use;
    return NULL;
}

static int last_use(herd_broker *b, uint64_t archive, const herd_pc *pc) {
    const herd_archive_use *use = archive ? find_use(b, archive, pc) : NULL;
    return use ? use->job : 0;
}

static void note_use(herd_broker *b, uint64_t archive, herd_pc *pc) {
    herd_archive_use *use = find_use(b, archive, pc);
    if (!use)
        use = b->archive_uses.n < MAX_ARCHIVE_USES
                  ? HERD_PUSH(b->cx, b->archive_uses)
                  : &b->archive_uses.v[b->last_job % MAX_ARCHIVE_USES];
    *use = (herd_archive_use){archive, pc, b->last_job};
}

/* The last job of the PC's longest unused idle card. Cards take turns, so the six jobs of an
 * iteration get six cards even if some end early. */
static int last_turn(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    herd_slots idle = call->gpus ? own_slots(b, call_host, true) : (herd_slots){0};
    return !call->gpus ? 0 : idle.n ? idle.v[0]->last_job : INT_MAX;
}

/* PCs are compared by these, in order: which last read the job's archive, which has the card whose
 * turn it is, which is emptier, and which has gone longer without a job. */
static bool is_better(herd_broker *b, const herd_call *call, uint64_t archive,
                      const herd_call_host *one, const herd_call_host *other) {
    const double differences[] = {
        last_use(b, archive, other->pc) - last_use(b, archive, one->pc),
        last_turn(b, call, one) - last_turn(b, call, other),
        fullness(b, call, one) - fullness(b, call, other),
        one->pc->last_job - other->pc->last_job,
    };
    for (int i = 0; i < HERD_LEN(differences); i++)
        if (differences[i] != 0)
            return differences[i] < 0;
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
        if (herd_call_host_shortage(b, call, call_host, true) != HERD_LACKS_NOTHING)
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
        note_use(b, archive, best->pc);
    call->reserved_on = NULL;
    return true;
}

/* Reserves room on one PC for the call's next job. The call keeps to that PC, so that enough room
 * becomes free in one place. */
static void reserve(herd_broker *b, herd_call *call) {
    int kind = call->gpus > 0;
    herd_call_host *best = NULL;
    HERD_EACH (call_host, call->call_hosts) {
        if (!is_usable(b, call, call_host) ||
            (kind && own_slots(b, call_host, false).n < call->gpus))
            continue;
        if (call_host->pc->reserved[kind].jobs || (best && best->pc == call->reserved_on))
            continue;
        if (!best || call_host->pc == call->reserved_on || is_better(b, call, 0, call_host, best))
            best = call_host;
    }
    if (best) {
        best->pc->reserved[kind] = load_of(call, best);
        call->reserved_on = best->pc;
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
        if (wants_more(call)) {
            reserve(b, call);
            herd_call_explain_wait(b, call);
        }
    }
}
