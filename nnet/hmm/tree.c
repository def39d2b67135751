/* Reads a phonetic decision tree, and makes a transition model from it and a topology. */
#include <math.h>
#include <stdlib.h>

#include "hmm/transition_model.h"

enum { PDF_CLASS_KEY = -1, MAX_WIDTH = 16, MAX_DEPTH = 10000, UNKNOWN = -2 };

/* A leaf, a table that has a child for each value of its key, or a question with two children. */
typedef struct branch {
    enum { EMPTY, LEAF, TABLE, QUESTION } type;
    int key, pdf;
    herd_ints yes;
    HERD_LIST(struct branch) children;
} branch;

typedef struct {
    herd_ctx *cx;
    herd_transition_model *model;
    branch root;
    int width, centre;
    int window[MAX_WIDTH]; /* The phone at each position: 0 at an utterance's edge, or UNKNOWN. */
} tree;

/* The size of a table is unsigned, which binary files mark with a negative width. */
static int read_table_size(herd_in *in) {
    if (!in->binary)
        return herd_read_count(in, "the size of a table");
    signed char width = 0;
    int size = 0;
    herd_read_bytes(in, &width, 1);
    herd_read_bytes(in, &size, sizeof size);
    if (width != -4 || size < 0)
        herd_in_fail(in, "expected the size of a table");
    return size;
}

static branch read_branch(herd_in *in, int depth) {
    branch b = {0};
    if (depth > MAX_DEPTH)
        herd_in_fail(in, "the tree is more than %d deep", MAX_DEPTH);
    if (herd_accept(in, "NULL") || herd_error(in->cx))
        return b;
    if (herd_accept(in, "CE"))
        return (branch){.type = LEAF, .pdf = herd_read_count(in, "a pdf")};
    bool table = herd_accept(in, "TE");
    if (!table)
        herd_expect(in, "SE");
    b.type = table ? TABLE : QUESTION;
    b.key = herd_read_int(in);
    int children = table ? read_table_size(in) : 2;
    if (!table)
        b.yes = herd_read_ints(in);
    herd_expect(in, table ? "(" : "{");
    while (b.children.n < children && !herd_error(in->cx)) {
        branch child = read_branch(in, depth + 1);
        *HERD_PUSH(in->cx, b.children) = child;
    }
    herd_expect(in, table ? ")" : "}");
    return b;
}

static void load_tree(tree *t, const char *rxfilename) {
    herd_in *in = herd_in_open(t->cx, rxfilename);
    herd_expect(in, "ContextDependency");
    t->width = herd_read_int(in);
    t->centre = herd_read_int(in);
    if (t->centre < 0 || t->centre >= t->width || t->width > MAX_WIDTH)
        herd_in_fail(in, "the context has width %d and centre %d", t->width, t->centre);
    if (herd_accept(in, "ToLength"))
        read_branch(in, 0);
    herd_expect(in, "ToPdf");
    t->root = read_branch(in, 0);
    herd_expect(in, "EndContextDependency");
    herd_in_close(in);
}

static int pdf_count(const branch *b) {
    int count = b->type == LEAF ? HERD_MIN(b->pdf, INT32_MAX - 1) + 1 : 0;
    HERD_EACH (child, b->children) {
        int below = pdf_count(child);
        count = HERD_MAX(count, below);
    }
    return count;
}

int herd_tree_pdf_count(herd_ctx *cx, const char *tree_rxfilename) {
    tree t = {.cx = cx};
    load_tree(&t, tree_rxfilename);
    return pdf_count(&t.root);
}

static bool contains(herd_ints set, int value) {
    HERD_EACH (member, set)
        if (*member == value)
            return true;
    return false;
}

