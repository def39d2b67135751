#include "program/executor.h"

#include "base/random.h"
#include "program/mix.h"

enum { MOST_VARIANTS = 24 };

/* The program under one setting of its conditions. */
typedef struct {
    bool *conditions;
    void *graph;
    int64_t last_used;
} variant;

struct herd_loaded {
    herd_executor *q;
    herd_program *program;
    herd_op *ops; /* With real addresses, valid for `arena`. */
    int arena;
    HERD_LIST(const bool *) conditions;
    HERD_LIST(variant) variants;
};

typedef struct {
    char *memory;
    size_t size;
} block;

typedef struct {
    block inbox, outbox;
    herd_on_done *done;
    void *arg;
    int64_t tag;
} slot;

struct herd_executor {
    herd_ctx *cx;
    herd_dev *dev;
    herd_run_mode mode;
    block arena;
    int arenas; /* How many there have been. */
    const herd_loaded *tenant;
    slot slots[HERD_SLOTS];
    int64_t steps, timed_steps;
    herd_op_costs costs;
};

static void drop_block(herd_dev *dev, block *b, bool host) {
    if (b->memory)
        dev->release(dev, b->memory, b->size, host);
    *b = (block){0};
}

static void grow_block(herd_dev *dev, block *b, size_t size, bool host) {
    if (size <= b->size && b->memory)
        return;
    drop_block(dev, b, host);
    size += host ? size / 4 + 1 : 0;
    b->memory = dev->alloc(dev, size, host);
    b->size = b->memory ? size : 0;
}

static void close_queue(void *arg) {
    herd_executor *q = arg;
    for (int i = 0; i < HERD_SLOTS; i++) {
        q->dev->wait(q->dev, i);
        drop_block(q->dev, &q->slots[i].inbox, true);
        drop_block(q->dev, &q->slots[i].outbox, true);
    }
    drop_block(q->dev, &q->arena, false);
}

herd_executor *herd_executor_new(herd_ctx *cx, herd_dev *dev, herd_run_mode mode) {
    herd_executor *q = HERD_NEW(cx, herd_executor, 1);
    *q = (herd_executor){.cx = cx, .dev = dev, .mode = mode};
    herd_defer(cx, close_queue, q);
    return q;
}

static void forget_graph(herd_dev *dev, variant *v) {
    if (v->graph)
        dev->forget(dev, v->graph);
    v->graph = NULL;
}

static void unload(void *arg) {
    herd_loaded *loaded = arg;
    HERD_EACH (v, loaded->variants)
        forget_graph(loaded->q->dev, v);
    if (loaded->q->tenant == loaded)
        loaded->q->tenant = NULL;
}

herd_loaded *herd_executor_load(herd_executor *q, herd_program *p) {
    herd_loaded *loaded = HERD_NEW(p->cx, herd_loaded, 1);
    *loaded = (herd_loaded){.q = q, .program = p, .ops = HERD_NEW(p->cx, herd_op, p->ops.n)};
    for (int i = 0; i < p->ops.n; i++) {
        loaded->ops[i] = p->ops.v[i];
        loaded->ops[i].args = herd_alloc(p->cx, 1, herd_op_table[p->ops.v[i].id].size);
        bool known = !p->ops.v[i].when;
        HERD_EACH (condition, loaded->conditions)
            known |= *condition == p->ops.v[i].when;
        if (!known)
            *HERD_PUSH(p->cx, loaded->conditions) = p->ops.v[i].when;
    }
    herd_defer(p->cx, unload, loaded);
    return loaded;
}

static void relocate(void *arg, herd_view *view, bool writes) {
    (void)writes;
    const herd_loaded *loaded = arg;
    const herd_buffer *b = herd_program_buffer(loaded->program, view->v);
    if (b)
        view->v = loaded->q->arena.memory + b->offset + ((char *)view->v - (char *)b->view.v);
}

