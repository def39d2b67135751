/* Copies between a net's components and the flat buffers of its layers. */
#include "model/device/binder.h"
#include "program/mix.h"

enum { TILE = 16 };

static size_t bytes_of(herd_view flat) {
    return (size_t)flat.rows * flat.cols * herd_type_size(flat.type);
}

/* In tiles, so that neither side is walked against the cache. */
static void transpose(herd_mat to, herd_mat from) {
    for (int r0 = 0; r0 < to.rows; r0 += TILE)
        for (int c0 = 0; c0 < to.cols; c0 += TILE)
            for (int r = r0; r < HERD_MIN(r0 + TILE, to.rows); r++)
                for (int c = c0; c < HERD_MIN(c0 + TILE, to.cols); c++)
                    *herd_at(to, r, c) = *herd_at(from, c, r);
}

static void move_weights(const herd_binding *link, herd_view image, bool up) {
    herd_mat flat = {image.v, image.rows, image.cols, image.stride};
    herd_mat to = up ? flat : link->weights, from = up ? link->weights : flat;
    if (link->type == HERD_LINK_TRANSPOSED)
        transpose(to, from);
    else
        for (int r = 0; r < to.rows; r++)
            memcpy(herd_at(to, r, 0), herd_at(from, r, 0), to.cols * sizeof(float));
}

static void put_stats(const herd_binding *link, double *row, int cols) {
    for (int c = 0; c < cols; c++)
        if (link->type == HERD_LINK_SUMS)
            row[c] = link->sums->n ? link->sums->v[c] : 0;
        else
            row[c] = *link->number / (link->type == HERD_LINK_TOTAL ? cols : 1);
}

static void get_stats(herd_ctx *cx, const herd_binding *link, const double *row, int cols) {
    double total = 0;
    bool any = false;
    for (int c = 0; c < cols; c++) {
        total += row[c];
        any |= row[c] != 0;
    }
    if (link->type != HERD_LINK_SUMS) {
        *link->number = link->type == HERD_LINK_TOTAL ? total : row[0];
        return;
    }
    if (any && !link->sums->n)
        *link->sums = herd_dvec_new(cx, cols);
    if (link->sums->n)
        memcpy(link->sums->v, row, cols * sizeof *row);
}

/* Moves the fields that are linked to a pool, to or from `buffer`, which is laid out like it. */
static void move_pool(herd_layers *layers, herd_pool_id id, herd_view buffer, bool up) {
    if (!buffer.v || herd_error(layers->cx))
        return;
    size_t size = bytes_of(buffer);
    char *image = herd_alloc(layers->cx, size, 1);
    if (!up)
        layers->dev->copy(layers->dev, image, buffer.v, size);
    HERD_EACH (link, layers->binder->links) {
        size_t offset = (uintptr_t)link->device.v - (uintptr_t)layers->binder->pools[id].whole.v;
        if (offset >= size)
            continue;
        herd_view part = link->device;
        part.v = image + offset;
        if (id != HERD_POOL_STATS)
            move_weights(link, part, up);
        else if (up)
            put_stats(link, part.v, part.cols);
        else
            get_stats(layers->net->cx, link, part.v, part.cols);
    }
    if (up)
        layers->dev->copy(layers->dev, buffer.v, image, size);
    herd_release(image);
}

static void assign(herd_layers *layers, herd_view to, herd_mix from) {
    herd_gather_op args = {to, from};
    if (to.v && !herd_error(layers->cx))
        layers->dev->run(layers->dev, &(herd_op){.id = HERD_OP_gather, .args = &args});
}

void herd_layers_publish(herd_layers *layers) {
    assign(layers, layers->shadow, herd_mix_of(layers->params));
}

void herd_layers_upload(herd_layers *layers) {
    const herd_pool *pools = layers->binder->pools, *fixed = &pools[HERD_POOL_FIXED];
    for (int id = 0; id < HERD_POOL_MEMORY; id++)
        move_pool(layers, id, pools[id].whole, true);
    assign(layers, fixed->shadow, herd_mix_of(fixed->whole));
    herd_layers_publish(layers);
    herd_layers_upload_settings(layers);
}

void herd_layers_download(herd_layers *layers) {
    move_pool(layers, HERD_POOL_PARAMS, layers->params, false);
    herd_layers_download_stats(layers);
}

void herd_layers_download_stats(herd_layers *layers) {
    move_pool(layers, HERD_POOL_STATS, layers->stats, false);
}

void herd_layers_download_delta(herd_layers *layers) {
    move_pool(layers, HERD_POOL_PARAMS, layers->delta, false);
}

void herd_layers_upload_settings(herd_layers *layers) {
    if (!layers->n || herd_error(layers->cx))
        return;
    herd_binder *b = layers->binder;
    float *dropouts = b->settings + (ptrdiff_t)layers->n * HERD_SETTINGS;
    for (int i = 0; i < layers->n; i++) {
        herd_layer *layer = &layers->v[i];
        const herd_updatable *u = herd_as_updatable(layer->c);
        const float *dropout = herd_component_dropout(layer->c);
        float *row = b->settings + (ptrdiff_t)i * HERD_SETTINGS;
        if (u) {
            row[HERD_SET_RATE] = layers->purpose == HERD_FOR_GRADIENT ? 1 : u->learning_rate;
            row[HERD_SET_L2] = u->l2_regularize;
            row[HERD_SET_MAX_CHANGE] = u->max_change;
        }
        row[HERD_SET_DECAYS] = (layer->c->kind->flags & HERD_BATCH_NORM) && !layer->c->test_mode;
        /* In test mode a proportion is a constant of the program. */
        layers->version += layer->learns != (row[HERD_SET_RATE] != 0) ||
                           (dropout && layer->c->test_mode && *dropout != dropouts[i]);
        layer->learns = row[HERD_SET_RATE] != 0;
        dropouts[i] = dropout ? *dropout : 0;
    }
    layers->dev->copy(layers->dev, layers->settings.v, b->settings, bytes_of(layers->settings));
    layers->dev->copy(layers->dev, b->dropouts.v, dropouts, bytes_of(b->dropouts));
}

static void clear(herd_layers *layers, herd_view flat) {
    int cols = flat.cols * herd_type_size(flat.type) / (int)sizeof(float);
    assign(layers, (herd_view){flat.v, flat.rows, cols, cols, HERD_F32, 0, 0},
           herd_mix_zero(flat.rows, cols));
}

void herd_layers_zero_stats(herd_layers *layers) {
    HERD_EACH (layer, *layers)
        if (!((layer->c->kind->flags & HERD_BATCH_NORM) && layer->c->test_mode))
            clear(layers, layer->stats);
}

void herd_layers_restart(herd_layers *layers) {
    if (herd_error(layers->cx))
        return;
    clear(layers, layers->delta);
    clear(layers, layers->stats_delta);
    HERD_EACH (layer, *layers)
        HERD_EACH (pre, layer->preconditioners)
            herd_preconditioner_reset(*pre);
}
