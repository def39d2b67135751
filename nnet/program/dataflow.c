#include "program/dataflow.h"

typedef struct {
    herd_view view;
    int op;
    const void *args; /* The use is stale once the op has others. */
    bool writes;
} use;

typedef HERD_LIST(use) uses;

struct herd_flow {
    herd_ctx *cx;
    herd_program *p;
    HERD_LIST(uses) by_buffer;
    uses *by_op;
    int noting;
};

static void note_use(void *arg, herd_view *view, bool writes) {
    herd_flow *flow = arg;
    use u = {*view, flow->noting, flow->p->ops.v[flow->noting].args, writes};
    const herd_buffer *buffer = herd_program_buffer(flow->p, view->v);
    *HERD_PUSH(flow->cx, flow->by_op[u.op]) = u;
    while (flow->by_buffer.n < flow->p->buffers.n)
        (void)HERD_PUSH(flow->cx, flow->by_buffer);
    if (buffer && buffer->place == HERD_SCRATCH)
        *HERD_PUSH(flow->cx, flow->by_buffer.v[buffer - flow->p->buffers.v]) = u;
}

static void note_op(herd_flow *flow, int at) {
    flow->noting = at;
    flow->by_op[at].n = 0;
    herd_op_visit(&flow->p->ops.v[at], note_use, flow);
}

herd_flow *herd_flow_new(herd_program *p) {
    herd_ctx *cx = herd_ctx_new(p->cx);
    herd_flow *flow = HERD_NEW(cx, herd_flow, 1);
    *flow = (herd_flow){.cx = cx, .p = p, .by_op = HERD_NEW(cx, uses, p->ops.n)};
    for (int at = 0; at < p->ops.n; at++)
        note_op(flow, at);
    return flow;
}

void herd_flow_finish(herd_flow *flow) {
    int kept = 0;
    HERD_EACH (op, flow->p->ops)
        if (op->args)
            flow->p->ops.v[kept++] = *op;
    flow->p->ops.n = kept;
    herd_ctx_free(flow->cx);
}

const void *herd_flow_args(const herd_flow *flow, int at, herd_op_id id) {
    const herd_op *op = at >= 0 && at < flow->p->ops.n ? &flow->p->ops.v[at] : NULL;
    return op && op->id == id && !op->when ? op->args : NULL;
}

static uses uses_of(const herd_flow *flow, herd_view view) {
    const herd_buffer *buffer = view.v ? herd_program_buffer(flow->p, view.v) : NULL;
    int number = buffer ? (int)(buffer - flow->p->buffers.v) : flow->by_buffer.n;
    return number < flow->by_buffer.n ? flow->by_buffer.v[number] : (uses){0};
}

static bool touches(const herd_flow *flow, const use *u, herd_view view) {
    return u->args == flow->p->ops.v[u->op].args && herd_views_overlap(u->view, view);
}

int herd_flow_source(const herd_flow *flow, int reader, herd_view view) {
    const use *last = NULL;
    uses all = uses_of(flow, view);
    HERD_EACH (u, all)
        if (u->writes && u->op < reader && (!last || u->op > last->op) && touches(flow, u, view))
            last = u;
    return last && herd_same_view(last->view, view) ? last->op : -1;
}

int herd_flow_readers(const herd_flow *flow, int writer, herd_view view) {
    int count = 0, counted = -1;
    uses all = uses_of(flow, view);
    HERD_EACH (u, all)
        if (u->op > writer && u->op != counted && touches(flow, u, view)) {
            counted = u->op;
            count++;
        }
    return count;
}

static bool conflict(const herd_flow *flow, int first, int second) {
    HERD_EACH (a, flow->by_op[first])
        HERD_EACH (b, flow->by_op[second])
            if ((a->writes || b->writes) && herd_views_overlap(a->view, b->view))
                return true;
    return false;
}

bool herd_flow_can_delay(const herd_flow *flow, int at, int later) {
    for (int between = at + 1; between < later; between++)
        if (conflict(flow, at, between))
            return false;
    return true;
}

void herd_flow_replace(herd_flow *flow, int at, herd_op_id id, const void *args, int like) {
    herd_op *ops = flow->p->ops.v;
    ops[at] = (herd_op){id, herd_memdup(flow->p->cx, args, herd_op_table[id].size), ops[at].when,
                        ops[like].owner};
    note_op(flow, at);
}

void herd_flow_remove(herd_flow *flow, int at) {
    flow->p->ops.v[at].args = NULL;
    flow->by_op[at].n = 0;
}
