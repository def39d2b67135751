/* All the files that a run reads, in groups that are each identified as one.
 *
 * Call herd_list_inputs, and then herd_identify_input on those that are to be compared or stored.
 */
#ifndef HERD_STEPS_TRAIN_INPUTS_H
#define HERD_STEPS_TRAIN_INPUTS_H

#include "io/fingerprint.h"
#include "steps/config/options.h"

/* Stages are numbered as in Kaldi's drivers: preparation below 0, then the iterations, then the
 * combination and the priors. */
enum {
    HERD_STAGE_PHONE_LM = -6,
    HERD_STAGE_DENOMINATOR = -5,
    HERD_STAGE_PDF_COUNTS = -2,
    HERD_STAGE_FIRST_MODEL = -1,
    HERD_FINISHED = INT32_MAX,
};

/* The stage that makes examples. The LDA transform follows it. */
static inline int herd_egs_stage(const herd_train_options *opt) {
    return opt->driver & (HERD_DNN | HERD_RNN) ? -4 : -3;
}

typedef enum {
    HERD_INPUT_FILE,         /* An rxfilename. One file is read whatever its size. */
    HERD_INPUT_CONFIG,       /* A config, without its comments. */
    HERD_INPUT_CONFIG_FILES, /* The matrices and vectors that a config names. */
    HERD_INPUT_SCP_ARCHIVES, /* The files that an scp file names. */
    HERD_INPUT_ARCHIVES,     /* The files of a folder that match .pattern. */
    HERD_INPUT_LISTS,        /* The same, which are scp files, and the files that they name. */
    HERD_INPUT_EGS,          /* The archives of examples, or for multitask ones their lists too. */
} herd_input_type;

typedef struct {
    const char *key;  /* Its name in herd.run. */
    const char *what; /* For messages: "the features". */
    herd_input_type type;
    const char *path, *pattern;
    bool optional; /* Its absence from a folder that exists is a state like any other. */
    int read_in;   /* The first stage that reads it, or HERD_FINISHED if training itself does. */
    int made_in;   /* The stage of this run that writes it, or 0 if none does. */
    herd_fingerprint print; /* HERD_NO_FILES until it is identified. */
} herd_input;

typedef HERD_LIST(herd_input) herd_inputs;

herd_inputs herd_list_inputs(herd_ctx *cx, const herd_train_options *opt);
/* The input's fingerprint now. Large archives are read only if `earlier` has their bytes' hash. */
herd_fingerprint herd_identify_input(herd_ctx *parent, const herd_train_options *opt,
                                     const herd_input *input, herd_fingerprint earlier);
/* For messages: "the features (the archives that data/train/feats.scp names)". */
const char *herd_describe_input(herd_ctx *cx, const herd_input *input);

#endif
