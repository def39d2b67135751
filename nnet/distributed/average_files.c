/* Averaging through a shared folder: rank 0 sums the others' files, and they read its result.
 * Every name is new, and is opened only once its file is whole, so stale caches cannot mislead. */
#include <fcntl.h>
#include <unistd.h>

#include "distributed/average.h"
#include "io/in.h"
#include "os/progress_counter.h"

typedef struct {
    herd_averager base;
    herd_snapshot *one;         /* One contribution, as read or as a change. */
    const herd_snapshot *start; /* What the present average takes changes from, or NULL. */
    long round;
} files;

static const char *contribution_path(herd_ctx *cx, const files *f, int contribution) {
    return herd_format(cx, "%s%ld.%d", f->base.rank_info.prefix, f->round, contribution + 1);
}

static const char *mean_path(herd_ctx *cx, const files *f, long round) {
    return herd_format(cx, "%s%ld.mean", f->base.rank_info.prefix, round);
}

/* Where the parameters are on their way to or from a file. */
static herd_view stored_params(const files *f, const herd_snapshot *s, size_t *size) {
    herd_view stored = f->start ? f->base.packed : s->params;
    *size = herd_snapshot_floats(s) * herd_type_size(stored.type);
    return stored;
}

/* Rounds a change to BF16, which leaves it in f->base.packed too. */
static void round_change(const files *f, herd_snapshot *change) {
    herd_snapshot_pack(change, f->base.packed);
    herd_snapshot_unpack(change, f->base.packed);
}

/* A contribution as it is exchanged. Rank 0 rounds its own too, so that ranks do not matter. */
static const herd_snapshot *prepare(const files *f, const herd_snapshot *model) {
    if (!f->start)
        return model;
    herd_snapshot_fill(f->one, 0);
    herd_snapshot_add(f->one, 1, model);
    herd_snapshot_add_params(f->one, -1, f->start);
    round_change(f, f->one);
    return f->one;
}

/* The file is an image of the two buffers. It does not outlive the group, and needs no fsync. */
static void save(herd_ctx *cx, const files *f, const char *path, const herd_snapshot *s) {
    size_t size;
    herd_view stored = stored_params(f, s, &size);
    char *params = herd_try_alloc(cx, size, 1);
    if (!params)
        return;
    s->dev->copy(s->dev, params, stored.v, size);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool written = fd >= 0 && herd_write_fully(fd, params, size) &&
                   herd_write_fully(fd, (const char *)s->stats.v, s->stats.n * sizeof(double));
    if (fd < 0 || close(fd) != 0 || !written)
        herd_fail(cx, "cannot write %s: %m", path);
    herd_release(params);
    herd_count_progress();
}

static void load(herd_ctx *parent, const files *f, const char *path, herd_snapshot *s) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_in *in = herd_in_open_raw(cx, path);
    size_t size;
    herd_view stored = stored_params(f, s, &size);
    const void *params = herd_read_block(in, size, 1);
    if (params)
        s->dev->copy(s->dev, stored.v, params, size);
    if (f->start)
        herd_snapshot_unpack(s, stored);
    herd_read_bytes(in, s->stats.v, s->stats.n * sizeof(double));
    herd_ctx_free(cx);
}

/* A rank that has failed does not enter the barrier; the coordinator ends the group instead. */
static void barrier(herd_ctx *cx, const files *f) {
    if (!herd_error(cx))
        herd_member_gather(f->base.rank_info.member, cx, "");
}

static void sum_at_root(herd_ctx *cx, files *f, const herd_contribution *contributions, int count,
                        herd_snapshot *mean) {
    barrier(cx, f);
    unlink(mean_path(cx, f, f->round - 1));
    herd_snapshot_fill(mean, 0);
    for (int i = 0; i < count && !herd_error(cx); i++) {
        if (contributions[i].rank != 0) {
            load(cx, f, contribution_path(cx, f, i), f->one);
            unlink(contribution_path(cx, f, i));
        }
        herd_snapshot_add(mean, 1 / (float)count,
                          contributions[i].rank ? f->one : prepare(f, contributions[i].model));
    }
    if (f->start)
        round_change(f, mean);
    save(cx, f, mean_path(cx, f, f->round), mean);
    barrier(cx, f);
}

static void send_to_root(herd_ctx *cx, files *f, const herd_contribution *contributions, int count,
                         herd_snapshot *mean) {
    for (int i = 0; i < count; i++)
        if (contributions[i].rank == f->base.rank_info.rank)
            save(cx, f, contribution_path(cx, f, i), prepare(f, contributions[i].model));
    barrier(cx, f);
    barrier(cx, f);
    load(cx, f, mean_path(cx, f, f->round), mean);
}

static void average(herd_averager *averager, const herd_contribution *contributions, int count,
                    const herd_snapshot *base, herd_snapshot *mean) {
    herd_ctx *cx = herd_ctx_new(averager->cx);
    files *f = (files *)averager;
    f->round++;
    f->start = base;
    if (base && !f->one)
        f->one = herd_snapshot_like(averager->cx, mean);
    (averager->rank_info.rank == 0 ? sum_at_root : send_to_root)(cx, f, contributions, count, mean);
    herd_ctx_free(cx);
}

herd_averager *herd_average_files_open(herd_ctx *cx, herd_rank_info rank_info,
                                       const herd_snapshot *like) {
    files *f = HERD_NEW(cx, files, 1);
    f->base = (herd_averager){cx, rank_info, .average = average};
    f->one = rank_info.rank == 0 ? herd_snapshot_like(cx, like) : NULL;
    return &f->base;
}
