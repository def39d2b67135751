#include "cmd/daemon.h"

#include <time.h>
#include <unistd.h>

herd_spawn_options herd_server_options(const char *const *argv, int in, int out, int errors) {
    return (herd_spawn_options){
        .argv = argv,
        .program = "/proc/self/exe", /* The same build, even after `make` has replaced the file. */
        .folder = "/",
        .fds = {HERD_REDIRECT(STDIN_FILENO, in), HERD_REDIRECT(STDOUT_FILENO, out),
                HERD_REDIRECT(STDERR_FILENO, errors)},
        .close_others = true,
        .new_session = true,
        .default_signals = true,
        .no_wait = true,
    };
}

double herd_lease_clock(void) {
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
