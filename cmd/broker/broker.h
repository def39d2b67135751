/* The broker: one for each user on the calling PC. It counts cores, memory and cards across all
 * calls, and decides where each job runs. It has one thread, and never blocks.
 *
 *     loop.c     events, idleness and `herd stop`
 *     calls.c    the callers: what they ask and what they are told
 *     agent_connections.c
 *                connections to PCs, and giving a PC up
 *     place.c    which job starts next, and where
 *     jobs.c     a job, from its start to its end or loss
 *     waiting.c  what a job waits for
 *     report.c   the answer to a survey
 *
 * Each round of the loop calls herd_pcs_listen, herd_calls_listen, herd_jobs_recover,
 * herd_calls_update and herd_place_jobs, in that order. */
#ifndef HERD_CMD_BROKER_H
#define HERD_CMD_BROKER_H

#include <sys/types.h>

#include "cmd/machines.h"
#include "os/channel.h"
#include "os/gpu_lock.h"

typedef struct herd_call herd_call;
typedef struct herd_broker_job herd_broker_job;

/* What jobs take from a PC. A GPU job's first core is not among the `cores`: see place.c. */
typedef struct {
    int jobs, gpu_jobs, cards, cores;
    double memory;
} herd_load;

typedef struct {
    herd_card card;
    bool discovered;
    herd_broker_job *job;
    int last_job; /* The id of the last job that it was given. */
    double freed_at;
    double held_until; /* Another runner had it; try again then. */
} herd_slot;

typedef HERD_LIST(herd_slot *) herd_slots;

typedef enum { HERD_PC_DOWN, HERD_PC_CONNECTING, HERD_PC_UP } herd_pc_state;

typedef struct {
    herd_ctx *cx;
    const char *name;
    bool local;

    herd_pc_state state;
    herd_ctx *relay_cx; /* Owns the channel, while there is one. */
    herd_channel *channel;
    pid_t relay;
    double silence;
    double tried_at, heard_at, failed_at;
    double awaited_until;  /* Jobs wait this long for a login, so that they spread. */
    double expected_until; /* Jobs that no other PC can run wait this long for a lost one. */
    char *problem;         /* Why it is not up, as words that follow its name; or NULL. */
    bool refused;          /* The problem will not go away by itself. */
    herd_ints warned;      /* The process groups that have been told of it. */

    int cores; /* 0 until it has answered once. */
    double memory;
    herd_slots slots;
    bool others_wait; /* Another user's runner waits for its cards. */
    herd_load load;
    herd_load reserved[2]; /* For the first CPU job and the first GPU job that wait for this PC. */
    int last_job;          /* The id of the last job that it was given. */
    long refreshed;        /* The newest herd_change whose folder it has refreshed. */
} herd_pc;

/* A PC as one call's machines file describes it. */
typedef struct {
    herd_pc *pc;
    const herd_host_spec *line;
    const char *unfit; /* Why it cannot run this call's jobs, or NULL. */
} herd_call_host;

/* A job that has not started. */
typedef struct {
    int number, losses;
    const herd_pc *lost_on;
    double lost_start, lost_at; /* When that attempt began, and when it was given up. */
    bool repeat;                /* It has run again once, but that PC came back meanwhile. */
} herd_pending_job;

struct herd_call {
    herd_ctx *cx;
    herd_channel *channel;
    const herd_msg *request; /* NULL until it has arrived. */
    double arrived;
    double active_at; /* When it arrived, or last had a running job. */
    int group;        /* The caller's process group, which all the calls of one script share. */
    HERD_LIST(herd_call_host) call_hosts;
    bool has_remote_pc;

    int gpus, threads, max_running;
    double memory;
    bool rerun;
    bool nested;                         /* Made by a job of the runner. */
    HERD_LIST(herd_pending_job) waiting; /* The last one starts first. */
    int running;
    herd_pc *reserved_on;
    bool told_of_wait, cancelled, answered;
};

struct herd_broker_job {
    herd_ctx *cx;
    int id;
    herd_call *call;
    herd_pending_job pending;
    herd_call_host *call_host;
    herd_load load;
    double started;
    double dead_at; /* When its lease on a lost PC ends; 0 while the PC is up. */
    /* When it succeeded, if that stands only if its lost PC is still away; otherwise 0. */
    double provisional_at;
    long refreshes; /* The newest herd_change whose folder it refreshes before it runs. */
};

/* A folder in which a job may have written. */
typedef struct {
    char *folder;
    long serial;
    double at;
} herd_change;

/* The last job that named an archive on a PC. */
typedef struct {
    uint64_t archive;
    herd_pc *pc;
    int job;
} herd_archive_use;

/* A warning about a wait that a script has had. */
typedef struct {
    char *key;
    double at;
} herd_wait_warning;

