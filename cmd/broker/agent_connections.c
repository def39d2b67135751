/* The broker's connections to the PCs' agents: logging in, leases, and giving a silent PC up. */
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cmd/broker/broker.h"
#include "cmd/daemon.h"
#include "cmd/protocol.h"

/* Seconds. */
#define LOGIN_LIMIT 45.0 /* With the first answers of nvidia-smi. */
#define DOUBT_AFTER (4 * HERD_BEAT_PERIOD)
#define CARD_REPORT_DELAY 0.5
#define FOR_EVER 1e18
/* A lost PC is expected back for this many times its `silence`. */
enum { SILENCES_TO_RETURN = 10 };

herd_pc *herd_pc_find(herd_broker *b, const herd_host_spec *line) {
    bool local = herd_host_is_local(line);
    HERD_EACH (pc, b->pcs)
        if (local ? (*pc)->local : !(*pc)->local && !strcasecmp((*pc)->name, line->address))
            return *pc;
    char own[HOST_NAME_MAX + 1] = "";
    gethostname(own, HOST_NAME_MAX);
    herd_pc *pc = HERD_NEW(b->cx, herd_pc, 1);
    *pc = (herd_pc){
        .cx = b->cx, .name = herd_strdup(b->cx, local ? own : line->address), .local = local};
    *HERD_PUSH(b->cx, b->pcs) = pc;
    return pc;
}

bool herd_pc_has_warned(const herd_pc *pc, int group) {
    HERD_EACH (warned, pc->warned)
        if (*warned == group)
            return true;
    return false;
}

bool herd_pc_is_answering(const herd_broker *b, const herd_pc *pc) {
    return pc->state == HERD_PC_UP && (pc->local || b->now < pc->heard_at + DOUBT_AFTER);
}

static void set_problem(herd_pc *pc, const char *problem) {
    if (!problem || !pc->problem || strcmp(problem, pc->problem))
        HERD_LOG("%s %s", pc->name, problem ? problem : "is up");
    herd_release(pc->problem);
    pc->problem = problem ? herd_strdup(pc->cx, problem) : NULL;
}

/* The agent's lease ends at most `silence` after the broker last heard from it. An agent on this PC
 * has no lease, because it and its shepherds cannot miss the end of the connection. */
static void give_up(herd_broker *b, herd_pc *pc, const char *problem, bool refused) {
    HERD_EACH (job, b->jobs)
        if ((*job)->call_host->pc == pc && !(*job)->dead_at)
            (*job)->dead_at = (pc->local ? b->now : pc->heard_at + pc->silence) + HERD_KILL_TIME;
    if (pc->state == HERD_PC_UP)
        pc->expected_until = b->now + SILENCES_TO_RETURN * pc->silence;
    if (pc->relay > 0 && pc->channel && !pc->local && !pc->channel->closed)
        herd_signal_child(pc->relay, SIGKILL); /* With any ProxyCommand. */
    herd_ctx_free(pc->relay_cx);
    pc->relay_cx = NULL;
    pc->channel = NULL;
    pc->state = HERD_PC_DOWN;
    pc->failed_at = b->now;
    pc->refused = refused;
    set_problem(pc, problem);
}

void herd_pc_connect(herd_broker *b, const herd_call *call, const herd_call_host *call_host) {
    herd_pc *pc = call_host->pc;
    const char *herd =
        call_host->line->herd ? call_host->line->herd : herd_msg_text(call->request, "herd");
    const char *agent[] = {"herd", "serve", "agent", NULL};
    const char *relay[] = {"herd", "serve", "link", pc->name, herd, NULL};
    herd_strings env = herd_msg_all(b->turn, call->request, "env");
    *HERD_PUSH(b->turn, env) = NULL;
    pc->tried_at = b->now;
    pc->silence = call_host->line->silence;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        give_up(b, pc, herd_format(b->turn, "cannot be called for want of a socket: %m"), false);
        return;
    }
    herd_spawn_options options =
        herd_server_options(pc->local ? agent : relay, ends[1], ends[1], STDERR_FILENO);
    options.env = env.v;
    pc->relay = herd_spawn(herd_ctx_apart(b->turn), &options);
    close(ends[1]); /* If there is no child, the channel is closed from the start. */
    pc->relay_cx = herd_ctx_new(pc->cx);
    pc->channel = herd_channel_new(pc->relay_cx, ends[0], ends[0]);
    pc->state = HERD_PC_CONNECTING;
}

static herd_slot *slot_named(herd_pc *pc, const char *id) {
    HERD_EACH (slot, pc->slots)
        if (herd_card_is(&(*slot)->card, id))
            return *slot;
    herd_slot *slot = HERD_NEW(pc->cx, herd_slot, 1);
    slot->card = (herd_card){.id = herd_strdup(pc->cx, id), .uuid = "", .name = ""};
    *HERD_PUSH(pc->cx, pc->slots) = slot;
    return slot;
}

