/* Tensors of times, and the gathering of frames by them. */
#include <stdlib.h>
#include <string.h>

#include "onnx/exporter.h"

const char *herd_onnx_plus(herd_onnx *g, const char *x, int number) {
    return number ? HERD_ONNX(g, "Add", x, herd_onnx_int(g, number)) : x;
}

static const char *times_by(herd_onnx *g, const char *x, int factor) {
    return factor == 1 ? x : HERD_ONNX(g, "Mul", x, herd_onnx_int(g, factor));
}

/* ONNX rounds towards zero. */
static const char *divided(herd_onnx *g, const char *x, int divisor) {
    return divisor == 1 ? x : HERD_ONNX(g, "Div", x, herd_onnx_int(g, divisor));
}

const char *herd_onnx_size(herd_onnx *g, const char *x, int axis) {
    return HERD_ONNX(g, "Gather", HERD_ONNX(g, "Shape", x), herd_onnx_int(g, axis));
}

const char *herd_onnx_slice(herd_onnx *g, const char *x, int axis, int first, int end) {
    return HERD_ONNX(g, "Slice", x, HERD_ONNX_INTS(g, first), HERD_ONNX_INTS(g, end),
                     HERD_ONNX_INTS(g, axis));
}

const char *herd_onnx_end(herd_exporter *e) {
    herd_onnx *g = e->g;
    if (!e->end) {
        const char *frames =
            e->origin ? HERD_ONNX(g, "Squeeze",
                                  herd_onnx_input(g, "utterance_frames", HERD_ONNX_INT64, "1"))
                      : herd_onnx_size(g, e->features, 1);
        e->end =
            times_by(g, divided(g, herd_onnx_plus(g, frames, -1), e->subsampling), e->subsampling);
    }
    return e->end;
}

/* A node has at least one row, and a recurrence has a whole number of its steps. */
static herd_onnx_rows rows_of(herd_exporter *e, const herd_onnx_node *node) {
    herd_onnx *g = e->g;
    herd_onnx_frames f = node->frames;
    herd_onnx_rows rows = {.first = f.first, .step = f.step};
    int stride = HERD_MAX(abs(e->all.groups.v[node->group].delay), f.step);
    int reach = HERD_MAX(f.last - f.first, 0) + stride;
    if (f.fixed) {
        rows.count = herd_onnx_int(g, (int64_t)(reach / stride) * (stride / f.step));
    } else if (e->origin) {
        rows.origin = e->origin;
        rows.first = node->start;
        rows.count = divided(g, e->chunk, f.step);
    } else {
        rows.count = times_by(g, divided(g, herd_onnx_plus(g, herd_onnx_end(e), reach), stride),
                              stride / f.step);
    }
    return rows;
}

herd_onnx_times herd_onnx_times_of(herd_exporter *e, const herd_onnx_node *node) {
    return (herd_onnx_times){.rows = rows_of(e, node), .matter = &node->frames};
}

/* The times less `origin`, plus `offset`. */
static const char *counted_from(herd_onnx *g, herd_onnx_times times, const char *origin,
                                int offset) {
    const char *x = times.base, *own = times.base ? NULL : times.rows.origin;
    if (!x) {
        x = HERD_ONNX(g, "Range", herd_onnx_int(g, 0), times.rows.count, herd_onnx_int(g, 1));
        x = times_by(g, x, times.rows.step);
        offset += times.rows.first;
    }
    if (own && own != origin)
        x = HERD_ONNX(g, "Add", x, own);
    if (origin && own != origin)
        x = HERD_ONNX(g, "Sub", x, origin);
    return herd_onnx_plus(g, x, times.offset + offset);
}

const char *herd_onnx_times_tensor(herd_exporter *e, herd_onnx_times times) {
    return counted_from(e->g, times, NULL, 0);
}

herd_onnx_times herd_onnx_shifted(herd_onnx_times times, int offset) {
    times.offset += offset;
    return times;
}

/* ONNX's remainder has the sign of the divisor. */
static const char *remainder_of(herd_exporter *e, herd_onnx_times times, int divisor) {
    return HERD_ONNX(e->g, "Mod", herd_onnx_times_tensor(e, times), herd_onnx_int(e->g, divisor));
}

