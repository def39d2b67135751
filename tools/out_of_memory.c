/* What Herd's programs do when the system refuses a small allocation. */
#include <stdio.h>
#include <stdlib.h>

#include "base/ctx.h"

/* SIGABRT removes the unpublished files, through herd_handle_fatal_signals. */
void herd_out_of_memory(void) {
    fputs("herd: out of memory\n", stderr);
    abort();
}
