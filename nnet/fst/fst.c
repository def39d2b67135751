/* Reads and writes acceptors in OpenFst's file formats: vector, compact and text. */
#include "fst/fst.h"

#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MAGIC = 2125659606, COMPACT_VERSION = 2, MAX_TYPE = 64, FINAL_LABEL = -1 };
enum { INPUT_SYMBOLS = 1, OUTPUT_SYMBOLS = 2 };

static const char compact_type[] = "compact_acceptor", arc_type[] = "standard";

/* What follows the magic number and the two type names. */
typedef struct {
    int32_t version, flags;
    uint64_t properties;
    int64_t start, states, arcs;
} header;

static int32_t read_int32(herd_in *in) {
    int32_t value;
    herd_read_bytes(in, &value, sizeof value);
    return value;
}

static void read_type(herd_in *in, char type[MAX_TYPE]) {
    uint32_t length = (uint32_t)read_int32(in);
    if (length >= MAX_TYPE)
        herd_in_fail(in, "an FST's header is damaged");
    memset(type, 0, MAX_TYPE);
    herd_read_bytes(in, type, HERD_MIN(length, MAX_TYPE - 1));
}

static void skip_string(herd_in *in) {
    herd_in_take(in, (uint32_t)read_int32(in));
}

static void skip_symbols(herd_in *in) {
    int64_t next_key_and_count[2];
    read_int32(in);
    skip_string(in);
    herd_read_bytes(in, next_key_and_count, sizeof next_key_and_count);
    for (int64_t i = 0; i < next_key_and_count[1] && !herd_error(in->cx); i++) {
        skip_string(in);
        herd_in_take(in, sizeof(int64_t));
    }
}

static herd_fst read_vector(herd_in *in, herd_arena *arena, const header *h) {
    herd_ints first = {0};
    HERD_LIST(herd_arc) arcs = {0};
    HERD_LIST(float) finals = {0};
    while (finals.n < h->states && !herd_error(in->cx)) {
        struct __attribute__((packed)) {
            float final;
            int64_t arcs;
        } state;
        herd_read_bytes(in, &state, sizeof state);
        HERD_ARENA_ADD(in->cx, arena, first, arcs.n);
        HERD_ARENA_ADD(in->cx, arena, finals, state.final);
        for (int64_t i = 0; i < state.arcs && !herd_error(in->cx); i++) {
            struct {
                int input, output;
                float cost;
                int to;
            } arc;
            herd_read_bytes(in, &arc, sizeof arc);
            HERD_ARENA_ADD(in->cx, arena, arcs, (herd_arc){arc.input, arc.cost, arc.to});
        }
    }
    HERD_ARENA_ADD(in->cx, arena, first, arcs.n);
    return (herd_fst){.states = finals.n,
                      .start = (int)h->start,
                      .first = first.v,
                      .arcs = arcs.v,
                      .finals = finals.v};
}

/* Each state has a stretch of one array, which starts with a dummy arc if the state is final. */
static herd_fst read_compact(herd_in *in, herd_arena *arena, const header *h) {
    int states = (int)h->states, count = 0;
    size_t size = ((size_t)states + 1) * sizeof(int);
    const char *bytes = herd_in_take(in, size);
    int *first = bytes ? herd_arena_copy(in->cx, arena, bytes, size) : NULL;
    if (!first)
        return (herd_fst){0};
    for (int s = 0; s <= states; s++)
        if (s ? first[s] < first[s - 1] : first[s] != 0)
            herd_in_fail(in, "an FST's list of states is damaged");
    if (!(bytes = herd_in_take(in, first[states] * sizeof(herd_arc))))
        return (herd_fst){0};
    herd_arc *arcs = HERD_ARENA_NEW(in->cx, arena, herd_arc, first[states]);
    float *finals = HERD_ARENA_NEW(in->cx, arena, float, states);
    if (!arcs || !finals)
        return (herd_fst){0};
    for (int s = 0; s < states; s++) {
        int begin = first[s];
        first[s] = count;
        finals[s] = INFINITY;
        for (int i = begin; i < first[s + 1]; i++) {
            memcpy(arcs + count, bytes + i * sizeof *arcs, sizeof *arcs);
            if (i == begin && arcs[count].label == FINAL_LABEL)
                finals[s] = arcs[count].cost;
            else
                count++;
        }
    }
    first[states] = count;
    return (herd_fst){.states = states,
                      .start = (int)h->start,
                      .first = first,
                      .arcs = arcs,
                      .finals = finals,
                      .properties = h->properties};
}

