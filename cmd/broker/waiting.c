/* What a call's next job is waiting for: the words of `herd status`, and a warning for the caller.
 */
#include <string.h>

#include "cmd/broker/broker.h"
#include "cmd/protocol.h"
#include "cmd/request.h"

/* Kaldi's drivers make calls that wait in every iteration, so a warning is repeated only after this
 * many seconds. */
#define WARNING_PERIOD 600.0

/* What the call lacks on the PC where it comes nearest to starting. */
static herd_shortage least_shortage(herd_broker *b, const herd_call *call) {
    herd_shortage least = HERD_LACKS_PC;
    HERD_EACH (call_host, call->call_hosts) {
        herd_shortage shortage = herd_call_host_shortage(b, call, call_host, false);
        least = HERD_MIN(least, shortage);
    }
    return least;
}

static bool holds(const herd_broker_job *job, herd_shortage shortage) {
    return shortage == HERD_LACKS_CARDS    ? job->load.cards > 0
           : shortage == HERD_LACKS_MEMORY ? job->load.memory > 0
                                           : job->load.cores > 0;
}

/* Names the oldest job that holds what the call lacks. */
static const char *holders(herd_broker *b, const herd_call *call, herd_shortage shortage) {
    const herd_broker_job *oldest = NULL;
    int count = 0;
    HERD_EACH (job, b->jobs)
        HERD_EACH (call_host, call->call_hosts)
            if (call_host->pc == (*job)->call_host->pc && holds(*job, shortage) && !count++)
                oldest = *job;
    if (!oldest)
        return "";
    const herd_msg *m = oldest->call->request;
    const char *log = herd_for_job(b->turn, herd_msg_text(m, "log"), herd_msg_text(m, "name"),
                                   oldest->pending.number);
    if (count == 1)
        return herd_format(b->turn, ", held by %s", log);
    return herd_format(b->turn, ", held by %s and %d other job%s", log, count - 1,
                       count == 2 ? "" : "s");
}

static const char *describe(herd_broker *b, const herd_call *call, herd_shortage shortage) {
    herd_ctx *cx = b->turn;
    switch (shortage) {
    case HERD_LACKS_NOTHING:
        return "its turn, after calls that came earlier";
    case HERD_LACKS_CORES:
        return herd_format(cx, "%d core%s%s", call->threads, call->threads == 1 ? "" : "s",
                           holders(b, call, shortage));
    case HERD_LACKS_MEMORY:
        return herd_format(cx, "%s of memory%s", herd_show_memory(cx, call->memory),
                           holders(b, call, shortage));
    case HERD_LACKS_CARDS:
        return herd_format(cx, "%d GPU%s%s", call->gpus, call->gpus == 1 ? "" : "s",
                           holders(b, call, shortage));
    case HERD_LACKS_BUSY_CARDS:
        return "GPUs that other programs are using; busy=use in the machines file would share them";
    default:
        return "an answer from a PC that can run it";
    }
}

static bool waits_for_own_jobs(const herd_call *call) {
    return call->max_running > 0 && call->running >= call->max_running;
}

bool herd_call_waits_for_room(herd_broker *b, const herd_call *call) {
    herd_shortage shortage = least_shortage(b, call);
    return !waits_for_own_jobs(call) &&
           (shortage <= HERD_LACKS_CORES || shortage == HERD_LACKS_CARDS);
}

bool herd_pc_cards_are_awaited(herd_broker *b, const herd_pc *pc) {
    HERD_EACH (call, b->calls)
        HERD_EACH (call_host, (*call)->call_hosts)
            if (call_host->pc == pc && (*call)->gpus && (*call)->waiting.n &&
                !waits_for_own_jobs(*call) && !herd_call_host_shortfall(b, *call, call_host) &&
                herd_call_host_shortage(b, *call, call_host, false) != HERD_LACKS_MEMORY)
                return true;
    return false;
}

const char *herd_call_waits_for(herd_broker *b, const herd_call *call) {
    if (waits_for_own_jobs(call))
        return herd_format(b->turn, "its own jobs, since --max-jobs-run is %d", call->max_running);
    return describe(b, call, least_shortage(b, call));
}

/* Whether the call's script has lately had this warning for a log in the same folder. If not, it
 * now counts as given. */
static bool repeats_warning(herd_broker *b, const herd_call *call, herd_shortage shortage) {
    const char *log = herd_msg_text(call->request, "log"), *slash = strrchr(log, '/');
    const char *key = herd_format(b->turn, "%d %d %.*s", call->group, (int)shortage,
                                  slash ? (int)(slash - log) : 0, log);
    herd_wait_warning *expired = NULL;
    HERD_EACH (given, b->wait_warnings)
        if (b->now > given->at + WARNING_PERIOD)
            expired = given;
        else if (!strcmp(given->key, key))
            return true;
    herd_wait_warning *place = expired ? expired : HERD_PUSH(b->cx, b->wait_warnings);
    herd_release(place->key);
    *place = (herd_wait_warning){herd_strdup(b->cx, key), b->now};
    return false;
}

void herd_call_explain_wait(herd_broker *b, herd_call *call) {
    if (call->told_of_wait)
        return;
    bool overdue = !call->running && b->now > call->active_at + HERD_QUIET_WAIT;
    if (!overdue && !call->gpus)
        return;
    /* Other programs may keep their cards for days, so the caller hears of those at once. */
    herd_shortage shortage = least_shortage(b, call);
    if (!overdue && shortage != HERD_LACKS_BUSY_CARDS)
        return;
    call->told_of_wait = true;
    if (shortage == HERD_LACKS_BUSY_CARDS || !repeats_warning(b, call, shortage))
        herd_call_warn(b, call, HERD_WAITING_FOR "%s", describe(b, call, shortage));
}
