/* Orders the work. A recurrence is a cycle among nodes; within it each frame gets the earliest
 * level at which all that it reads is ready, so a delay of d frames is stepped d frames at a
 * time. */
#include <stdlib.h>

#include "base/log.h"
#include "plan/graph.h"

/* Tarjan's search, which finishes each group after all that it reads. */
typedef struct {
    herd_graph *g;
    int *entered, *lowest;
    int clock;
    herd_ints open;
} search;

static void visit(search *s, int node) {
    herd_graph *g = s->g;
    int base = s->open.n;
    s->entered[node] = s->lowest[node] = ++s->clock;
    *HERD_PUSH(g->cx, s->open) = node;
    g->vertices[node].group = -1;
    HERD_EACH (w, g->vertices[node].edges) {
        if (w->source >= 0 && !s->entered[w->source])
            visit(s, w->source);
        if (w->source >= 0 && g->vertices[w->source].group < 0) {
            s->lowest[node] = HERD_MIN(s->lowest[node], s->lowest[w->source]);
            g->vertices[node].recurs = true;
        }
    }
    if (s->lowest[node] < s->entered[node])
        return;
    herd_group *group = HERD_PUSH(g->cx, g->groups);
    while (s->open.n > base) {
        int member = s->open.v[--s->open.n];
        *HERD_PUSH(g->cx, group->nodes) = member;
        g->vertices[member].group = g->groups.n - 1;
    }
}

static bool is_inner(const herd_graph *g, const herd_edge *w) {
    return w->source >= 0 && g->vertices[w->source].group == g->vertices[w->reader].group;
}

typedef struct {
    int level, node, frame;
} cell;
typedef HERD_LIST(cell) cells;

enum { UNSEEN = 0, WAITING = -1 };

/* Sets the level of the cell on top of the stack and pops it, or pushes a cell that it waits
 * for. */
static void advance(herd_graph *g, int **levels, cells *stack) {
    cell top = stack->v[stack->n - 1];
    int level = 1;
    levels[top.node][top.frame] = WAITING;
    HERD_EACH (w, g->vertices[top.node].edges) {
        int frame = w->reads[top.frame];
        if (frame < 0 || !is_inner(g, w))
            continue;
        int theirs = levels[w->source][frame];
        if (theirs == WAITING)
            herd_fail(g->cx, "frame %d of node %s depends on itself",
                      g->vertices[w->source].times.v[frame], g->net->nodes.v[w->source].name);
        if (theirs == UNSEEN) {
            *HERD_PUSH(g->cx, *stack) = (cell){0, w->source, frame};
            return;
        }
        level = HERD_MAX(level, theirs + 1);
    }
    levels[top.node][top.frame] = level;
    stack->n--;
}

static int by_level(const void *a, const void *b) {
    const cell *x = a, *y = b;
    return x->level != y->level ? x->level - y->level
           : x->node != y->node ? x->node - y->node
                                : x->frame - y->frame;
}

static void step_recurrence(herd_graph *g, herd_group *group, int **levels) {
    cells all = {0}, stack = {0};
    HERD_EACH (node, group->nodes) {
        levels[*node] = HERD_NEW(g->cx, int, g->vertices[*node].times.n);
        if (g->vertices[*node].has_taps)
            herd_fail(g->cx, "node %s: Herd cannot put a %s inside a recurrence. " HERD_USE_KALDI,
                      g->net->nodes.v[*node].name,
                      g->vertices[*node].device_component->c->type->name);
    }
    HERD_EACH (node, group->nodes)
        for (int f = 0; f < g->vertices[*node].times.n && !herd_error(g->cx); f++) {
            *HERD_PUSH(g->cx, stack) = (cell){0, *node, f};
            while (stack.n && !herd_error(g->cx))
                advance(g, levels, &stack);
            *HERD_PUSH(g->cx, all) = (cell){levels[*node][f], *node, f};
        }
    if (all.n)
        qsort(all.v, all.n, sizeof *all.v, by_level);
    HERD_EACH (c, all) {
        if (c == all.v || c[-1].level != c->level || c[-1].node != c->node ||
            c[-1].frame != c->frame - 1)
            *HERD_PUSH(g->cx, group->steps) = (herd_step){.node = c->node, .first = c->frame};
        group->steps.v[group->steps.n - 1].count++;
    }
    herd_release(all.v);
}

static void add_hoisted(herd_vertex *v, int col, int end) {
    if (end > col)
        v->spans[v->span_count++] =
            (herd_span){.col = col, .cols = end - col, .stepped = false, .dx = {0}};
}

/* Leaves out of a recurrence the columns of a linear node that do not come from it. */
static void make_spans(const herd_graph *g, herd_vertex *v) {
    int first = 0, end = v->width;
    if (v->recurs && (v->flags & HERD_LINEAR)) {
        first = v->width;
        end = 0;
        HERD_EACH (w, v->edges)
            if (is_inner(g, w)) {
                first = HERD_MIN(first, w->col);
                end = HERD_MAX(end, w->col + w->dim);
            }
    }
    add_hoisted(v, 0, first);
    add_hoisted(v, end, v->width);
    v->spans[v->span_count++] =
        (herd_span){.col = first, .cols = end - first, .stepped = true, .dx = {0}};
}

void herd_graph_schedule(herd_graph *g) {
    int count = g->net->nodes.n;
    search s = {.g = g,
                .entered = HERD_NEW(g->cx, int, count),
                .lowest = HERD_NEW(g->cx, int, count),
                .clock = 0};
    for (int node = 0; node < count; node++)
        if (g->vertices[node].times.n && !s.entered[node])
            visit(&s, node);
    int **levels = HERD_NEW(g->cx, int *, count);
    HERD_EACH (group, g->groups) {
        const herd_vertex *first = &g->vertices[group->nodes.v[0]];
        if (first->recurs)
            step_recurrence(g, group, levels);
        else
            *HERD_PUSH(g->cx, group->steps) =
                (herd_step){.node = group->nodes.v[0], .count = first->times.n};
        HERD_EACH (node, group->nodes)
            make_spans(g, &g->vertices[*node]);
    }
}
