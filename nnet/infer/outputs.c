#include "infer/outputs.h"

#include <string.h>

struct herd_outputs {
    herd_objective base;
    herd_ctx *cx;
    const herd_nnet *net;
    const char *name;
    herd_engine *engine;
    herd_mat result;
    int64_t steps;
};

/* Other outputs are planned too, since they add to the rows that a BatchNorm sees. */
static void *plan(herd_objective *self, herd_program *p, herd_objective_io *io) {
    herd_mix y = io->outputs[0].y;
    if (strcmp(io->outputs[0].node->name, ((herd_outputs *)self)->name) != 0)
        return NULL;
    herd_view *rows = HERD_NEW(p->cx, herd_view, 1);
    *rows = herd_buffer_new(p, HERD_OUTBOX, HERD_F32, y.rows, y.cols);
    HERD_EMIT(p, gather, .y = *rows, .x = y);
    return rows;
}

static void collect(herd_objective *self, const herd_program *p, const void *planned,
                    const void *outbox, herd_scores *scores) {
    (void)scores;
    const herd_view *rows = planned;
    if (rows)
        ((herd_outputs *)self)->result = (herd_mat){.v = herd_program_host(p, outbox, *rows),
                                                    .rows = rows->rows,
                                                    .cols = rows->cols,
                                                    .stride = rows->stride};
}

herd_outputs *herd_outputs_new(herd_ctx *cx, herd_dev *dev, herd_nnet *net, const char *name) {
    if (herd_nnet_dim(net, HERD_NODE_OUTPUT, name) < 0)
        herd_fail(cx, "the network has no output named '%s'", name);
    if (herd_error(cx))
        return NULL;
    herd_outputs *o = HERD_NEW(cx, herd_outputs, 1);
    *o = (herd_outputs){
        .base = {.plan = plan, .collect = collect}, .cx = cx, .net = net, .name = name};
    o->engine = herd_engine_new(cx, dev, net,
                                (herd_engine_settings){HERD_FOR_OUTPUTS, .objective = &o->base});
    return o;
}

herd_engine *herd_outputs_engine(const herd_outputs *o) {
    return o->engine;
}

int herd_outputs_io(const herd_outputs *o, const herd_batch *batch) {
    for (int i = 0; i < batch->count; i++)
        if (!strcmp(batch->io[i].name, o->name))
            return i;
    herd_fail(o->cx, "the example %s has no output named '%s'", batch->key, o->name);
    return -1;
}

herd_mat herd_outputs_finish(herd_outputs *o) {
    herd_control control = {.seed = herd_hash((uint32_t)o->steps)};
    herd_engine_submit(o->engine, control, false, o->steps++);
    herd_engine_drain(o->engine);
    return herd_error(o->cx) ? (herd_mat){0} : o->result;
}

herd_mat herd_outputs_of(herd_outputs *o, const herd_batch *batch) {
    herd_batch_io *io = herd_memdup(o->cx, batch->io, batch->count * sizeof *io);
    for (int i = 0; i < batch->count; i++) {
        int dim = herd_nnet_dim(o->net, HERD_NODE_OUTPUT, io[i].name);
        io[i].cols = dim < 0 ? io[i].cols : dim;
    }
    herd_batch shape = {
        .key = batch->key, .sequences = batch->sequences, .count = batch->count, .io = io};
    bool begun = herd_outputs_io(o, batch) >= 0 && herd_engine_begin(o->engine, &shape);
    herd_release(io);
    if (!begun)
        return (herd_mat){0};
    for (int i = 0; i < batch->count; i++) {
        herd_ints frames;
        herd_mat rows = herd_engine_input(o->engine, i, &frames);
        if (rows.v)
            herd_batch_dense(batch, i, frames.v, frames.n, rows);
    }
    return herd_outputs_finish(o);
}
