/* The coordinator's rules for workers that fail, are lost or are stuck.
 *
 * A device is set aside after one failure or stall, or after two losses between checkpoints, and
 * the others go on. It is tried again after a pause that grows each time. A fault of the run
 * itself, such as a damaged archive, sets every device aside in turn; they are then taken back, and
 * the run is given up when they fail again. */
#ifndef HERD_DISTRIBUTED_FAULTS_H
#define HERD_DISTRIBUTED_FAULTS_H

#include "distributed/worker_record.h"

typedef enum {
    HERD_FAULT_LOST,   /* The process ended or fell silent. */
    HERD_FAULT_FAILED, /* It said why it cannot go on. */
    HERD_FAULT_STUCK,  /* It is alive, but makes no progress. */
} herd_fault;

/* The device that workers of this PC and card have. `host` names the PC in messages. */
herd_known_device *herd_known_device_find(herd_ctx *cx, herd_known_devices *devices, int pc,
                                          const char *host, const char *card);
bool herd_is_set_aside(const herd_known_device *device);

/* Records a fault, which may set the device aside. `alone` says that no other device can go on.
 * Returns false if the work should be given up. */
bool herd_blame_device(herd_known_devices devices, herd_known_device *device, herd_fault fault,
                       bool alone, double patience);
/* Warns of each device that has been set aside since the last call. */
void herd_announce_set_aside(herd_known_devices devices);
/* Ends every pause, for when nothing else is left. */
void herd_take_back_devices(herd_known_devices devices);
/* Forgets the failures and losses so far. Call it at each checkpoint. */
void herd_forgive_devices(herd_known_devices devices);

/* Call it several times a second, with the seconds since the call before. It warns of each member
 * that has made no progress for `patience` seconds, and returns one that should be left behind, or
 * NULL. Nobody is left behind while the files answer to nobody. */
herd_worker *herd_find_stuck(herd_workers group, double patience, double elapsed);
/* Why that member is left behind. */
const char *herd_describe_stall(herd_ctx *cx, const herd_worker *w);

#endif