herd_onnx_times herd_onnx_rounded(herd_exporter *e, herd_onnx_times times, int multiple) {
    if (multiple == 1)
        return times;
    const char *base =
        HERD_ONNX(e->g, "Sub", herd_onnx_times_tensor(e, times), remainder_of(e, times, multiple));
    return (herd_onnx_times){.base = base, .rows = times.rows};
}

herd_onnx_times herd_onnx_forwarded(herd_exporter *e, const herd_desc *d, herd_onnx_times times) {
    if (d->type == HERD_DESC_OFFSET)
        return herd_onnx_shifted(times, d->t);
    if (d->type == HERD_DESC_ROUND)
        return herd_onnx_rounded(e, times, d->t);
    if (d->type == HERD_DESC_REPLACE_T)
        return (herd_onnx_times){.rows = {.count = times.rows.count, .first = d->t, .step = 0}};
    return times;
}

const char *herd_onnx_has_remainder(herd_exporter *e, herd_onnx_times times, int divisor,
                                    int remainder) {
    return HERD_ONNX(e->g, "Equal", remainder_of(e, times, divisor),
                     herd_onnx_int(e->g, remainder));
}

/* The row of each time plus `offset`, from 0 to `most`. */
static const char *row_numbers(herd_onnx *g, herd_onnx_rows rows, herd_onnx_times times, int offset,
                               const char *most) {
    const char *numbers =
        divided(g, counted_from(g, times, rows.origin, offset - rows.first), rows.step);
    return HERD_ONNX(g, "Clip", numbers, herd_onnx_int(g, 0), most);
}

const char *herd_onnx_gather(herd_exporter *e, herd_onnx_value value, herd_onnx_times times) {
    herd_onnx_rows from = value.rows, to = times.rows;
    if (!times.base && from.origin == to.origin && from.count == to.count && from.step == to.step &&
        from.first == to.first + times.offset)
        return value.tensor;
    const char *numbers = row_numbers(e->g, from, times, 0, herd_onnx_plus(e->g, from.count, -1));
    return HERD_ONNX(e->g, "Gather axis=1", value.tensor, numbers);
}

/* A window's sum is the difference of two running sums, so its cost does not grow with its width.
 * Those are doubles, since floats would lose the variance of a long utterance's last frames. */
const char *herd_onnx_window_sums(herd_exporter *e, herd_onnx_value value, herd_onnx_times times,
                                  int first, int last) {
    herd_onnx *g = e->g;
    herd_onnx_rows rows = value.rows;
    if (first == last)
        return herd_onnx_gather(e, value, herd_onnx_shifted(times, first));
    const char *padded = HERD_ONNX(g, "Pad", value.tensor, HERD_ONNX_INTS(g, 0, 1, 0, 0, 0, 0));
    const char *sums =
        HERD_ONNX(g, "CumSum", herd_onnx_cast(g, padded, HERD_ONNX_DOUBLE), herd_onnx_int(g, 1));
    const char *before = HERD_ONNX(g, "Gather axis=1", sums,
                                   row_numbers(g, rows, times, first + rows.step - 1, rows.count));
    const char *after = HERD_ONNX(g, "Gather axis=1", sums,
                                  row_numbers(g, rows, times, last + rows.step, rows.count));
    return herd_onnx_cast(g, HERD_ONNX(g, "Sub", after, before), HERD_ONNX_FLOAT);
}

const char *herd_onnx_expand(herd_exporter *e, const char *x, const char *frames, int dim) {
    herd_onnx *g = e->g;
    const char *batch = herd_onnx_slice(g, HERD_ONNX(g, "Shape", e->features), 0, 0, 1);
    frames = HERD_ONNX(g, "Unsqueeze", frames, HERD_ONNX_INTS(g, 0));
    return HERD_ONNX(g, "Expand", x,
                     HERD_ONNX(g, "Concat axis=0", batch, frames, HERD_ONNX_INTS(g, dim)));
}
