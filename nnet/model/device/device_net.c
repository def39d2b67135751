#include "model/device/device_net.h"

#include "model/device/hooks.h"
#include "model/device/memory_layout.h"
#include "program/loss_scale.h"

/* The widths of the flat buffers. Each component starts on a new row. */
enum { PARAM_ROW = 1024, STATS_ROW = 256 };

static herd_device_component *current(const herd_binder *b) {
    return &b->device_net->v[b->component];
}

static herd_view next_view(const herd_pool *pool, herd_view buffer, herd_view shape) {
    if (!buffer.v)
        return (herd_view){0};
    shape.type = buffer.type;
    shape.v = (char *)buffer.v + pool->used * herd_type_size(buffer.type);
    return shape;
}

static herd_view padded(int rows, int pad_rows, int cols) {
    int stride = herd_round_up(cols, HERD_PAD);
    return (herd_view){.v = NULL,
                       .rows = rows,
                       .cols = cols,
                       .stride = stride,
                       .type = HERD_F32,
                       .pad_rows = pad_rows,
                       .pad_cols = stride - cols};
}

static void advance(herd_pool *pool, herd_view shape, int elements) {
    pool->used += ((size_t)(shape.rows + shape.pad_rows) * shape.stride * elements + 63) / 64 * 64;
}

herd_weights herd_bind_weights(herd_binder *b, int rows, int cols) {
    bool learned = herd_as_updatable(current(b)->c);
    herd_pool *pool = &b->pools[learned ? HERD_POOL_PARAMS : HERD_POOL_FIXED];
    herd_view shape = padded(rows, herd_round_up(rows + 7, 8) - rows, cols);
    herd_weights w = {next_view(pool, pool->whole, shape), next_view(pool, pool->shadow, shape),
                      next_view(pool, pool->delta, shape)};
    advance(pool, shape, 1);
    if (!w.fast.v)
        w.fast = w.value;
    return w;
}

herd_stats herd_bind_stats(herd_binder *b, int rows, int cols) {
    herd_pool *pool = &b->pools[HERD_POOL_STATS];
    herd_view shape = {.rows = rows, .cols = cols, .stride = cols};
    herd_stats stats = {next_view(pool, pool->whole, shape), next_view(pool, pool->delta, shape)};
    advance(pool, shape, 1);
    return stats;
}

herd_view herd_bind_memory(herd_binder *b, herd_type type, int rows, int cols) {
    herd_pool *pool = &b->pools[HERD_POOL_MEMORY];
    herd_view view = next_view(pool, pool->whole, padded(rows, 0, cols));
    view.type = type;
    advance(pool, padded(rows, 0, cols), type == HERD_F64 ? 2 : 1);
    return view;
}

herd_preconditioner *herd_bind_preconditioner(herd_binder *b, int dim,
                                              herd_precondition_settings settings) {
    herd_device_net *device_net = b->device_net;
    if (b->measuring || device_net->purpose != HERD_FOR_TRAINING || current(b)->plain)
        return NULL;
    herd_preconditioner *pre =
        herd_preconditioner_new(device_net->cx, device_net->dev, dim, settings);
    if (pre)
        *HERD_PUSH(device_net->cx, current(b)->preconditioners) = pre;
    return pre;
}

herd_preconditioner *herd_bind_natural_gradient(herd_binder *b, int dim,
                                                herd_natural_gradient_config natural) {
    herd_precondition_settings settings = {.rank = natural.rank,
                                           .period = natural.update_period,
                                           .alpha = natural.alpha,
                                           .history = natural.history};
    return natural.enabled ? herd_bind_preconditioner(b, dim, settings) : NULL;
}

herd_ctx *herd_bind_observer(const herd_binder *b) {
    herd_purpose purpose = b->device_net->purpose;
    return purpose == HERD_FOR_STATISTICS || purpose == HERD_FOR_TRAINING ? b->device_net->net->cx
                                                                          : NULL;
}

