/* Sums a small matrix over a group of blocks, again and again within one kernel, and gives each of
 * them the total. The blocks wait for each other, so the launch must be cooperative.
 *
 * In each round every block sends its part, sums its share of all the parts in a fixed order, and
 * then reads the whole total. A message is a 64-bit word, which is stored at once, and its lowest
 * bit changes from round to round. So a reader polls the data itself, and needs no fence or flag.
 * No message is overwritten too early, since the next round's parts depend on this one's total.
 * The memory starts as zeros, which are the messages of round -1. */
#ifndef HERD_OPS_CUDA_ALL_REDUCE_CUH
#define HERD_OPS_CUDA_ALL_REDUCE_CUH

#include "ops/cuda/typed.cuh"

enum { HERD_LARGEST_GROUP = 16 };

using herd_message = unsigned long long;

HERD_DEVICE unsigned herd_tag_of(int round) {
    return ~round & 1;
}

HERD_DEVICE void herd_send(volatile herd_message *to, int round, uint2 words) {
    *to = (herd_message)words.y << 32 | ((words.x & ~1U) | herd_tag_of(round));
}

/* A quad as a message. Its first number is rounded to even once more, to make room for the tag. */
template <int TYPE> HERD_DEVICE uint2 herd_pack_message(herd_quad q) {
    uint2 words = herd_pack<TYPE>(q);
    bool is_nan = (words.x & 0x7fff) == 0x7fff;
    words.x += is_nan ? 0 : words.x >> 1 & 1;
    return words;
}

/* Where a message will be. One that is not `sent` stays zero. */
struct herd_mailbox {
    const volatile herd_message *at;
    int round;
    bool sent;
};

/* The N messages that a thread waits for, with box(i) the mailbox of each. Call `request`, which
 * starts the loads, and then in a whole warp `await`. */
template <int N> struct herd_messages {
    herd_message v[N];

    template <class Box> HERD_DEVICE void request(Box box) {
        HERD_UNROLLED (i, N)
            v[i] = *box(i).at;
    }
    template <class Box> HERD_DEVICE void await(Box box) {
        for (;;) {
            unsigned missing = 0;
            HERD_UNROLLED (i, N)
                missing |= ((unsigned)v[i] ^ herd_tag_of(box(i).round)) & box(i).sent;
            if (!__any_sync(~0U, missing))
                return;
            request(box);
        }
    }
    HERD_DEVICE uint2 operator[](int i) const {
        return make_uint2((unsigned)v[i] & ~1U, (unsigned)(v[i] >> 32));
    }
};

/* The memory for a matrix of up to QUADS quads. The group is the blocks along x, of HERD_BLOCK
 * threads. For its share a block calls request_share and then sum_share, with the number of quads
 * in use, which is a multiple of 8. */
template <int QUADS> struct herd_all_reduce {
    enum { LANES = 4, AT_ONCE = HERD_BLOCK / LANES, LOADS = HERD_LARGEST_GROUP / LANES };
    using share = herd_messages<LOADS>;

    herd_message total[QUADS], parts[HERD_LARGEST_GROUP][QUADS];

    HERD_DEVICE herd_message *own_part() {
        return parts[blockIdx.x];
    }

    /* Four lanes of a warp, eight apart, sum each quad. */
    static HERD_DEVICE unsigned first_quad() {
        return blockIdx.x * AT_ONCE + threadIdx.x / HERD_WARP * 8 + threadIdx.x % 8;
    }
    HERD_DEVICE auto parts_of(int round, unsigned quad) const {
        unsigned block = threadIdx.x % HERD_WARP / 8;
        const herd_message *first = parts[0] + (block * QUADS + quad);
        return [=](int i) {
            return herd_mailbox{first + i * LANES * QUADS, round, block + i * LANES < gridDim.x};
        };
    }
    HERD_DEVICE void request_share(int round, share &received) const {
        static_assert(QUADS >= HERD_LARGEST_GROUP * AT_ONCE, "every first quad must exist");
        received.request(parts_of(round, first_quad()));
    }
    template <int TYPE> HERD_DEVICE void sum_share(int round, unsigned quads, share &received) {
#pragma unroll 1
        for (unsigned quad = first_quad(); quad < quads;) {
            received.await(parts_of(round, quad));
            herd_quad sum = herd_unpack<TYPE>(received[0]);
            HERD_UNROLLED (i, LOADS - 1)
                sum = sum + herd_unpack<TYPE>(received[i + 1]);
            HERD_UNROLLED (k, 2)
                sum = sum + HERD_QUAD(i, __shfl_xor_sync(~0U, sum[i], 8 << k));
            if (threadIdx.x % HERD_WARP < 8)
                herd_send(total + quad, round, herd_pack_message<TYPE>(sum));
            if ((quad += gridDim.x * AT_ONCE) < quads)
                received.request(parts_of(round, quad));
        }
    }
};

#endif
