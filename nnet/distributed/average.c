#include "distributed/average.h"

#include <string.h>

#include "base/log.h"

static const char *const names[] = {"auto", "nccl", "nccl-without-p2p", "files"};

herd_means herd_parse_means(herd_ctx *cx, const char *name) {
    for (int i = 0; i < HERD_LEN(names); i++)
        if (!strcmp(name, names[i]))
            return (herd_means)i;
    herd_fail(cx, "--averaging is '%s', but must be auto, nccl, nccl-without-p2p or files", name);
    return HERD_BY_AUTO;
}

const char *herd_means_name(herd_means means) {
    return names[means];
}

herd_means herd_means_fallback(herd_means means) {
    return means < HERD_BY_NCCL_WITHOUT_P2P ? HERD_BY_NCCL_WITHOUT_P2P : HERD_BY_FILES;
}

void herd_sum_own_shares(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *sum) {
    herd_snapshot_fill(sum, 0);
    for (const herd_share *share = shares; share < shares + count; share++)
        if (share->rank == sync->seat.rank)
            herd_snapshot_add(sum, 1 / (float)count, share->model);
}

/* The first member's reason not to use NCCL, or NULL. */
static const char *objection(herd_ctx *cx, herd_rank_info seat, const herd_dev *dev) {
    if (seat.means == HERD_BY_FILES)
        return "";
    const char *mine = seat.means == HERD_BY_AUTO && !dev->stream ? "on CPUs" : herd_nccl_load(cx);
    herd_strings all = herd_member_gather(seat.member, cx, mine ? mine : "");
    HERD_EACH (each, all)
        if (**each)
            return *each;
    return NULL;
}

herd_sync *herd_sync_open(herd_ctx *cx, herd_rank_info seat, const herd_snapshot *like) {
    if (seat.size == 1 || herd_error(cx)) {
        herd_sync *alone = HERD_NEW(cx, herd_sync, 1);
        *alone = (herd_sync){cx, seat, "its own memory", herd_sum_own_shares};
        return alone;
    }
    const char *why = objection(cx, seat, like->dev);
    if (!why)
        return herd_nccl_open(cx, seat, like);
    herd_sync *sync = herd_files_open(cx, seat, like);
    sync->description = *why ? herd_format(cx, "files (%s)", why) : "files";
    return sync;
}

const char *herd_sync_describe(const herd_sync *sync) {
    return sync->description;
}

void herd_sync_average(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *mean) {
    if (!herd_error(sync->cx))
        sync->average(sync, shares, count, mean);
}

void herd_sync_average_all(herd_sync *sync, const herd_snapshot *model, herd_snapshot *mean) {
    herd_share *shares = HERD_NEW(sync->cx, herd_share, sync->seat.size);
    for (int rank = 0; rank < sync->seat.size; rank++)
        shares[rank] = (herd_share){rank, model};
    herd_sync_average(sync, shares, sync->seat.size, mean);
    herd_release(shares);
}

double herd_sync_time(herd_sync *sync, const herd_snapshot *model, herd_snapshot *mean) {
    if (herd_error(sync->cx))
        return 0;
    herd_member_gather(sync->seat.member, sync->cx, "");
    double start = herd_now();
    herd_sync_average_all(sync, model, mean);
    return herd_now() - start;
}
