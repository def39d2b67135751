/* CPU ops: natural gradient's rescaling, eigenproblem and reorthogonalisation. */
#include "ops/cpu/cpu.h"

HERD_VECTORISED void herd_cpu_ng_shrink(const herd_cpu *cpu, const herd_ng_shrink_op *op) {
    herd_gemm_op products[2];
    herd_ng_products(op, products);
    if (products[0].a.v == op->shrunk.v)
        herd_cpu_gather(cpu, &(herd_gather_op){op->shrunk, op->x});
    herd_cpu_gemm(cpu, &products[0]);
    herd_cpu_gemm(cpu, &products[1]);
    const float *e = herd_floats(op->spectrum, HERD_SPECTRUM_E);
    double shrunk = 0, removed = 0;
    for (int r = 0; r < op->h.rows; r++) {
        const float *x = herd_floats(op->shrunk, r), *h = herd_floats(op->h, r);
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int j = 0; j < op->h.cols; j++)
            sum += (2 - e[j]) * h[j] * h[j];
        shrunk += herd_dot(x, x, op->shrunk.cols);
        removed += sum;
    }
    herd_finish_scale(op, shrunk, removed);
}

void herd_cpu_ng_solve(const herd_cpu *cpu, const herd_ng_solve_op *op) {
    int rank = op->mixer.rows;
    double *of_w = HERD_NEW(cpu->cx, double, rank), *of_j = HERD_NEW(cpu->cx, double, rank);
    double *z = HERD_NEW(cpu->cx, double, rank *rank);
    float *singular = HERD_NEW(cpu->cx, float, rank);
    for (int i = 0; i < rank; i++)
        herd_natural_blend(op, i, &of_w[i], &of_j[i]);
    for (int i = 0; i < rank; i++)
        for (int j = 0; j < rank; j++)
            z[i * rank + j] = herd_natural_product(op->gram, of_w, of_j, i, j);
    const double *values = herd_eigen(cpu->cx, cpu->blas, z, rank);
    for (int i = 0; i < rank; i++)
        singular[i] = (float)sqrt(fmax(values[rank - 1 - i], 0));
    herd_natural_advance(op, rank, singular);
    for (int i = 0; i < rank; i++)
        for (int j = 0; j < rank; j++)
            herd_natural_mix(op, i, j, z[(rank - 1 - i) * rank + j] / singular[i], of_w, of_j);
}

/* Replaces o's lower triangle by the inverse of its Cholesky factor, if o is well conditioned. */
static bool invert_factor(double *o, int n) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            double rest = o[i * n + j];
            for (int k = 0; k < j; k++)
                rest -= o[i * n + k] * o[j * n + k];
            if (i == j && !(rest > 0))
                return false;
            o[i * n + j] = i == j ? sqrt(rest) : rest / o[j * n + j];
        }
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++) {
            double rest = i == j;
            for (int k = j; k < i; k++)
                rest -= o[i * n + k] * o[k * n + j];
            o[i * n + j] = rest / o[i * n + i];
            if (!(fabs(o[i * n + j]) < HERD_LARGEST_CORRECTION))
                return false;
        }
    return true;
}

/* Makes row i orthogonal to those above it, with the squared norm e[i]. */
HERD_VECTORISED static void orthogonalise(herd_view w, int i, const float *e) {
    float *row = herd_floats(w, i), after = herd_dot(row, row, w.cols);
    for (int attempt = 0; attempt < HERD_REORTHOGONALIZE_ATTEMPTS; attempt++) {
        if (!herd_has_direction(after))
            for (int c = 0; c < w.cols; c++)
                row[c] = herd_random_direction(attempt, i, c);
        float before = herd_dot(row, row, w.cols);
        for (int j = 0; j < i; j++) {
            const float *above = herd_floats(w, j);
            float share = herd_dot(row, above, w.cols) / e[j];
            HERD_EACH_COL (c, w.cols)
                row[c] -= share * above[c];
        }
        after = herd_dot(row, row, w.cols);
        if (after > HERD_LEAST_REMAINDER * before)
            break;
    }
    float scale = sqrtf(e[i] / after);
    HERD_EACH_COL (c, w.cols)
        row[c] *= scale;
}

void herd_cpu_ng_reorthogonalize(const herd_cpu *cpu, const herd_ng_reorthogonalize_op *op) {
    int rank = op->mixer.rows;
    const float *e = herd_floats(op->spectrum, HERD_SPECTRUM_E);
    double *o = HERD_NEW(cpu->cx, double, rank *rank);
    bool orthogonal = true;
    for (int i = 0; i < rank; i++)
        for (int j = 0; j <= i; j++) {
            o[i * rank + j] = herd_floats(op->gram, i)[j] / sqrt((double)e[i] * e[j]);
            orthogonal &= fabs(o[i * rank + j] - (i == j)) <= HERD_ORTHOGONAL_ENOUGH;
        }
    bool corrected = !orthogonal && invert_factor(o, rank);
    for (int i = 0; i < rank; i++) {
        if (!orthogonal && !corrected)
            orthogonalise(op->w, i, e);
        for (int j = 0; j < rank; j++)
            herd_floats(op->mixer, i)[j] =
                corrected ? (float)(o[i * rank + j] * sqrt((double)e[i] / e[j])) : (float)(i == j);
    }
}
