/* Logging in to a PC and running one command there, with libssh. The library is loaded on first
 * use, because that takes longer than a whole run of most of Herd's programs. After herd_ssh_run,
 * poll herd_ssh_fd and call herd_ssh_read and herd_ssh_write. Freeing cx logs out. */
#ifndef HERD_CMD_SSH_H
#define HERD_CMD_SSH_H

#include "cmd/machines.h"

typedef struct herd_ssh herd_ssh;

/* Uses ~/.ssh/config, the agent, keys and known hosts, and never asks anything. A failure says what
 * to do about it, and sets *refused if trying again will not help until someone has done so. With
 * `accepts_new`, an unknown host key is added to the known hosts. */
herd_ssh *herd_ssh_run(herd_ctx *cx, const herd_host_spec *spec, const char *command,
                       bool accepts_new, bool *refused);

/* Becomes readable when there may be more to read. */
int herd_ssh_fd(herd_ssh *ssh);
/* From the command's output or its error stream: a count, 0 for nothing yet, or -1 at the end. */
int herd_ssh_read(herd_ssh *ssh, bool errors, char *bytes, int size);
/* To the command's input. Blocks until all is sent. */
bool herd_ssh_write(herd_ssh *ssh, const char *bytes, int size);

#endif
