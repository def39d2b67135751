/* Compares each op with its twin: its fused or CUDA form. A case writes a small program, which is
 * run as it stands on the CPU, and again fused, on the CPU or a GPU. Every operand must then agree,
 * and so must the memory around it. Each case meets many sizes, layouts and precisions.
 *
 * On the CPU an op is its own twin, so there such a case checks only fusion and the order of ops. A
 * case that uses twin_expect holds both sides to known values as well. */
#ifndef HERD_TESTS_OPS_COMPARE_OPS_H
#define HERD_TESTS_OPS_COMPARE_OPS_H

#include "base/random.h"
#include "program/mix.h"
#include "program/natural_gradient.h"

#define TWIN_LOSS_SCALE 8.0F

typedef enum {
    TWIN_PADDED,  /* As the planner's buffers are. */
    TWIN_STRIDED, /* Unaligned, in the midst of NaNs. */
    TWIN_MIXED,   /* Padded, with mixes of several terms, maps and constants. */
    TWIN_LAYOUTS
} twin_layout;

typedef struct {
    herd_view whole, view;
    const float *known; /* The view's values after the last step, or NULL. */
} twin_operand;

typedef struct {
    herd_ctx *cx;
    herd_program *p;
    const herd_dev *other; /* Where the twin runs. */
    int rows, cols;        /* The size to try. Either may be 0 or 1. */
    twin_layout layout;
    bool coarse; /* Activations hold only what 16 bits can, as one side stores them so. */
    herd_rng rng;
    herd_loss_scale *loss_scale;
    HERD_LIST(twin_operand) operands;

    /* A case may change these. */
    herd_control control; /* The seed changes with each step. */
    int steps;
    bool scaled; /* New FP16 operands are stored with a loss scale, as derivatives are. */
    float slack; /* Multiplies the tolerance. */
    herd_preconditioner *pre; /* Advanced before each step. */
    int fused;                /* If not 0, the number of ops that fusing must leave. */
} twin;

/* TWIN_CASE(name) { HERD_EMIT(t->p, ...); } in any file of this folder. */
#define TWIN_CASE(name) \
    static void name##_case(twin *t); \
    __attribute__((constructor)) static void name##_enrol(void) { \
        twin_enrol(#name, name##_case); \
    } \
    static void name##_case(twin *t)
void twin_enrol(const char *name, void (*write)(twin *t));

/* Uniform random numbers. Use herd_dev_type(t->p->dev) for activations. */
herd_view twin_random(twin *t, herd_type type, int rows, int cols, float low, float high);
/* Activations from -2 to 2, and room for a result, which is full of NaNs. */
herd_view twin_in(twin *t, int rows, int cols);
herd_view twin_out(twin *t, int rows, int cols);
/* Room for a result that must come to hold these values. */
herd_view twin_expect(twin *t, int rows, int cols, const float *values);
herd_mix twin_mix(twin *t, int rows, int cols);
/* A matrix without gaps that holds these 4-byte values. */
herd_view twin_values(twin *t, herd_type type, int rows, int cols, const void *values);
herd_view twin_float(twin *t, float value);
/* Random integers from 0 to limit - 1. */
herd_view twin_ints(twin *t, int rows, int cols, int limit);
/* The starts and entries of a matrix with up to three entries in a row. */
herd_expand_op twin_sparse(twin *t, int rows, int cols);
/* A random number from 0 to limit - 1, which is the same on both sides. */
int twin_pick(twin *t, int limit);

/* Operands of the size to try. */
#define IN twin_in(t, t->rows, t->cols)
#define OUT twin_out(t, t->rows, t->cols)
#define MIX twin_mix(t, t->rows, t->cols)
#define FLOATS(rows) twin_random(t, HERD_F32, rows, t->cols, -1, 1)
#define STATS(rows) twin_random(t, HERD_F64, rows, t->cols, 1, 5)
#define RNG_KEY herd_program_rng_key(t->p, twin_pick(t, 100))

/* An operand and all around it, as doubles. */
double *twin_fetch(twin *t, herd_view whole);

#endif
