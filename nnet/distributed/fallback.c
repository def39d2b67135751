#include "distributed/fallback.h"

#include "base/log.h"

enum { PAUSE_GROWTH = 4 };

void herd_fallback_step(herd_ctx *cx, herd_fallback *f, herd_workers group) {
    f->present = herd_transport_fallback(f->present);
    f->retry_at = herd_now() + f->pause;
    f->among.n = 0;
    HERD_EACH (w, group)
        *HERD_PUSH(cx, f->among) = (*w)->device;
}

bool herd_fallback_has_expired(const herd_fallback *f) {
    return f->present != f->best && herd_now() > f->retry_at;
}

static bool has_device(herd_workers group, const herd_known_device *device) {
    HERD_EACH (w, group)
        if ((*w)->device == device)
            return true;
    return false;
}

herd_transport herd_fallback_choose(herd_fallback *f, herd_workers group) {
    if (herd_fallback_has_expired(f)) {
        f->present = f->best;
        f->pause *= PAUSE_GROWTH;
    }
    HERD_EACH (device, f->among)
        if (!has_device(group, *device))
            f->present = f->best;
    return f->present;
}
