/* What the CPU's ops share. They work on FP32 activations, a row at a time. */
#ifndef HERD_OPS_CPU_CPU_H
#define HERD_OPS_CPU_CPU_H

#include "ops/cpu/blas.h"
#include "ops/device.h"

/* Compiles a function for each width of vector, and picks one when the program starts. */
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_ADDRESS__)
#define HERD_VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define HERD_VECTORISED
#endif

/* A loop whose rounds are independent, so an output may be the very same row as an input. */
#define HERD_EACH_COL(c, count) _Pragma("omp simd") for (int c = 0; c < (count); c++)

typedef struct {
    herd_ctx *cx; /* Lasts for one op. */
    const herd_blas *blas;
} herd_cpu;

#define OP(name, operands) void herd_cpu_##name(const herd_cpu *cpu, const herd_##name##_op *op);
#include "ops/ops.def"
#undef OP

/* Reads the rows of a mix. */
typedef struct {
    const herd_mix *mix;
    float *spare;
} herd_reader;

herd_reader herd_reader_of(const herd_cpu *cpu, const herd_mix *mix);
/* Some columns of row r: in place if one term simply holds them, and otherwise summed into the
 * reader, where they stay until the same columns are read again. */
const float *herd_read_part(herd_reader reader, int r, int first, int count);

static inline const float *herd_read_row(herd_reader reader, int r) {
    return herd_read_part(reader, r, 0, reader.mix->cols);
}

HERD_INLINE float herd_dot(const float *a, const float *b, int count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

HERD_INLINE float herd_total(const float *a, int count) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int i = 0; i < count; i++)
        sum += a[i];
    return sum;
}

HERD_INLINE float herd_largest(const float *a, int count) {
    float most = -INFINITY;
#pragma omp simd reduction(max : most)
    for (int i = 0; i < count; i++)
        most = a[i] > most ? a[i] : most;
    return most;
}

/* An optional view's first float, or 1. */
HERD_INLINE float herd_factor(herd_view factor) {
    return factor.v ? *herd_floats(factor, 0) : 1;
}

#endif
