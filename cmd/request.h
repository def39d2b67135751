/* The command line of Kaldi's $cmd: `[options] [NAME=first:last] [options] LOG command...`. */
#ifndef HERD_CMD_REQUEST_H
#define HERD_CMD_REQUEST_H

#include "base/ctx.h"

enum { HERD_MAX_JOBS = 100000, HERD_MAX_COMMAND = 4 << 20 };

typedef enum { HERD_PICK_ALL, HERD_PICK_FAILED, HERD_PICK_INCOMPLETE } herd_pick;

typedef struct {
    const char *name; /* Of the range; "" without one. */
    int first, last;
    const char *log;
    const char *command; /* Shell text, quoted as run.pl quotes it. */

    int gpus, threads; /* For each job, like the memory. */
    double memory;     /* Bytes. */
    int max_running;   /* 0 for no limit. */
    herd_pick pick;
    bool rerun;           /* Run a job again if its PC is lost. */
    const char *pc;       /* The only PC to use, or "". */
    const char *machines; /* The file, or NULL. */
} herd_cmd_request;

/* `words` ends with NULL and does not start with the program's name. */
herd_cmd_request herd_cmd_request_parse(herd_ctx *cx, char **words);

/* `text` with each occurrence of a range's name replaced by the job's number. */
const char *herd_for_job(herd_ctx *cx, const char *text, const char *name, int job);
const char *herd_replace_name(herd_ctx *cx, const char *text, const char *name, const char *with);

extern const char herd_cmd_request_usage[];

#endif
