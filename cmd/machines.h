/* The machines file: a PC on each line, as `[user@]host[:port] [name=value]...`. */
#ifndef HERD_CMD_MACHINES_H
#define HERD_CMD_MACHINES_H

#include "base/ctx.h"

#define HERD_MACHINES_FILE ".queue/machines"

enum { HERD_MAX_MACHINES = 1024, HERD_MAX_CARDS = 64, HERD_MAX_CORES = 4096 };

typedef struct {
    const char *address; /* As written. */
    const char *user;    /* NULL, like a port of 0, leaves the choice to ~/.ssh/config. */
    const char *host;
    int port;
    int line;

    bool gpus_declared; /* Otherwise they are discovered, like cores and memory of 0. */
    herd_strings gpus;
    int cores;
    double memory;    /* Bytes. */
    bool use_busy;    /* Run jobs on cards that other programs are using. */
    double silence;   /* Seconds without a heartbeat after which the PC counts as lost. */
    const char *herd; /* The program's path there, or NULL for the same path as here. */
} herd_host_spec;

typedef HERD_LIST(herd_host_spec) herd_host_specs;

/* A failure starts with "line N: ". A PC listed twice counts once. */
herd_host_specs herd_machines_parse(herd_ctx *cx, const char *text);

/* `path` unless that is NULL; else $HERD_MACHINES; else .queue/machines if it exists; else NULL. */
const char *herd_machines_path(const char *path);
/* The checked text of the file that herd_machines_path gives, or a list of this PC alone. */
const char *herd_machines_load(herd_ctx *cx, const char *path);

/* Whether the line means this PC and this user, so that no login is needed. */
bool herd_host_is_local(const herd_host_spec *spec);

/* Bytes, as in 500M or 1.5G. */
bool herd_parse_memory(const char *text, double *bytes);
const char *herd_show_memory(herd_ctx *cx, double bytes);

#endif
