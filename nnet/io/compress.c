/* Compresses matrices of floats to the same bytes as Kaldi's CompressedMatrix. */
#include <math.h>
#include <string.h>

#include "io/quartiles.h"

static int clamp(int value, int lowest, int highest) {
    return HERD_MIN(HERD_MAX(value, lowest), highest);
}

/* The nearest of the steps 0 .. top over the matrix's range. */
static int quantize(const herd_general_matrix *m, float value, int top) {
    float share = (value - m->min) / m->range;
    share = HERD_MIN(HERD_MAX(share, 0.0f), 1.0f) * (float)top;
    return (int)(share + 0.499);
}

/* Quickselect. Leaves the value of that rank in its place, with none larger before it. */
static void select_rank(float *v, int count, int rank) {
    for (int first = 0, last = count - 1; first < last;) {
        float pivot = v[first + (last - first) / 2];
        int below = first;
        for (int i = first; i <= last; i++) {
            float x = v[i];
            v[i] = v[below];
            v[below] = x;
            below += x < pivot;
        }
        if (rank < below) {
            last = below - 1;
            continue;
        }
        int equal = below;
        for (int i = below; i <= last; i++) {
            float x = v[i];
            v[i] = v[equal];
            v[equal] = x;
            equal += x == pivot;
        }
        if (rank < equal)
            return;
        first = equal;
    }
}

/* The four codes rise strictly, so that no stretch between them is empty. Reorders `column`. */
static herd_quartiles find_quartiles(const herd_general_matrix *m, float *column) {
    int n = m->rows, quarter = n / 4;
    const int ranks[2][4] = {{0, 1, 2, 3}, {0, quarter, 3 * quarter, n - 1}}, *rank = ranks[n > 4];
    if (n > 4) {
        select_rank(column, n, rank[2]);
        select_rank(column, rank[2], rank[1]);
        select_rank(column, rank[1], 0);
        select_rank(column + rank[2], n - rank[2], rank[3] - rank[2]);
    } else {
        for (int i = 0; i < n; i++)
            select_rank(column + i, n - i, 0);
    }
    herd_quartiles q;
    for (int i = 0; i < 4; i++) {
        int code = rank[i] < n ? quantize(m, column[rank[i]], UINT16_MAX) : 0;
        q.at[i] = (uint16_t)clamp(code, i ? q.at[i - 1] + 1 : 0, UINT16_MAX - 3 + i);
    }
    return q;
}

static uint8_t encode(const float p[4], float value) {
    int stretch = (value >= p[1]) + (value >= p[1] && value >= p[2]);
    int first = herd_quartile_bytes[stretch], steps = herd_quartile_bytes[stretch + 1] - first;
    float place = (value - p[stretch]) / (p[stretch + 1] - p[stretch]) * (float)steps;
    /* Quartiles that round to one float give no finite place; Kaldi then takes the first byte. */
    return (uint8_t)(first + (fabsf(place) < 2e9f ? clamp((int)(place + 0.5), 0, steps) : 0));
}

static void compress_columns(const herd_general_matrix *compressed, herd_mat m, float *scratch) {
    for (int c = 0; c < m.cols; c++) {
        for (int r = 0; r < m.rows; r++)
            scratch[r] = *herd_at(m, r, c);
        herd_quartiles q = ((herd_quartiles *)compressed->data)[c] =
            find_quartiles(compressed, scratch);
        float p[4];
        for (int i = 0; i < 4; i++)
            p[i] = herd_quartile_value(compressed, q.at[i]);
        uint8_t *bytes = (uint8_t *)herd_quartile_column(compressed, c);
        for (int r = 0; r < m.rows; r++)
            bytes[r] = encode(p, *herd_at(m, r, c));
    }
}

static void compress_steps(const herd_general_matrix *compressed, herd_mat m) {
    uint16_t *words = (uint16_t *)compressed->data;
    uint8_t *bytes = (uint8_t *)compressed->data;
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.cols; c++)
            if (compressed->format == HERD_16_BIT)
                *words++ = (uint16_t)quantize(compressed, *herd_at(m, r, c), UINT16_MAX);
            else
                *bytes++ = (uint8_t)quantize(compressed, *herd_at(m, r, c), UINT8_MAX);
}

static bool find_range(herd_general_matrix *compressed, herd_mat m) {
    float min = *m.v, max = *m.v, nan_check = 0;
    for (int r = 0; r < m.rows; r++) {
        const float *row = herd_at(m, r, 0);
#pragma omp simd reduction(min : min) reduction(max : max) reduction(+ : nan_check)
        for (int c = 0; c < m.cols; c++) {
            min = HERD_MIN(row[c], min);
            max = HERD_MAX(row[c], max);
            nan_check += row[c] * 0;
        }
    }
    if (max == min)
        max = (float)(min + (1.0 + fabsf(min)));
    compressed->min = min;
    compressed->range = max - min;
    return nan_check == 0 && isfinite(compressed->range);
}

herd_general_matrix herd_compress_as(herd_ctx *cx, herd_arena *arena, herd_mat m,
                                     herd_matrix_format format) {
    herd_general_matrix compressed = {.format = format, .rows = m.rows, .cols = m.cols};
    if (!m.rows || !m.cols)
        return (herd_general_matrix){0};
    if (!find_range(&compressed, m))
        herd_fail(cx, "cannot compress a matrix that holds NaN or infinity");
    compressed.data = herd_arena_alloc(cx, arena, herd_general_matrix_size(&compressed), 1);
    float *scratch = herd_try_resize(cx, NULL, m.rows, sizeof *scratch);
    if (!compressed.data || !scratch)
        return (herd_general_matrix){0};
    if (format == HERD_QUARTILES)
        compress_columns(&compressed, m, scratch);
    else
        compress_steps(&compressed, m);
    herd_release(scratch);
    return compressed;
}

herd_general_matrix herd_compress(herd_ctx *cx, herd_arena *arena, herd_mat m) {
    return herd_compress_as(cx, arena, m, m.rows > 8 ? HERD_QUARTILES : HERD_16_BIT);
}
