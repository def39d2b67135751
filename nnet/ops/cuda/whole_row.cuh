/* Kernels in which a block holds a whole row in its registers, and so reads it just once.
 *
 * They move pairs of columns, since the frames of a spliced row seldom start on a whole quad. On
 * the host: test the operands with herd_has_whole_rows, and launch with herd_each_whole_row. */
#ifndef HERD_OPS_CUDA_WHOLE_ROW_CUH
#define HERD_OPS_CUDA_WHOLE_ROW_CUH

#include "ops/cuda/reduce.cuh"

/* A thread's part of a row. Its elements beyond the row's end are zero. */
struct herd_whole_row : herd_floats_of<16> {
    enum { EACH = 16, MOST_THREADS = HERD_WIDEST_WHOLE_ROW / EACH };
    template <int TYPE> using pair = std::conditional_t<TYPE == HERD_F32, float2, unsigned>;

    static HERD_DEVICE int column(int i) {
        return 2 * (threadIdx.x + i / 2 * blockDim.x) + i % 2;
    }

    template <int TYPE> static HERD_DEVICE herd_whole_row load(const herd_view &m, int r) {
        const pair<TYPE> *from = (const pair<TYPE> *)m.v + (ptrdiff_t)r * (m.stride / 2);
        pair<TYPE> stored[EACH / 2];
        HERD_UNROLLED (i, EACH / 2)
            stored[i] = from[min(column(2 * i), m.cols - 1) / 2U];
        herd_whole_row row;
        HERD_UNROLLED (i, EACH / 2) {
            float2 two;
            if constexpr (TYPE == HERD_F32)
                two = stored[i];
            else
                two = herd_unpack(TYPE, stored[i]);
            row[2 * i] = column(2 * i) < m.cols ? two.x : 0;
            row[2 * i + 1] = column(2 * i) < m.cols ? two.y : 0;
        }
        return row;
    }

    /* Adds row r of a term, with each row of its source multiplied by weight(that row). */
    template <int TYPE, class Weight>
    HERD_DEVICE void add(const herd_term &term, int sequences, int r, Weight weight) {
        if ((unsigned)(r - term.row) >= (unsigned)term.rows)
            return;
        float scale = term.scale * (TYPE == HERD_F16 ? herd_unscaling(term.src) : 1);
        herd_sources sources = herd_sources_of(&term, sequences, r);
#pragma unroll 1
        for (int k = 0; k < sources.count; k++) {
            herd_whole_row source = load<TYPE>(term.src, herd_source_row(sources, k));
            float factor = scale * weight(source);
            HERD_UNROLLED (i, EACH)
                v[i] += factor * source[i];
        }
    }

    template <int TYPE> static HERD_DEVICE herd_whole_row load(const herd_mix &mix, int r) {
        herd_whole_row sum = {};
#pragma unroll 1
        for (int t = 0; t < mix.count; t++)
            sum.add<TYPE>(mix.terms[t], mix.sequences, r, [](const auto &) { return 1.0F; });
        return sum;
    }

    template <int TYPE> HERD_DEVICE void store(const herd_view &m, int r) const {
        pair<TYPE> *to = (pair<TYPE> *)m.v + (ptrdiff_t)r * (m.stride / 2);
        bool scaled = TYPE == HERD_F16 && m.loss_scale;
        float scale = scaled ? m.loss_scale->scale : 1;
        unsigned peak = 0;
        HERD_UNROLLED (i, EACH / 2) {
            int c = column(2 * i);
            float low = scale * v[2 * i], high = c + 1 < m.cols ? scale * v[2 * i + 1] : 0;
            if (c >= m.cols)
                continue;
            peak = max(peak, max(herd_magnitude(low), herd_magnitude(high)));
            if constexpr (TYPE == HERD_F32)
                to[c / 2U] = make_float2(low, high);
            else
                to[c / 2U] = herd_pack(TYPE, low, high);
        }
        if (scaled)
            herd_raise_peak(m.loss_scale, peak);
    }

    /* This thread's part of a dot product. */
    HERD_DEVICE float dot(const herd_whole_row &other) const {
        float sum = 0;
        HERD_UNROLLED (i, EACH)
            sum += v[i] * other[i];
        return sum;
    }
};

/* Whether the mix is a sum of views that are each as wide as it is, and have whole rows. */
static inline bool herd_has_whole_rows(const herd_mix &mix, int type) {
    for (const herd_term *t = mix.terms; t < mix.terms + mix.count; t++)
        if (t->src.cols != mix.cols || !herd_has_whole_rows(t->src, type))
            return false;
    return true;
}

/* function<TYPE>, for a type of activations. */
#define HERD_FOR_STORED_TYPE(function, type) \
    ((type) == HERD_F16    ? function<HERD_F16> \
     : (type) == HERD_BF16 ? function<HERD_BF16> \
                           : function<HERD_F32>)

/* f(r) in all the threads of `parts` blocks for each row, which differ in blockIdx.y. */
template <class F> void herd_each_whole_row(herd_gpu *gpu, int rows, int cols, int parts, F f) {
    unsigned warps = herd_blocks(cols, herd_whole_row::EACH * HERD_WARP);
    herd_launch<herd_whole_row::MOST_THREADS>(gpu, dim3(rows, parts), warps * HERD_WARP,
                                              herd_row_work<F>{f});
}

#endif
