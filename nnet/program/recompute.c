#include "program/recompute.h"

#include <limits.h>
#include <stdlib.h>

#include "program/lifetimes.h"

enum {
    DEEPEST = 4,         /* How far back the inputs of a repeated op are recomputed in turn. */
    FLOPS_PER_BYTE = 40, /* About what a card can compute in the time that it moves a byte. */
    PATIENCE = 64,       /* Evictions in a row that may fail to lower the peak. */
};

/* What is known of an op, whatever is inserted around it. */
typedef struct {
    int position; /* In the list as it came. A repeat has that of the op that it is made for. */
    /* The op can be repeated up to this position, where something outside the scratch that it reads
     * is overwritten. It is -1 unless the op is unconditional and writes just one buffer. */
    int expiry;
    int output;
    herd_ints inputs; /* The other scratch buffers that it uses. */
    double cost;
} op_facts;

typedef struct {
    herd_view view;
    int op;
} outside_use;

typedef struct {
    herd_ints writers;
    int next_use; /* The first op from the peak on, or INT_MAX. */
} buffer_facts;

typedef struct {
    herd_ctx *cx;
    herd_ctx *round; /* Lasts for one eviction. */
    herd_program *p;
    HERD_LIST(op_facts) ops;
    HERD_LIST(outside_use) outside_reads, outside_writes;
    int current; /* The op being visited. */
    int peak;    /* The op at which most is live. */
    buffer_facts *buffers;
} recomputer;

/* One way to free a buffer at the peak. */
typedef struct {
    int before;          /* The op in front of which the repeats go. */
    herd_ints rewritten; /* The buffer, and those of its inputs that are recomputed too. */
    herd_ints held;      /* The inputs that have to be kept through the peak instead. */
    double held_bytes, cost;
} eviction;

static bool contains(herd_ints list, int value) {
    HERD_EACH (each, list)
        if (*each == value)
            return true;
    return false;
}

/* The number of the view's buffer if it is scratch, and otherwise -1. */
static int scratch_number(const herd_program *p, const herd_view *view) {
    const herd_buffer *b = herd_program_buffer(p, view->v);
    return b && b->place == HERD_SCRATCH ? (int)(b - p->buffers.v) : -1;
}

static void note_operand(void *arg, herd_view *view, bool writes) {
    recomputer *r = arg;
    op_facts *op = &r->ops.v[r->current];
    int number = scratch_number(r->p, view);
    op->cost += (double)view->rows * view->cols * herd_type_size(view->type);
    if (writes && (number < 0 || (op->output >= 0 && op->output != number)))
        op->expiry = -1;
    if (writes)
        op->output = number;
    if (number < 0 && writes)
        *HERD_PUSH(r->cx, r->outside_writes) = (outside_use){*view, r->current};
    else if (number < 0)
        *HERD_PUSH(r->cx, r->outside_reads) = (outside_use){*view, r->current};
    else if (!writes)
        *HERD_PUSH(r->cx, op->inputs) = number;
}

/* What is repeated of an op. A spliced product leaves out BatchNorm's moments, which stay. */
static herd_op repeat_of(herd_ctx *cx, herd_op op) {
    if (op.id != HERD_OP_spliced_gemm)
        return op;
    herd_spliced_gemm_op *product = op.args = herd_memdup(cx, op.args, sizeof *product);
    product->moments = (herd_batch_moments_op){0};
    return op;
}

static double flops_of(herd_op op) {
    const herd_gemm_op *gemm = op.args;
    const herd_spliced_gemm_op *spliced = op.args;
    if (op.id == HERD_OP_spliced_gemm)
        return 2.0 * spliced->y.rows * spliced->y.cols * spliced->x.count * spliced->windows.width;
    return op.id == HERD_OP_gemm ? 2.0 * gemm->a.rows * gemm->a.cols * gemm->c.cols : 0;
}

