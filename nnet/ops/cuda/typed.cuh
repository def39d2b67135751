/* Kernels that are compiled once for each type of activations.
 *
 * herd_load decides the type, the alignment and the terms at every call, so each load waits for the
 * one before. A kernel that is bound by memory or by latency takes a TYPE, and uses herd_reader and
 * herd_writer, which have no branches. HERD_ANY_TYPE is the same kernel for operands that are not
 * simple. On the host: test the operands with herd_is_simple, and launch with HERD_FOR_TYPE. */
#ifndef HERD_OPS_CUDA_TYPED_CUH
#define HERD_OPS_CUDA_TYPED_CUH

#include "ops/cuda/launch.cuh"

enum { HERD_ANY_TYPE = -1 };

/* function<TYPE>, for the type if `simple`, and otherwise for any. */
#define HERD_FOR_TYPE(function, type, simple) \
    (!(simple)             ? function<HERD_ANY_TYPE> \
     : (type) == HERD_F16  ? function<HERD_F16> \
     : (type) == HERD_BF16 ? function<HERD_BF16> \
                           : function<HERD_F32>)

/* Whether each quad of the view is one aligned vector of the type. */
static inline bool herd_is_simple(const herd_view &m, int type) {
    return m.v && m.type == type && (uintptr_t)m.v % (4 * herd_type_size(type)) == 0 &&
           m.stride % 4 == 0 && herd_round_up(m.cols, 4) <= m.cols + m.pad_cols;
}

/* Whether each quad before column `end` is a sum of at most `terms` such vectors. */
static inline bool herd_is_simple(const herd_mix &mix, int type, int terms, int end = INT32_MAX) {
    for (const herd_term *t = mix.terms; t < mix.terms + mix.count; t++) {
        int depth = 0;
        for (const herd_term *u = mix.terms; u < mix.terms + mix.count; u++)
            depth += u->col <= t->col && t->col < u->col + u->src.cols;
        if (t->col < end &&
            (depth > terms || t->map || t->col % 4 || !herd_is_simple(t->src, type)))
            return false;
    }
    return true;
}

template <int TYPE> using herd_vector = std::conditional_t<TYPE == HERD_F32, herd_quad, uint2>;

template <int TYPE> HERD_DEVICE herd_quad herd_unpack(herd_vector<TYPE> stored) {
    if constexpr (TYPE == HERD_F32) {
        return stored;
    } else {
        float2 low = herd_unpack(TYPE, stored.x), high = herd_unpack(TYPE, stored.y);
        return {{{low.x, low.y, high.x, high.y}}};
    }
}

template <int TYPE> HERD_DEVICE herd_vector<TYPE> herd_pack(herd_quad q) {
    if constexpr (TYPE == HERD_F32)
        return q;
    else
        return {herd_pack(TYPE, q[0], q[1]), herd_pack(TYPE, q[2], q[3])};
}

/* Reads columns c .. c + 3 of a mix, in two steps, so that a kernel can start all its loads before
 * it uses any. Rows beyond the mix are zero. `shift` moves along the row, within the same terms. */