static herd_fst read_binary(herd_in *in, herd_arena *arena) {
    char type[MAX_TYPE], arcs[MAX_TYPE];
    header h;
    if (read_int32(in) != MAGIC)
        herd_in_fail(in, "expected an FST in OpenFst's binary form");
    read_type(in, type);
    read_type(in, arcs);
    herd_read_bytes(in, &h, sizeof h);
    bool compact = !strcmp(type, compact_type);
    if ((!compact && strcmp(type, "vector") != 0) || strcmp(arcs, arc_type) != 0)
        herd_in_fail(in, "expected a vector or %s FST with %s arcs, found '%s' with '%s' arcs",
                     compact_type, arc_type, type, arcs);
    if (h.states < 0 || h.states >= INT_MAX || h.start < -1 || h.start >= INT_MAX ||
        h.flags & ~(INPUT_SYMBOLS | OUTPUT_SYMBOLS))
        herd_in_fail(in, "an FST's header is damaged, or asks for aligned data");
    if (h.flags & INPUT_SYMBOLS)
        skip_symbols(in);
    if (h.flags & OUTPUT_SYMBOLS)
        skip_symbols(in);
    if (herd_error(in->cx))
        return (herd_fst){0};
    return compact ? read_compact(in, arena, &h) : read_vector(in, arena, &h);
}

/* `from to input output [cost]`, or `state [cost]` for a final state. */
typedef struct {
    int from;
    herd_arc arc;
} text_line;

typedef HERD_LIST(text_line) text_lines;

static bool more_in_line(herd_in *in) {
    int c = herd_peek_in_line(in);
    return c != '\n' && c != EOF;
}

static text_line read_text_line(herd_in *in) {
    double field[5];
    int count = 0;
    while (count < HERD_LEN(field) && more_in_line(in))
        field[count++] = herd_read_decimal(in, true);
    if (count == 3 || more_in_line(in))
        herd_in_fail(in, "a line of an FST must have 1, 2, 4 or 5 fields");
    int whole[4] = {0}, wholes = count > 3 ? 4 : 1;
    for (int i = 0; i < wholes && i < count; i++) {
        if (field[i] >= 0 && field[i] < INT_MAX && field[i] == floor(field[i]))
            whole[i] = (int)field[i];
        else
            herd_in_fail(in, "%g is not a state or a label", field[i]);
    }
    float cost = count > wholes ? (float)field[wholes] : 0;
    return (text_line){whole[0], {count > 3 ? whole[2] : FINAL_LABEL, cost, whole[1]}};
}

static herd_fst from_lines(herd_ctx *cx, herd_arena *arena, text_lines lines, int states) {
    int *first = HERD_ARENA_NEW(cx, arena, int, (size_t)states + 2);
    herd_arc *arcs = HERD_ARENA_NEW(cx, arena, herd_arc, lines.n);
    float *finals = HERD_ARENA_NEW(cx, arena, float, states);
    if (!first || !arcs || !finals || !lines.v)
        return (herd_fst){0};
    memset(first, 0, ((size_t)states + 2) * sizeof *first);
    HERD_EACH (line, lines)
        first[line->from + 2] += line->arc.label != FINAL_LABEL;
    for (int s = 0; s < states; s++) {
        first[s + 2] += first[s + 1];
        finals[s] = INFINITY;
    }
    HERD_EACH (line, lines) {
        if (line->arc.label == FINAL_LABEL)
            finals[line->from] = line->arc.cost;
        else
            arcs[first[line->from + 1]++] = line->arc;
    }
    return (herd_fst){
        .states = states, .start = lines.v->from, .first = first, .arcs = arcs, .finals = finals};
}

static herd_fst read_text(herd_in *in, herd_arena *arena) {
    text_lines lines = {0};
    int states = 0;
    for (herd_peek(in); more_in_line(in); in->at += herd_peek_in_line(in) == '\n') {
        text_line line = *HERD_PUSH(in->cx, lines) = read_text_line(in);
        states = HERD_MAX(states, HERD_MAX(line.from, line.arc.to) + 1);
    }
    if (states / 2 > lines.n)
        herd_in_fail(in, "an FST of %d lines cannot have %d states", lines.n, states);
    herd_fst fst = herd_error(in->cx) ? (herd_fst){0} : from_lines(in->cx, arena, lines, states);
    herd_release(lines.v);
    return fst;
}

