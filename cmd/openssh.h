/* OpenSSH's own view of a PC, and logging in with its `ssh` where libssh cannot check the host key
 * as the user's configuration asks.
 *
 * Call herd_openssh_look_up first. If it sets `needed`, call herd_openssh_start, and
 * herd_openssh_explain if the output ends before the agent has answered. */
#ifndef HERD_CMD_OPENSSH_H
#define HERD_CMD_OPENSSH_H

#include <sys/types.h>

#include "cmd/machines.h"

enum { HERD_CONNECT_SECONDS = 8 }; /* Unless ~/.ssh/config has a ConnectTimeout. */

typedef struct {
    herd_ctx *cx;
    const herd_host_spec *spec;
    const char *arguments; /* Shell text that names the configuration and the PC. */
    herd_strings settings; /* The lines of `ssh -G`; none if there is no ssh. */
    bool accepts_new;      /* StrictHostKeyChecking is no or accept-new. */
    bool needed;

    pid_t pid;
    int data, errors; /* A socket to the command's input and output, and its error stream. */
} herd_openssh;

herd_openssh herd_openssh_look_up(herd_ctx *cx, const herd_host_spec *spec);
void herd_openssh_start(herd_openssh *ssh, const char *command);
/* If the login itself failed, fails cx with the cause and the remedy, and returns whether it was a
 * refusal. `errors` is what ssh printed. */
bool herd_openssh_explain(herd_openssh *ssh, const char *errors);

/* What the user would type to run one of OpenSSH's programs on the PC, in backquotes. */
const char *herd_manual_command(herd_ctx *cx, const herd_host_spec *spec, const char *program);

#endif
