/* Turns the measurements of a probe (probe.h) into findings. The doctor's thresholds are here. */
#ifndef HERD_STEPS_DOCTOR_JUDGE_H
#define HERD_STEPS_DOCTOR_JUDGE_H

#include "cmd/cluster_status.h"
#include "os/message.h"
#include "steps/doctor/estimate.h"
#include "steps/doctor/findings.h"

/* Judges the link, the shared folder, the disks and path.sh. A `local` PC has no link to judge. */
void herd_judge_setup(herd_findings *f, const herd_msg *m, bool local);
void herd_judge_gpus(herd_findings *f, const herd_msg *m, const herd_cluster_status_pc *pc);
/* Fills in the timings of `pc`, or returns false if the trial failed. */
bool herd_judge_trial(herd_findings *f, const herd_msg *m, herd_timed_pc *pc);
/* Names each PC that is much slower than the fastest. */
void herd_judge_speeds(herd_findings *f, herd_timed_pcs pcs);

#endif
