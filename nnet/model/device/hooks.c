#include "model/device/hooks.h"

int herd_lower_bound(const int *times, int count, int64_t t) {
    int low = 0;
    while (low < count) {
        int middle = low + (count - low) / 2;
        if (times[middle] < t)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

herd_index_map herd_pass_index_map(herd_program *p, const herd_pass *io, int tap) {
    const herd_component *c = io->device_component->c;
    herd_ints slots = io->x_times;
    herd_index_map index_map = {0};
    for (int f = 0; f < io->y.rows / io->sequences; f++) {
        int t = io->times.v[io->first + f], count = c->type->taps(c, t, NULL, 0);
        herd_tap *taps = HERD_NEW(p->cx, herd_tap, count);
        c->type->taps(c, t, taps, count);
        for (int i = HERD_MAX(tap, 0); i < (tap == HERD_ALL_TAPS ? count : tap + 1); i++) {
            int slot = herd_lower_bound(slots.v, slots.n, taps[i].t);
            if (slot < slots.n && slots.v[slot] == taps[i].t)
                *HERD_PUSH(p->cx, index_map) = (herd_index_pair){f, slot};
        }
        herd_release(taps);
    }
    return index_map;
}

void herd_learn_rows(herd_program *p, const herd_pass *io, herd_preconditioner *natural,
                     herd_mix rows, herd_view delta) {
    herd_view factor = io->device_component->rate;
    if (!io->device_component->learns)
        return;
    if (natural)
        rows = herd_mix_of(herd_precondition_mix(p, natural, rows, &factor));
    HERD_EMIT(p, sum_cols, .sums = delta, .x = rows, .factor = factor,
              .accumulate = io->accumulating);
}

void herd_learn_product(herd_program *p, const herd_pass *io, herd_gradient_factor x,
                        herd_gradient_factor dy, herd_view delta) {
    herd_view factor = io->device_component->rate;
    if (!io->device_component->learns)
        return;
    herd_view a = herd_precondition_mix(p, x.natural, x.rows, &factor);
    herd_view b = herd_precondition_mix(p, dy.natural, dy.rows, &factor);
    HERD_EMIT(p, gemm, .c = delta, .a = a, .a_transposed = true, .b = b, .scale = 1,
              .factor = factor, .add = io->accumulating ? delta : (herd_view){0});
}
