#include "tests/ops/compare_ops.h"

#include "tests/support/half.h"

static float from_bf16(uint16_t half) {
    return herd_bits_float((uint32_t)half << 16);
}

static uint16_t to_bf16(float value) {
    return (uint16_t)(herd_float_bits(value) >> 16);
}

/* A value near this one that both 16-bit types hold. It must not be inlined: in a conditional, GCC
 * 12 wrongly reduces the masking of a float's bits to the float itself. */
__attribute__((noinline)) static float coarsened(float value) {
    uint32_t kept = fabsf(value) < 0x1p-14F ? 0x80000000U : 0xffff0000U;
    return herd_bits_float(herd_float_bits(value) & kept);
}

static void put(herd_view m, int r, int c, float value) {
    void *at = herd_element(m, r, c);
    if (m.type == HERD_BF16)
        *(uint16_t *)at = to_bf16(value);
    else if (m.type == HERD_F16)
        *(uint16_t *)at = herd_to_half(m.loss_scale ? TWIN_LOSS_SCALE * value : value);
    else if (m.type == HERD_F64)
        *(double *)at = value;
    else
        *(float *)at = value;
}

/* Integer matrices may hold structures, so words that are not small integers are read as floats. */
static double get(herd_view m, int r, int c) {
    const void *at = herd_element(m, r, c);
    if (m.type == HERD_I32 && *(const int *)at >= 0 && *(const int *)at < 1 << 23)
        return *(const int *)at;
    if (m.type == HERD_F16)
        return herd_from_half(*(const uint16_t *)at) / (m.loss_scale ? TWIN_LOSS_SCALE : 1);
    return m.type == HERD_BF16  ? from_bf16(*(const uint16_t *)at)
           : m.type == HERD_F64 ? *(const double *)at
                                : *(const float *)at;
}

static size_t size_of(herd_view whole) {
    return (size_t)whole.rows * whole.stride * herd_type_size(whole.type);
}

double *twin_fetch(twin *t, herd_view whole) {
    herd_view host = whole;
    host.v = herd_alloc(t->cx, size_of(whole), 1);
    t->p->dev->copy(t->p->dev, host.v, whole.v, size_of(whole));
    double *values = HERD_NEW(t->cx, double, (size_t)whole.rows *whole.cols);
    for (int r = 0; r < whole.rows; r++)
        for (int c = 0; c < whole.cols; c++)
            values[(size_t)r * whole.cols + c] = get(host, r, c);
    return values;
}

/* Copies an operand from the host to the device. */
static herd_view upload(twin *t, twin_operand host) {
    herd_dev *dev = t->p->dev;
    twin_operand *operand = HERD_PUSH(t->cx, t->operands);
    *operand = host;
    operand->whole.v = herd_dev_alloc(t->cx, dev, size_of(host.whole));
    operand->view.v = (char *)operand->whole.v + ((char *)host.view.v - (char *)host.whole.v);
    dev->copy(dev, operand->whole.v, host.whole.v, size_of(host.whole));
    return operand->view;
}

static herd_loss_scale *loss_scale_of(twin *t) {
    const herd_loss_scale start = {.scale = TWIN_LOSS_SCALE, .inverse = 1 / TWIN_LOSS_SCALE};
    if (!t->loss_scale) {
        t->loss_scale = herd_dev_alloc(t->cx, t->p->dev, sizeof start);
        t->p->dev->copy(t->p->dev, t->loss_scale, &start, sizeof start);
    }
    return t->loss_scale;
}

herd_view twin_random(twin *t, herd_type type, int rows, int cols, float low, float high) {
    bool strided = t->layout == TWIN_STRIDED;
    int height = strided ? rows + 2 : herd_round_up(rows, HERD_PAD);
    int stride = strided ? cols + 3 : herd_round_up(cols, HERD_PAD);
    herd_view whole = {NULL, height, stride, stride, type, 0, 0};
    whole.v = herd_alloc(t->cx, size_of(whole), 1);
    whole.loss_scale = type == HERD_F16 && t->scaled ? loss_scale_of(t) : NULL;
    for (int i = 0; strided && i < height * stride; i++)
        put(whole, 0, i, NAN);
    herd_view view = herd_cols(herd_rows(whole, strided, rows), 2 * strided, cols);
    view.pad_rows = strided ? 0 : height - rows;
    view.pad_cols = strided ? 0 : stride - cols;
    for (int r = 0; r < rows; r++)
        for (int c = 0; c < cols; c++) {
            float value = low + (high - low) * (float)herd_random_uniform(&t->rng);
            put(view, r, c, t->coarse ? coarsened(value) : value);
        }
    return upload(t, (twin_operand){.whole = whole, .view = view});
}

