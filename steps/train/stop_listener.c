#include "steps/train/stop_listener.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"
#include "cmd/client.h"
#include "cmd/cluster_status.h"
#include "os/file.h"

#define GRACE 4.0          /* Seconds for the run to end by itself. */
#define SHORTEST_WATCH 0.5 /* Seconds between two connections. */

typedef struct {
    herd_ctx *cx; /* The thread's. */
    const herd_msg *request;
    herd_channel *_Atomic broker; /* NULL if none can be reached. */
    double connected_at;
    pthread_t thread;
    atomic_bool ending;
} listener;

static bool watch_broker(listener *l) {
    l->connected_at = herd_now();
    l->broker = herd_client_send(l->cx, l->request, true);
    return l->broker != NULL;
}

/* A broker that has died is replaced at once, since without one herd stop has nobody to tell. */
static bool watch_next_broker(listener *l) {
    while (!l->ending && herd_now() < l->connected_at + SHORTEST_WATCH)
        usleep(20000);
    return !l->ending && watch_broker(l) && !l->ending;
}

static void *await_stop(void *arg) {
    listener *l = arg;
    const herd_msg *m = NULL;
    while (!(m && herd_msg_is(m, "stopped")))
        if (!(m = herd_channel_wait(l->cx, l->broker, 3600)) && l->broker->closed &&
            !watch_next_broker(l))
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
    const herd_channel *broker = l->broker;
    if (broker)
        shutdown(broker->in, SHUT_RDWR);
    pthread_join(l->thread, NULL);
}

/* A broker that cannot be reached is left to the run's first call to report. */
void herd_exit_on_stop(herd_ctx *cx, const char *cmd) {
    const char *machines;
    if (herd_error(cx) || !herd_cmd_is_runner(cx, cmd, &machines))
        return;
    listener *l = HERD_NEW(cx, listener, 1);
    l->cx = herd_ctx_apart(cx);
    l->request = herd_client_request(l->cx, "watch", machines);
    if (watch_broker(l) && pthread_create(&l->thread, NULL, await_stop, l) == 0)
        herd_defer(cx, end_thread, l);
}
