/* What Kaldi's extended file names mean. */
#ifndef HERD_IO_SPECIFIER_H
#define HERD_IO_SPECIFIER_H

#include "base/ctx.h"

typedef struct {
    enum { HERD_NAME_INVALID, HERD_NAME_STANDARD, HERD_NAME_COMMAND, HERD_NAME_FILE } kind;
    const char *text; /* The path or the command, not terminated; or why the name is invalid. */
    int length;
    int64_t offset; /* -1 if none is given. */
} herd_name;

/* The result points into `name`. */
herd_name herd_parse_name(const char *name, bool writing);

/* A parsed rspecifier or wspecifier. */
typedef struct {
    bool ark, scp, text, flush, permissive, sorted, called_sorted;
    const char *target; /* What follows the colon. */
} herd_specifier;

/* False if `text` is not a specifier; that is no failure. */
bool herd_parse_specifier(const char *text, herd_specifier *specifier);

#endif
