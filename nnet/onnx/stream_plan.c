/* Plans a graph that runs chunk by chunk. Each call computes the next frames of every node, as far
 * ahead as the chunk's last output needs them, and keeps those that the next call will read. So no
 * frame is computed twice. */
#include <stdlib.h>

#include "onnx/nodes.h"

/* A network that looks further than this, in frames, is one for whole utterances. */
enum { MOST_REACH = 1000 };

typedef struct {
    herd_onnx_nodes *all;
    const herd_onnx_node *reader;
    bool *varies; /* For each node, whether it depends on the features. */
    int64_t multiple;
} planner;

static void include_period(planner *p, int period) {
    if (p->multiple <= MOST_REACH)
        p->multiple *= period / herd_onnx_gcd((int)p->multiple, period);
}

static void include_rounding(planner *p, const herd_desc *d) {
    if (d->type == HERD_DESC_ROUND)
        include_period(p, d->t);
    for (int i = 0; i < d->count; i++)
        include_rounding(p, &d->args[i]);
}

static void note_read(void *arg, int source, herd_onnx_frames frames, bool by_replace_index) {
    planner *p = arg;
    herd_onnx_node *node = &p->all->nodes.v[source];
    bool recurs = node->group == p->reader->group;
    p->varies[p->reader - p->all->nodes.v] |= p->varies[source] || recurs;
    if (by_replace_index && p->varies[source])
        herd_fail(p->all->cx, "node %s reads one fixed frame of %s with ReplaceIndex",
                  p->reader->name, node->name);
    if (!by_replace_index && !node->frames.fixed && frames.first < node->start)
        node->history = HERD_MAX(node->history, (node->start - frames.first) / node->frames.step);
}

/* Sets the node's start. The chunk's last output lies `lag` frames before the end of the chunk. */
static void place(planner *p, herd_onnx_node *node, int lag, int delay) {
    herd_onnx_frames *f = &node->frames;
    if (node->role == HERD_ONNX_FEATURES) {
        *f = (herd_onnx_frames){.first = f->first, .step = 1, .last = f->last};
        p->varies[node - p->all->nodes.v] = true;
    } else {
        node->start = f->first + herd_onnx_round_down(f->last - lag - f->first, f->step) + f->step;
    }
    if (delay > 0)
        herd_fail(p->all->cx, "node %s lies on a recurrence that runs backwards in time",
                  node->name);
    include_period(p, delay ? abs(delay) : f->step);
    include_period(p, HERD_MAX(node->round, 1));
    HERD_EACH (part, node->input)
        include_rounding(p, part);
}

herd_onnx_stream herd_onnx_plan_stream(herd_onnx_nodes *all) {
    planner p = {.all = all, .varies = HERD_NEW(all->cx, bool, all->nodes.n), .multiple = 1};
    int subsampling = all->nodes.v[all->output].frames.step, ahead = 0, padding = 0;
    HERD_EACH (node, all->nodes) {
        if (node->role == HERD_ONNX_FEATURES && node->group >= 0)
            ahead = HERD_MAX(ahead, node->frames.last);
        if (node->period && node->group >= 0 &&
            node->taps.v[node->taps.n - 1].t - node->taps.v->t > MOST_REACH)
            herd_fail(all->cx, "node %s pools over more than %d frames", node->name, MOST_REACH);
    }
    int lookahead = herd_onnx_round_down(ahead, subsampling);
    HERD_EACH (group, all->groups)
        HERD_EACH (member, group->members)
            place(&p, &all->nodes.v[*member], lookahead + subsampling, group->delay);
    HERD_EACH (group, all->groups)
        HERD_EACH (member, group->members) {
            herd_onnx_frames frames = (p.reader = &all->nodes.v[*member])->frames;
            if (!frames.fixed) {
                padding = HERD_MAX(padding, p.reader->start - frames.first);
                frames.first = p.reader->start;
            }
            herd_onnx_visit_reads(p.reader, frames, note_read, &p);
        }
    if (p.multiple > MOST_REACH)
        herd_fail(all->cx, "its structure repeats only after more than %d frames", MOST_REACH);
    herd_blame(all->cx, "the network cannot be exported for streaming");
    return (herd_onnx_stream){.multiple = (int)p.multiple,
                              .padding = -herd_onnx_round_down(-padding, (int)p.multiple),
                              .lookahead = lookahead};
}
