/* A worker's line to the process that directs it (hub.h).
 *
 * A thread keeps the line alive, and ends the whole process when the coordinator closes it or falls
 * silent, or when a deadline passes. Nothing gentler is sure to stop a process that is inside NCCL.
 */
#ifndef HERD_DISTRIBUTED_MEMBER_H
#define HERD_DISTRIBUTED_MEMBER_H

#include "os/channel.h"

/* The exit status of a process that was ended so. */
enum { HERD_MEMBER_CUT_OFF = 75 };

typedef struct herd_member herd_member;

/* Takes the socket, and lasts as long as the process. `patience` is the longest silence, in
 * seconds. `pulse`, unless NULL, is counted up several times a second. */
herd_member *herd_member_new(int socket, double patience, _Atomic long *heartbeat);
double herd_member_patience(const herd_member *m);

/* Safe on any thread. */
void herd_member_send(herd_member *m, const herd_msg *message);
/* Waits for the coordinator's next message, which then belongs to cx. */
herd_msg *herd_member_next(herd_member *m, herd_ctx *cx);
/* Waits until the whole group has called it, and returns everyone's text in order of rank. */
herd_strings herd_member_gather(herd_member *m, herd_ctx *cx, const char *text);

/* Sends a last message of this type, with the field `why`, and ends the process. */
_Noreturn void herd_member_quit(herd_member *m, const char *type, const char *why);
/* Quits so after `seconds`, unless it is called again first. A NULL type sets no deadline. */
void herd_member_deadline(herd_member *m, double seconds, const char *type, const char *why);

#endif
