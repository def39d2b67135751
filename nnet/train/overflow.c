#include "train/overflow.h"

#include <inttypes.h>

/* How often a step is tried with a lower loss scale before FP16 is given up. */
enum { MOST_RETRIES = 2 };

typedef struct {
    herd_step_request request;
    int64_t fetch; /* Which call of herd_loader_next gave its minibatch. */
} step;

typedef HERD_LIST(step) steps;

struct herd_overflow_guard {
    herd_ctx *cx;
    herd_dev *dev;
    herd_precision former; /* The device's precision outside training. */
    int64_t fetches;
    steps running, overflowed; /* Oldest first. */
};

static void restore_precision(void *arg) {
    const herd_overflow_guard *guard = arg;
    guard->dev->precision = guard->former;
}

herd_overflow_guard *herd_overflow_guard_new(herd_ctx *cx, herd_dev *dev) {
    herd_overflow_guard *guard = HERD_NEW(cx, herd_overflow_guard, 1);
    *guard = (herd_overflow_guard){.cx = cx, .dev = dev, .former = dev->precision};
    herd_defer(cx, restore_precision, guard);
    dev->precision = dev->training_precision;
    return guard;
}

static void run(herd_overflow_guard *guard, herd_engine *engine, step s) {
    if (guard->dev->precision == HERD_PRECISION_FP16)
        *HERD_PUSH(guard->cx, guard->running) = s;
    herd_engine_run(engine, s.request.batch, s.request.control, s.request.frozen, s.request.tag);
}

void herd_overflow_guard_note(herd_overflow_guard *guard, const herd_result *result) {
    if (!guard->running.n)
        return;
    if (result->overflowed)
        *HERD_PUSH(guard->cx, guard->overflowed) = guard->running.v[0];
    memmove(guard->running.v, guard->running.v + 1, --guard->running.n * sizeof(step));
}

static void recover(herd_overflow_guard *guard, herd_engine *engine, int retries) {
    int64_t number = guard->overflowed.v[0].request.number;
    if (!retries)
        HERD_WARN("minibatch %" PRId64 " overflowed FP16, so it is run again with a lower loss "
                  "scale. Natural gradient starts afresh.",
                  number);
    if (retries == MOST_RETRIES)
        HERD_WARN("minibatch %" PRId64 " has values beyond FP16's range at any loss scale, so it "
                  "and all later ones are run in %s.",
                  number, herd_precision_name(guard->former));
    herd_engine_recover(engine, retries < MOST_RETRIES ? HERD_PRECISION_FP16 : guard->former);
}

void herd_overflow_guard_drain(herd_overflow_guard *guard, herd_engine *engine) {
    herd_engine_drain(engine);
    for (int retries = 0; guard->overflowed.n && !herd_error(guard->cx); retries++) {
        recover(guard, engine, retries);
        steps again = guard->overflowed;
        guard->overflowed = (steps){0};
        HERD_EACH (s, again)
            run(guard, engine, *s);
        herd_engine_drain(engine);
        herd_release(again.v);
    }
}

void herd_overflow_guard_run(herd_overflow_guard *guard, herd_engine *engine,
                             herd_step_request request) {
    run(guard, engine, (step){request, guard->fetches});
    if (guard->overflowed.n)
        herd_overflow_guard_drain(guard, engine);
}

static int64_t minibatches_needed(const herd_overflow_guard *guard) {
    return guard->running.n ? guard->fetches - guard->running.v[0].fetch + 1 : 0;
}

void herd_overflow_guard_hold(herd_overflow_guard *guard, herd_engine *engine,
                              herd_loader *loader) {
    if (guard->overflowed.n || minibatches_needed(guard) > HERD_MOST_HELD)
        herd_overflow_guard_drain(guard, engine);
    herd_loader_hold(loader, (int)HERD_MIN(minibatches_needed(guard), HERD_MOST_HELD));
    guard->fetches++;
}