static void add_link(herd_binder *b, herd_binding link) {
    if (!b->measuring)
        *HERD_PUSH(b->device_net->cx, b->links) = link;
}

void herd_link_weights(herd_binder *b, herd_view part, herd_mat field, bool transposed) {
    add_link(b, (herd_binding){transposed ? HERD_BINDING_TRANSPOSED : HERD_BINDING_WEIGHTS, part,
                               .weights = field});
}

void herd_link_sums(herd_binder *b, herd_view row, herd_dvec *field) {
    add_link(b, (herd_binding){HERD_BINDING_SUMS, row, .sums = field});
}

void herd_link_table(herd_binder *b, herd_view rows, herd_dmat field) {
    herd_dvec *each = HERD_NEW(b->device_net->cx, herd_dvec, field.rows);
    for (int r = 0; r < field.rows; r++) {
        each[r] = (herd_dvec){field.v + (ptrdiff_t)r * field.cols, field.cols};
        herd_link_sums(b, herd_rows(rows, r, 1), &each[r]);
    }
}

void herd_link_count(herd_binder *b, herd_view row, double *field) {
    add_link(b, (herd_binding){HERD_BINDING_COUNT, row, .number = field});
}

void herd_link_total(herd_binder *b, herd_view row, double *field) {
    add_link(b, (herd_binding){HERD_BINDING_TOTAL, row, .number = field});
}

/* Gives the rows that the pool has begun to the current component. */
static void close_rows(herd_binder *b, herd_pool *pool) {
    size_t width = pool->whole.cols, rows = (pool->used + width - 1) / width;
    pool->used = rows * width;
    while ((size_t)pool->owners.n < rows)
        *HERD_PUSH(b->device_net->cx, pool->owners) = b->component;
}

static herd_view rows_since(const herd_pool *pool, herd_view buffer, int first) {
    return pool->owners.n > first ? herd_rows(buffer, first, pool->owners.n - first)
                                  : (herd_view){0};
}

static void bind_component(herd_binder *b) {
    herd_device_net *device_net = b->device_net;
    herd_component *c = device_net->net->components.v[b->component];
    const herd_math *math = c->type->math;
    const herd_updatable *u = herd_as_updatable(c);
    herd_device_component *device_component = current(b);
    *device_component = (herd_device_component){
        .c = c,
        .state = herd_alloc(device_net->cx, 1, math->size),
        .rate = herd_cols(herd_rows(device_net->settings, b->component, 1), HERD_SET_RATE, 1),
        .dropout = herd_cols(b->dropouts, b->component, 1),
        .plain = device_net->purpose == HERD_FOR_GRADIENT || (u && u->is_gradient),
    };
    herd_pool *params = &b->pools[HERD_POOL_PARAMS], *stats = &b->pools[HERD_POOL_STATS];
    int first_param = params->owners.n, first_stat = stats->owners.n;
    if (math->bind)
        math->bind(b, c, device_component->state);
    for (int i = 0; i < HERD_POOLS; i++)
        close_rows(b, &b->pools[i]);
    device_component->params = rows_since(params, params->whole, first_param);
    device_component->delta = rows_since(params, params->delta, first_param);
    device_component->stats = rows_since(stats, stats->whole, first_stat);
    herd_blame(device_net->cx, "component %s", c->name);
}

static void bind_all(herd_binder *b, bool measuring) {
    b->measuring = measuring;
    for (int i = 0; i < HERD_POOLS; i++)
        b->pools[i].used = b->pools[i].owners.n = 0;
    for (b->component = 0; b->component < b->device_net->n && !herd_error(b->device_net->cx);
         b->component++)
        bind_component(b);
}

static herd_view new_buffer(herd_device_net *device_net, herd_type type, int rows, int cols) {
    size_t size = (size_t)rows * cols * herd_type_size(type);
    void *memory = size ? herd_dev_alloc(device_net->cx, device_net->dev, size) : NULL;
    return (herd_view){.v = memory, .rows = rows, .cols = cols, .stride = cols, .type = type};
}

