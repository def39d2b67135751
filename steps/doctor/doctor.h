/* herd doctor: visits each PC with probes, and prints what it finds. */
#ifndef HERD_STEPS_DOCTOR_DOCTOR_H
#define HERD_STEPS_DOCTOR_DOCTOR_H

#include "steps/config/options.h"

typedef struct {
    const char *herd;     /* The path of this program. */
    const char *machines; /* The machines file, or NULL for the runner's default. */
    const char *use_gpu;  /* "no" leaves the GPUs out, and "yes" times a model on them alone. */
    const char *ports;    /* As --ports gives them. */
    bool share_gpus;      /* Try NCCL even on one card. */
    /* The run to time and estimate, or NULL; and the words that it was parsed from. */
    const herd_train_options *run;
    herd_strings words;
} herd_doctor_options;

/* Checks the recipe in the working directory, and returns the number of faults. */
int herd_run_doctor(herd_ctx *cx, const herd_doctor_options *options);

#endif
