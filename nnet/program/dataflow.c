#include "program/dataflow.h"

typedef struct {
    herd_view view;
    int op;
    const void *args; /* The use is stale once the op has others. */
    bool writes;
} use;

typedef HERD_LIST(use) uses;

struct herd_dataflow {
    herd_ctx *cx;
    herd_program *p;
    HERD_LIST(uses) by_buffer;
    uses *by_op;
    int current_op;
};

static void add_use(void *arg, herd_view *view, bool writes) {
    herd_dataflow *dataflow = arg;
    use u = {.view = *view,
             .op = dataflow->current_op,
             .args = dataflow->p->ops.v[dataflow->current_op].args,
             .writes = writes};
    const herd_buffer *buffer = herd_program_buffer(dataflow->p, view->v);
    *HERD_PUSH(dataflow->cx, dataflow->by_op[u.op]) = u;
    while (dataflow->by_buffer.n < dataflow->p->buffers.n)
        (void)HERD_PUSH(dataflow->cx, dataflow->by_buffer);
    if (buffer && buffer->place == HERD_SCRATCH)
        *HERD_PUSH(dataflow->cx, dataflow->by_buffer.v[buffer - dataflow->p->buffers.v]) = u;
}

static void add_uses_of(herd_dataflow *dataflow, int at) {
    dataflow->current_op = at;
    dataflow->by_op[at].n = 0;
    herd_op_visit(&dataflow->p->ops.v[at], add_use, dataflow);
}

herd_dataflow *herd_dataflow_new(herd_program *p) {
    herd_ctx *cx = herd_ctx_new(p->cx);
    herd_dataflow *dataflow = HERD_NEW(cx, herd_dataflow, 1);
    *dataflow = (herd_dataflow){.cx = cx, .p = p, .by_op = HERD_NEW(cx, uses, p->ops.n)};
    for (int at = 0; at < p->ops.n; at++)
        add_uses_of(dataflow, at);
    return dataflow;
}

void herd_dataflow_finish(herd_dataflow *dataflow) {
    int kept = 0;
    HERD_EACH (op, dataflow->p->ops)
        if (op->args)
            dataflow->p->ops.v[kept++] = *op;
    dataflow->p->ops.n = kept;
    herd_ctx_free(dataflow->cx);
}

const herd_program *herd_dataflow_program(const herd_dataflow *dataflow) {
    return dataflow->p;
}

const void *herd_dataflow_args(const herd_dataflow *dataflow, int at, herd_op_id id) {
    const herd_op *op = at >= 0 && at < dataflow->p->ops.n ? &dataflow->p->ops.v[at] : NULL;
    return op && op->id == id && !op->when ? op->args : NULL;
}

static uses uses_of(const herd_dataflow *dataflow, herd_view view) {
    const herd_buffer *buffer = view.v ? herd_program_buffer(dataflow->p, view.v) : NULL;
    int number = buffer ? (int)(buffer - dataflow->p->buffers.v) : dataflow->by_buffer.n;
    return number < dataflow->by_buffer.n ? dataflow->by_buffer.v[number] : (uses){0};
}

static bool touches(const herd_dataflow *dataflow, const use *u, herd_view view) {
    return u->args == dataflow->p->ops.v[u->op].args && herd_views_overlap(u->view, view);
}

static const use *last_write(const herd_dataflow *dataflow, int reader, herd_view view) {
    const use *last = NULL;
    uses all = uses_of(dataflow, view);
    HERD_EACH (u, all)
        if (u->writes && u->op < reader && (!last || u->op > last->op) &&
            touches(dataflow, u, view))
            last = u;
    return last;
}

int herd_dataflow_source(const herd_dataflow *dataflow, int reader, herd_view view) {
    const use *last = last_write(dataflow, reader, view);
    return last && herd_same_view(last->view, view) ? last->op : -1;
}

int herd_dataflow_writer(const herd_dataflow *dataflow, int reader, herd_view view) {
    const use *last = last_write(dataflow, reader, view);
    return last ? last->op : -1;
}

int herd_dataflow_readers(const herd_dataflow *dataflow, int writer, herd_view view) {
    int count = 0, counted = -1;
    uses all = uses_of(dataflow, view);
    HERD_EACH (u, all)
        if (u->op > writer && u->op != counted && touches(dataflow, u, view)) {
            counted = u->op;
            count++;
        }
    return count;
}

static bool conflict(const herd_dataflow *dataflow, int first, int second) {
    HERD_EACH (a, dataflow->by_op[first])
        HERD_EACH (b, dataflow->by_op[second])
            if ((a->writes || b->writes) && herd_views_overlap(a->view, b->view))
                return true;
    return false;
}

bool herd_dataflow_can_delay(const herd_dataflow *dataflow, int at, int later) {
    for (int between = at + 1; between < later; between++)
        if (conflict(dataflow, at, between))
            return false;
    return true;
}

void herd_dataflow_replace(herd_dataflow *dataflow, int at, herd_op_id id, const void *args,
                           int like) {
    herd_op *ops = dataflow->p->ops.v;
    ops[at] = (herd_op){.id = id,
                        .args = herd_memdup(dataflow->p->cx, args, herd_op_table[id].size),
                        .when = ops[at].when,
                        .owner = ops[like].owner};
    add_uses_of(dataflow, at);
}

void herd_dataflow_remove(herd_dataflow *dataflow, int at) {
    dataflow->p->ops.v[at].args = NULL;
    dataflow->by_op[at].n = 0;
}
