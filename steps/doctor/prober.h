/* The doctor's end of its probes (probe.h): it starts one on a PC through the runner, serves the
 * transfer that the probe times, and reads the result.
 *
 * Call herd_prober_new once, then herd_prober_run for each PC and task. */
#ifndef HERD_STEPS_DOCTOR_PROBER_H
#define HERD_STEPS_DOCTOR_PROBER_H

#include "os/message.h"
#include "steps/doctor/findings.h"

typedef struct {
    const char *herd;     /* The path of the program that the PCs run. */
    const char *machines; /* The machines file, or NULL for the runner's default. */
    const char *address;  /* Where to listen; "" means every address of this PC. */
    const char *ports;    /* As --ports gives them. */
    bool share_gpus;      /* Try NCCL even on one card. */
    herd_strings words;   /* The command line of herd train, for a trial. */
} herd_prober_options;

typedef struct herd_prober herd_prober;

/* Makes a folder for the probes in the working directory. Freeing cx removes it. */
herd_prober *herd_prober_new(herd_ctx *cx, const herd_prober_options *options);

/* Waits for one probe that holds `gpus` cards. If the probe leaves no result, this adds a fault to
 * the findings and returns NULL. */
const herd_msg *herd_prober_run(herd_prober *p, herd_findings *f, const char *pc, const char *task,
                                int gpus);

#endif
