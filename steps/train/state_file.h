/* The file DIR/herd.run. docs/resuming.md gives its formats. */
#ifndef HERD_STEPS_TRAIN_STATE_FILE_H
#define HERD_STEPS_TRAIN_STATE_FILE_H

#include "steps/train/inputs.h"

/* What --fit-jobs chose. At most one member is not 0. */
typedef struct {
    int workers;
    int last_jobs; /* Of a run that Herd 0.1.0 began, whose rule was to replace that number. */
} herd_fit;

typedef struct {
    int format; /* 0 if there is no file. */
    int stage;  /* The --stage that the run began with. */
    int next;   /* As in herd_state, and so are the next two. */
    herd_fit fit;
    bool superseded;
    herd_strings settings; /* Each is name=value. */
    herd_inputs inputs;    /* Only .key and .print are stored. */
} herd_state_file;

/* Reads any format up to the present one. */
herd_state_file herd_state_file_read(herd_ctx *cx, const char *path);
/* Writes the present format, whole or not at all. */
void herd_state_file_write(herd_ctx *parent, const char *path, const herd_state_file *file);

/* The value that the file has for a name=value, or NULL. */
const char *herd_state_file_setting(const herd_state_file *file, const char *setting);
/* The fingerprint that it has for an input, or NULL. */
const herd_fingerprint *herd_state_file_input(const herd_state_file *file, const char *key);

#endif
