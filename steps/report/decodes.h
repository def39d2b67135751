/* The best error rate in each of an experiment's decoding folders. */
#ifndef HERD_STEPS_REPORT_DECODES_H
#define HERD_STEPS_REPORT_DECODES_H

#include "base/ctx.h"

typedef struct {
    const char *folder;
    const char *measure; /* WER, CER or the name of one of sclite's summaries; NULL if unscored. */
    const char *file;    /* The best one, within the folder. Its name gives the LM weight. */
    double percent;
    double seconds; /* Of decoding. */
} herd_decode;

typedef HERD_LIST(herd_decode) herd_decodes;

/* Reads DIR/decode* and DIR_online/decode*. A folder has an entry for each of its measures. */
herd_decodes herd_decodes_read(herd_ctx *cx, const char *dir);

#endif