static herd_view upload_owners(herd_device_net *device_net, const herd_pool *pool) {
    herd_view owners = new_buffer(device_net, HERD_I32, 1, pool->owners.n);
    if (owners.v)
        device_net->dev->copy(device_net->dev, owners.v, pool->owners.v,
                              pool->owners.n * sizeof(int));
    return owners;
}

static void allocate(herd_binder *b) {
    herd_device_net *device_net = b->device_net;
    herd_type fast = herd_dev_type(device_net->dev);
    for (int i = 0; i < HERD_POOLS; i++) {
        herd_pool *pool = &b->pools[i];
        int rows = pool->owners.n, cols = pool->whole.cols;
        pool->whole = new_buffer(device_net, pool->whole.type, rows, cols);
        if (device_net->purpose >= HERD_FOR_GRADIENT &&
            (i == HERD_POOL_PARAMS || i == HERD_POOL_STATS))
            pool->delta = new_buffer(device_net, pool->whole.type, rows, cols);
        if (fast != HERD_F32 && (i == HERD_POOL_PARAMS || i == HERD_POOL_FIXED))
            pool->shadow = new_buffer(device_net, fast, rows, cols);
    }
    const herd_pool *params = &b->pools[HERD_POOL_PARAMS], *stats = &b->pools[HERD_POOL_STATS];
    device_net->params = params->whole;
    device_net->delta = params->delta;
    device_net->shadow = params->shadow;
    device_net->owners = upload_owners(device_net, params);
    device_net->stats = stats->whole;
    device_net->stats_delta = stats->delta;
    device_net->stats_owners = upload_owners(device_net, stats);
    device_net->settings = new_buffer(device_net, HERD_F32, device_net->n, HERD_SETTINGS);
    if (fast == HERD_F16 && device_net->purpose == HERD_FOR_TRAINING) {
        device_net->loss_scale =
            new_buffer(device_net, HERD_F32, 1, sizeof(herd_loss_scale) / sizeof(float)).v;
        herd_loss_scale_reset(device_net->dev, device_net->loss_scale);
    }
    b->dropouts = new_buffer(device_net, HERD_F32, 1, device_net->n);
    b->settings = HERD_NEW(device_net->cx, float, (size_t)device_net->n *(HERD_SETTINGS + 1));
}

herd_device_net *herd_device_net_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net,
                                     herd_purpose purpose) {
    herd_device_net *device_net = HERD_NEW(cx, herd_device_net, 1);
    herd_binder *b = HERD_NEW(cx, herd_binder, 1);
    *device_net = (herd_device_net){.cx = cx,
                                    .dev = dev,
                                    .net = net,
                                    .purpose = purpose,
                                    .v = HERD_NEW(cx, herd_device_component, net->components.n),
                                    .n = net->components.n,
                                    .binder = b};
    b->device_net = device_net;
    for (int i = 0; i < HERD_POOLS; i++)
        b->pools[i].whole = i == HERD_POOL_STATS ? (herd_view){.cols = STATS_ROW, .type = HERD_F64}
                                                 : (herd_view){.cols = PARAM_ROW, .type = HERD_F32};
    bind_all(b, true);
    allocate(b);
    bind_all(b, false);
    herd_device_net_upload(device_net);
    return device_net;
}

void herd_device_net_drop_shadow(herd_device_net *device_net) {
    herd_binder *b = device_net->binder;
    device_net->shadow = (herd_view){0};
    device_net->loss_scale = NULL;
    for (int i = 0; i < HERD_POOLS; i++)
        b->pools[i].shadow = (herd_view){0};
    b->links.n = 0;
    bind_all(b, false);
    herd_device_net_upload_settings(device_net);
    device_net->version++;
}
