/* CUDA op: stores a mix. */
#include "ops/cuda/octet.cuh"

enum {
    ROWS = 4,                /* Of a thread. */
    FEWEST_TYPED = 64 << 10, /* A smaller result is quicker with a thread for each quad. */
};

/* A thread takes 16 bytes of a few rows, and starts all its loads from a term together. */
template <int TYPE> struct typed_gather {
    static constexpr int WIDTH = TYPE == HERD_F32 ? 4 : 8;
    typedef herd_floats_of<WIDTH> floats;
    herd_gather_op op;
    unsigned vectors; /* In a row. */

    static HERD_DEVICE uint4 *at(const herd_view &m, int r, int c) {
        return (uint4 *)m.v + ((ptrdiff_t)r * m.stride + c) / WIDTH;
    }
    static HERD_DEVICE floats unpack(uint4 stored) {
        if constexpr (TYPE == HERD_F32)
            return {{__uint_as_float(stored.x), __uint_as_float(stored.y),
                     __uint_as_float(stored.z), __uint_as_float(stored.w)}};
        else
            return herd_unpack_octet<TYPE>(stored);
    }
    static HERD_DEVICE uint4 pack(floats v) {
        if constexpr (TYPE == HERD_F32)
            return {__float_as_uint(v[0]), __float_as_uint(v[1]), __float_as_uint(v[2]),
                    __float_as_uint(v[3])};
        else
            return herd_pack_octet<TYPE>(v);
    }

    HERD_DEVICE void add(const herd_term &term, int first, int c, floats *sums) const {
        herd_sources sources[ROWS];
        int most = 0;
        HERD_UNROLLED (i, ROWS) {
            sources[i] = (unsigned)(first + i - term.row) < (unsigned)term.rows
                             ? herd_sources_of(&term, op.x.sequences, first + i)
                             : herd_sources{};
            most = max(most, sources[i].count);
        }
        float scale = term.scale * herd_unscaling(term.src);
#pragma unroll 1
        for (int k = 0; k < most; k++) {
            uint4 stored[ROWS] = {};
            HERD_UNROLLED (i, ROWS)
                if (k < sources[i].count)
                    stored[i] = *at(term.src, herd_source_row(sources[i], k), c - term.col);
            HERD_UNROLLED (i, ROWS) {
                floats x = unpack(stored[i]);
                HERD_UNROLLED (j, WIDTH)
                    sums[i][j] += scale * x[j];
            }
        }
    }

    static HERD_DEVICE void add_constant(const herd_term &term, int first, int c, floats *sums) {
        HERD_UNROLLED (i, ROWS)
            HERD_UNROLLED (j, WIDTH)
                if ((unsigned)(first + i - term.row) < (unsigned)term.rows &&
                    c + j - term.col < term.src.cols)
                    sums[i][j] += term.scale;
    }

    HERD_DEVICE void operator()(unsigned number) const {
        int first = number / vectors * ROWS, c = number % vectors * WIDTH;
        floats sums[ROWS] = {};
        float scale = herd_scaling(op.y);
#pragma unroll 1
        for (const herd_term *term = op.x.terms; term < op.x.terms + op.x.count; term++) {
            if ((unsigned)(c - term->col) >= (unsigned)term->src.cols)
                continue;
            if (term->src.v)
                add(*term, first, c, sums);
            else
                add_constant(*term, first, c, sums);
        }
        unsigned peak = 0;
        HERD_UNROLLED (i, ROWS) {
            if (TYPE == HERD_F16)
                HERD_UNROLLED (j, WIDTH)
                    peak = max(peak, herd_magnitude(sums[i][j] *= scale));
            if (first + i < op.y.rows)
                *at(op.y, first + i, c) = pack(sums[i]);
        }
        if (TYPE == HERD_F16 && op.y.loss_scale)
            herd_raise_peak(op.y.loss_scale, peak);
    }
};

template <int TYPE> static void launch(herd_gpu *gpu, const herd_gather_op *op) {
    unsigned vectors = herd_blocks(op->y.cols, typed_gather<TYPE>::WIDTH);
    herd_each(gpu, (size_t)herd_blocks(op->y.rows, ROWS) * vectors,
              typed_gather<TYPE>{*op, vectors});
}

/* Whether the view and its padding are whole vectors of 16 bytes. */
static bool has_vectors(const herd_view &m, int type) {
    int width = 16 / herd_type_size(type);
    return m.type == type && (uintptr_t)m.v % 16 == 0 && m.stride % width == 0 &&
           herd_round_up(m.cols, width) <= m.cols + m.pad_cols;
}

static bool suits_typed(const herd_gather_op *op) {
    int type = op->y.type;
    for (const herd_term *t = op->x.terms; t < op->x.terms + op->x.count; t++)
        if (t->col % (16 / herd_type_size(type)) || t->col + t->src.cols > op->y.cols ||
            (t->src.v ? !has_vectors(t->src, type) : t->map != NULL))
            return false;
    return (size_t)op->y.rows * op->y.cols >= FEWEST_TYPED && has_vectors(op->y, type) &&
           (type == HERD_F32 || type >= HERD_BF16);
}

void herd_cuda_gather(herd_gpu *gpu, const herd_gather_op *args) {
    if (suits_typed(args))
        (args->y.type == HERD_F16    ? launch<HERD_F16>
         : args->y.type == HERD_BF16 ? launch<HERD_BF16>
                                     : launch<HERD_F32>)(gpu, args);
    else
        herd_each_quad(gpu, args->y.rows, args->y.cols, [op = *args] __device__(int r, int c) {
            herd_store(op.y, r, c, herd_load(op.x, r, c));
        });
}
