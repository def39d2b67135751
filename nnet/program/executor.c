#include "program/executor.h"

#include "base/log.h"
#include "base/random.h"
#include "os/progress_counter.h"
#include "program/mix.h"

enum { MOST_VARIANTS = 24 };
/* After this many steps, the device has taken all but a part of its reserve. */
enum { WARM_STEPS = 16, RESERVE_PARTS = 3 };

/* The program under one setting of its conditions. */
typedef struct {
    bool *conditions;
    void *graph;
    bool refused; /* The device had no memory for its graph. */
    size_t kernels;
    int64_t last_used;
} variant;

struct herd_loaded {
    herd_executor *ex;
    herd_program *program;
    herd_op *ops; /* With the arena's addresses, if `relocated`. */
    bool relocated;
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
    HERD_LIST(herd_loaded *) programs;
    const herd_loaded *in_arena;
    slot slots[HERD_SLOTS];
    int64_t steps, timed_steps, unrecorded_steps;
    herd_step_cost costs; /* Summed over the timed steps. */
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

static void close_executor(void *arg) {
    herd_executor *ex = arg;
    for (int i = 0; i < HERD_SLOTS; i++) {
        ex->dev->wait(ex->dev, i);
        drop_block(ex->dev, &ex->slots[i].inbox, true);
        drop_block(ex->dev, &ex->slots[i].outbox, true);
    }
    drop_block(ex->dev, &ex->arena, false);
}

herd_executor *herd_executor_new(herd_ctx *cx, herd_dev *dev, herd_run_mode mode) {
    herd_executor *ex = HERD_NEW(cx, herd_executor, 1);
    *ex = (herd_executor){.cx = cx, .dev = dev, .mode = mode};
    herd_defer(cx, close_executor, ex);
    return ex;
}

static void forget_graph(herd_dev *dev, variant *v) {
    if (v->graph)
        dev->forget(dev, v->graph);
    v->graph = NULL;
    v->refused = false;
}

static void leave_arena(herd_loaded *loaded) {
    HERD_EACH (v, loaded->variants)
        forget_graph(loaded->ex->dev, v);
    loaded->relocated = false;
    if (loaded->ex->in_arena == loaded)
        loaded->ex->in_arena = NULL;
}

static void unload(void *arg) {
    herd_loaded *loaded = arg;
    herd_executor *ex = loaded->ex;
    leave_arena(loaded);
    int i = 0;
    while (ex->programs.v[i] != loaded)
        i++;
    ex->programs.v[i] = ex->programs.v[--ex->programs.n];
}

herd_loaded *herd_executor_load(herd_executor *ex, herd_program *p) {
    herd_loaded *loaded = HERD_NEW(p->cx, herd_loaded, 1);
    *loaded = (herd_loaded){.ex = ex, .program = p, .ops = HERD_NEW(p->cx, herd_op, p->ops.n)};
    for (int i = 0; i < p->ops.n; i++) {
        loaded->ops[i] = p->ops.v[i];
        loaded->ops[i].args = herd_alloc(p->cx, 1, herd_op_table[p->ops.v[i].id].size);
        bool known = !p->ops.v[i].when;
        HERD_EACH (condition, loaded->conditions)
            known |= *condition == p->ops.v[i].when;
        if (!known)
            *HERD_PUSH(p->cx, loaded->conditions) = p->ops.v[i].when;
    }
    *HERD_PUSH(ex->cx, ex->programs) = loaded;
    herd_defer(p->cx, unload, loaded);
    return loaded;
}

static void relocate(void *arg, herd_view *view, bool writes) {
    (void)writes;
    const herd_loaded *loaded = arg;
    const herd_buffer *b = herd_program_buffer(loaded->program, view->v);
    if (b)
        view->v = loaded->ex->arena.memory + b->offset + ((char *)view->v - (char *)b->view.v);
}

static void take_arena(herd_executor *ex, herd_loaded *loaded) {
    const herd_program *p = loaded->program;
    if (p->arena_size > ex->arena.size) {
        herd_executor_release(ex);
        grow_block(ex->dev, &ex->arena, p->arena_size, false);
    }
    if (herd_error(ex->cx))
        return;
    if (!loaded->relocated) {
        for (int i = 0; i < p->ops.n; i++) {
            memcpy(loaded->ops[i].args, p->ops.v[i].args, herd_op_table[p->ops.v[i].id].size);
            herd_op_visit(&loaded->ops[i], relocate, loaded);
        }
        loaded->relocated = true;
    }
    HERD_EACH (padding, p->padding) {
        herd_gather_op zero = {*padding, herd_mix_zero(padding->rows, padding->cols)};
        relocate(loaded, &zero.y, true);
        ex->dev->run(ex->dev, &(herd_op){.id = HERD_OP_gather, .args = &zero});
    }
    ex->in_arena = loaded;
}

static void finish_slot(herd_executor *ex, int number) {
    slot *s = &ex->slots[number];
    herd_on_done *done = s->done;
    s->done = NULL;
    if (!done)
        return;
    ex->dev->wait(ex->dev, number);
    herd_count_progress();
    if (!herd_error(ex->cx))
        done(s->arg, s->tag, s->outbox.memory);
}

void herd_executor_drain(herd_executor *ex) {
    for (int i = 0; i < HERD_SLOTS; i++)
        finish_slot(ex, (int)((ex->steps + i) % HERD_SLOTS));
}

size_t herd_executor_room(const herd_executor *ex) {
    size_t room = herd_dev_room(ex->dev);
    size_t reserve = ex->dev->reserve / (ex->steps < WARM_STEPS ? 1 : RESERVE_PARTS);
    /* Small steps have small workspaces, and so take less of the reserve. */
    reserve = HERD_MIN(reserve, (ex->arena.size + room) / 2);
    return ex->arena.size + room - HERD_MIN(room, reserve);
}

size_t herd_executor_arena_size(const herd_executor *ex) {
    return ex->arena.size;
}

/* Graphs hold the arena's addresses, and megabytes of both the host and the device. */
void herd_executor_release(herd_executor *ex) {
    herd_executor_drain(ex);
    HERD_EACH (loaded, ex->programs)
        leave_arena(*loaded);
    drop_block(ex->dev, &ex->arena, false);
}

void *herd_executor_begin(herd_executor *ex, herd_loaded *loaded) {
    const herd_program *p = loaded->program;
    slot *s = &ex->slots[ex->steps % HERD_SLOTS];
    finish_slot(ex, (int)(ex->steps % HERD_SLOTS));
    if (ex->in_arena != loaded && !herd_error(ex->cx))
        take_arena(ex, loaded);
    if (herd_error(ex->cx))
        return NULL;
    grow_block(ex->dev, &s->inbox, p->inbox_size, true);
    grow_block(ex->dev, &s->outbox, p->outbox_size, true);
    if (herd_error(ex->cx))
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
    forget_graph(loaded->ex->dev, oldest);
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

/* Graphs take tens of MB each, and must leave the last part of the reserve to the libraries. */
static void record(herd_executor *ex, const herd_loaded *loaded, variant *v) {
    if (v->graph || v->refused || ex->dev->room(ex->dev) < ex->dev->reserve / RESERVE_PARTS)
        return;
    herd_ctx *scratch = herd_ctx_new(ex->cx);
    herd_order order = order_due_ops(scratch, loaded);
    v->graph = ex->dev->record(ex->dev, &order);
    v->refused = !v->graph;
    v->kernels = ex->dev->kernels;
    herd_ctx_free(scratch);
}

/* False if the step has no graph: this is the program's first run, or memory is short. */
static bool replay(herd_executor *ex, herd_loaded *loaded) {
    bool seen;
    variant *v = find_variant(loaded, &seen);
    v->last_used = ex->steps;
    seen |= loaded->variants.n > 1;
    if (seen)
        record(ex, loaded, v);
    if (v->graph)
        ex->dev->replay(ex->dev, v->graph);
    else if (seen && !herd_error(ex->cx) && !ex->unrecorded_steps++)
        HERD_LOG("The %s has no memory left for another CUDA graph, so some steps launch their ops "
                 "one by one. That takes longer.",
                 ex->dev->name);
    return v->graph != NULL;
}

static void run_after_ancestors(herd_dev *dev, const herd_order *order, bool *done, int op) {
    if (done[op])
        return;
    done[op] = true;
    HERD_EACH (early, order->waits_for[op])
        run_after_ancestors(dev, order, done, *early);
    dev->run(dev, &order->ops[op]);
}

static void run_shuffled(herd_executor *ex, const herd_loaded *loaded) {
    herd_ctx *scratch = herd_ctx_new(ex->cx);
    herd_order order = order_due_ops(scratch, loaded);
    bool *done = HERD_NEW(scratch, bool, order.count);
    herd_rng rng = herd_rng_new(ex->steps);
    for (int i = 0; i < order.count; i++)
        run_after_ancestors(ex->dev, &order, done, herd_random_below(&rng, order.count));
    for (int op = order.count - 1; op >= 0; op--)
        run_after_ancestors(ex->dev, &order, done, op);
    herd_ctx_free(scratch);
}

static void count_bytes(void *arg, herd_view *view, bool writes) {
    (void)writes;
    *(double *)arg += (double)view->rows * view->cols * herd_type_size(view->type);
}

static void run_timed(herd_executor *ex, const herd_op *op) {
    herd_op_cost key = {.owner = op->owner, .op = op->id}, *cost = NULL;
    if (op->id == HERD_OP_gemm) {
        const herd_gemm_op *gemm = op->args;
        key.rows = gemm->c.rows;
        key.cols = gemm->c.cols;
        key.depth = gemm->a_transposed ? gemm->a.rows : gemm->a.cols;
    }
    HERD_EACH (old, ex->costs.ops)
        if (old->op == key.op && old->owner == key.owner && old->rows == key.rows &&
            old->cols == key.cols && old->depth == key.depth)
            cost = old;
    if (!cost)
        *(cost = HERD_PUSH(ex->cx, ex->costs.ops)) = key;
    cost->seconds += ex->dev->time(ex->dev, op);
    cost->calls++;
    cost->flops += 2.0 * key.rows * key.cols * key.depth;
    herd_op_visit(op, count_bytes, &cost->bytes);
}

static void run_ops(herd_executor *ex, herd_loaded *loaded) {
    if (ex->mode == HERD_RUN_SHUFFLED) {
        run_shuffled(ex, loaded);
        return;
    }
    if (ex->mode == HERD_RUN_RECORDED && ex->dev->record && replay(ex, loaded))
        return;
    bool timed = ex->mode == HERD_RUN_PROFILED;
    if (timed && ex->dev->record) {
        variant *v = find_variant(loaded, &timed);
        record(ex, loaded, v);
        ex->costs.kernels += timed ? (double)v->kernels : 0;
    }
    ex->timed_steps += timed;
    for (const herd_op *op = loaded->ops; op < loaded->ops + loaded->program->ops.n; op++) {
        if (!is_due(op))
            continue;
        if (timed)
            run_timed(ex, op);
        else
            ex->dev->run(ex->dev, op);
    }
}

void herd_executor_submit(herd_executor *ex, herd_loaded *loaded, herd_on_done *done, void *arg,
                          int64_t tag) {
    if (herd_error(ex->cx))
        return;
    const herd_program *p = loaded->program;
    int number = (int)(ex->steps % HERD_SLOTS);
    slot *s = &ex->slots[number];
    ex->dev->send(ex->dev, number, ex->arena.memory, s->inbox.memory, p->inbox_size);
    run_ops(ex, loaded);
    if (*ex->dev->warning)
        HERD_WARN("%s", ex->dev->warning);
    *ex->dev->warning = '\0';
    ex->dev->receive(ex->dev, number, s->outbox.memory, ex->arena.memory + p->inbox_size,
                     p->outbox_size);
    s->done = done;
    s->arg = arg;
    s->tag = tag;
    ex->steps++;
}

herd_step_cost herd_executor_costs(const herd_executor *ex) {
    double steps = (double)ex->timed_steps;
    herd_step_cost costs = {.kernels = steps > 0 ? ex->costs.kernels / steps : 0};
    HERD_EACH (sum, ex->costs.ops)
        *HERD_PUSH(ex->cx, costs.ops) = (herd_op_cost){.owner = sum->owner,
                                                       .op = sum->op,
                                                       .rows = sum->rows,
                                                       .cols = sum->cols,
                                                       .depth = sum->depth,
                                                       .seconds = sum->seconds / steps,
                                                       .flops = sum->flops / steps,
                                                       .bytes = sum->bytes / steps,
                                                       .calls = sum->calls / steps};
    return costs;
}
