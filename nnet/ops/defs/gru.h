/* The GRU cell: h = tanh(drive + diagonal * old), and state = (1 - z) * h + z * old. */
#ifndef HERD_OPS_DEFS_GRU_H
#define HERD_OPS_DEFS_GRU_H

#include "ops/scalar.h"

/* y = [h, state]. The diagonal is optional. */
typedef struct {
    herd_view y, diagonal;
    herd_mix z, drive, old;
} herd_gru_op;

HERD_INLINE float herd_gru_state(float z, float h, float old) {
    return h + z * (old - h);
}

/* dx = [dz, ddrive, dold]. */
typedef struct {
    herd_view dx, h, diagonal;
    herd_mix z, old, dy;
} herd_gru_back_op;

enum { HERD_GRU_Z, HERD_GRU_DRIVE, HERD_GRU_OLD, HERD_GRU_PARTS };

typedef struct {
    float z, old, diagonal, h, dh, dstate;
} herd_gru_unit;

HERD_INLINE float herd_gru_derivative(herd_gru_unit u, int part) {
    float ddrive = (u.dh + u.dstate * (1 - u.z)) * (1 - u.h * u.h);
    return part == HERD_GRU_Z       ? u.dstate * (u.old - u.h)
           : part == HERD_GRU_DRIVE ? ddrive
                                    : u.dstate * u.z + ddrive * u.diagonal;
}

#endif
