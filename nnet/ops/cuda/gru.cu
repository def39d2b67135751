/* CUDA ops: the GRU cell. */
#include "ops/cuda/launch.cuh"

static HERD_DEVICE herd_quad diagonal_at(const herd_view &diagonal, int c) {
    return diagonal.v ? herd_load(diagonal, 0, c) : herd_quad{};
}

void herd_cuda_gru(herd_gpu *gpu, const herd_gru_op *args) {
    herd_each_quad(gpu, args->y.rows, args->z.cols, [op = *args] __device__(int r, int c) {
        int cells = op.z.cols;
        herd_quad z = herd_load(op.z, r, c), old = herd_load(op.old, r, c);
        herd_quad sum = herd_load(op.drive, r, c) + diagonal_at(op.diagonal, c) * old;
        herd_quad h = HERD_QUAD(i, herd_tanh(sum[i]));
        herd_store(herd_part(op.y, 0, cells), r, c, h);
        herd_store(herd_part(op.y, cells, cells), r, c,
                   HERD_QUAD(i, herd_gru_state(z[i], h[i], old[i])));
    });
}

void herd_cuda_gru_back(herd_gpu *gpu, const herd_gru_back_op *args) {
    herd_each_quad(gpu, args->dx.rows, args->z.cols, [op = *args] __device__(int r, int c) {
        int cells = op.z.cols;
        herd_quad z = herd_load(op.z, r, c), old = herd_load(op.old, r, c);
        herd_quad diagonal = diagonal_at(op.diagonal, c), h = herd_load(op.h, r, c);
        herd_quad dh = herd_load(op.dy, r, c), dstate = herd_load(op.dy, r, cells + c);
        HERD_UNROLLED (part, HERD_GRU_PARTS) {
            herd_quad dx;
            HERD_UNROLLED (i, 4)
                dx[i] =
                    herd_gru_derivative({z[i], old[i], diagonal[i], h[i], dh[i], dstate[i]}, part);
            herd_store(herd_part(op.dx, part * cells, cells), r, c, dx);
        }
    });
}
