/* Averaging through a shared folder: rank 0 sums the others' files, and they read its result.
 * Every name is new, and is opened only once its file is whole, so stale caches cannot mislead. */
#include <fcntl.h>
#include <unistd.h>

#include "distributed/average.h"
#include "io/in.h"

typedef struct {
    herd_sync base;
    herd_snapshot *arrival; /* Rank 0's. */
    long round;
} files;

static const char *share_path(herd_ctx *cx, const files *f, int share) {
    return herd_format(cx, "%s%ld.%d", f->base.seat.prefix, f->round, share + 1);
}

static const char *mean_path(herd_ctx *cx, const files *f, long round) {
    return herd_format(cx, "%s%ld.mean", f->base.seat.prefix, round);
}

/* The file is an image of the two buffers. It does not outlive the team, and needs no fsync. */
static void save(herd_ctx *cx, const char *path, const herd_snapshot *s) {
    size_t size = herd_snapshot_floats(s) * sizeof(float);
    char *params = herd_try_alloc(cx, size, 1);
    if (!params)
        return;
    s->dev->copy(s->dev, params, s->params.v, size);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool written = fd >= 0 && herd_write_fully(fd, params, size) &&
                   herd_write_fully(fd, (const char *)s->stats.v, s->stats.n * sizeof(double));
    if (fd < 0 || close(fd) != 0 || !written)
        herd_fail(cx, "cannot write %s: %m", path);
    herd_release(params);
}

static void load(herd_ctx *parent, const char *path, herd_snapshot *s) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_in *in = herd_in_open_raw(cx, path);
    size_t floats = herd_snapshot_floats(s);
    const float *params = herd_read_block(in, floats, sizeof(float));
    if (params)
        s->dev->copy(s->dev, s->params.v, params, floats * sizeof(float));
    herd_read_bytes(in, s->stats.v, s->stats.n * sizeof(double));
    herd_ctx_free(cx);
}

/* One that has failed does not arrive: its hub ends the team. */
static void meet(herd_ctx *cx, const files *f) {
    if (!herd_error(cx))
        herd_member_gather(f->base.seat.member, cx, "");
}

static void lead(herd_ctx *cx, files *f, const herd_share *shares, int count, herd_snapshot *mean) {
    meet(cx, f);
    unlink(mean_path(cx, f, f->round - 1));
    herd_snapshot_fill(mean, 0);
    for (int i = 0; i < count && !herd_error(cx); i++) {
        if (shares[i].rank != 0) {
            load(cx, share_path(cx, f, i), f->arrival);
            unlink(share_path(cx, f, i));
        }
        herd_snapshot_add(mean, 1 / (float)count, shares[i].rank ? f->arrival : shares[i].model);
    }
    save(cx, mean_path(cx, f, f->round), mean);
    meet(cx, f);
}

static void follow(herd_ctx *cx, files *f, const herd_share *shares, int count,
                   herd_snapshot *mean) {
    for (int i = 0; i < count; i++)
        if (shares[i].rank == f->base.seat.rank)
            save(cx, share_path(cx, f, i), shares[i].model);
    meet(cx, f);
    meet(cx, f);
    load(cx, mean_path(cx, f, f->round), mean);
}

static void average(herd_sync *sync, const herd_share *shares, int count, herd_snapshot *mean) {
    herd_ctx *cx = herd_ctx_new(sync->cx);
    files *f = (files *)sync;
    f->round++;
    (sync->seat.rank == 0 ? lead : follow)(cx, f, shares, count, mean);
    herd_ctx_free(cx);
}

herd_sync *herd_files_open(herd_ctx *cx, herd_rank_info seat, const herd_snapshot *like) {
    files *f = HERD_NEW(cx, files, 1);
    f->base = (herd_sync){cx, seat, .average = average};
    f->arrival = seat.rank == 0 ? herd_snapshot_like(cx, like) : NULL;
    return &f->base;
}
