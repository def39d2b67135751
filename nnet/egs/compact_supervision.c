/* The form, in order:
 *   the weight, frames, pdfs and whether the numerator is generic;
 *   the numbers of states and arcs, and the start;
 *   for each state its number of arcs and final cost, then each arc's label, cost and destination;
 *   the alignment, and the derivative weights as runs. */
#include "egs/compact_supervision.h"

#include <math.h>
#include <string.h>

#include "egs/indexes.h"

enum { MORE = 0x80 };

/* A cost's kind shares a varint with the count before it, and only OTHER is followed by a float. */
enum { ZERO, INFINITE, REPEATED, OTHER, COST_KINDS };

void herd_write_varint(herd_out *out, uint32_t count) {
    uint8_t bytes[5], *at = bytes;
    for (; count >= MORE; count >>= 7)
        *at++ = (uint8_t)(count | MORE);
    *at++ = (uint8_t)count;
    herd_write_bytes(out, bytes, at - bytes);
}

static void write_with_cost(herd_out *out, int count, float cost, float *last) {
    int kind = cost == 0 ? ZERO : cost == INFINITY ? INFINITE : cost == *last ? REPEATED : OTHER;
    herd_write_varint(out, (uint32_t)count * COST_KINDS + kind);
    if (kind == OTHER) {
        herd_write_bytes(out, &cost, sizeof cost);
        *last = cost;
    }
}

static void write_fst(herd_out *out, const herd_fst *fst) {
    herd_write_varint(out, fst->states);
    herd_write_varint(out, herd_fst_arcs(fst));
    herd_write_varint(out, fst->start);
    float last = 0;
    for (int s = 0; s < fst->states; s++) {
        write_with_cost(out, fst->first[s + 1] - fst->first[s], fst->finals[s], &last);
        for (int i = fst->first[s]; i < fst->first[s + 1]; i++) {
            herd_arc arc = fst->arcs[i];
            write_with_cost(out, arc.label, arc.cost, &last);
            herd_write_varint(out, arc.to >= s ? 2U * (arc.to - s) : 2U * (s - arc.to) - 1);
        }
    }
}

void herd_write_compact_supervision(herd_out *out, const herd_supervision *s) {
    float last = 1;
    if (s->sequences != 1 || s->labels > HERD_MAX_DIM)
        herd_fail(out->cx, "a supervision has %d sequences and %d pdfs", s->sequences, s->labels);
    write_with_cost(out, s->frames, s->weight, &last);
    herd_write_varint(out, s->labels);
    herd_write_varint(out, s->generic);
    write_fst(out, s->fsts.v);
    herd_write_varint(out, s->alignment.n);
    HERD_EACH (pdf, s->alignment)
        herd_write_varint(out, *pdf);
    const herd_vec weights = s->deriv_weights;
    herd_write_varint(out, weights.n > 0);
    for (int first = 0, end = 0; first < weights.n; first = end) {
        while (end < weights.n && weights.v[end] == weights.v[first])
            end++;
        write_with_cost(out, end - first, weights.v[first], &last);
    }
}

static int refuse(herd_byte_reader *r) {
    r->damaged = true;
    r->at = r->end;
    return 0;
}

int herd_read_varint(herd_byte_reader *r, int64_t most) {
    int64_t count = 0;
    for (int shift = 0; shift < 32 && r->at < r->end; shift += 7) {
        uint8_t byte = *r->at++;
        count |= (int64_t)(byte & ~MORE) << shift;
        if (byte < MORE)
            return count <= HERD_MIN(most, INT32_MAX) ? (int)count : refuse(r);
    }
    return refuse(r);
}

static int read_with_cost(herd_byte_reader *r, int most, float *cost, float *last) {
    int both = herd_read_varint(r, (int64_t)most * COST_KINDS + OTHER), kind = both % COST_KINDS;
    if (kind == OTHER && r->end - r->at < (ptrdiff_t)sizeof *last)
        return refuse(r);
    if (kind == OTHER) {
        memcpy(last, r->at, sizeof *last);
        r->at += sizeof *last;
    }
    *cost = kind == ZERO ? 0 : kind == INFINITE ? INFINITY : *last;
    return both / COST_KINDS;
}

/* Each state and arc takes a byte or more, which bounds what is allocated. */
static herd_fst read_fst(herd_ctx *cx, herd_byte_reader *r, herd_arena *arena, int labels) {
    int states = herd_read_varint(r, r->end - r->at), count = herd_read_varint(r, r->end - r->at);
    int start = herd_read_varint(r, states - 1);
    int *first = HERD_ARENA_NEW(cx, arena, int, (size_t)states + 1);
    float *finals = HERD_ARENA_NEW(cx, arena, float, states), last = 0;
    herd_arc *arcs = HERD_ARENA_NEW(cx, arena, herd_arc, count);
    if (herd_error(cx))
        return (herd_fst){0};
    first[0] = 0;
    for (int s = 0; s < states; s++) {
        first[s + 1] = first[s] + read_with_cost(r, count - first[s], &finals[s], &last);
        for (int i = first[s]; i < first[s + 1]; i++) {
            arcs[i].label = read_with_cost(r, labels, &arcs[i].cost, &last);
            int step = herd_read_varint(r, INT32_MAX - 1);
            int64_t to = step % 2 ? s - (step + 1) / 2 : (int64_t)s + step / 2;
            bool valid = to >= 0 && to < states && (arcs[i].label || to > s);
            arcs[i].to = valid ? (int)to : refuse(r);
        }
    }
    return (herd_fst){
        .states = states, .start = start, .first = first, .arcs = arcs, .finals = finals};
}

static herd_vec read_weights(herd_ctx *cx, herd_byte_reader *r, herd_arena *arena, int frames,
                             float last) {
    herd_vec weights = {HERD_ARENA_NEW(cx, arena, float, frames), frames};
    for (int t = 0; weights.v && t < frames && !r->damaged;) {
        float weight = 0;
        for (int end = t + read_with_cost(r, frames - t, &weight, &last); t < end; t++)
            weights.v[t] = weight;
    }
    return weights;
}

herd_supervision herd_read_compact_supervision(herd_ctx *cx, herd_byte_reader *r,
                                               herd_arena *arena) {
    herd_supervision s = {.sequences = 1};
    float last = 1;
    s.frames = read_with_cost(r, HERD_MAX_INDEX, &s.weight, &last);
    s.labels = herd_read_varint(r, HERD_MAX_DIM);
    s.generic = herd_read_varint(r, 1);
    herd_fst fst = read_fst(cx, r, arena, s.labels);
    HERD_ARENA_ADD(cx, arena, s.fsts, fst);
    s.alignment.n = herd_read_varint(r, r->end - r->at);
    s.alignment.v = HERD_ARENA_NEW(cx, arena, int, s.alignment.n);
    HERD_EACH (pdf, s.alignment)
        *pdf = herd_read_varint(r, s.labels - 1);
    if (herd_read_varint(r, 1))
        s.deriv_weights = read_weights(cx, r, arena, s.frames, last);
    return s;
}
