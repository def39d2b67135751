#include "distributed/average.h"

#include "base/log.h"

void herd_sum_own_contributions(herd_averager *averager, const herd_contribution *contributions,
                                int count, const herd_snapshot *base, herd_snapshot *sum) {
    herd_snapshot_fill(sum, 0);
    for (const herd_contribution *contribution = contributions;
         contribution < contributions + count; contribution++)
        if (contribution->rank == averager->rank_info.rank) {
            herd_snapshot_add(sum, 1 / (float)count, contribution->model);
            if (base)
                herd_snapshot_add_params(sum, -1 / (float)count, base);
        }
}

/* The reason that the first rank with one has not to use NCCL: "" if files were asked for, and NULL
 * if all can use it. */
static const char *why_not_nccl(herd_ctx *cx, herd_rank_info rank_info, const herd_dev *dev) {
    if (rank_info.transport == HERD_BY_FILES)
        return "";
    const char *mine =
        rank_info.transport == HERD_BY_AUTO && !dev->stream ? "on CPUs" : herd_nccl_load(cx);
    herd_strings all = herd_member_gather(rank_info.member, cx, mine ? mine : "");
    HERD_EACH (each, all)
        if (**each)
            return *each;
    return NULL;
}

herd_averager *herd_averager_open(herd_ctx *cx, herd_rank_info rank_info,
                                  const herd_snapshot *like) {
    if (rank_info.size == 1 || herd_error(cx)) {
        herd_averager *alone = HERD_NEW(cx, herd_averager, 1);
        *alone = (herd_averager){.cx = cx,
                                 .rank_info = rank_info,
                                 .description = "its own memory",
                                 .average = herd_sum_own_contributions};
        return alone;
    }
    const char *why = why_not_nccl(cx, rank_info, like->dev);
    if (!why)
        return herd_average_nccl_open(cx, rank_info, like);
    herd_averager *averager = herd_average_files_open(cx, rank_info, like);
    averager->description = *why ? herd_format(cx, "files (%s)", why) : "files";
    return averager;
}

const char *herd_averager_describe(const herd_averager *averager) {
    return averager->description;
}

void herd_average(herd_averager *averager, const herd_contribution *contributions, int count,
                  herd_snapshot *mean) {
    if (!herd_error(averager->cx))
        averager->average(averager, contributions, count, NULL, mean);
}

void herd_average_changes(herd_averager *averager, const herd_contribution *contributions,
                          int count, herd_snapshot *mean) {
    if (averager->rank_info.size == 1) {
        herd_average(averager, contributions, count, mean);
        return;
    }
    if (!averager->change) {
        averager->change = herd_snapshot_like(averager->cx, mean);
        averager->packed = herd_snapshot_packed_like(averager->cx, mean);
    }
    if (herd_error(averager->cx))
        return;
    averager->average(averager, contributions, count, mean, averager->change);
    herd_snapshot_add_params(mean, 1, averager->change);
    for (int i = 0; i < mean->stats.n; i++)
        mean->stats.v[i] = averager->change->stats.v[i];
}

void herd_average_all(herd_averager *averager, const herd_snapshot *model, herd_snapshot *mean) {
    herd_contribution *contributions =
        HERD_NEW(averager->cx, herd_contribution, averager->rank_info.size);
    for (int rank = 0; rank < averager->rank_info.size; rank++)
        contributions[rank] = (herd_contribution){rank, model};
    herd_average(averager, contributions, averager->rank_info.size, mean);
    herd_release(contributions);
}

double herd_average_timed(herd_averager *averager, const herd_snapshot *model,
                          herd_snapshot *mean) {
    if (herd_error(averager->cx))
        return 0;
    herd_member_gather(averager->rank_info.member, averager->cx, "");
    double start = herd_now();
    herd_average_all(averager, model, mean);
    return herd_now() - start;
}
