/* The includes and checks that the files of all component types share. */
#ifndef HERD_MODEL_COMPONENTS_COMMON_H
#define HERD_MODEL_COMPONENTS_COMMON_H

#include <math.h>

#include "model/component_info.h"
#include "model/config_line.h"
#include "model/device/hooks.h"
#include "model/fields.h"
#include "model/host_math.h"

/* Fails unless the settings are ones that a preconditioner can work with. */
static inline void herd_natural_gradient_check(herd_ctx *cx,
                                               const herd_natural_gradient_config *n) {
    if (n->rank < 1 || n->update_period < 1 || !(n->alpha >= 0))
        herd_fail(cx,
                  "natural gradient needs a positive rank (it is %d) and update-period (%d), "
                  "and an alpha of at least 0 (%g)",
                  n->rank, n->update_period, n->alpha);
    if (!(n->history > 0 && n->history < 1e6))
        herd_fail(cx, "num-samples-history is %g, but must lie between 0 and 1e6", n->history);
}

/* Fails unless an array that a file or config supplied has the length that the rest implies. */
static inline void herd_expect_length(herd_ctx *cx, const char *what, int found, int expected) {
    if (found != expected)
        herd_fail(cx, "%s is %d, but should be %d", what, found, expected);
}

#endif
