/* Algorithms on acceptors: OpenFst's property bits, and concatenation with epsilon removal. */
#include <math.h>
#include <string.h>

#include "fst/fst.h"

/* OpenFst keeps two bits for a property: this one if it holds, and the next if it does not. */
enum {
    ACCEPTOR = 16,
    DETERMINISTIC = 18, /* On input labels; the next pair is for output labels. */
    EPSILONS = 22,      /* The next two pairs are for each side alone. */
    LABELS_SORTED = 28, /* On input labels; the next pair is for output labels. */
    WEIGHTED = 32,
    CYCLIC = 34,
    START_IN_CYCLE = 36,
    STATES_SORTED = 38,
    ACCESSIBLE = 40,
    COACCESSIBLE = 42,
    STRING = 44,
    WEIGHTED_CYCLES = 46,
    EXPANDED = 1, /* A mask, and always set. */
};

static uint64_t property(int bit, int pairs, bool holds) {
    uint64_t bits = 0;
    for (int i = 0; i < pairs; i++)
        bits |= (uint64_t)1 << (bit + 2 * i + !holds);
    return bits;
}

static bool is_weight(float cost) {
    return cost != 0 && cost != INFINITY;
}

static herd_fst reverse(herd_ctx *cx, const herd_fst *fst) {
    int *first = HERD_NEW(cx, int, (size_t)fst->states + 2);
    herd_arc *arcs = HERD_NEW(cx, herd_arc, herd_fst_arcs(fst));
    for (int i = 0; i < herd_fst_arcs(fst); i++)
        first[fst->arcs[i].to + 2]++;
    for (int s = 0; s < fst->states; s++)
        first[s + 2] += first[s + 1];
    for (int s = 0; s < fst->states; s++)
        for (int i = fst->first[s]; i < fst->first[s + 1]; i++)
            arcs[first[fst->arcs[i].to + 1]++].to = s;
    return (herd_fst){.states = fst->states, .first = first, .arcs = arcs};
}

/* A depth-first search, which may go on from several roots. */
typedef struct {
    const herd_fst *fst;
    int *root; /* For each state, 1 + the root that reached it first; 0 while none has. */
    int *next_arc, *path, *finished;
    int count; /* The number of finished states. */
} search;

static search new_search(herd_ctx *cx, const herd_fst *fst) {
    size_t n = fst->states;
    int *room = HERD_NEW(cx, int, 4 * n);
    memcpy(room + n, fst->first, n * sizeof *room);
    return (search){.fst = fst,
                    .root = room,
                    .next_arc = room + n,
                    .path = room + 2 * n,
                    .finished = room + 3 * n};
}

static void search_from(search *walk, int root) {
    if (walk->root[root])
        return;
    walk->root[root] = 1 + root;
    walk->path[0] = root;
    for (int depth = 0; depth >= 0;) {
        int s = walk->path[depth];
        if (walk->next_arc[s] == walk->fst->first[s + 1]) {
            walk->finished[walk->count++] = s;
            depth--;
            continue;
        }
        int to = walk->fst->arcs[walk->next_arc[s]++].to;
        if (!walk->root[to]) {
            walk->root[to] = 1 + root;
            walk->path[++depth] = to;
        }
    }
}

/* Kosaraju's algorithm finds the strongly connected components. */
static uint64_t path_properties(herd_ctx *cx, const herd_fst *fst) {
    herd_fst back = reverse(cx, fst);
    search forward = new_search(cx, fst), ending = new_search(cx, &back);
    search components = new_search(cx, &back);
    search_from(&forward, fst->start);
    bool accessible = forward.count == fst->states, cyclic = false, start = false, weighted = false;
    for (int s = 0; s < fst->states; s++) {
        search_from(&forward, s);
        if (fst->finals[s] != INFINITY)
            search_from(&ending, s);
    }
    for (int i = fst->states - 1; i >= 0; i--)
        search_from(&components, forward.finished[i]);
    for (int s = 0; s < fst->states; s++)
        for (int i = fst->first[s]; i < fst->first[s + 1]; i++)
            if (components.root[s] == components.root[fst->arcs[i].to]) {
                cyclic = true;
                start |= s == fst->start;
                weighted |= is_weight(fst->arcs[i].cost);
            }
    return property(ACCESSIBLE, 1, accessible) | property(CYCLIC, 1, cyclic) |
           property(COACCESSIBLE, 1, ending.count == fst->states) |
           property(START_IN_CYCLE, 1, start) | property(WEIGHTED_CYCLES, 1, weighted);
}

static uint64_t arc_properties(const herd_fst *fst) {
    bool deterministic = true, labels_sorted = true, states_sorted = true, string = !fst->start;
    bool epsilons = false, weighted = false;
    for (int s = 0; s < fst->states; s++) {
        int begin = fst->first[s], end = fst->first[s + 1];
        string &= fst->finals[s] == INFINITY ? end - begin == 1 : s == fst->states - 1;
        weighted |= is_weight(fst->finals[s]);
        for (int i = begin; i < end; i++) {
            herd_arc arc = fst->arcs[i];
            for (int j = begin; j < i && deterministic; j++)
                deterministic = fst->arcs[j].label != arc.label;
            labels_sorted &= i == begin || fst->arcs[i - 1].label <= arc.label;
            states_sorted &= arc.to > s;
            string &= arc.to == s + 1;
            epsilons |= !arc.label;
            weighted |= is_weight(arc.cost);
        }
    }
    return property(DETERMINISTIC, 2, deterministic) | property(EPSILONS, 3, epsilons) |
           property(LABELS_SORTED, 2, labels_sorted) | property(WEIGHTED, 1, weighted) |
           property(STATES_SORTED, 1, states_sorted) | property(STRING, 1, string);
}

