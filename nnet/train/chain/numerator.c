#include "train/chain/numerator.h"

/* The most entries in a table, so that its size in words fits an int. */
enum { MOST_ENTRIES = 1 << 27 };

/* Joining FSTs adds a final cost to the costs of the arcs that follow, in floats. */
#define JOINT_ROUNDING 2e-6F

/* Numbers one FST's states breadth-first, so that those a step can reach lie together. */
typedef struct {
    herd_ctx *cx;
    herd_numerator *t;
    const herd_fst *fst;
    bool generic;
    int *numbers;       /* For each state of the FST, 1 + its number; 0 while it has none. */
    int start;          /* The start state of the piece. */
    bool returns;       /* An arc leads back to the start state. */
    int first_new;      /* States from here on have no arcs yet. */
    herd_num_span span; /* Where the next step starts. */
} walk;

static int add_state(walk *w, int origin) {
    *HERD_PUSH(w->cx, w->t->origins) = origin;
    HERD_PUSH(w->cx, w->t->states)->final = -w->fst->finals[origin];
    return w->numbers[origin] = w->t->states.n;
}

/* The states from `first` on, in cells of their own. */
static herd_num_span new_span(walk *w, int first) {
    herd_numerator *t = w->t;
    herd_num_span span = {first, t->states.n, t->cells - first};
    t->cells += span.end - span.first;
    if (t->cells > MOST_ENTRIES || t->arcs.n > MOST_ENTRIES)
        herd_fail(w->cx, "it is too large for one minibatch");
    return span;
}

static void begin_piece(walk *w, int origin) {
    w->start = w->first_new = add_state(w, origin) - 1;
    w->returns = false;
    w->span = new_span(w, w->start);
    HERD_PUSH(w->cx, w->t->pieces)->first_step = w->t->steps.n;
}

static void end_piece(walk *w) {
    herd_numerator *t = w->t;
    for (int s = w->first_new; s < t->states.n; s++)
        t->states.v[s].first_arc = t->arcs.n;
    t->pieces.v[t->pieces.n - 1].end_step = t->steps.n;
}

/* Returns whether all the arcs lead to new states, as a lattice's must. */
static bool add_arcs(walk *w, int state, int first_new) {
    herd_numerator *t = w->t;
    int origin = t->origins.v[state];
    bool onward = true;
    t->states.v[state].first_arc = t->arcs.n;
    for (int i = w->fst->first[origin]; i < w->fst->first[origin + 1]; i++) {
        herd_arc arc = w->fst->arcs[i];
        int to = (w->numbers[arc.to] ? w->numbers[arc.to] : add_state(w, arc.to)) - 1;
        *HERD_PUSH(w->cx, t->arcs) =
            (herd_num_arc){.from = state, .to = to, .pdf = arc.label - 1, .log_prob = -arc.cost};
        w->returns |= to == w->start;
        onward &= to >= first_new;
    }
    return onward;
}

/* False if a lattice has no paths, or has some that end or meet out of step. */
static bool add_step(walk *w) {
    herd_numerator *t = w->t;
    int end = t->states.n;
    bool in_step = true;
    for (int s = w->first_new; s < end; s++)
        in_step &= add_arcs(w, s, end) && t->states.v[s].final == -INFINITY;
    herd_num_span next = new_span(w, w->generic ? w->start + !w->returns : end);
    *HERD_PUSH(w->cx, t->steps) = (herd_num_step){w->span, next, t->pieces.n - 1};
    w->span = next;
    w->first_new = end;
    return w->generic || (in_step && next.end > next.first);
}

/* Whether two states have the same arcs, but for a cost that is common to all. */
static bool continue_alike(const herd_fst *fst, int state, int model) {
    const herd_arc *own = fst->arcs + fst->first[state], *other = fst->arcs + fst->first[model];
    int count = fst->first[state + 1] - fst->first[state];
    bool alike = count && count == fst->first[model + 1] - fst->first[model] &&
                 fst->finals[state] == INFINITY;
    for (int i = 0; alike && i < count; i++) {
        float size = 1 + fabsf(own[i].cost) + fabsf(other[i].cost) + fabsf(own->cost);
        float error = (own[i].cost - other[i].cost) - (own->cost - other->cost);
        alike = own[i].label == other[i].label && own[i].to == other[i].to &&
                fabsf(error) < JOINT_ROUNDING * size;
    }
    return alike;
}

