/* The Fisher matrix is modelled as R' diag(d) R + rho I, where R has `rank` orthonormal rows. We
 * keep W = diag(sqrt e) R, where e = d / (d + beta) and beta smooths the spectrum, so that
 *     H = X W',    shrunk X = X - H W.
 * Some calls also collect J = H' X, from which one step of subspace iteration gives the next W.
 * Most of that step is left to the start of the next call: it needs nothing from the new minibatch,
 * so it runs beside the forward pass. */
#include "program/natural_gradient.h"

#include "program/mix.h"

enum { EAGER_CALLS = 10, FIRST_CALL_ITERATIONS = 3 };

struct herd_preconditioner {
    herd_dev *dev;
    herd_precondition_settings settings;
    int dim, calls;
    bool starting, collecting, copying, refreshing; /* The conditions of its ops. */
    herd_view all;                                  /* All of the memory below, as one row. */
    herd_view stack;                                /* [W; J], each padded. */
    herd_view w, j, w_shadow, spectrum;
    herd_view gram, mixer, next, next_gram, correction;
};

typedef struct {
    char *base;
    size_t used;
} allocator;

static herd_view allocate(allocator *c, herd_type type, int rows, int cols) {
    int padded_rows = herd_round_up(rows, 8), stride = herd_round_up(cols, HERD_PAD);
    herd_view view = {.v = c->base + c->used,
                      .rows = rows,
                      .cols = cols,
                      .stride = stride,
                      .type = type,
                      .pad_rows = padded_rows - rows,
                      .pad_cols = stride - cols};
    c->used += (size_t)padded_rows * stride * herd_type_size(type);
    return view;
}

static size_t lay_out(herd_preconditioner *pre, char *base) {
    allocator c = {base, 0};
    int rank = pre->settings.rank, half = herd_round_up(rank, 8);
    pre->stack = allocate(&c, HERD_F32, 2 * half, pre->dim);
    pre->w = herd_rows(pre->stack, 0, rank);
    pre->j = herd_rows(pre->stack, half, rank);
    pre->w.pad_rows = pre->j.pad_rows = half - rank;
    pre->spectrum = allocate(&c, HERD_F32, HERD_SPECTRUM_ROWS, HERD_MAX(rank, HERD_TOTALS));
    pre->gram = allocate(&c, HERD_F32, 2 * half, 2 * half);
    pre->mixer = allocate(&c, HERD_F32, rank, 2 * half);
    pre->next = allocate(&c, HERD_F32, rank, pre->dim);
    pre->next_gram = allocate(&c, HERD_F32, rank, rank);
    pre->correction = allocate(&c, HERD_F32, rank, rank);
    if (herd_dev_type(pre->dev) != HERD_F32)
        pre->w_shadow = allocate(&c, herd_dev_type(pre->dev), rank, pre->dim);
    return c.used;
}

herd_preconditioner *herd_preconditioner_new(herd_ctx *cx, herd_dev *dev, int dim,
                                             herd_precondition_settings settings) {
    settings.rank = HERD_MIN(settings.rank, dim - 1);
    if (dim == 1)
        return NULL;
    if (settings.rank < 1 || settings.rank > HERD_MAX_RANK || settings.period < 1 ||
        !(settings.alpha >= 0) || !(settings.history > 0 || settings.eta > 0)) {
        herd_fail(cx,
                  "natural gradient needs a rank from 1 to %d and a positive period and history, "
                  "not %d, %d and %g",
                  HERD_MAX_RANK, settings.rank, settings.period, settings.history);
        return NULL;
    }
    herd_preconditioner *pre = HERD_NEW(cx, herd_preconditioner, 1);
    *pre = (herd_preconditioner){.dev = dev, .settings = settings, .dim = dim};
    char *memory = herd_dev_alloc(cx, dev, lay_out(pre, (char *)pre));
    if (!memory)
        return NULL;
    int floats = (int)(lay_out(pre, memory) / sizeof(float));
    pre->all = (herd_view){.v = memory, .rows = 1, .cols = floats, .stride = floats};
    herd_preconditioners_reset(&pre, 1);
    return pre;
}

