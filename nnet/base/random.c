#include "base/random.h"

#include <math.h>

herd_rng herd_rng_new(int64_t seed) {
    herd_rng rng = {(uint64_t)seed};
    return (herd_rng){herd_random(&rng)}; /* Neighbouring seeds start far apart. */
}

uint64_t herd_random(herd_rng *rng) {
    uint64_t z = rng->state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

int herd_random_below(herd_rng *rng, int n) {
    return (int)(herd_random(rng) % (uint64_t)n);
}

double herd_random_uniform(herd_rng *rng) {
    return (double)(herd_random(rng) >> 11) * 0x1p-53;
}

double herd_random_gauss(herd_rng *rng) {
    double radius = sqrt(-2 * log(1 - herd_random_uniform(rng)));
    return radius * cos(2 * M_PI * herd_random_uniform(rng));
}