static void take_arena(herd_executor *q, herd_loaded *loaded) {
    const herd_program *p = loaded->program;
    if (p->arena_size > q->arena.size) {
        herd_executor_drain(q);
        grow_block(q->dev, &q->arena, p->arena_size, false);
        q->arenas++;
    }
    if (herd_error(q->cx))
        return;
    if (loaded->arena != q->arenas) {
        unload(loaded);
        for (int i = 0; i < p->ops.n; i++) {
            memcpy(loaded->ops[i].args, p->ops.v[i].args, herd_op_table[p->ops.v[i].id].size);
            herd_op_visit(&loaded->ops[i], relocate, loaded);
        }
        loaded->arena = q->arenas;
    }
    HERD_EACH (padding, p->padding) {
        herd_gather_op zero = {*padding, herd_mix_zero(padding->rows, padding->cols)};
        relocate(loaded, &zero.y, true);
        q->dev->run(q->dev, &(herd_op){.id = HERD_OP_gather, .args = &zero});
    }
    q->tenant = loaded;
}

static void finish_slot(herd_executor *q, int number) {
    slot *s = &q->slots[number];
    herd_on_done *done = s->done;
    s->done = NULL;
    if (!done)
        return;
    q->dev->wait(q->dev, number);
    if (!herd_error(q->cx))
        done(s->arg, s->tag, s->outbox.memory);
}

void herd_executor_drain(herd_executor *q) {
    for (int i = 0; i < HERD_SLOTS; i++)
        finish_slot(q, (int)((q->steps + i) % HERD_SLOTS));
}

void *herd_executor_begin(herd_executor *q, herd_loaded *loaded) {
    const herd_program *p = loaded->program;
    slot *s = &q->slots[q->steps % HERD_SLOTS];
    finish_slot(q, (int)(q->steps % HERD_SLOTS));
    if (q->tenant != loaded && !herd_error(q->cx))
        take_arena(q, loaded);
    if (herd_error(q->cx))
        return NULL;
    grow_block(q->dev, &s->inbox, p->inbox_size, true);
    grow_block(q->dev, &s->outbox, p->outbox_size, true);
    if (herd_error(q->cx))
        return NULL;
    HERD_EACH (number, p->tables) {
        const herd_buffer *table = &p->buffers.v[*number];
        memcpy(s->inbox.memory + table->offset, table->constant, table->view.cols * sizeof(int));
    }
    return s->inbox.memory;
}

/* The variant for the conditions as they stand. *seen says whether it has come up before. */
static variant *find_variant(herd_loaded *loaded, bool *seen) {
    variant *oldest = NULL;
    HERD_EACH (v, loaded->variants) {
        *seen = true;
        for (int i = 0; i < loaded->conditions.n; i++)
            *seen &= v->conditions[i] == *loaded->conditions.v[i];
        if (*seen)
            return v;
        if (!oldest || v->last_used < oldest->last_used)
            oldest = v;
    }
    *seen = false;
    if (!oldest || loaded->variants.n < MOST_VARIANTS) {
        oldest = HERD_PUSH(loaded->program->cx, loaded->variants);
        oldest->conditions = HERD_NEW(loaded->program->cx, bool, loaded->conditions.n);
    }
    forget_graph(loaded->q->dev, oldest);
    for (int i = 0; i < loaded->conditions.n; i++)
        oldest->conditions[i] = *loaded->conditions.v[i];
    return oldest;
}

static bool is_due(const herd_op *op) {
    return !op->when || *op->when;
}

static herd_order order_due_ops(herd_ctx *cx, const herd_loaded *loaded) {
    herd_op *due = HERD_NEW(cx, herd_op, loaded->program->ops.n);
    int count = 0;
    for (int i = 0; i < loaded->program->ops.n; i++)
        if (is_due(&loaded->ops[i]))
            due[count++] = loaded->ops[i];
    return herd_order_ops(cx, due, count);
}

/* False if the step is not worth recording yet. */
static bool replay(herd_executor *q, herd_loaded *loaded) {
    bool seen;
    variant *v = find_variant(loaded, &seen);
    v->last_used = q->steps;
    if (seen && !v->graph) {
        herd_ctx *scratch = herd_ctx_new(q->cx);
        herd_order order = order_due_ops(scratch, loaded);
        v->graph = q->dev->record(q->dev, &order);
        herd_ctx_free(scratch);
    }
    if (v->graph)
        q->dev->replay(q->dev, v->graph);
    return seen;
}

