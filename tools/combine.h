/* What the programs that combine models share whatever their objective.
 *
 * Call order: herd_combining_options, herd_parse_args, then herd_combining_run. */
#ifndef HERD_TOOLS_COMBINE_H
#define HERD_TOOLS_COMBINE_H

#include "tools/training.h"
#include "train/combine.h"

typedef struct {
    herd_device_options device_options;
    herd_combination combination;
    bool binary;
    const char *combined;
} herd_combining;

/* Sets the defaults, and returns the options and the last three arguments: the models, the examples
 * and the result. */
herd_opt herd_combining_options(herd_ctx *cx, herd_combining *combining);
void herd_combining_run(herd_ctx *cx, herd_combining *combining, herd_objective_maker maker);

#endif