static bool is_cost(float cost) {
    return cost > -INFINITY;
}

static void check(herd_in *in, const herd_fst *fst) {
    if (fst->start < 0 || fst->start >= fst->states)
        herd_in_fail(in, "an FST has no start state");
    for (int i = 0, count = herd_fst_arcs(fst); i < count; i++) {
        herd_arc arc = fst->arcs[i];
        if (arc.label < 0 || arc.to < 0 || arc.to >= fst->states || !is_cost(arc.cost))
            herd_in_fail(in, "an FST of %d states has an arc to state %d with label %d and cost %g",
                         fst->states, arc.to, arc.label, arc.cost);
    }
    for (int s = 0; s < fst->states; s++)
        if (!is_cost(fst->finals[s]))
            herd_in_fail(in, "state %d of an FST has the final cost %g", s, fst->finals[s]);
}

herd_fst herd_read_fst(herd_in *in, herd_arena *arena) {
    herd_fst fst = in->binary ? read_binary(in, arena) : read_text(in, arena);
    if (!herd_error(in->cx))
        check(in, &fst);
    return herd_error(in->cx) ? (herd_fst){0} : fst;
}

herd_fst herd_load_fst(herd_ctx *cx, const char *rxfilename) {
    herd_in *in = herd_in_open_raw(cx, rxfilename);
    in->binary = herd_in_has(in, 1) && (unsigned char)*in->at == (MAGIC & 0xff);
    herd_skip_bom(in);
    herd_fst fst = herd_read_fst(in, herd_arena_new(cx));
    if (!in->binary && herd_peek(in) != EOF)
        herd_in_unexpected(in, "the end after a blank line");
    herd_in_close(in);
    return herd_error(cx) ? (herd_fst){0} : fst;
}

static void write_int32(herd_out *out, int32_t value) {
    herd_write_bytes(out, &value, sizeof value);
}

static void write_compact(herd_out *out, const herd_fst *fst) {
    uint64_t properties = fst->properties ? fst->properties : herd_fst_properties(out->cx, fst);
    header h = {.version = COMPACT_VERSION,
                .properties = properties,
                .start = fst->start,
                .states = fst->states,
                .arcs = herd_fst_arcs(fst)};
    write_int32(out, MAGIC);
    write_int32(out, sizeof compact_type - 1);
    herd_write_text(out, compact_type);
    write_int32(out, sizeof arc_type - 1);
    herd_write_text(out, arc_type);
    herd_write_bytes(out, &h, sizeof h);
    for (int s = 0, finals = 0; s <= fst->states; s++) {
        write_int32(out, fst->first[s] + finals);
        finals += s < fst->states && fst->finals[s] != INFINITY;
    }
    for (int s = 0, written = 0; s <= fst->states; s++) {
        if (s < fst->states && fst->finals[s] == INFINITY)
            continue;
        if (fst->first[s] > written)
            herd_write_bytes(out, fst->arcs + written,
                             (fst->first[s] - written) * sizeof(herd_arc));
        written = fst->first[s];
        if (s < fst->states)
            herd_write_bytes(out, &(herd_arc){FINAL_LABEL, fst->finals[s], -1}, sizeof(herd_arc));
    }
}

static void end_line(herd_out *out, float cost) {
    if (cost == INFINITY)
        herd_write_text(out, "\tInfinity");
    else if (cost != 0)
        herd_write_format(out, "\t%.7g", cost);
    herd_write_break(out);
}

static void write_state(herd_out *out, const herd_fst *fst, int s) {
    for (int i = fst->first[s]; i < fst->first[s + 1]; i++) {
        herd_arc arc = fst->arcs[i];
        herd_write_format(out, "%d\t%d\t%d\t%d", s, arc.to, arc.label, arc.label);
        end_line(out, arc.cost);
    }
    if (fst->finals[s] != INFINITY || fst->first[s] == fst->first[s + 1]) {
        herd_write_format(out, "%d", s);
        end_line(out, fst->finals[s]);
    }
}

void herd_write_fst(herd_out *out, const herd_fst *fst) {
    if (!fst->states)
        return;
    if (out->binary) {
        write_compact(out, fst);
        return;
    }
    herd_write_break(out);
    write_state(out, fst, fst->start);
    for (int s = 0; s < fst->states; s++)
        if (s != fst->start)
            write_state(out, fst, s);
    herd_write_break(out);
}
