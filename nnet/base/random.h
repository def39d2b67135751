/* Seeded random numbers (SplitMix64): the same sequence on every machine. */
#ifndef HERD_BASE_RANDOM_H
#define HERD_BASE_RANDOM_H

#include <stdint.h>

typedef struct {
    uint64_t state;
} herd_rng;

herd_rng herd_rng_new(int64_t seed);
uint64_t herd_random(herd_rng *rng);
/* Uniform on 0 .. n-1, for n > 0. */
int herd_random_below(herd_rng *rng, int n);
/* Uniform on [0, 1). */
double herd_random_uniform(herd_rng *rng);
/* Standard normal. */
double herd_random_gauss(herd_rng *rng);

#endif
