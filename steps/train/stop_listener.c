#include "steps/train/stop_listener.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "cmd/client.h"
#include "cmd/cluster_status.h"
#include "os/file.h"

#define GRACE 4.0 /* Seconds for the run to end by itself. */

typedef struct {
    herd_ctx *cx; /* The thread's. */
    herd_channel *broker;
    pthread_t thread;
    atomic_bool ending;
} listener;

static void *await_stop(void *arg) {
    listener *l = arg;
    const herd_msg *m = NULL;
    while (!(m && herd_msg_is(m, "stopped")))
        if (!(m = herd_channel_wait(l->cx, l->broker, 3600)) && l->broker->closed)
            return NULL;
    for (double end = herd_now() + GRACE; herd_now() < end; usleep(20000))
        if (l->ending)
            return NULL;
    HERD_VLOG(HERD_LEVEL_ERROR, HERD_RUN_STOPPED);
    herd_remove_temporary_files();
    _exit(255);
}

static void end_thread(void *arg) {
    listener *l = arg;
    l->ending = true;
    shutdown(l->broker->in, SHUT_RDWR);
    pthread_join(l->thread, NULL);
}

/* A broker that cannot be reached is left to the run's first call to report. */
void herd_exit_on_stop(herd_ctx *cx, const char *cmd) {
    const char *machines;
    if (herd_error(cx) || !herd_cmd_is_runner(cx, cmd, &machines))
        return;
    listener *l = HERD_NEW(cx, listener, 1);
    l->cx = herd_ctx_apart(cx);
    l->broker = herd_client_send(l->cx, herd_client_request(l->cx, "watch", machines), true);
    if (l->broker && pthread_create(&l->thread, NULL, await_stop, l) == 0)
        herd_defer(cx, end_thread, l);
}