herd_view twin_in(twin *t, int rows, int cols) {
    return twin_random(t, herd_dev_type(t->p->dev), rows, cols, -2, 2);
}

herd_view twin_out(twin *t, int rows, int cols) {
    return twin_random(t, herd_dev_type(t->p->dev), rows, cols, NAN, NAN);
}

herd_view twin_values(twin *t, herd_type type, int rows, int cols, const void *values) {
    herd_view view = {(void *)values, rows, cols, cols, type, 0, 0};
    return upload(t, (twin_operand){.whole = view, .view = view});
}

herd_view twin_expect(twin *t, int rows, int cols, const float *values) {
    size_t count = (size_t)rows * cols;
    float *nans = HERD_NEW(t->cx, float, count);
    for (size_t i = 0; i < count; i++)
        nans[i] = NAN;
    herd_view view = twin_values(t, HERD_F32, rows, cols, nans);
    t->operands.v[t->operands.n - 1].known = herd_memdup(t->cx, values, count * sizeof *values);
    return view;
}

herd_view twin_float(twin *t, float value) {
    return twin_values(t, HERD_F32, 1, 1, &value);
}

int twin_pick(twin *t, int limit) {
    return herd_random_below(&t->rng, limit);
}

herd_view twin_ints(twin *t, int rows, int cols, int limit) {
    int *values = HERD_NEW(t->cx, int, (size_t)rows *cols);
    for (int i = 0; i < rows * cols; i++)
        values[i] = twin_pick(t, limit);
    return twin_values(t, HERD_I32, rows, cols, values);
}

/* Each frame is the sum of none, one or two of the source's. */
static const int *random_map(twin *t, int frames, int source_frames) {
    int *map = HERD_NEW(t->cx, int, 3 * frames + 1), end = frames + 1;
    for (int f = 0; f < frames; f++) {
        map[f] = end;
        for (int count = twin_pick(t, 3); count > 0; count--)
            map[end++] = twin_pick(t, source_frames);
    }
    map[frames] = end;
    return herd_int_constants(t->p, map, end).v;
}

herd_mix twin_mix(twin *t, int rows, int cols) {
    if (t->layout != TWIN_MIXED)
        return herd_mix_of(twin_in(t, rows, cols));
    int sequences = rows % 3 == 0 ? 3 : 1, frames = rows / sequences, split = cols / 3;
    int late = frames / 2 * sequences;
    herd_mix mix = {rows, cols, sequences, 4, {{.rows = rows, .scale = 1}}};
    mix.terms[0].src = twin_in(t, rows, split);
    mix.terms[1] = (herd_term){twin_random(t, HERD_F32, rows, cols - split, -2, 2), .rows = rows,
                               .col = split, .scale = -0.5F};
    mix.terms[2] = (herd_term){twin_in(t, 4 * sequences, cols / 2), .row = late,
                               .rows = rows - late, .col = cols / 4, .scale = 0.25F};
    mix.terms[2].map = random_map(t, frames - frames / 2, 4);
    mix.terms[3] = (herd_term){{.cols = cols / 5}, .rows = late, .col = cols / 2, .scale = 0.75F};
    return mix;
}

herd_expand_op twin_sparse(twin *t, int rows, int cols) {
    int *starts = HERD_NEW(t->cx, int, rows + 1), count = 0;
    herd_sparse_entry *entries = HERD_NEW(t->cx, herd_sparse_entry, 3 * rows);
    for (int r = 0; r < rows; r++) {
        for (int left = cols ? twin_pick(t, 4) : 0; left > 0; left--, count++) {
            entries[count].col = twin_pick(t, cols);
            entries[count].value = 0.25F * (float)(1 + twin_pick(t, 4));
        }
        starts[r + 1] = count;
    }
    herd_view table = twin_values(t, HERD_I32, 1, rows + 1, starts);
    return (herd_expand_op){.starts = table,
                            .entries = twin_values(t, HERD_I32, count, 2, entries)};
}
