/* The struct of the types that multiply by a matrix, which edits also work on. */
#ifndef HERD_MODEL_COMPONENTS_AFFINE_H
#define HERD_MODEL_COMPONENTS_AFFINE_H

#include "model/components/common.h"

typedef struct {
    herd_updatable base; /* FixedAffine uses only its herd_component. */
    herd_mat linear;     /* Outputs by inputs. */
    herd_vec bias;       /* Empty in Linear, and in a Tdnn without one. */
    float orthonormal;   /* The constraint's scale: 0 for none, negative for a floating one. */
    herd_natural_gradient_config in, out;
    herd_ints offsets; /* Tdnn: the frames that the column blocks of `linear` apply to. */
} herd_affine;

extern const herd_math herd_affine_math, herd_spliced_affine_math;

/* NULL unless c is an Affine or a NaturalGradientAffine. */
herd_affine *herd_as_affine(const herd_component *c);
/* A validated component of one of the types in affine.c, which keeps the arrays given. */
herd_affine *herd_affine_new(herd_ctx *cx, const herd_component_type *type, const char *name,
                             herd_mat linear, herd_vec bias);

/* Loads the weights from the file that the line's `matrix` names. Its last column is the bias, if
 * there is one. */
void herd_affine_load(herd_affine *a, herd_line *line);
/* Draws `linear`, and the bias if there is to be one, as a config's line asks. */
void herd_affine_draw(herd_affine *a, herd_line *line, herd_rng *rng, int blocks, bool bias);
/* Gives negative ranks their defaults and `out` the period and history of `in`, and checks both. */
void herd_affine_validate_natural_gradient(herd_ctx *cx, herd_affine *a);

/* On the device `linear` is transposed, and the bias, if there is one, is a last row. */
herd_weights herd_affine_bind(herd_binder *b, const herd_affine *a);

static inline herd_view herd_linear_part(herd_view with_bias) {
    return herd_rows(with_bias, 0, with_bias.rows - 1);
}

static inline herd_view herd_bias_part(herd_view with_bias) {
    return herd_rows(with_bias, with_bias.rows - 1, 1);
}

#endif
