/* Loss scaling for FP16 (herd_loss_scale in ops/view.h), and what keeps an overflow from the model.
 *
 * The device chooses each step's scale from the peak of the step before. A step that overflows has
 * an update that is not finite, which max_change drops; the ops here restore its statistics too.
 *
 * In a program, set p->loss_scale, call herd_save_stats before any other op, herd_mark_derivative
 * for the derivatives that the planner makes, and herd_emit_overflow_check after the update. */
#ifndef HERD_PROGRAM_LOSS_SCALE_H
#define HERD_PROGRAM_LOSS_SCALE_H

#include "program/program.h"

/* Sets a state on the device as at the start of a job. */
void herd_loss_scale_reset(herd_dev *dev, herd_loss_scale *state);
/* After an overflow: lowers the scale, and leaves more room above the peak from now on. */
void herd_loss_scale_back_off(herd_dev *dev, herd_loss_scale *state);

/* The view's buffer holds a derivative, and so does any buffer that is computed from it. */
void herd_mark_derivative(herd_program *p, herd_view view);
/* Gives p->loss_scale to every FP16 view of a derivative. herd_program_finish calls this. */
void herd_scale_derivatives(herd_program *p);

/* Copies the statistics, which may be absent, to scratch. */
herd_view herd_save_stats(herd_program *p, herd_view stats);
/* `norm` is the float that is not finite after an overflow. */
void herd_emit_overflow_check(herd_program *p, herd_view norm, herd_view stats, herd_view saved);

#endif
