/* Checks that the runners in a recipe's cmd.sh will start, and will use the PCs. */
#ifndef HERD_STEPS_DOCTOR_CMD_SH_H
#define HERD_STEPS_DOCTOR_CMD_SH_H

#include "cmd/cluster_status.h"
#include "steps/doctor/findings.h"

/* Prints a finding for each runner variable of ./cmd.sh, or nothing if there is no such file.
 * Without `gpus`, requests for cards are not checked. */
void herd_check_cmd_sh(herd_findings *f, const herd_cluster_status *cluster, bool gpus);

#endif
