/* What `herd doctor` and its probe on each PC leave for each other in the shared folder.
 *
 * The rendezvous file (distributed/rendezvous.h) also has use-gpu, and for a trial the recipe's
 * word*. Beside it: NAME.bulk       bytes to time the shared folder with NAME.N.late     made while
 * probe N is connected, so that it can time the folder's delay NAME.N.result   one message, whose
 * fields depend on the task: setup    link, share: bytes a second; delay; share-room, cache-room:
 * bytes; trainer: the nnet3-train that path.sh gives; foreign: that is not Herd's gpus     driver;
 * no-p2p: pairs of cards; means and seconds of an average trial    see trial.h */
#ifndef HERD_STEPS_DOCTOR_PROBE_H
#define HERD_STEPS_DOCTOR_PROBE_H

#include "distributed/rendezvous.h"

enum { HERD_BULK_BYTES = 32 << 20, HERD_LONGEST_DELAY = 6 };
/* No transfer is timed for longer than this many seconds. */
#define HERD_TRANSFER_SECONDS 1.0

#endif
