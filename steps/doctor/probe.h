/* A probe measures one PC for herd doctor, and judges nothing. The two exchange files in the shared
 * folder.
 *
 * The rendezvous file NAME (distributed/rendezvous.h) also has share-gpus and, for a trial, a field
 * `word` for each word of herd train's command line. These files lie beside it:
 *
 * | File          | Written by | Use                                                        |
 * |---------------|------------|------------------------------------------------------------|
 * | NAME.bulk     | the doctor | The probe reads it to time the shared folder               |
 * | NAME.N.late   | the doctor | Made when probe N connects, which times how late it shows  |
 * | NAME.N.result | probe N    | One message, with `failure` or with the fields of its task |
 *
 * | Task  | Fields                 | Meaning                                             |
 * |-------|------------------------|-----------------------------------------------------|
 * | setup | link, share            | Bytes a second from the doctor and from the folder  |
 * |       | delay                  | Seconds until a new file shows                      |
 * |       | share-room, cache-room | Free bytes                                          |
 * |       | trainer                | The nnet3-train that path.sh gives                  |
 * |       | foreign                | 1 if that trainer is not this Herd's                |
 * |       | blas                   | Why OpenBLAS does not load, if it does not          |
 * | gpus  | card, problem          | For each card, why it cannot train, or nothing      |
 * |       | driver                 | The NVIDIA driver's version                         |
 * |       | no-p2p                 | The number of pairs of cards without P2P            |
 * |       | ranks, transport       | How many workers averaged, and through what         |
 * |       | seconds                | The time of that average                            |
 * | trial | see trial.h            |                                                     |
 */
#ifndef HERD_STEPS_DOCTOR_PROBE_H
#define HERD_STEPS_DOCTOR_PROBE_H

#include "distributed/member.h"
#include "distributed/rendezvous.h"

/* The size of NAME.bulk, and the most seconds that a probe waits for NAME.N.late. */
enum { HERD_BULK_BYTES = 32 << 20, HERD_LONGEST_DELAY = 6 };
/* No transfer is timed for longer than this many seconds. */
#define HERD_TRANSFER_SECONDS 1.0

/* Does the task, and writes the result beside the rendezvous file `path`. `process` is for the
 * workers of the task `gpus`. */
void herd_run_probe(herd_ctx *cx, const char *path, const char *number, const char *task,
                    const herd_process_hooks *process);

#endif
