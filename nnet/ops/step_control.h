/* What changes from one step to the next. It travels with the minibatch, so a recorded step can be
 * replayed unchanged. Random numbers are hashes of it, and so the same on every device. */
#ifndef HERD_OPS_STEP_CONTROL_H
#define HERD_OPS_STEP_CONTROL_H

#include "ops/view.h"

typedef enum { HERD_DRAW_RANDOM, HERD_DRAW_TRUE, HERD_DRAW_FALSE } herd_forced_draw;

typedef struct {
    uint32_t seed;
    int forced_draw;   /* herd_forced_draw: tests can fix the outcome of herd_bernoulli. */
    float step;        /* The parameters move by this times the limited update. */
    float limit_scale; /* Multiplies every max-change. */
    float max_change;  /* Of all components together; 0 for none. */
    float momentum;
    float l2;      /* The update gains -2 * l2 * rate * l2-regularize * parameters. */
    float decay;   /* Multiplies running statistics after the step. */
    int constrain; /* Whether constraints on parameters apply in this step. */
} herd_control;

/* One stream of random numbers. */
typedef struct {
    herd_view control;
    uint32_t salt;
} herd_rng_key;

HERD_INLINE uint32_t herd_hash(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15)) * 0x846ca68bU;
    return x ^ (x >> 16);
}

/* The key of the stream in this step. */
HERD_INLINE uint32_t herd_step_key(herd_rng_key rng_key) {
    return herd_hash(((const herd_control *)rng_key.control.v)->seed + herd_hash(rng_key.salt));
}

/* Number (i, j) of the stream, uniform on [0, 1). */
HERD_INLINE float herd_uniform(uint32_t key, uint32_t i, uint32_t j) {
    return (float)(int)(herd_hash(herd_hash(key + i * 0x9e3779b9U) + j) >> 8) * (1.0F / 16777216);
}

/* True with the given probability. All threads of a step get the same answer. */
HERD_INLINE bool herd_bernoulli(herd_rng_key rng_key, float chance) {
    int forced_draw = ((const herd_control *)rng_key.control.v)->forced_draw;
    if (chance >= 1 || forced_draw != HERD_DRAW_RANDOM)
        return chance >= 1 || forced_draw == HERD_DRAW_TRUE;
    return herd_uniform(herd_step_key(rng_key), 0, 0) < chance;
}

#endif
