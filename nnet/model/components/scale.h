/* The struct of the types that multiply each column by a number. */
#ifndef HERD_MODEL_COMPONENTS_SCALE_H
#define HERD_MODEL_COMPONENTS_SCALE_H

#include "model/components/common.h"

typedef struct {
    herd_updatable base; /* FixedScale uses only its herd_component. */
    herd_vec scales;
    herd_natural_gradient_config natural;
} herd_per_element_scale;

#endif
