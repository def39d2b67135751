#include "distributed/faults.h"

#include <math.h>
#include <string.h>

#include "base/log.h"

/* The work is given up after so many failures or losses between two checkpoints. Each device adds
 * one to the second. */
enum { MOST_FAILURES = 3, MOST_LOSSES = 9 };
/* The first pause is a multiple of the patience, and each further one a multiple of the last. A
 * device that has then worked for PROOF times its pause starts again from the first. */
enum { FIRST_PAUSE = 3, PAUSE_GROWTH = 4, PROOF = 10 };
#define LONGEST_PAUSE 7200.0 /* Seconds. */

herd_known_device *herd_known_device_find(herd_ctx *cx, herd_known_devices *devices, int pc,
                                          const char *host, const char *card) {
    HERD_EACH (device, *devices)
        if ((*device)->pc == pc && !strcmp((*device)->card, card))
            return *device;
    herd_known_device *device = HERD_NEW(cx, herd_known_device, 1);
    device->pc = pc;
    device->card = herd_strdup(cx, card);
    device->name = *card ? herd_format(cx, "GPU %s of %s", card, host) : herd_strdup(cx, host);
    return *HERD_PUSH(cx, *devices) = device;
}

bool herd_is_set_aside(const herd_known_device *device) {
    return herd_now() < device->aside_until;
}

static void set_aside(herd_known_device *device, double patience) {
    bool proven = herd_now() > device->aside_until + PROOF * device->pause;
    device->pause =
        proven ? FIRST_PAUSE * patience : fmin(PAUSE_GROWTH * device->pause, LONGEST_PAUSE);
    device->aside_until = herd_now() + device->pause;
    device->announced = false;
}

bool herd_blame_device(herd_known_devices devices, herd_known_device *device, herd_fault fault,
                       bool alone, double patience) {
    device->failures += fault == HERD_FAULT_FAILED;
    device->losses += fault == HERD_FAULT_LOST;
    if (fault != HERD_FAULT_LOST || device->losses > 1)
        set_aside(device, patience);
    int failures = 0, losses = 0;
    HERD_EACH (each, devices) {
        failures += (*each)->failures;
        losses += (*each)->losses;
    }
    if (fault == HERD_FAULT_FAILED)
        return !alone || device->failures == 1 || failures < MOST_FAILURES;
    return !alone || losses < MOST_LOSSES + devices.n;
}

void herd_announce_set_aside(herd_known_devices devices) {
    HERD_EACH (each, devices) {
        herd_known_device *device = *each;
        if (!herd_is_set_aside(device) || device->announced)
            continue;
        device->announced = true;
        HERD_WARN(
            "Going on without %s, which is tried again in %.0f s. Mend the cause above, or %s.",
            device->name, device->pause,
            *device->card ? "leave that card out of gpus= in the machines file"
                          : "take that PC out of the machines file");
    }
}

void herd_take_back_devices(herd_known_devices devices) {
    HERD_EACH (device, devices)
        if (herd_is_set_aside(*device)) {
            (*device)->aside_until = herd_now();
            (*device)->last_resort = true;
        }
}

void herd_forgive_devices(herd_known_devices devices) {
    HERD_EACH (device, devices)
        (*device)->failures = (*device)->losses = 0;
}

const char *herd_describe_stall(herd_ctx *cx, const herd_worker *w) {
    return herd_format(cx, "it has made no progress for %.0f s%s", w->peer->stalled,
                       w->peer->files == HERD_FILES_HANG ? ", and its shared folder does not answer"
                                                         : "");
}

/* A long silence may be sound, as when the driver compiles kernels for a new card. So each stall
 * doubles the wait before the next. */
static double allowance(const herd_known_device *device, double patience) {
    return 2 * patience * (1 << HERD_MIN(device->stalls, 3));
}

herd_worker *herd_find_stuck(herd_workers group, double patience, double elapsed) {
    bool files_answer = false;
    HERD_EACH (w, group)
        files_answer |= (*w)->peer->files == HERD_FILES_ANSWER;
    HERD_EACH (each, group) {
        herd_worker *w = *each;
        if (w->peer->stalled < patience) {
            w->overdue = 0;
            w->stall_announced = false;
        } else if (!w->stall_announced) {
            herd_ctx *cx = herd_ctx_new(NULL);
            HERD_WARN("Waiting for worker %s: %s.", w->name, herd_describe_stall(cx, w));
            herd_ctx_free(cx);
            w->stall_announced = true;
        } else if (files_answer && (w->overdue += elapsed) > allowance(w->device, patience)) {
            w->device->stalls += w->peer->files == HERD_FILES_ANSWER;
            return w;
        }
    }
    return NULL;
}