static void run_after_ancestors(herd_dev *dev, const herd_order *order, bool *done, int op) {
    if (done[op])
        return;
    done[op] = true;
    HERD_EACH (early, order->waits_for[op])
        run_after_ancestors(dev, order, done, *early);
    dev->run(dev, &order->ops[op]);
}

static void run_shuffled(herd_executor *q, const herd_loaded *loaded) {
    herd_ctx *scratch = herd_ctx_new(q->cx);
    herd_order order = order_due_ops(scratch, loaded);
    bool *done = HERD_NEW(scratch, bool, order.count);
    herd_rng rng = herd_rng_new(q->steps);
    for (int i = 0; i < order.count; i++)
        run_after_ancestors(q->dev, &order, done, herd_random_below(&rng, order.count));
    for (int op = order.count - 1; op >= 0; op--)
        run_after_ancestors(q->dev, &order, done, op);
    herd_ctx_free(scratch);
}

static void count_bytes(void *arg, herd_view *view, bool writes) {
    (void)writes;
    *(double *)arg += (double)view->rows * view->cols * herd_type_size(view->type);
}

static void run_timed(herd_executor *q, const herd_op *op) {
    herd_op_cost key = {.owner = op->owner, .op = op->id}, *cost = NULL;
    if (op->id == HERD_OP_gemm) {
        const herd_gemm_op *gemm = op->args;
        key.rows = gemm->c.rows;
        key.cols = gemm->c.cols;
        key.depth = gemm->a_transposed ? gemm->a.rows : gemm->a.cols;
    }
    HERD_EACH (old, q->costs)
        if (old->op == key.op && old->owner == key.owner && old->rows == key.rows &&
            old->cols == key.cols && old->depth == key.depth)
            cost = old;
    if (!cost)
        *(cost = HERD_PUSH(q->cx, q->costs)) = key;
    cost->seconds += q->dev->time(q->dev, op);
    cost->calls++;
    cost->flops += 2.0 * key.rows * key.cols * key.depth;
    herd_op_visit(op, count_bytes, &cost->bytes);
}

static void run_ops(herd_executor *q, herd_loaded *loaded) {
    if (q->mode == HERD_RUN_SHUFFLED) {
        run_shuffled(q, loaded);
        return;
    }
    if (q->mode == HERD_RUN_RECORDED && q->dev->record && replay(q, loaded))
        return;
    bool timed = q->mode == HERD_RUN_PROFILED;
    if (timed && q->dev->record)
        find_variant(loaded, &timed);
    q->timed_steps += timed;
    for (const herd_op *op = loaded->ops; op < loaded->ops + loaded->program->ops.n; op++) {
        if (!is_due(op))
            continue;
        if (timed)
            run_timed(q, op);
        else
            q->dev->run(q->dev, op);
    }
}

void herd_executor_submit(herd_executor *q, herd_loaded *loaded, herd_on_done *done, void *arg,
                          int64_t tag) {
    if (herd_error(q->cx))
        return;
    const herd_program *p = loaded->program;
    int number = (int)(q->steps % HERD_SLOTS);
    slot *s = &q->slots[number];
    q->dev->send(q->dev, number, q->arena.memory, s->inbox.memory, p->inbox_size);
    run_ops(q, loaded);
    q->dev->receive(q->dev, number, s->outbox.memory, q->arena.memory + p->inbox_size,
                    p->outbox_size);
    s->done = done;
    s->arg = arg;
    s->tag = tag;
    q->steps++;
}

herd_op_costs herd_executor_costs(const herd_executor *q) {
    herd_op_costs costs = {0};
    double steps = (double)q->timed_steps;
    HERD_EACH (sum, q->costs)
        *HERD_PUSH(q->cx, costs) = (herd_op_cost){sum->owner,         sum->op,
                                                  sum->rows,          sum->cols,
                                                  sum->depth,         sum->seconds / steps,
                                                  sum->flops / steps, sum->bytes / steps,
                                                  sum->calls / steps};
    return costs;
}
