/* What a coordinator knows of each worker, and of the card that it computes on. */
#ifndef HERD_DISTRIBUTED_WORKER_RECORD_H
#define HERD_DISTRIBUTED_WORKER_RECORD_H

#include "distributed/peers.h"

/* One card of a PC, or that PC's CPUs. Faults are held against a device and not against a worker,
 * because whichever worker gets that card next would fail in the same way. */
typedef struct {
    int pc;
    const char *card;     /* As in CUDA_VISIBLE_DEVICES, or "" for the CPUs. */
    const char *name;     /* As in "GPU 1 of pc2". */
    int failures, losses; /* Since the last checkpoint. */
    int stalls;           /* How often it was stuck although its files answered. */
    double aside_until;   /* Its workers stay out of groups until then. */
    double pause;         /* For how long it was last set aside. */
    bool announced;       /* The user has been told of that. */
    bool last_resort;     /* It was once taken back early, because no other device was left. */
} herd_known_device;

typedef HERD_LIST(herd_known_device *) herd_known_devices;

/* A slot on a PC. It outlasts the processes that join for it, one after another. */
typedef struct {
    int slot;
    int pc;                    /* Equal for the workers of one PC. */
    const char *name;          /* For messages, as in "pc2/3". */
    herd_known_device *device; /* That of its latest process. */
    bool remote;               /* The run's files are on another PC, so it is a poor rank 0. */
    herd_peer *peer;           /* NULL while it has no process. */
    double awaited_until;      /* The next group waits this long for its next process. */
    double overdue;            /* Seconds of its present stall that count against it. */
    bool stall_announced;
    void *data; /* The caller's. */
} herd_worker;

typedef HERD_LIST(herd_worker *) herd_workers;

#endif
