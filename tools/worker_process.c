#include "tools/worker_process.h"

#include <stdlib.h>
#include <sysexits.h>
#include <unistd.h>

#include "os/file.h"

static void end(void) {
    herd_remove_temporary_files();
    _exit(EX_TEMPFAIL);
}

const herd_process_hooks herd_worker_process = {.end = end, .set_variable = setenv};
