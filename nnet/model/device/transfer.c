/* Copies between a network's components on the host and the flat buffers of its device net. */
#include "base/huge_pages.h"
#include "model/device/memory_layout.h"
#include "os/thread_pool.h"
#include "program/loss_scale.h"
#include "program/mix.h"

enum { TILE = 16, MOST_THREADS = 6, THREADS_SHARE = 4 << 20 };

static size_t bytes_of(herd_view flat) {
    return (size_t)flat.rows * flat.cols * herd_type_size(flat.type);
}

/* Transposes in tiles, so that neither side is walked against the cache. */
static void transpose(herd_mat to, herd_mat from) {
    for (int r0 = 0; r0 < to.rows; r0 += TILE)
        for (int c0 = 0; c0 < to.cols; c0 += TILE)
            for (int r = r0; r < HERD_MIN(r0 + TILE, to.rows); r++)
                for (int c = c0; c < HERD_MIN(c0 + TILE, to.cols); c++)
                    *herd_at(to, r, c) = *herd_at(from, c, r);
}

static void move_weights(const herd_binding *link, herd_view image, bool up) {
    herd_mat flat = {.v = image.v, .rows = image.rows, .cols = image.cols, .stride = image.stride};
    herd_mat to = up ? flat : link->weights, from = up ? link->weights : flat;
    if (link->type == HERD_BINDING_TRANSPOSED)
        transpose(to, from);
    else
        for (int r = 0; r < to.rows; r++)
            memcpy(herd_at(to, r, 0), herd_at(from, r, 0), to.cols * sizeof(float));
}

static void put_stats(const herd_binding *link, double *row, int cols) {
    for (int c = 0; c < cols; c++)
        if (link->type == HERD_BINDING_SUMS)
            row[c] = link->sums->n ? link->sums->v[c] : 0;
        else
            row[c] = *link->number / (link->type == HERD_BINDING_TOTAL ? cols : 1);
}

static void get_stats(herd_ctx *cx, const herd_binding *link, const double *row, int cols) {
    double total = 0;
    bool any = false;
    for (int c = 0; c < cols; c++) {
        total += row[c];
        any |= row[c] != 0;
    }
    if (link->type != HERD_BINDING_SUMS) {
        *link->number = link->type == HERD_BINDING_TOTAL ? total : row[0];
        return;
    }
    if (any && !link->sums->n)
        *link->sums = herd_dvec_new(cx, cols);
    if (link->sums->n)
        memcpy(link->sums->v, row, cols * sizeof *row);
}

/* The host's image of a flat buffer, on its way to or from the device. */
typedef struct {
    herd_device_net *device_net;
    herd_pool_id pool;
    char *bytes;
    size_t size;
    bool up;
} pool_image;

static void move_link(void *arg, int number) {
    const pool_image *image = arg;
    const herd_binder *b = image->device_net->binder;
    const herd_binding *link = &b->links.v[number];
    size_t offset = (uintptr_t)link->device.v - (uintptr_t)b->pools[image->pool].whole.v;
    if (offset >= image->size)
        return;
    herd_view part = link->device;
    part.v = image->bytes + offset;
    if (image->pool != HERD_POOL_STATS)
        move_weights(link, part, image->up);
    else if (image->up)
        put_stats(link, part.v, part.cols);
    else
        get_stats(image->device_net->net->cx, link, part.v, part.cols);
}

/* A page fault within CUDA's copy holds up the calls of every other thread. */
static void touch_share(void *arg, int number) {
    const pool_image *image = arg;
    size_t start = (size_t)number * THREADS_SHARE;
    memset(image->bytes + start, 0, HERD_MIN(image->size - start, THREADS_SHARE));
}

/* Moves the fields that are linked to a pool, to or from `buffer`, which is laid out like it.
 * Statistics stay on this thread, because they may allocate. */
static void move_pool(herd_device_net *device_net, herd_pool_id id, herd_view buffer, bool up) {
    if (!buffer.v || herd_error(device_net->cx))
        return;
    pool_image image = {.device_net = device_net, .pool = id, .size = bytes_of(buffer), .up = up};
    image.bytes = herd_alloc(device_net->cx, image.size, 1);
    herd_advise_huge_pages(image.bytes, image.size);
    int shares = (int)((image.size + THREADS_SHARE - 1) / THREADS_SHARE);
    int threads = HERD_MIN(shares, HERD_MIN(MOST_THREADS, (herd_cpu_count() + 1) / 2));
    herd_parallel_for(threads, touch_share, &image, shares);
    if (!up)
        device_net->dev->copy(device_net->dev, image.bytes, buffer.v, image.size);
    herd_parallel_for(id == HERD_POOL_STATS ? 1 : threads, move_link, &image,
                      device_net->binder->links.n);
    if (up)
        device_net->dev->copy(device_net->dev, buffer.v, image.bytes, image.size);
    herd_release(image.bytes);
}