template <int TYPE, int TERMS = 1> struct herd_reader {
    struct fetched {
        herd_vector<TYPE> terms[TERMS];
    };
    const herd_vector<TYPE> *column[TERMS];
    int stride[TERMS], row[TERMS];
    unsigned rows[TERMS];
    float scale[TERMS];

    HERD_DEVICE herd_reader(const herd_mix &mix, int c) {
        int t = 0;
        HERD_UNROLLED (k, TERMS) {
            while (t < mix.count && (unsigned)(c - mix.terms[t].col) >= mix.terms[t].src.cols)
                t++;
            bool found = t < mix.count;
            const herd_term &term = mix.terms[found ? t++ : 0];
            column[k] = (const herd_vector<TYPE> *)term.src.v + (c - term.col) / 4;
            stride[k] = term.src.stride / 4;
            row[k] = term.row;
            rows[k] = found ? term.rows : 0;
            scale[k] = found ? term.scale * (TYPE == HERD_F16 ? herd_unscaling(term.src) : 1) : 0;
        }
    }
    HERD_DEVICE fetched fetch(int r, int shift = 0) const {
        fetched f = {};
        HERD_UNROLLED (k, TERMS)
            if (r - row[k] < rows[k])
                f.terms[k] = column[k][(ptrdiff_t)(r - row[k]) * stride[k] + shift / 4];
        return f;
    }
    HERD_DEVICE herd_quad operator()(const fetched &f) const {
        herd_quad sum = scale[0] * herd_unpack<TYPE>(f.terms[0]);
        HERD_UNROLLED (k, TERMS - 1)
            sum = sum + scale[k + 1] * herd_unpack<TYPE>(f.terms[k + 1]);
        return sum;
    }
};

template <int TERMS> struct herd_reader<HERD_ANY_TYPE, TERMS> {
    using fetched = herd_quad;
    const herd_mix &mix;
    int c;

    HERD_DEVICE herd_reader(const herd_mix &mix, int c) : mix(mix), c(c) {}
    HERD_DEVICE fetched fetch(int r, int shift = 0) const {
        return r < mix.rows ? herd_load(mix, r, c + shift) : herd_quad{};
    }
    HERD_DEVICE herd_quad operator()(const fetched &f) const {
        return f;
    }
};

/* Stores columns c .. c + 3 of a view. It reports to the loss scale once, when it goes. */
template <int TYPE> struct herd_writer {
    const herd_view &m;
    int c;
    float scale;
    unsigned peak = 0;

    HERD_DEVICE herd_writer(const herd_view &m, int c)
        : m(m), c(c), scale(TYPE == HERD_F16 && m.loss_scale ? m.loss_scale->scale : 1) {}
    HERD_DEVICE ~herd_writer() {
        if (TYPE == HERD_F16 && m.loss_scale)
            herd_raise_peak(m.loss_scale, peak);
    }
    HERD_DEVICE void store(int r, herd_quad q, int shift = 0) {
        if constexpr (TYPE == HERD_ANY_TYPE) {
            herd_store(m, r, c + shift, q);
        } else {
            q = scale * q;
            if (c + shift + 4 > m.cols)
                q = herd_within(q, c + shift, m.cols);
            if (TYPE == HERD_F16)
                peak = max(peak, max(max(herd_magnitude(q[0]), herd_magnitude(q[1])),
                                     max(herd_magnitude(q[2]), herd_magnitude(q[3]))));
            ((herd_vector<TYPE> *)m.v)[((ptrdiff_t)r * m.stride + c + shift) / 4] =
                herd_pack<TYPE>(q);
        }
    }
};

/* The rows that a thread takes, in one column of quads. */
struct herd_own_rows {
    int first, step, end;

    /* use(r, fetch(r)) for each, with the fetches of up to AT_ONCE rows under way. fetch also meets
     * rows beyond the end. */
    template <int TYPE, int AT_ONCE = 4, class Fetch, class Use>
    HERD_DEVICE void each(Fetch fetch, Use use) const {
        constexpr int count = TYPE == HERD_ANY_TYPE ? 1
                              : TYPE == HERD_F32    ? (AT_ONCE + 1) / 2
                                                    : AT_ONCE;
#pragma unroll 1
        for (int r = first; r < end; r += count * step) {
            decltype(fetch(r)) held[count];
            HERD_UNROLLED (i, count)
                held[i] = fetch(r + i * step);
            HERD_UNROLLED (i, count)
                if (r + i * step < end)
                    use(r + i * step, held[i]);
        }
    }
};

template <class A, class B> struct herd_both {
    A first;
    B second;
};

template <class A, class B> HERD_DEVICE herd_both<A, B> herd_pair_of(A first, B second) {
    return {first, second};
}

#endif
