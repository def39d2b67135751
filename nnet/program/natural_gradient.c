/* The Fisher matrix is modelled as R' diag(d) R + rho I, where R has `rank` orthonormal rows. We
 * keep W = diag(sqrt e) R, where e = d / (d + beta) and beta smooths the spectrum, so that
 *     H = X W',    shrunk X = X - H W.
 * Some calls also collect J = H' X, from which one step of subspace iteration gives the next W.
 * That step is left to the start of the next call: it needs nothing from the new minibatch, so it
 * runs beside the forward pass. */
#include "program/natural_gradient.h"

#include "program/mix.h"

enum { EAGER_CALLS = 10, FIRST_CALL_ITERATIONS = 3 };

struct herd_preconditioner {
    herd_dev *dev;
    herd_precondition_settings settings;
    int dim, calls;
    bool starting, collecting, refreshing; /* The conditions of its ops. */
    herd_view all;                         /* All of the memory below, as one row. */
    herd_view stack;                       /* [W; J], each padded. */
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
    herd_preconditioner_reset(pre);
    return pre;
}

static void upload(herd_preconditioner *pre, herd_view to, const float *from) {
    pre->dev->copy(pre->dev, to.v, from, (size_t)to.rows * to.stride * sizeof *from);
}

void herd_preconditioner_reset(herd_preconditioner *pre) {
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
    pre->calls = 0;
    pre->collecting = false;
    herd_ctx_free(cx);
}

/* The views from `gram` on are a refresh's scratch, or follow from W. */
void herd_preconditioner_image(herd_preconditioner *pre, herd_state_image *image) {
    HERD_IMAGE_VALUE(image, pre->calls);
    HERD_IMAGE_VALUE(image, pre->collecting);
    herd_image_device(image, pre->all.v, (char *)pre->gram.v - (char *)pre->all.v);
    herd_gather_op shadow = {pre->w_shadow, herd_mix_of(pre->w)};
    if (image->use == HERD_IMAGE_RESTORING && pre->w_shadow.v)
        pre->dev->run(pre->dev, &(herd_op){.id = HERD_OP_gather, .args = &shadow});
}

void herd_preconditioner_advance(herd_preconditioner *pre, bool frozen) {
    int late = pre->calls - EAGER_CALLS;
    pre->starting = pre->calls++ == 0;
    pre->refreshing = pre->collecting;
    pre->collecting = !frozen && (late <= 0 || late % pre->settings.period == 0);
}

static void exact_product(herd_program *p, herd_view c, herd_view a, herd_view b, bool transposed) {
    HERD_EMIT(p, gemm, .c = c, .a = a, .b = b, .b_transposed = transposed, .scale = 1,
              .exact = true);
}

static void update_shadow(herd_program *p, const herd_preconditioner *pre) {
    if (pre->w_shadow.v)
        HERD_EMIT(p, gather, .y = pre->w_shadow, .x = herd_mix_of(pre->w));
}

static void refresh(herd_program *p, const herd_preconditioner *pre) {
    exact_product(p, pre->gram, pre->stack, pre->stack, true);
    HERD_EMIT(p, ng_solve, .mixer = pre->mixer, .spectrum = pre->spectrum, .gram = pre->gram,
              .dim = pre->dim, .alpha = pre->settings.alpha, .history = pre->settings.history,
              .eta = pre->settings.eta);
    exact_product(p, pre->next, pre->mixer, pre->stack, false);
    exact_product(p, pre->next_gram, pre->next, pre->next, true);
    HERD_EMIT(p, ng_reorthogonalize, .mixer = pre->correction, .w = pre->next,
              .gram = pre->next_gram, .spectrum = pre->spectrum);
    exact_product(p, pre->w, pre->correction, pre->next, false);
    update_shadow(p, pre);
}

herd_view herd_precondition(herd_program *p, herd_preconditioner *pre, herd_view x,
                            herd_view *factor) {
    if (!pre)
        return x;
    herd_view w = x.type == HERD_F32 ? pre->w : pre->w_shadow;
    herd_view h = herd_scratch_of(p, x.type, x.rows, w.rows);
    herd_view shrunk = herd_scratch_of(p, x.type, x.rows, x.cols);
    herd_view after = herd_buffer_new(p, HERD_SCRATCH, HERD_F32, 1, 1);
    herd_gemm_op project = {.c = h, .a = x, .b = w, .b_transposed = true, .scale = 1};
    herd_gemm_op shrink = {.c = shrunk, .a = h, .b = w, .add = x, .scale = -1};
    herd_gemm_op collect = {.c = pre->j, .a = h, .a_transposed = true, .b = x, .scale = 1};
    herd_ng_scale_op rescale = {
        .factor = after, .spectrum = pre->spectrum, .before = *factor, .shrunk = shrunk, .h = h};

    p->when = &pre->starting;
    update_shadow(p, pre);
    for (int i = 0; i < (x.rows > w.rows ? FIRST_CALL_ITERATIONS : 1); i++) {
        herd_emit(p, HERD_OP_gemm, &project);
        if (i == 0) { /* For the sum of x's squares. */
            herd_emit(p, HERD_OP_gemm, &shrink);
            herd_emit(p, HERD_OP_ng_scale, &rescale);
        }
        herd_emit(p, HERD_OP_gemm, &collect);
        refresh(p, pre);
    }
    p->when = &pre->refreshing;
    refresh(p, pre);
    p->when = NULL;
    herd_emit(p, HERD_OP_gemm, &project);
    herd_emit(p, HERD_OP_gemm, &shrink);
    herd_emit(p, HERD_OP_ng_scale, &rescale);
    p->when = &pre->collecting;
    herd_emit(p, HERD_OP_gemm, &collect);
    p->when = NULL;
    *factor = after;
    return shrunk;
}