static void upload(herd_preconditioner *pre, herd_view to, const float *from) {
    pre->dev->copy(pre->dev, to.v, from, (size_t)to.rows * to.stride * sizeof *from);
}

static void upload_first_state(herd_preconditioner *pre) {
    herd_ctx *cx = herd_ctx_new(pre->dev->cx);
    int rank = pre->settings.rank;
    herd_view w = pre->w, spectrum = pre->spectrum;
    w.v = HERD_NEW(cx, float, (size_t)w.rows *w.stride);
    spectrum.v = HERD_NEW(cx, float, (size_t)spectrum.rows *spectrum.stride);
    double e = 1 / (2 + pre->settings.alpha * (1 + (double)rank / pre->dim));
    /* Kaldi's first basis, on which its results depend: row r covers every rank-th column. */
    for (int r = 0; r < rank; r++) {
        int others = (pre->dim - 1 - r) / rank;
        for (int c = r; c < pre->dim; c += rank)
            herd_floats(w, r)[c] = (float)((c == r ? 1.1 : 1) * sqrt(e / (1.1 * 1.1 + others)));
        herd_floats(spectrum, HERD_SPECTRUM_D)[r] = (float)HERD_FISHER_FLOOR;
        herd_floats(spectrum, HERD_SPECTRUM_E)[r] = (float)e;
    }
    herd_floats(spectrum, HERD_SPECTRUM_TOTALS)[HERD_TOTAL_RHO] = (float)HERD_FISHER_FLOOR;
    herd_gather_op clear = {pre->all, herd_mix_zero(1, pre->all.cols)};
    pre->dev->run(pre->dev, &(herd_op){.id = HERD_OP_gather, .args = &clear});
    upload(pre, pre->w, w.v);
    upload(pre, pre->spectrum, spectrum.v);
    herd_ctx_free(cx);
}

static bool start_alike(const herd_preconditioner *a, const herd_preconditioner *b) {
    return a->dim == b->dim && a->settings.rank == b->settings.rank &&
           a->settings.alpha == b->settings.alpha && a->all.cols == b->all.cols;
}

/* An upload waits for the device and a copy on it does not, and most layers are like another. */
void herd_preconditioners_reset(herd_preconditioner *const *all, int count) {
    for (int i = 0; i < count; i++) {
        herd_preconditioner *pre = all[i];
        int first = 0;
        while (first < i && !start_alike(all[first], pre))
            first++;
        herd_gather_op copy = {pre->all, herd_mix_of(all[first]->all)};
        if (first < i)
            pre->dev->run(pre->dev, &(herd_op){.id = HERD_OP_gather, .args = &copy});
        else
            upload_first_state(pre);
        pre->calls = 0;
        pre->collecting = false;
    }
}

/* The views from `mixer` on are a refresh's scratch, or follow from W. */
void herd_preconditioner_image(herd_preconditioner *pre, herd_state_image *image) {
    HERD_IMAGE_VALUE(image, pre->calls);
    HERD_IMAGE_VALUE(image, pre->collecting);
    herd_image_device(image, pre->all.v, (char *)pre->mixer.v - (char *)pre->all.v);
    herd_gather_op shadow = {pre->w_shadow, herd_mix_of(pre->w)};
    if (image->use == HERD_IMAGE_RESTORING && pre->w_shadow.v)
        pre->dev->run(pre->dev, &(herd_op){.id = HERD_OP_gather, .args = &shadow});
}

void herd_preconditioner_advance(herd_preconditioner *pre, bool frozen) {
    int late = pre->calls - EAGER_CALLS;
    pre->starting = pre->calls++ == 0;
    pre->refreshing = pre->collecting;
    pre->collecting = !frozen && (late <= 0 || late % pre->settings.period == 0);
    pre->copying = pre->starting || pre->collecting; /* Only J needs x as one matrix. */
}

/* The first op of a refresh, which runs beside the update of the step that collected J. */
static void measure(herd_program *p, const herd_preconditioner *pre) {
    HERD_EMIT(p, exact_gemm, .c = pre->gram, .a = pre->stack, .b = pre->stack,
              .b_transposed = true);
}