/* Where the future does not depend on the state, the sequences on either side can run at once. */
static void cut_if_joint(walk *w) {
    herd_numerator *t = w->t;
    const herd_fst *fst = w->fst;
    int model = t->origins.v[w->span.first];
    for (int s = w->span.first; s < w->span.end; s++)
        if (!continue_alike(fst, t->origins.v[s], model))
            return;
    for (int s = w->span.first; s < w->span.end; s++)
        t->states.v[s].final =
            fst->arcs[fst->first[model]].cost - fst->arcs[fst->first[t->origins.v[s]]].cost;
    end_piece(w);
    begin_piece(w, model);
}

static void add_fst(walk *w, int frames, int steps) {
    const herd_fst *fst = w->fst;
    bool fits = true;
    begin_piece(w, fst->start);
    for (int step = 0; step < steps && fits && !herd_error(w->cx); step++) {
        if (step && step % frames == 0)
            cut_if_joint(w);
        fits = add_step(w);
    }
    for (int s = w->span.first; !w->generic && s < w->span.end; s++)
        fits &= fst->first[w->t->origins.v[s]] == fst->first[w->t->origins.v[s] + 1];
    end_piece(w);
    if (!fits)
        herd_fail(w->cx, "its paths are not all %d frames long", steps);
}

static void index_destinations(herd_ctx *cx, herd_numerator *t) {
    *HERD_PUSH(cx, t->states) = (herd_num_state){.first_arc = t->arcs.n};
    HERD_EACH (arc, t->arcs) {
        t->states.v[arc->to].first_into++;
        HERD_PUSH(cx, t->into);
    }
    for (int s = 1; s < t->states.n; s++)
        t->states.v[s].first_into += t->states.v[s - 1].first_into;
    for (int i = t->arcs.n - 1; i >= 0; i--)
        t->into.v[--t->states.v[t->arcs.v[i].to].first_into] = i;
}

void herd_numerator_set(herd_ctx *cx, herd_numerator *t, const herd_chain *chain, int frames,
                        int sequences) {
    t->pieces.n = t->steps.n = t->states.n = t->arcs.n = t->into.n = t->origins.n = t->cells = 0;
    for (int i = 0; i < chain->count && !herd_error(cx); i++) {
        const herd_fst *fst = &chain->fsts[i];
        walk w = {.cx = cx, .t = t, .fst = fst, .generic = chain->generic};
        w.numbers = HERD_NEW(cx, int, fst->states);
        if (fst->states)
            add_fst(&w, frames, frames * (sequences / chain->count));
        else
            herd_fail(cx, "it is empty");
        herd_release(w.numbers);
        herd_blame(cx, "FST %d of the supervision", i + 1);
    }
    while (t->pieces.n < sequences)
        HERD_PUSH(cx, t->pieces);
    index_destinations(cx, t);
}

herd_numerator_room herd_numerator_grow(herd_numerator_room room, const herd_numerator *t) {
    enum { AMPLE = 3 };
    if (t->states.n <= room.states && t->arcs.n <= room.arcs && t->cells <= room.cells)
        return room;
    return (herd_numerator_room){HERD_MAX(room.states, AMPLE * t->states.n),
                                 HERD_MAX(room.arcs, AMPLE * t->arcs.n),
                                 HERD_MAX(room.cells, AMPLE * t->cells)};
}

#define TABLE(type, count) \
    herd_buffer_new(p, HERD_INBOX, HERD_I32, count, sizeof(type) / sizeof(int))

herd_numerator_op herd_emit_numerator(herd_program *p, herd_numerator_room room, herd_view y,
                                      int sequences, bool posteriors) {
    herd_numerator_op op = {.y = y, .sequences = sequences};
    op.totals = herd_buffer_new(p, HERD_SCRATCH, HERD_F64, 1, sequences);
    op.alphas = herd_buffer_new(p, HERD_SCRATCH, HERD_F64, 1, room.cells);
    if (posteriors) {
        op.betas = herd_buffer_new(p, HERD_SCRATCH, HERD_F64, 1, room.cells);
        op.posteriors = herd_scratch(p, y.rows, y.cols);
    }
    op.pieces = TABLE(herd_num_piece, sequences);
    op.steps = TABLE(herd_num_step, y.rows);
    op.states = TABLE(herd_num_state, room.states);
    op.arcs = TABLE(herd_num_arc, room.arcs);
    op.into = TABLE(int, room.arcs);
    herd_emit(p, HERD_OP_numerator, &op);
    return op;
}

#define PACK(name) \
    if (t->name.n) \
    memcpy(herd_program_host(p, inbox, op->name), t->name.v, t->name.n * sizeof *t->name.v)

void herd_numerator_pack(const herd_program *p, void *inbox, const herd_numerator_op *op,
                         const herd_numerator *t) {
    PACK(pieces);
    PACK(steps);
    PACK(states);
    PACK(arcs);
    PACK(into);
}
