/* How long a schedule would take on several numbers of workers, from one timed job on each PC. */
#ifndef HERD_STEPS_DOCTOR_ESTIMATE_H
#define HERD_STEPS_DOCTOR_ESTIMATE_H

#include "steps/config/options.h"

typedef struct {
    const char *name;
    int workers;
    bool gpus;
    double state_bytes;             /* Of a job that moves. */
    double startup, input, compute; /* Seconds, as in trial.h. */
    double link;                    /* Bytes a second to the other PCs; 0 if it is not known. */
} herd_timed_pc;

typedef HERD_LIST(herd_timed_pc) herd_timed_pcs;

/* Prints a row for each number of these workers, and for some larger clusters of their kind. */
void herd_print_estimates(herd_ctx *cx, const herd_train_options *opt, herd_timed_pcs pcs,
                          double model_bytes);

#endif