/* The others. With `early`, the ops say that they can run at the start of the step. */
static void refresh(herd_program *p, const herd_preconditioner *pre, bool early) {
    int first = p->ops.n;
    HERD_EMIT(p, ng_solve, .mixer = pre->mixer, .spectrum = pre->spectrum, .gram = pre->gram,
              .dim = pre->dim, .alpha = pre->settings.alpha, .history = pre->settings.history,
              .eta = pre->settings.eta);
    HERD_EMIT(p, exact_gemm, .c = pre->next, .a = pre->mixer, .b = pre->stack);
    HERD_EMIT(p, exact_gemm, .c = pre->next_gram, .a = pre->next, .b = pre->next,
              .b_transposed = true);
    HERD_EMIT(p, ng_reorthogonalize, .mixer = pre->correction, .w = pre->next,
              .gram = pre->next_gram, .spectrum = pre->spectrum);
    HERD_EMIT(p, exact_gemm, .c = pre->w, .a = pre->correction, .b = pre->next,
              .copy = pre->w_shadow);
    for (int i = first; early && i < p->ops.n; i++)
        p->ops.v[i].stage = i - p->ops.n;
}

/* Finds the first W from the first minibatch. */
static void start(herd_program *p, const herd_preconditioner *pre, const herd_ng_shrink_op *shrink,
                  const herd_gemm_op *collect) {
    herd_view x = collect->b;
    if (pre->w_shadow.v)
        HERD_EMIT(p, gather, .y = pre->w_shadow, .x = herd_mix_of(pre->w));
    herd_emit(p, HERD_OP_ng_shrink, shrink); /* For H, and the sum of x's squares. */
    for (int i = 0; i < (x.rows > pre->w.rows ? FIRST_CALL_ITERATIONS : 1); i++) {
        if (i > 0)
            HERD_EMIT(p, gemm, .c = shrink->h, .a = x, .b = shrink->w, .b_transposed = true,
                      .scale = 1);
        herd_emit(p, HERD_OP_gemm, collect);
        measure(p, pre);
        refresh(p, pre, false);
    }
}

static herd_view precondition(herd_program *p, herd_preconditioner *pre, herd_mix x, herd_type type,
                              herd_view *factor) {
    herd_ng_shrink_op shrink = {.shrunk = herd_scratch_of(p, type, x.rows, x.cols),
                                .h = herd_scratch_of(p, type, x.rows, pre->w.rows),
                                .factor = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, 1),
                                .spectrum = pre->spectrum,
                                .before = *factor,
                                .w = type == HERD_F32 ? pre->w : pre->w_shadow,
                                .x = x};
    p->when = &pre->refreshing;
    refresh(p, pre, true);
    p->when = &pre->copying;
    herd_gemm_op collect = {.c = pre->j,
                            .a = shrink.h,
                            .a_transposed = true,
                            .b = herd_dense_of(p, type, x),
                            .scale = 1};
    p->when = &pre->starting;
    start(p, pre, &shrink, &collect);
    p->when = NULL;
    herd_emit(p, HERD_OP_ng_shrink, &shrink);
    p->when = &pre->collecting;
    herd_emit(p, HERD_OP_gemm, &collect);
    measure(p, pre);
    p->ops.v[p->ops.n - 1].stage = 1;
    p->when = NULL;
    *factor = shrink.factor;
    return shrink.shrunk;
}

herd_view herd_precondition(herd_program *p, herd_preconditioner *pre, herd_view x,
                            herd_view *factor) {
    return pre ? precondition(p, pre, herd_mix_of(x), x.type, factor) : x;
}

herd_view herd_precondition_mix(herd_program *p, herd_preconditioner *pre, herd_mix x,
                                herd_view *factor) {
    if (pre && pre->w_shadow.v && herd_ng_reads_in_place(&x, pre->w_shadow))
        return precondition(p, pre, x, pre->w_shadow.type, factor);
    return herd_precondition(p, pre, herd_dense(p, x), factor);
}
