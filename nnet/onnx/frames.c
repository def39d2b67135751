/* Finds the frames of each node that the output uses, working back from the output. With frame
 * subsampling most nodes of a TDNN then have every third frame alone. */
#include <stdlib.h>

#include "onnx/nodes.h"

static herd_onnx_frames shifted(herd_onnx_frames f, int by) {
    f.first += by;
    f.last += by;
    return f;
}

static herd_onnx_frames rounded(herd_onnx_frames f, int multiple) {
    int first = herd_onnx_round_down(f.first, multiple);
    if (f.step % multiple == 0)
        return shifted(f, first - f.first);
    f.first = first;
    f.step = multiple;
    return f;
}

static herd_onnx_frames joined(herd_onnx_frames a, herd_onnx_frames b) {
    return (herd_onnx_frames){.first = HERD_MIN(a.first, b.first),
                              .step =
                                  herd_onnx_gcd(herd_onnx_gcd(a.step, b.step), a.first - b.first),
                              .last = HERD_MAX(a.last, b.last),
                              .fixed = a.fixed && b.fixed};
}

static void visit_part(const herd_desc *d, herd_onnx_frames f, bool replaced,
                       herd_onnx_read_visitor *visit, void *arg) {
    if (d->type == HERD_DESC_NODE)
        visit(arg, d->node, f, replaced);
    else if (d->type == HERD_DESC_OFFSET)
        f = shifted(f, d->t);
    else if (d->type == HERD_DESC_ROUND)
        f = rounded(f, d->t);
    else if (d->type == HERD_DESC_REPLACE_T)
        f = (herd_onnx_frames){.first = d->t, .last = d->t, .fixed = true};
    for (int i = 0; i < d->count; i++)
        visit_part(&d->args[i], f, replaced || d->type == HERD_DESC_REPLACE_T, visit, arg);
}

void herd_onnx_visit_reads(const herd_onnx_node *node, herd_onnx_frames frames,
                           herd_onnx_read_visitor *visit, void *arg) {
    if (node->taps.n) {
        herd_onnx_frames base = rounded(frames, node->round);
        frames = shifted(base, node->taps.v->t);
        HERD_EACH (tap, node->taps)
            frames = joined(frames, shifted(base, tap->t));
    }
    HERD_EACH (part, node->input)
        visit_part(part, frames, false, visit, arg);
}

static herd_onnx_frames clipped(herd_onnx_frames f, herd_onnx_span span, bool streaming) {
    if (!f.step)
        return f;
    if (f.first < span.first)
        f.first -= herd_onnx_round_down(f.first - span.first, f.step);
    if (f.last > span.last && !streaming) {
        f.last = span.last;
        f.fixed = false;
    }
    return f;
}

/* A recurrence runs from the first frame that can be computed, or back from the last. */
static herd_onnx_frames with_recurrence(herd_ctx *cx, herd_onnx_frames f,
                                        const herd_onnx_node *node, int delay) {
    f.step = herd_onnx_gcd(f.step, delay);
    if (abs(delay < 0 ? node->span.first : node->span.last) >= HERD_ONNX_UNBOUNDED) {
        herd_fail(cx, "node %s lies on a recurrence that no input bounds, which cannot be exported",
                  node->name);
    } else if (delay > 0) {
        f.last = HERD_MAX(f.last, node->span.last);
        f.fixed = false;
    } else if (f.first > node->span.first) {
        f.first -= herd_onnx_round_down(f.first - node->span.first, f.step);
    }
    return f;
}

static herd_onnx_frames frames_of_group(const herd_onnx_nodes *all, const herd_onnx_group *group,
                                        bool streaming) {
    herd_onnx_frames frames = {0};
    int count = 0;
    HERD_EACH (member, group->members) {
        const herd_onnx_node *node = &all->nodes.v[*member];
        herd_onnx_frames own = clipped(node->frames, node->span, streaming);
        if (node->read_outside)
            frames = count++ ? joined(frames, own) : own;
    }
    HERD_EACH (member, group->members)
        if (all->nodes.v[*member].read_delayed)
            frames = with_recurrence(all->cx, frames, &all->nodes.v[*member], group->delay);
    frames.step = HERD_MAX(frames.step, 1);
    return frames;
}

typedef struct {
    herd_onnx_nodes *all;
    int group; /* The reader's. */
} reader;

static void add_frames(void *arg, int source, herd_onnx_frames frames, bool by_replace_index) {
    (void)by_replace_index;
    const reader *r = arg;
    herd_onnx_node *node = &r->all->nodes.v[source];
    if (node->group == r->group)
        return;
    if (abs(frames.first) > HERD_ONNX_UNBOUNDED / 4 || abs(frames.last) > HERD_ONNX_UNBOUNDED / 4)
        herd_fail(r->all->cx, "node %s is read at times that are out of range", node->name);
    node->frames = node->read_outside ? joined(node->frames, frames) : frames;
    node->read_outside = true;
}

void herd_onnx_find_frames(herd_onnx_nodes *all, herd_onnx_frames output, bool streaming) {
    add_frames(&(reader){all, -1}, all->output, output, false);
    for (int i = all->groups.n - 1; i >= 0 && !herd_error(all->cx); i--) {
        const herd_onnx_group *group = &all->groups.v[i];
        herd_onnx_frames frames = frames_of_group(all, group, streaming);
        HERD_EACH (member, group->members) {
            all->nodes.v[*member].frames = frames;
            herd_onnx_visit_reads(&all->nodes.v[*member], frames, add_frames, &(reader){all, i});
        }
    }
}
