/* Copies from global to shared memory that pass through no register, from Ampere on.
 * A thread starts copies, calls herd_commit_copies to make them a group, and
 * calls herd_await_copies. Other threads see them after a barrier. */
#ifndef HERD_OPS_CUDA_ASYNC_COPY_CUH
#define HERD_OPS_CUDA_ASYNC_COPY_CUH

#include "ops/cuda/quad.cuh"

#define HERD_CP_ASYNC(how) \
    asm volatile("cp.async." how ".shared.global [%0], [%1], 16, %2;" \
                 : \
                 : "r"((unsigned)__cvta_generic_to_shared(to)), "l"(from), "r"(present ? 16 : 0) \
                 : "memory")

/* Copies 16 aligned bytes, past the L1 cache unless they are CACHED. If they are not `present` it
 * stores zeros, and does not read. */
template <bool CACHED = false>
HERD_DEVICE void herd_start_copy(void *to, const void *from, bool present = true) {
#if __CUDA_ARCH__ >= 800
    if constexpr (CACHED)
        HERD_CP_ASYNC("ca");
    else
        HERD_CP_ASYNC("cg");
#else
    *(uint4 *)to = present ? __ldcg((const uint4 *)from) : uint4{};
#endif
}

HERD_DEVICE void herd_commit_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of this thread's groups but the newest PENDING. */
template <int PENDING = 0> HERD_DEVICE void herd_await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(PENDING) : "memory");
#endif
}

#endif