static void assign(herd_device_net *device_net, herd_view to, herd_mix from) {
    herd_gather_op args = {to, from};
    if (to.v && !herd_error(device_net->cx))
        device_net->dev->run(device_net->dev, &(herd_op){.id = HERD_OP_gather, .args = &args});
}

void herd_refresh_shadow(herd_device_net *device_net) {
    assign(device_net, device_net->shadow, herd_mix_of(device_net->params));
}

void herd_device_net_upload(herd_device_net *device_net) {
    const herd_pool *pools = device_net->binder->pools, *fixed = &pools[HERD_POOL_FIXED];
    for (int id = 0; id < HERD_POOL_MEMORY; id++)
        move_pool(device_net, id, pools[id].whole, true);
    assign(device_net, fixed->shadow, herd_mix_of(fixed->whole));
    herd_refresh_shadow(device_net);
    herd_device_net_upload_settings(device_net);
}

void herd_device_net_download(herd_device_net *device_net) {
    move_pool(device_net, HERD_POOL_PARAMS, device_net->params, false);
    herd_device_net_download_stats(device_net);
}

void herd_device_net_download_stats(herd_device_net *device_net) {
    move_pool(device_net, HERD_POOL_STATS, device_net->stats, false);
}

void herd_device_net_download_delta(herd_device_net *device_net) {
    move_pool(device_net, HERD_POOL_PARAMS, device_net->delta, false);
}

void herd_device_net_upload_settings(herd_device_net *device_net) {
    if (!device_net->n || herd_error(device_net->cx))
        return;
    herd_binder *b = device_net->binder;
    float *dropouts = b->settings + (ptrdiff_t)device_net->n * HERD_SETTINGS;
    for (int i = 0; i < device_net->n; i++) {
        herd_device_component *device_component = &device_net->v[i];
        const herd_updatable *u = herd_as_updatable(device_component->c);
        const float *dropout = herd_component_dropout(device_component->c);
        float *row = b->settings + (ptrdiff_t)i * HERD_SETTINGS;
        if (u) {
            row[HERD_SET_RATE] = device_net->purpose == HERD_FOR_GRADIENT ? 1 : u->learning_rate;
            row[HERD_SET_L2] = u->l2_regularize;
            row[HERD_SET_MAX_CHANGE] = u->max_change;
        }
        row[HERD_SET_DECAYS] =
            (device_component->c->type->flags & HERD_BATCH_NORM) && !device_component->c->test_mode;
        /* In test mode a proportion is a constant of the program. */
        device_net->version +=
            device_component->learns != (row[HERD_SET_RATE] != 0) ||
            (dropout && device_component->c->test_mode && *dropout != dropouts[i]);
        device_component->learns = row[HERD_SET_RATE] != 0;
        dropouts[i] = dropout ? *dropout : 0;
    }
    device_net->dev->copy(device_net->dev, device_net->settings.v, b->settings,
                          bytes_of(device_net->settings));
    device_net->dev->copy(device_net->dev, b->dropouts.v, dropouts, bytes_of(b->dropouts));
}

static void clear(herd_device_net *device_net, herd_view flat) {
    int cols = flat.cols * herd_type_size(flat.type) / (int)sizeof(float);
    assign(
        device_net,
        (herd_view){.v = flat.v, .rows = flat.rows, .cols = cols, .stride = cols, .type = HERD_F32},
        herd_mix_zero(flat.rows, cols));
}

void herd_device_net_zero_stats(herd_device_net *device_net) {
    HERD_EACH (device_component, *device_net)
        if (!((device_component->c->type->flags & HERD_BATCH_NORM) &&
              device_component->c->test_mode))
            clear(device_net, device_component->stats);
}

void herd_device_net_restart(herd_device_net *device_net) {
    if (herd_error(device_net->cx))
        return;
    clear(device_net, device_net->delta);
    clear(device_net, device_net->stats_delta);
    herd_device_net_reset_preconditioners(device_net);
    if (device_net->loss_scale)
        herd_loss_scale_reset(device_net->dev, device_net->loss_scale);
}

void herd_device_net_reset_preconditioners(herd_device_net *device_net) {
    HERD_LIST(herd_preconditioner *) all = {0};
    HERD_EACH (device_component, *device_net)
        HERD_EACH (pre, device_component->preconditioners)
            *HERD_PUSH(device_net->cx, all) = *pre;
    herd_preconditioners_reset(all.v, all.n);
    herd_release(all.v);
}
