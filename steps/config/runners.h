/* A recipe's runners: the variables of its cmd.sh, and the --cmd that a script makes from one. */
#ifndef HERD_STEPS_CONFIG_RUNNERS_H
#define HERD_STEPS_CONFIG_RUNNERS_H

#include "cmd/request.h"

typedef struct {
    const char *name, *value;
    herd_strings words; /* The value, split as `$train_cmd` is. */
    /* The word that names Herd's or one of Kaldi's runners, which is the first unless a wrapper
     * such as retry.pl is; or -1. */
    int runner;
    int options;  /* The word at which the runner's options begin. */
    bool is_herd; /* The runner is Herd's. */
} herd_runner_variable;

typedef HERD_LIST(herd_runner_variable) herd_runner_variables;

/* Sources ./cmd.sh in bash, and returns each variable named `cmd` or `*_cmd` that holds a runner or
 * that Kaldi's scripts expect to. Fails if bash cannot read the file to its end. */
herd_runner_variables herd_read_cmd_sh(herd_ctx *cx);

/* What the variable's options ask of Herd's runner. Fails if the runner would refuse them. */
herd_cmd_request herd_runner_variable_request(herd_ctx *cx, const herd_runner_variable *v);

/* Whether recipes give this variable to the training drivers. */
bool herd_runner_variable_trains(const char *name);

/* Warns if there is a machines file, and jobs that `cmd` starts will not use it. */
void herd_warn_if_machines_unused(herd_ctx *cx, const char *cmd);

#endif
