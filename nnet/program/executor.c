#include "program/executor.h"

#include "base/arena.h"
#include "base/log.h"
#include "base/random.h"
#include "os/progress_counter.h"
#include "program/graph_cache.h"
#include "program/mix.h"

/* After this many steps, the device has taken all but a part of its reserve. */
enum { WARM_STEPS = 16, RESERVE_PARTS = 3 };

struct herd_loaded {
    herd_executor *ex;
    const herd_program *program;
    herd_variants *variants;
    bool has_run;
};

typedef HERD_LIST(herd_op) op_list;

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
    herd_graph_cache *graphs;
    herd_arena *due; /* The memory of the last result of due_ops. */
    const herd_loaded *in_arena;
    slot slots[HERD_SLOTS];
    int64_t steps, timed_steps, steps_not_admitted, steps_without_room;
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

herd_executor *herd_executor_new(herd_ctx *cx, herd_dev *dev, herd_run_mode mode,
                                 size_t graph_kernels) {
    herd_executor *ex = HERD_NEW(cx, herd_executor, 1);
    *ex = (herd_executor){.cx = cx,
                          .dev = dev,
                          .mode = mode,
                          .graphs = herd_graph_cache_new(cx, dev, graph_kernels),
                          .due = herd_arena_new(cx)};
    herd_defer(cx, close_executor, ex);
    return ex;
}

static void unload(void *arg) {
    const herd_loaded *loaded = arg;
    if (loaded->ex->in_arena == loaded)
        loaded->ex->in_arena = NULL;
}

herd_loaded *herd_executor_load(herd_executor *ex, herd_program *p) {
    herd_loaded *loaded = HERD_NEW(p->cx, herd_loaded, 1);
    *loaded =
        (herd_loaded){.ex = ex, .program = p, .variants = herd_graph_cache_add(ex->graphs, p)};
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
    herd_graph_cache_clear(ex->graphs);
    ex->in_arena = NULL;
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

/* The ops whose conditions hold now, with the arena's addresses. Valid until the next call. */
static op_list due_ops(herd_executor *ex, herd_loaded *loaded) {
    op_list due = {0};
    herd_arena_clear(ex->due);
    HERD_EACH (op, loaded->program->ops) {
        if (op->when && !*op->when)
            continue;
        herd_op moved = *op;
        moved.args = herd_arena_copy(ex->cx, ex->due, op->args, herd_op_table[op->id].size);
        if (!moved.args)
            return (op_list){0};
        herd_op_visit(&moved, relocate, loaded);
        HERD_ARENA_ADD(ex->cx, ex->due, due, moved);
    }
    return due;
}

static herd_order order_due_ops(herd_ctx *cx, herd_loaded *loaded) {
    op_list due = due_ops(loaded->ex, loaded);
    return herd_order_ops(cx, due.v, due.n);
}

/* Graphs take tens of MB each, and must leave the last part of the reserve to the libraries. */
static void record(herd_executor *ex, herd_loaded *loaded, herd_variant *v) {
    if (v->refused || ex->dev->room(ex->dev) < ex->dev->reserve / RESERVE_PARTS)
        return;
    herd_ctx *scratch = herd_ctx_new(ex->cx);
    herd_order order = order_due_ops(scratch, loaded);
    v->graph = ex->dev->record(ex->dev, &order);
    v->refused = !v->graph;
    v->kernels = ex->dev->kernels;
    herd_ctx_free(scratch);
}

static void run_without_graph(herd_executor *ex, herd_loaded *loaded) {
    herd_ctx *scratch = herd_ctx_new(ex->cx);
    herd_order order = order_due_ops(scratch, loaded);
    ex->dev->run_all(ex->dev, &order);
    herd_ctx_free(scratch);
}

static void try_to_record(herd_executor *ex, herd_loaded *loaded, herd_variant *v) {
    if (!herd_graph_cache_admit(ex->graphs, v)) {
        if (!ex->steps_not_admitted++)
            HERD_VLOG(1, "To save host memory, the rarer steps run without a CUDA graph.");
        return;
    }
    record(ex, loaded, v);
    if (!v->graph && !herd_error(ex->cx) && !ex->steps_without_room++)
        HERD_LOG("The %s has no memory left for another CUDA graph, so some steps run without "
                 "one. That takes longer.",
                 ex->dev->name);
}

static void run_again(herd_executor *ex, herd_loaded *loaded) {
    herd_variant *v = herd_graph_cache_use(loaded->variants);
    if (!v->graph)
        try_to_record(ex, loaded, v);
    if (v->graph)
        ex->dev->replay(ex->dev, v->graph);
    else
        run_without_graph(ex, loaded);
}

static void run_after_ancestors(herd_dev *dev, const herd_order *order, bool *done, int op) {
    if (done[op])
        return;
    done[op] = true;
    HERD_EACH (early, order->waits_for[op])
        run_after_ancestors(dev, order, done, *early);
    dev->run(dev, &order->ops[op]);
}

static void run_shuffled(herd_executor *ex, herd_loaded *loaded) {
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

/* A GPU loads kernels as it meets them, so there a variant is timed from its second run on. */
static bool starts_timed_step(herd_executor *ex, herd_loaded *loaded) {
    if (ex->dev->record) {
        herd_variant *v = herd_graph_cache_use(loaded->variants);
        if (!v->kernels)
            record(ex, loaded, v);
        herd_graph_cache_clear(ex->graphs); /* They only serve to count the kernels. */
        if (v->uses <= 1)
            return false;
        ex->costs.kernels += (double)v->kernels;
    }
    ex->timed_steps++;
    return true;
}

static void run_in_order(herd_executor *ex, herd_loaded *loaded) {
    bool timed = ex->mode == HERD_RUN_PROFILED && starts_timed_step(ex, loaded);
    op_list due = due_ops(ex, loaded);
    HERD_EACH (op, due) {
        if (timed)
            run_timed(ex, op);
        else
            ex->dev->run(ex->dev, op);
    }
}

static void run_ops(herd_executor *ex, herd_loaded *loaded) {
    if (ex->mode == HERD_RUN_SHUFFLED)
        run_shuffled(ex, loaded);
    else if (ex->mode == HERD_RUN_RECORDED && ex->dev->record && loaded->has_run)
        run_again(ex, loaded);
    else
        run_in_order(ex, loaded);
    loaded->has_run = true;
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