/* What keeps a job from starting on a PC, from the least in its way to the most. */
typedef enum {
    HERD_LACKS_NOTHING,
    HERD_LACKS_CORES,
    HERD_LACKS_MEMORY,
    HERD_LACKS_CARDS,      /* Jobs of this broker have them. */
    HERD_LACKS_BUSY_CARDS, /* Other programs have them. */
    HERD_LACKS_PC,         /* The PC does not answer, or is too small. */
} herd_shortage;

typedef struct {
    herd_ctx *cx;
    herd_ctx *turn; /* Freed after each round of events. */
    double now;
    HERD_LIST(herd_pc *) pcs;
    HERD_LIST(herd_call *) calls; /* In order of arrival. */
    HERD_LIST(herd_broker_job *) jobs;
    HERD_LIST(herd_change) changes;
    HERD_LIST(herd_archive_use) archive_uses;
    HERD_LIST(herd_wait_warning) wait_warnings;
    int last_job;
    long last_change;
    bool stopping;
} herd_broker;

/* calls.c */
void herd_call_accept(herd_broker *b, int fd);
/* Reads what callers have sent. */
void herd_calls_listen(herd_broker *b);
/* Connects, warns, refuses what cannot be met, and lets finished callers go. */
void herd_calls_update(herd_broker *b);
void herd_call_warn(herd_broker *b, herd_call *call, const char *format, ...) HERD_PRINTF(3, 4);
/* Warns of a PC's problem, unless another call of the same script has. */
void herd_call_warn_of(herd_broker *b, herd_call *call, herd_pc *pc, const char *problem);
void herd_call_cancel(herd_broker *b, herd_call *call);

/* agent_connections.c */
herd_pc *herd_pc_find(herd_broker *b, const herd_host_spec *line);
/* Starts a login with the caller's environment. */
void herd_pc_connect(herd_broker *b, const herd_call *call, const herd_call_host *call_host);
/* Reads what the agents have sent, and gives up the silent ones. */
void herd_pcs_listen(herd_broker *b);
/* Whether a job sent now is likely to arrive. */
bool herd_pc_is_answering(const herd_broker *b, const herd_pc *pc);
bool herd_pc_has_warned(const herd_pc *pc, int group);
/* The cards that the PC's line in the machines file allows, made in cx. */
herd_slots herd_call_host_slots(herd_ctx *cx, const herd_call_host *call_host);

/* place.c */
int herd_call_host_cores(const herd_call_host *call_host);
double herd_call_host_memory(const herd_call_host *call_host);
/* Whether another program or another runner has the card. */
bool herd_slot_is_taken(const herd_broker *b, const herd_call_host *call_host,
                        const herd_slot *slot);
/* Whether the PC is known to have less memory in all than each of the call's jobs asks for. */
bool herd_call_host_lacks_memory(const herd_call *call, const herd_call_host *call_host);
/* Why even an empty PC could not run the call's jobs, as far as is known; or NULL. */
const char *herd_call_host_shortfall(herd_broker *b, const herd_call *call,
                                     const herd_call_host *call_host);
/* What the call's next job lacks on that PC now. With `reserved`, room that earlier calls wait for
 * counts as taken. */
herd_shortage herd_call_host_shortage(herd_broker *b, const herd_call *call,
                                      const herd_call_host *call_host, bool reserved);
/* Whether the call is still waiting for its PCs' first answers. */
bool herd_call_awaits_logins(const herd_broker *b, const herd_call *call);
void herd_load_add(herd_load *sum, herd_load load, int sign);
/* Starts every job that may start now. */
void herd_place_jobs(herd_broker *b);

/* jobs.c */
/* Starts the call's next job. */
void herd_job_start(herd_broker *b, herd_call *call, herd_call_host *call_host, herd_load load,
                    herd_slots slots);
void herd_job_kill(herd_broker *b, const herd_broker_job *job);
/* Takes an agent's `ended`, `held` or `unfit`. */
void herd_job_handle_event(herd_broker *b, const herd_pc *pc, const herd_msg *event);
/* Queues again, or fails, the jobs of lost PCs that can no longer be running. */
void herd_jobs_recover(herd_broker *b);

/* waiting.c */
/* Words that follow "waiting for", for a call that has jobs to start. */
const char *herd_call_waits_for(herd_broker *b, const herd_call *call);
/* Whether that is room which this broker's other jobs hold, and could give up. */
bool herd_call_waits_for_room(herd_broker *b, const herd_call *call);
/* Whether any job waits for cards that this PC has. */
bool herd_pc_cards_are_awaited(herd_broker *b, const herd_pc *pc);
/* Warns such a call of that, once it has had no running job for a while. */
void herd_call_explain_wait(herd_broker *b, herd_call *call);

/* report.c */
void herd_broker_report(herd_broker *b, herd_call *call);

#endif
