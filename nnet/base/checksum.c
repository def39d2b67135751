#include "base/checksum.h"

#include <string.h>

enum { LANES = 4, STRIDE = LANES * sizeof(uint64_t) };

/* The step is reversible, so a change in any one word changes the result. */
static uint64_t step(uint64_t sum, uint64_t word) {
    return __builtin_bswap64((sum ^ word) * 0x9e3779b97f4a7c15U);
}

static inline void add_stride(uint64_t *lanes, const char *bytes) {
#pragma GCC unroll 4
    for (int i = 0; i < LANES; i++, bytes += sizeof *lanes) {
        uint64_t word;
        memcpy(&word, bytes, sizeof word);
        lanes[i] = step(lanes[i], word);
    }
}

/* Four independent lanes keep the multiplier busy. */
uint64_t herd_checksum(uint64_t seed, const void *bytes, size_t size) {
    uint64_t lanes[LANES] = {seed, 1, 2, 3}, sum = size;
    size_t done = 0;
    for (; size - done >= STRIDE; done += STRIDE)
        add_stride(lanes, (const char *)bytes + done);
    if (done < size) {
        char padded[STRIDE] = {0};
        add_stride(lanes, memcpy(padded, (const char *)bytes + done, size - done));
    }
    for (int i = 0; i < LANES; i++)
        sum = step(sum, lanes[i]);
    return sum;
}
