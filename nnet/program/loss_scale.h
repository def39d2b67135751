/* Loss scaling for FP16 (herd_loss_scale in ops/view.h), and what keeps an overflow from the model.
 *
 * The device chooses each step's scale from the peak of the step before. A step that overflows has
 * an update that is not finite, which max_change drops. The ops here restore what else it changed,
 * and make the steps after it overflow too, until herd_loss_scale_back_off.
 *
 * In a program, set p->loss_scale, call herd_save_for_overflow before any other op,
 * herd_mark_derivative for the derivatives that the planner makes, and herd_emit_overflow_check
 * after the update. */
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

typedef HERD_LIST(herd_copy_stats_op) herd_saved_buffers;

/* Copies one of a device net's flat buffers, which may be absent, to scratch. */
void herd_save_for_overflow(herd_program *p, herd_saved_buffers *saved, herd_view flat);
/* `norm` is the float that is not finite after an overflow. */
void herd_emit_overflow_check(herd_program *p, herd_view norm, herd_saved_buffers saved);

#endif
