#include "program/fuse_spliced.h"

#include "program/mix.h"

/* cuBLAS is better at deep products, and at those with few rows. */
enum { DEEPEST = 512, FEWEST_ROWS = 1024, NARROW = 256 };

static bool has_single_sources(const herd_program *p, const herd_mix *mix) {
    for (const herd_term *term = mix->terms; term < mix->terms + mix->count; term++) {
        const int *map = term->map ? herd_program_buffer(p, term->map)->constant : NULL;
        for (int f = 0; map && f < term->rows / mix->sequences; f++)
            if (map[f + 1] - map[f] > 1)
                return false;
    }
    return true;
}

bool herd_spliced_gemm_pays(const herd_program *p, const herd_spliced_gemm_op *op) {
    int depth = op->x.count * op->windows.width;
    /* Forwards, cuBLAS needs a copy of terms with maps, which for a narrow result takes most of the
     * time. */
    bool saves_wide_copy = !op->w_transposed && op->x.count > 0 && op->x.terms[0].map &&
                           op->y.cols <= NARROW && depth >= 4 * op->y.cols;
    return p->dev->splices_products && herd_spliced_gemm_is_fast(op) && op->y.rows >= FEWEST_ROWS &&
           (saves_wide_copy || depth <= HERD_MIN(DEEPEST, op->y.cols / 2)) &&
           has_single_sources(p, &op->x) && has_single_sources(p, &op->add);
}

void herd_rectify_spliced(herd_dataflow *dataflow, int at) {
    const herd_activate_op *relu = herd_dataflow_args(dataflow, at, HERD_OP_activate);
    const herd_spliced_gemm_op *product =
        herd_dataflow_args(dataflow, at - 1, HERD_OP_spliced_gemm);
    if (!relu || !product || relu->f != HERD_RELU || product->add.count)
        return;
    herd_spliced_gemm_op fused = *product;
    fused.y = herd_with_width(relu->y, product->y.cols);
    fused.rectify = true;
    if (!herd_same_view(herd_with_width(herd_mix_plain(&relu->x), product->y.cols), product->y) ||
        !herd_has_octets(fused.y, product->y.type) ||
        herd_dataflow_readers(dataflow, at - 1, product->y) != 1)
        return;
    herd_dataflow_replace(dataflow, at, HERD_OP_spliced_gemm, &fused, at - 1);
    herd_dataflow_remove(dataflow, at - 1);
}

/* Tries the product that wrote the whole of buffer c. */
static bool splice_product(herd_dataflow *dataflow, int at, const herd_gather_op *sum,
                           herd_view c) {
    int source = herd_dataflow_source(dataflow, at, c);
    const herd_gemm_op *gemm = herd_dataflow_args(dataflow, source, HERD_OP_gemm);
    if (!gemm || !gemm->b_transposed || gemm->a_transposed || gemm->add.v || gemm->bias.v ||
        gemm->factor.v || gemm->rectify)
        return false;
    herd_spliced_gemm_op fused = {.y = sum->y,
                                  .w = gemm->b,
                                  .x = sum->x,
                                  .add = sum->x,
                                  .windows = {.count = 1, .width = gemm->a.cols},
                                  .w_transposed = true};
    fused.x.count = fused.add.count = 0;
    for (const herd_term *each = sum->x.terms; each < sum->x.terms + sum->x.count; each++) {
        herd_term term = *each;
        if (!term.src.v || term.src.cols != sum->y.cols)
            return false;
        if (!herd_views_overlap(term.src, c)) {
            fused.add.terms[fused.add.count++] = term;
            continue;
        }
        if (term.src.stride != c.stride)
            return false;
        ptrdiff_t offset = ((char *)term.src.v - (char *)c.v) / herd_type_size(c.type);
        term.src = herd_rows(gemm->a, (int)(offset / c.stride), term.src.rows);
        term.col = (int)(offset % c.stride);
        term.scale *= gemm->scale;
        fused.x.terms[fused.x.count++] = term;
    }
    if (fused.add.count > 1 || !herd_spliced_gemm_pays(herd_dataflow_program(dataflow), &fused) ||
        herd_dataflow_readers(dataflow, source, c) != 1 ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return false;
    herd_dataflow_replace(dataflow, at, HERD_OP_spliced_gemm, &fused, source);
    herd_dataflow_remove(dataflow, source);
    return true;
}

void herd_splice_derivative(herd_dataflow *dataflow, int at) {
    const herd_program *p = herd_dataflow_program(dataflow);
    const herd_gather_op *sum = herd_dataflow_args(dataflow, at, HERD_OP_gather);
    for (int i = 0; p->dev->splices_products && sum && i < sum->x.count; i++) {
        const herd_buffer *buffer = herd_program_buffer(p, sum->x.terms[i].src.v);
        if (buffer && splice_product(dataflow, at, sum, buffer->view))
            return;
    }
}

/* The spliced product whose result a mix merely repeats, if it has no sums yet. */
static const herd_spliced_gemm_op *product_of(const herd_dataflow *dataflow, int at,
                                              const herd_mix *mix, int *source) {
    *source = herd_dataflow_source(dataflow, at, herd_mix_plain(mix));
    const herd_spliced_gemm_op *op = herd_dataflow_args(dataflow, *source, HERD_OP_spliced_gemm);
    return op && !op->moments.transform.v && !op->slopes.means.v ? op : NULL;
}

void herd_moments_with_spliced(herd_dataflow *dataflow, int at) {
    const herd_batch_moments_op *moments = herd_dataflow_args(dataflow, at, HERD_OP_batch_moments);
    int source;
    const herd_spliced_gemm_op *product =
        moments ? product_of(dataflow, at, &moments->x, &source) : NULL;
    if (!product || product->add.count || product->y.loss_scale)
        return;
    /* The moments go before any other readers of the product. */
    for (int between = source + 1; between < at; between++)
        if (!herd_dataflow_can_delay(dataflow, between, at + 1))
            return;
    herd_spliced_gemm_op fused = *product;
    fused.moments = *moments;
    herd_dataflow_replace(dataflow, source, HERD_OP_spliced_gemm, &fused, source);
    herd_dataflow_remove(dataflow, at);
}

void herd_slopes_with_spliced(herd_dataflow *dataflow, int at) {
    const herd_batch_slopes_op *slopes = herd_dataflow_args(dataflow, at, HERD_OP_batch_slopes);
    int source;
    const herd_spliced_gemm_op *product =
        slopes ? product_of(dataflow, at, &slopes->in.dy, &source) : NULL;
    if (!product || !herd_spliced_slopes_are_fast(slopes, product->y.type) ||
        !herd_dataflow_can_delay(dataflow, source, at))
        return;
    herd_spliced_gemm_op fused = *product;
    fused.slopes = *slopes;
    herd_dataflow_replace(dataflow, at, HERD_OP_spliced_gemm, &fused, source);
    herd_dataflow_remove(dataflow, source);
}
