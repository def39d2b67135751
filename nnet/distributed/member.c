#include "distributed/member.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/log.h"
#include "distributed/peers.h"
#include "os/progress_counter.h"

enum { TICK_MS = 200 };

struct herd_member {
    herd_ctx *cx;
    herd_channel *channel;
    herd_member_options options;
    _Atomic unsigned long answers; /* How often the shared folders have answered. */

    pthread_mutex_t lock; /* Guards cx, the channel and all below. */
    pthread_cond_t arrived;
    HERD_LIST(herd_msg *) inbox; /* Each has a context of its own. */
    double allowed;              /* Seconds left before the deadline. */
    const char *overdue_type, *overdue_why;
    bool waiting; /* The process waits for the coordinator, and so has no work. */
};

static _Noreturn void end_process(const herd_member *m) {
    for (;;)
        m->options.process->end();
}

/* Closing a socket that has unread bytes would discard the last message, so this waits until the
 * coordinator has closed its end. */
static _Noreturn void quit_locked(herd_member *m, const char *type, const char *why) {
    herd_msg *last = herd_msg_new(m->cx, type);
    herd_msg_put(last, "why", why);
    herd_channel_send(m->channel, last);
    shutdown(m->channel->out, SHUT_WR);
    while (herd_channel_wait(m->cx, m->channel, 2)) {
    }
    end_process(m);
}

/* Moves what has arrived to the inbox. Returns whether anything came, even a heartbeat. */
static bool take_messages(herd_member *m) {
    herd_channel_pump(m->channel);
    for (bool any = false;; any = true) {
        herd_ctx *own = herd_ctx_new(NULL);
        herd_msg *message = herd_channel_next(own, m->channel);
        if (message && !herd_msg_is(message, HERD_HEARTBEAT)) {
            *HERD_PUSH(m->cx, m->inbox) = message;
            pthread_cond_signal(&m->arrived);
        } else {
            herd_ctx_free(own);
        }
        if (!message)
            return any;
    }
}

/* statfs always asks a file server, so this thread hangs whenever a mount does. */
static void *watch_folders(void *self) {
    herd_member *m = self;
    for (struct statfs unused;; m->answers++) {
        usleep((useconds_t)(1e6 * HERD_MIN(m->options.patience / HERD_BEATS, 60)));
        HERD_EACH (folder, m->options.folders)
            statfs(*folder, &unused);
    }
    return NULL;
}

/* When a counter was last seen to change. */
typedef struct {
    unsigned long count;
    double changed_at;
} observation;

static double seconds_unchanged(observation *o, unsigned long count, double now) {
    if (count != o->count)
        *o = (observation){count, now};
    return now - o->changed_at;
}

static void send_heartbeat(herd_member *m, double stalled, double files_silent) {
    herd_ctx *cx = herd_ctx_new(m->cx);
    herd_msg *beat = herd_msg_new(cx, HERD_HEARTBEAT);
    herd_msg_put_number(beat, "stalled", stalled);
    if (m->options.folders.n)
        herd_msg_put_number(beat, "files",
                            files_silent < m->options.patience / 2 ? HERD_FILES_ANSWER
                                                                   : HERD_FILES_HANG);
    herd_channel_send(m->channel, beat);
    herd_ctx_free(cx);
}

static void *keep_alive(void *self) {
    herd_member *m = self;
    herd_awake_clock clock = {herd_now(), 0};
    observation progress = {0}, answers = {0};
    for (double heard = 0, last_beat = 0;;) {
        poll(&(struct pollfd){.fd = m->channel->in, .events = POLLIN}, 1, TICK_MS);
        double before = clock.seconds, now = herd_awake_now(&clock);
        if (m->options.heartbeat)
            ++*m->options.heartbeat;
        pthread_mutex_lock(&m->lock);
        if (take_messages(m))
            heard = now;
        if (m->channel->closed)
            end_process(m);
        if (now - heard > m->options.patience) {
            HERD_WARN("Stopping, after %g s without a word from the coordinator.",
                      m->options.patience);
            end_process(m);
        }
        if (m->overdue_type && (m->allowed -= now - before) < 0)
            quit_locked(m, m->overdue_type, m->overdue_why);
        if (m->waiting || m->overdue_type) /* A deadline takes the place of this watch. */
            progress.changed_at = now;
        double stalled = seconds_unchanged(&progress, herd_progress_counted(), now);
        double files_silent = seconds_unchanged(&answers, m->answers, now);
        if (now - last_beat > m->options.patience / HERD_BEATS) {
            send_heartbeat(m, stalled, files_silent);
            last_beat = now;
        }
        pthread_mutex_unlock(&m->lock);
    }
    return NULL;
}