/* Adds each pdf that the window allows, and notes an unknown position that makes a difference. */
static void collect_pdfs(const tree *t, const branch *b, int pdf_class, herd_ints *pdfs,
                         int *open) {
    if (b->type == LEAF && !contains(*pdfs, b->pdf))
        *HERD_PUSH(t->cx, *pdfs) = b->pdf;
    bool in_window = b->key >= 0 && b->key < t->width;
    int value = b->key == PDF_CLASS_KEY ? pdf_class : in_window ? t->window[b->key] : UNKNOWN;
    if (b->children.n && value == UNKNOWN && in_window)
        *open = b->key;
    int chosen = b->type == TABLE ? value : !contains(b->yes, value);
    for (int i = 0; i < b->children.n; i++)
        if (value == UNKNOWN || i == chosen)
            collect_pdfs(t, &b->children.v[i], pdf_class, pdfs, open);
}

/* Adds the pairs of pdfs that a state has in the contexts that fit the window. */
static void add_tied_states(tree *t, int state, const herd_hmm_state *s) {
    herd_ints forward = {0}, loop = {0};
    int open = -1;
    bool same = s->forward_class == s->loop_class;
    collect_pdfs(t, &t->root, s->forward_class, &forward, &open);
    collect_pdfs(t, &t->root, s->loop_class, &loop, &open);
    if (same || forward.n < 2 || loop.n < 2 || open < 0) {
        HERD_EACH (f, forward)
            HERD_EACH (l, loop)
                if (!same || *f == *l)
                    *HERD_PUSH(t->cx, t->model->states) =
                        (herd_tied_state){.phone = t->window[t->centre],
                                          .state = state,
                                          .forward_pdf = *f,
                                          .loop_pdf = *l};
    } else {
        const herd_topology *topology = &t->model->topology;
        for (t->window[open] = 0; t->window[open] < topology->hmm_of_phone.n; t->window[open]++)
            if (!t->window[open] || herd_topology_hmm(topology, t->window[open]))
                add_tied_states(t, state, s);
        t->window[open] = UNKNOWN;
    }
    herd_release(forward.v);
    herd_release(loop.v);
}

static int compare_states(const void *left, const void *right) {
    const herd_tied_state *a = left, *b = right;
    return a->phone != b->phone               ? a->phone - b->phone
           : a->state != b->state             ? a->state - b->state
           : a->forward_pdf != b->forward_pdf ? a->forward_pdf - b->forward_pdf
                                              : a->loop_pdf - b->loop_pdf;
}

/* Sorts the states, drops repeats and gives each arc its probability. */
static void finish(herd_ctx *cx, herd_transition_model *model) {
    qsort(model->states.v, (size_t)model->states.n, sizeof(herd_tied_state), compare_states);
    HERD_LIST(float) log_probs = {0};
    *HERD_PUSH(cx, log_probs) = 0;
    int kept = 0;
    HERD_EACH (s, model->states) {
        if (kept && !compare_states(s, &model->states.v[kept - 1]))
            continue;
        model->states.v[kept++] = *s;
        HERD_EACH (arc, herd_topology_hmm(&model->topology, s->phone)->v[s->state].arcs)
            *HERD_PUSH(cx, log_probs) = logf(arc->probability);
    }
    model->states.n = kept;
    model->log_probs = (herd_vec){log_probs.v, log_probs.n};
}

herd_transition_model herd_transition_model_from_tree(herd_ctx *cx, const char *tree_rxfilename,
                                                      const char *topology_rxfilename) {
    herd_transition_model model = {0};
    tree t = {.cx = cx, .model = &model};
    load_tree(&t, tree_rxfilename);
    herd_in *in = herd_in_open(cx, topology_rxfilename);
    model.topology = herd_read_topology(in);
    herd_in_close(in);
    for (int i = 0; i < MAX_WIDTH; i++)
        t.window[i] = UNKNOWN;
    for (int phone = 1; phone < model.topology.hmm_of_phone.n && !herd_error(cx); phone++) {
        const herd_hmm *hmm = herd_topology_hmm(&model.topology, phone);
        t.window[t.centre] = phone;
        for (int state = 0; hmm && state < hmm->n; state++)
            if (hmm->v[state].forward_class >= 0)
                add_tied_states(&t, state, &hmm->v[state]);
    }
    if (model.states.n)
        finish(cx, &model);
    else
        herd_fail(cx, "%s has no pdf for any phone of %s", tree_rxfilename, topology_rxfilename);
    return model;
}
