/* Huge pages, for large blocks whose page faults or misses of the TLB cost more than their work. */
#ifndef HERD_BASE_HUGE_PAGES_H
#define HERD_BASE_HUGE_PAGES_H

#include <stdint.h>
#include <sys/mman.h>

enum { HERD_HUGE_PAGE = 2 << 20 };

/* Asks for them in as much of a block as they fit. Call it before the block is written. */
static inline void herd_advise_huge_pages(void *block, size_t size) {
    size_t skipped = -(uintptr_t)block % HERD_HUGE_PAGE;
    if (block && size >= skipped + HERD_HUGE_PAGE)
        madvise((char *)block + skipped, (size - skipped) / HERD_HUGE_PAGE * HERD_HUGE_PAGE,
                MADV_HUGEPAGE);
}

#endif
