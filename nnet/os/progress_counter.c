#include "os/progress_counter.h"

#include <stdatomic.h>

static atomic_ulong count;

void herd_count_progress(void) {
    atomic_fetch_add_explicit(&count, 1, memory_order_relaxed);
}

unsigned long herd_progress_counted(void) {
    return atomic_load_explicit(&count, memory_order_relaxed);
}