static void study_ops(recomputer *r) {
    for (r->current = 0; r->current < r->p->ops.n; r->current++) {
        herd_op op = repeat_of(r->cx, r->p->ops.v[r->current]);
        op_facts *facts = HERD_PUSH(r->cx, r->ops);
        *facts = (op_facts){r->current, op.when ? -1 : INT_MAX, .output = -1};
        herd_op_visit(&op, note_operand, r);
        facts->cost += flops_of(op) / FLOPS_PER_BYTE;
    }
    HERD_EACH (read, r->outside_reads) {
        int *expiry = &r->ops.v[read->op].expiry;
        for (int i = 0; i < r->outside_writes.n && r->outside_writes.v[i].op < *expiry; i++)
            if (r->outside_writes.v[i].op > read->op &&
                herd_views_overlap(r->outside_writes.v[i].view, read->view))
                *expiry = r->outside_writes.v[i].op;
    }
}

static void note_use(void *arg, herd_view *view, bool writes) {
    recomputer *r = arg;
    int number = scratch_number(r->p, view);
    if (number < 0)
        return;
    buffer_facts *b = &r->buffers[number];
    if (writes && !(b->writers.n && b->writers.v[b->writers.n - 1] == r->current))
        *HERD_PUSH(r->round, b->writers) = r->current;
    if (r->current >= r->peak)
        b->next_use = HERD_MIN(b->next_use, r->current);
}

static void study_buffers(recomputer *r) {
    r->buffers = HERD_NEW(r->round, buffer_facts, r->p->buffers.n);
    for (int i = 0; i < r->p->buffers.n; i++)
        r->buffers[i].next_use = INT_MAX;
    for (r->current = 0; r->current < r->p->ops.n; r->current++)
        herd_op_visit(&r->p->ops.v[r->current], note_use, r);
}

/* Whether each of the buffer's ops would find, before the given op, just what it first found. */
static bool can_rewrite(const recomputer *r, int buffer, int before) {
    HERD_EACH (writer, r->buffers[buffer].writers) {
        const op_facts *op = &r->ops.v[*writer];
        if (*writer >= r->peak || op->output != buffer || op->expiry < r->ops.v[before].position)
            return false;
        HERD_EACH (input, op->inputs) {
            herd_ints writers = r->buffers[*input].writers;
            if (*input != buffer && writers.n && writers.v[writers.n - 1] > *writer)
                return false;
        }
    }
    return r->buffers[buffer].writers.n > 0;
}

static void rewrite(const recomputer *r, eviction *e, int buffer, int depth);

/* Makes an input available after the peak: by keeping it or, if that keeps less, by recomputing. */
static void provide(const recomputer *r, eviction *e, int input, int depth) {
    if (r->buffers[input].next_use != INT_MAX || contains(e->rewritten, input) ||
        contains(e->held, input))
        return;
    double size = (double)r->p->buffers.v[input].size;
    eviction start = *e;
    if (depth < DEEPEST && can_rewrite(r, input, e->before)) {
        rewrite(r, e, input, depth + 1);
        if (e->held_bytes < start.held_bytes + size)
            return;
    }
    e->rewritten.n = start.rewritten.n;
    e->held.n = start.held.n;
    e->cost = start.cost;
    e->held_bytes = start.held_bytes + size;
    *HERD_PUSH(r->round, e->held) = input;
}

static void rewrite(const recomputer *r, eviction *e, int buffer, int depth) {
    *HERD_PUSH(r->round, e->rewritten) = buffer;
    HERD_EACH (writer, r->buffers[buffer].writers) {
        e->cost += r->ops.v[*writer].cost;
        HERD_EACH (input, r->ops.v[*writer].inputs)
            provide(r, e, *input, depth);
    }
}

/* It rewrites nothing if no buffer can be given up. Small gains are not worth more ops. */
static eviction best_eviction(const recomputer *r) {
    eviction best = {0};
    double best_gain = 0, least = (double)r->p->live_peak / 1000;
    for (int i = 0; i < r->p->buffers.n; i++) {
        eviction e = {.before = r->buffers[i].next_use};
        double size = (double)r->p->buffers.v[i].size;
        if (e.before == r->peak || e.before == INT_MAX || size <= least ||
            !can_rewrite(r, i, e.before))
            continue;
        rewrite(r, &e, i, 0);
        double freed = size - e.held_bytes;
        if (freed > least && freed / e.cost > best_gain) {
            best = e;
            best_gain = freed / e.cost;
        }
    }
    return best;
}

