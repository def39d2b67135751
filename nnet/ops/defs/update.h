/* From the pending update to new parameters. */
#ifndef HERD_OPS_DEFS_UPDATE_H
#define HERD_OPS_DEFS_UPDATE_H

#include "ops/defs/linear.h"
#include "ops/scalar.h"
#include "ops/step_control.h"

/* The columns of the table of settings, which has a row for each component. */
enum { HERD_SET_RATE, HERD_SET_L2, HERD_SET_MAX_CHANGE, HERD_SET_DECAYS, HERD_SETTINGS };

/* Adds the l2 term to one component's delta, if given its params, and sums its squares. */
typedef struct {
    herd_view squares, delta, params, settings, control;
} herd_l2_and_norm_op;

HERD_INLINE float herd_l2_factor(const herd_l2_and_norm_op *op) {
    const float *settings = herd_floats(op->settings, 0);
    return -2 * ((const herd_control *)op->control.v)->l2 * settings[HERD_SET_RATE] *
           settings[HERD_SET_L2];
}

/* Applies both max-changes. `squares` has a column for each component. factors[c] is what c's delta
 * is multiplied by on its way into the model, and the last factor is what it is kept by. `report`
 * is for the host: each component's own limiting factor, the joint one, and the joint norm. */
typedef struct {
    herd_view factors, report, squares, settings, control;
} herd_max_change_op;

HERD_INLINE float herd_own_limit(const herd_max_change_op *op, int c) {
    const herd_control *control = (const herd_control *)op->control.v;
    float most = herd_floats(op->settings, c)[HERD_SET_MAX_CHANGE] * control->limit_scale;
    float change = sqrtf(herd_floats(op->squares, 0)[c]) * fabsf(control->step);
    return most != 0 && change > most && isfinite(change) ? most / change : 1;
}

/* Applies the global max-change to `squares`, the squared norm after the components' own limits.
 * Returns what their factors are multiplied by, which is 0 if the step is not finite. */
HERD_INLINE float herd_joint_limit(const herd_max_change_op *op, float squares) {
    const herd_control *control = (const herd_control *)op->control.v;
    int count = op->squares.cols;
    float most = control->max_change * control->limit_scale;
    float change = sqrtf(squares) * fabsf(control->step);
    float joint = !isfinite(change) ? 0 : most != 0 && change > most ? most / change : 1;
    herd_floats(op->report, 0)[count] = joint;
    herd_floats(op->report, 0)[count + 1] = change;
    herd_floats(op->factors, 0)[count] = isfinite(change) ? control->momentum : 0;
    return joint * control->step;
}

/* params += factor * delta, where row r belongs to component owners[r]. With `keep`, delta is then
 * scaled for the next step. `shadow` is an optional copy of params in another type. */
typedef struct {
    herd_view params, shadow, delta, owners, factors;
    bool keep;
} herd_apply_op;

/* The same for statistics, whose delta is always scaled. Those marked in the settings then decay.
 */
typedef struct {
    herd_view stats, delta, owners, factors, settings, control;
} herd_apply_stats_op;

HERD_INLINE void herd_apply_stat(const herd_apply_stats_op *op, int r, int c) {
    int owner = ((const int *)op->owners.v)[r];
    const float *factors = herd_floats(op->factors, 0);
    double *stat = herd_doubles(op->stats, r) + c, *delta = herd_doubles(op->delta, r) + c;
    if (factors[owner] != 0)
        *stat += factors[owner] * *delta;
    if (herd_floats(op->settings, owner)[HERD_SET_DECAYS] != 0)
        *stat *= ((const herd_control *)op->control.v)->decay;
    float keep = factors[op->factors.cols - 1];
    *delta = keep != 0 ? keep * *delta : 0;
}

/* One step towards orthonormal rows (Povey et al., 2018), taken if herd_constraint_due. Given
 * the products P of a matrix's rows, sets gram = -4 (speed / s^2) (P - s^2 I), whose product with
 * the matrix is the step. s is `scale`; a negative one floats to wherever the step is orthogonal to
 * the matrix. */
typedef struct {
    herd_view gram;
    herd_rng_key rng_key;
    float scale, chance;
} herd_orthonormal_op;

/* gram = factor * (P - square * I). */
typedef struct {
    float factor, square;
} herd_orthonormal_step;

/* Finds the step from the traces of P and of P squared. */
HERD_INLINE herd_orthonormal_step herd_orthonormal_plan(const herd_orthonormal_op *op, float trace,
                                                        float squares) {
    herd_orthonormal_step step = {0, op->scale * op->scale};
    bool floats = op->scale < 0;
    if (floats && trace < 1e-15F)
        return step;
    float speed = 0.125F;
    if (floats) { /* Unequal singular values could diverge at full speed. */
        step.square = squares / trace;
        float unevenness = step.square * (float)op->gram.rows / trace;
        speed *= unevenness > 1.1F ? 0.25F : unevenness > 1.02F ? 0.5F : 1;
    }
    step.factor = -4 * speed / step.square;
    return step;
}

#endif