herd_slots herd_call_host_slots(herd_ctx *cx, const herd_call_host *call_host) {
    herd_slots slots = {0};
    HERD_EACH (slot, call_host->pc->slots)
        if ((*slot)->discovered && !call_host->line->gpus_declared)
            *HERD_PUSH(cx, slots) = *slot;
    for (int i = 0; i < call_host->line->gpus.n && call_host->pc->cores; i++)
        *HERD_PUSH(cx, slots) = slot_named(call_host->pc, call_host->line->gpus.v[i]);
    return slots;
}

static void take_hello(herd_broker *b, herd_pc *pc, const herd_msg *m) {
    pc->state = HERD_PC_UP;
    pc->warned.n = 0;
    pc->cores = HERD_MIN(HERD_MAX(herd_msg_int(m, "cores"), 1), HERD_MAX_CORES);
    pc->memory = herd_msg_number(m, "memory");
    set_problem(pc, NULL);
    HERD_EACH (slot, pc->slots)
        (*slot)->discovered = false;
    herd_strings ids = herd_msg_all(b->turn, m, "card"), uuids = herd_msg_all(b->turn, m, "uuid");
    herd_strings names = herd_msg_all(b->turn, m, "name"), sizes = herd_msg_all(b->turn, m, "size");
    if (uuids.n != ids.n || names.n != ids.n || sizes.n != ids.n)
        return;
    for (int i = 0; i < HERD_MIN(ids.n, HERD_MAX_CARDS); i++) {
        herd_slot *slot = slot_named(pc, ids.v[i]);
        slot->discovered = true;
        slot->card.uuid = herd_strdup(pc->cx, uuids.v[i]);
        slot->card.name = herd_strdup(pc->cx, names.v[i]);
        herd_parse_double(sizes.v[i], &slot->card.memory);
    }
}

/* A card counts as busy only if no job of this broker has had it since nvidia-smi was asked,
 * because the program that nvidia-smi saw could be that job. */
static void take_busy_cards(herd_broker *b, herd_pc *pc, const herd_msg *m) {
    herd_strings busy = herd_msg_all(b->turn, m, "busy");
    double asked = b->now - herd_msg_number(m, "age") - CARD_REPORT_DELAY;
    HERD_EACH (each, pc->slots) {
        herd_slot *slot = *each;
        slot->card.busy = false;
        HERD_EACH (id, busy)
            slot->card.busy |= !strcmp(*id, slot->card.id) && !slot->job && slot->freed_at < asked;
    }
}

/* The lease counts from the agent's own reading of its clock, which was earlier than `heard_at`. So
 * no delay on the way can stretch it past the moment at which the broker reruns the jobs. */
static void renew_lease(herd_broker *b, herd_pc *pc, const herd_msg *m) {
    herd_msg *lease = herd_msg_new(b->turn, "lease");
    herd_msg_put_number(lease, "until",
                        pc->local ? FOR_EVER : herd_msg_number(m, "clock") + pc->silence);
    herd_msg_put_number(lease, "waits-for-cards", herd_pc_cards_are_awaited(b, pc));
    herd_channel_send(pc->channel, lease);
    pc->others_wait = herd_msg_int(m, "others-wait");
    pc->heard_at = herd_now();
}

static void handle_message(herd_broker *b, herd_pc *pc, const herd_msg *m) {
    bool hello = herd_msg_is(m, "hello");
    if (hello)
        take_hello(b, pc, m);
    if (hello || herd_msg_is(m, "busy"))
        take_busy_cards(b, pc, m);
    if (*herd_msg_text(m, "clock"))
        renew_lease(b, pc, m);
    else if (herd_msg_is(m, "down"))
        give_up(b, pc, herd_msg_text(m, "problem"), herd_msg_int(m, "refused"));
    else
        herd_job_handle_event(b, pc, m);
}

static void listen_to(herd_broker *b, herd_pc *pc) {
    herd_channel_pump(pc->channel);
    for (herd_msg *m; pc->channel && (m = herd_channel_next(b->turn, pc->channel));)
        handle_message(b, pc, m);
    if (!pc->channel)
        return;
    if (pc->channel->closed)
        give_up(b, pc, pc->local ? "lost its agent" : "closed the connection", false);
    else if (pc->state == HERD_PC_CONNECTING && b->now > pc->tried_at + LOGIN_LIMIT)
        give_up(b, pc, "hangs during login or in nvidia-smi", false);
    else if (pc->state == HERD_PC_UP && !pc->local && b->now > pc->heard_at + pc->silence)
        give_up(b, pc, herd_format(b->turn, "has been silent for %g s", pc->silence), false);
}

void herd_pcs_listen(herd_broker *b) {
    HERD_EACH (pc, b->pcs)
        if ((*pc)->channel)
            listen_to(b, *pc);
}