uint64_t herd_fst_properties(herd_ctx *cx, const herd_fst *fst) {
    herd_ctx *scratch = herd_ctx_new(cx);
    uint64_t bits = path_properties(scratch, fst) | arc_properties(fst);
    herd_ctx_free(scratch);
    return bits | property(ACCEPTOR, 1, true) | EXPANDED;
}

bool herd_fst_has_epsilons(const herd_fst *fst) {
    bool found = false;
    for (int i = 0, count = herd_fst_arcs(fst); i < count; i++)
        found |= !fst->arcs[i].label;
    return found;
}

/* A state of one of the FSTs that are being joined. */
typedef struct {
    int part, state;
    float cost; /* The cost of the epsilons that led to the state. */
} origin;

typedef struct {
    int number;     /* 1 + its number in the joined FST; 0 while it has none. */
    int reached_by; /* The last state, by the same count, whose epsilons led here. */
    float cost;
} mark;

/* The joined FST grows in breadth-first order. */
typedef struct {
    herd_ctx *cx;
    const herd_fst *parts;
    int count;
    int *offsets;            /* Where each part's states start in one list of all. */
    mark *marks;             /* One for each state of that list. */
    HERD_LIST(origin) queue; /* The states, indexed by their number in the joined FST. */
    HERD_LIST(origin) stack;
    HERD_LIST(herd_arc) arcs;
} joiner;

/* Of two arcs that differ only in cost, the cheaper stays. */
static void add_arc(joiner *j, int begin, herd_arc arc) {
    for (int i = begin; i < j->arcs.n; i++) {
        herd_arc *twin = &j->arcs.v[i];
        if (twin->label == arc.label && twin->to == arc.to) {
            twin->cost = HERD_MIN(twin->cost, arc.cost);
            return;
        }
    }
    *HERD_PUSH(j->cx, j->arcs) = arc;
}

/* Gathers the arcs of all states that epsilons lead to from a new state, and returns its final
 * cost. An epsilon also leads from each final state to the next part's start. */
static float gather_arcs(joiner *j, int state) {
    float final = INFINITY;
    *HERD_PUSH(j->cx, j->stack) = j->queue.v[state];
    for (int begin = j->arcs.n; j->stack.n;) {
        origin at = j->stack.v[--j->stack.n];
        mark *seen = &j->marks[j->offsets[at.part] + at.state];
        if (seen->reached_by == 1 + state && seen->cost <= at.cost)
            continue;
        *seen = (mark){seen->number, 1 + state, at.cost};
        const herd_fst *fst = &j->parts[at.part];
        for (int i = fst->first[at.state]; i < fst->first[at.state + 1]; i++) {
            herd_arc arc = fst->arcs[i];
            float cost = at.cost + arc.cost;
            if (arc.label)
                add_arc(j, begin, (herd_arc){arc.label, cost, j->offsets[at.part] + arc.to});
            else
                *HERD_PUSH(j->cx, j->stack) = (origin){at.part, arc.to, cost};
        }
        float leaving = at.cost + fst->finals[at.state];
        if (at.part == j->count - 1)
            final = HERD_MIN(final, leaving);
        else if (leaving != INFINITY)
            *HERD_PUSH(j->cx, j->stack) = (origin){at.part + 1, fst[1].start, leaving};
    }
    return final;
}

static int renumber(joiner *j, int part, int listed) {
    if (!j->marks[listed].number) {
        while (listed >= j->offsets[part + 1])
            part++;
        *HERD_PUSH(j->cx, j->queue) = (origin){part, listed - j->offsets[part], 0};
        j->marks[listed].number = j->queue.n;
    }
    return j->marks[listed].number - 1;
}

/* Each state's arcs come out last to first, as they do from OpenFst's removal of epsilons. */
static float add_state(joiner *j, int state) {
    int begin = j->arcs.n;
    float final = gather_arcs(j, state);
    for (int low = begin, high = j->arcs.n - 1; low < high; low++, high--) {
        herd_arc arc = j->arcs.v[low];
        j->arcs.v[low] = j->arcs.v[high];
        j->arcs.v[high] = arc;
    }
    for (int i = begin; i < j->arcs.n; i++)
        j->arcs.v[i].to = renumber(j, j->queue.v[state].part, j->arcs.v[i].to);
    return final;
}

herd_fst herd_fst_concat(herd_ctx *cx, herd_arena *arena, const herd_fst *fsts, int count) {
    joiner j = {.cx = herd_ctx_new(cx), .parts = fsts, .count = count};
    j.offsets = HERD_NEW(j.cx, int, (size_t)count + 1);
    for (int i = 0; i < count; i++)
        if (__builtin_add_overflow(j.offsets[i], fsts[i].states, &j.offsets[i + 1]))
            herd_fail(cx, "the FSTs are too large to join");
    if (herd_error(cx))
        return (herd_fst){0};
    j.marks = HERD_NEW(j.cx, mark, j.offsets[count]);
    int *first = HERD_ARENA_NEW(cx, arena, int, (size_t)j.offsets[count] + 1);
    float *finals = HERD_ARENA_NEW(cx, arena, float, j.offsets[count]);
    if (!first || !finals)
        return (herd_fst){0};
    first[0] = renumber(&j, 0, fsts->start);
    for (int s = 0; s < j.queue.n; s++) {
        finals[s] = add_state(&j, s);
        first[s + 1] = j.arcs.n;
    }
    herd_arc *arcs = herd_arena_copy(cx, arena, j.arcs.v, j.arcs.n * sizeof *arcs);
    herd_ctx_free(j.cx);
    return arcs ? (herd_fst){.states = j.queue.n,
                             .start = 0,
                             .first = first,
                             .arcs = arcs,
                             .finals = finals}
                : (herd_fst){0};
}
