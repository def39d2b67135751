#include "steps/train/exchange.h"

#include <stdio.h>

#define MOST_SHARE 0.05 /* Of an iteration, for an average in FP32. */
/* Bytes of a job's state. The average of a smaller model takes its time in round trips. */
#define SMALLEST_MODEL 1e6

/* CPUs keep to FP32, because their result is the same to the bit on any number of workers. */
static bool crosses_links_between_gpus(herd_workers group) {
    bool crosses = false;
    HERD_EACH (w, group) {
        const herd_worker_stats *stats = (*w)->data;
        if (!stats->on_gpu || stats->state_bytes < SMALLEST_MODEL)
            return false;
        crosses |= (*w)->pc != group.v[0]->pc;
    }
    return crosses;
}

bool herd_exchange_choose(herd_exchange *e, const herd_train_options *opt, herd_workers group) {
    if (strcmp(opt->exchange, "auto") != 0)
        return e->bf16 = !strcmp(opt->exchange, "bf16");
    e->bf16 = e->costly && crosses_links_between_gpus(group);
    if (e->bf16 && !e->announced)
        printf("Averages take over %g%% of the time, so changes are exchanged in BF16; "
               "--exchange=fp32 prevents that\n",
               100 * MOST_SHARE);
    e->announced |= e->bf16;
    return e->bf16;
}

bool herd_average_is_costly(double training, double averaging) {
    return averaging > MOST_SHARE * (training + averaging);
}

void herd_exchange_note(herd_exchange *e, double training, double averaging) {
    e->costly = herd_average_is_costly(training, e->bf16 ? 2 * averaging : averaging);
}