typedef struct {
    herd_program *p;
    herd_ints from;
    int first_new; /* The new buffers follow one another, in the order of `from`. */
} renaming;

static int renamed(const renaming *how, int number) {
    for (int i = 0; i < how->from.n; i++)
        if (how->from.v[i] == number)
            return how->first_new + i;
    return number;
}

static void rename_view(void *arg, herd_view *view, bool writes) {
    (void)writes;
    const renaming *how = arg;
    int number = scratch_number(how->p, view);
    const herd_buffer *buffers = how->p->buffers.v;
    if (number >= 0)
        view->v = (char *)buffers[renamed(how, number)].view.v +
                  ((char *)view->v - (char *)buffers[number].view.v);
}

/* Appends an op to the program with its buffers renamed. The op as it was stays valid. */
static void add_renamed(recomputer *r, herd_op op, op_facts facts, const renaming *how) {
    herd_ints inputs = facts.inputs;
    bool changes = renamed(how, facts.output) != facts.output;
    HERD_EACH (input, inputs)
        changes |= renamed(how, *input) != *input;
    if (changes) {
        op.args = herd_memdup(r->p->cx, op.args, herd_op_table[op.id].size);
        herd_op_visit(&op, rename_view, (void *)how);
        facts.output = renamed(how, facts.output);
        facts.inputs = (herd_ints){0};
        HERD_EACH (input, inputs)
            *HERD_PUSH(r->cx, facts.inputs) = renamed(how, *input);
    }
    *HERD_PUSH(r->p->cx, r->p->ops) = op;
    *HERD_PUSH(r->cx, r->ops) = facts;
}

static void evict(recomputer *r, const eviction *e) {
    herd_program *p = r->p;
    int count = p->ops.n;
    const herd_op *ops = herd_memdup(r->round, p->ops.v, count * sizeof *ops);
    const op_facts *facts = herd_memdup(r->round, r->ops.v, count * sizeof *facts);
    renaming how = {p, e->rewritten, p->buffers.n};
    HERD_EACH (buffer, e->rewritten)
        herd_buffer_like(p, p->buffers.v[*buffer]);
    p->ops.n = r->ops.n = e->before;
    for (int i = 0; i < r->peak; i++)
        if (contains(e->rewritten, facts[i].output)) {
            op_facts repeat = facts[i];
            repeat.position = facts[e->before].position;
            add_renamed(r, repeat_of(p->cx, ops[i]), repeat, &how);
        }
    for (int i = e->before; i < count; i++)
        add_renamed(r, ops[i], facts[i], &how);
}

bool herd_recompute(herd_program *p, size_t target) {
    herd_ctx *cx = herd_ctx_new(p->cx);
    recomputer r = {.cx = cx, .p = p};
    study_ops(&r);
    /* An eviction may only move the peak, or even raise it, so the best list so far is kept. */
    size_t start = herd_live_peak(p, &r.peak), lowest = p->live_peak = start;
    int first_count = p->ops.n, best_count = p->ops.n;
    herd_op *best = best_count ? herd_memdup(cx, p->ops.v, best_count * sizeof *best) : NULL;
    for (int vain = 0; lowest > target && vain < PATIENCE && !herd_error(cx); vain++) {
        r.round = herd_ctx_new(cx);
        study_buffers(&r);
        eviction e = best_eviction(&r);
        if (!e.rewritten.n)
            break;
        evict(&r, &e);
        herd_ctx_free(r.round);
        p->live_peak = herd_live_peak(p, &r.peak);
        if (p->live_peak < lowest) {
            lowest = p->live_peak;
            herd_release(best);
            best = herd_memdup(cx, p->ops.v, (best_count = p->ops.n) * sizeof *best);
            vain = 0;
        }
    }
    if (best)
        memcpy(p->ops.v, best, (p->ops.n = best_count) * sizeof *best);
    herd_drop_unused_ops(p);
    p->recomputed += p->ops.n - first_count;
    p->live_peak = herd_live_peak(p, NULL);
    herd_ctx_free(cx);
    return lowest < start;
}