herd_member *herd_member_new(int socket, herd_member_options options) {
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_member *m = HERD_NEW(cx, herd_member, 1);
    *m = (herd_member){.cx = cx,
                       .channel = herd_channel_new(cx, socket, socket),
                       .options = options,
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .arrived = PTHREAD_COND_INITIALIZER};
    pthread_t thread;
    if (pthread_create(&thread, NULL, keep_alive, m) != 0 ||
        (options.folders.n && pthread_create(&thread, NULL, watch_folders, m) != 0))
        herd_member_quit(m, HERD_WORKER_FAILED, "cannot start a thread");
    return m;
}

const herd_member_options *herd_member_options_of(const herd_member *m) {
    return &m->options;
}

void herd_member_send(herd_member *m, const herd_msg *message) {
    pthread_mutex_lock(&m->lock);
    herd_channel_send(m->channel, message);
    pthread_mutex_unlock(&m->lock);
}

static void free_context(void *cx) {
    herd_ctx_free(cx);
}

/* Takes the oldest answer to a gather from the inbox, or else the oldest other message. */
static herd_msg *await(herd_member *m, herd_ctx *cx, bool gathered) {
    pthread_mutex_lock(&m->lock);
    m->waiting = true;
    int i = 0;
    while (i == m->inbox.n || herd_msg_is(m->inbox.v[i], HERD_GATHER) != gathered)
        if (i == m->inbox.n)
            pthread_cond_wait(&m->arrived, &m->lock);
        else
            i++;
    m->waiting = false;
    herd_count_progress();
    herd_msg *message = m->inbox.v[i];
    for (m->inbox.n--; i < m->inbox.n; i++)
        m->inbox.v[i] = m->inbox.v[i + 1];
    pthread_mutex_unlock(&m->lock);
    herd_defer(cx, free_context, message->cx);
    return message;
}

herd_msg *herd_member_next(herd_member *m, herd_ctx *cx) {
    return await(m, cx, false);
}

herd_rank_info herd_member_await_group(herd_member *m, herd_ctx *cx, const char *stem) {
    const herd_msg *group = herd_member_next(m, cx);
    herd_ints pcs = herd_msg_ints(cx, group, "pc");
    return (herd_rank_info){
        .member = m,
        .rank = herd_msg_int(group, "rank"),
        .size = pcs.n,
        .pcs = pcs,
        .cards_shared = herd_msg_int(group, "cards-shared"),
        .transport = herd_parse_transport(cx, herd_msg_text(group, "transport")),
        .address = herd_msg_text(group, "address"),
        .prefix = herd_format(cx, "%s.%d.", stem, herd_msg_int(group, "number")),
    };
}

herd_strings herd_member_gather(herd_member *m, herd_ctx *cx, const char *text) {
    herd_msg *mine = herd_msg_new(cx, HERD_GATHER);
    herd_msg_put(mine, "text", text);
    herd_member_send(m, mine);
    return herd_msg_all(cx, await(m, cx, true), "text");
}

void herd_member_quit(herd_member *m, const char *type, const char *why) {
    pthread_mutex_lock(&m->lock);
    quit_locked(m, type, why);
}

void herd_member_deadline(herd_member *m, double seconds, const char *type, const char *why) {
    pthread_mutex_lock(&m->lock);
    m->allowed = seconds;
    m->overdue_type = type;
    m->overdue_why = why;
    pthread_mutex_unlock(&m->lock);
}
