/* Online natural gradient (Povey, Zhang and Khudanpur, 2014): shrinks a minibatch's rows along the
 * directions in which recent rows have been largest. It lives wholly on the device.
 *
 * Make one for each matrix of rows, and call herd_precondition while writing each program. Then
 * call herd_preconditioner_advance before each step, and herd_preconditioners_reset between jobs.
 */
#ifndef HERD_PROGRAM_NATURAL_GRADIENT_H
#define HERD_PROGRAM_NATURAL_GRADIENT_H

#include "program/program.h"
#include "program/state_image.h"

typedef struct {
    int rank, period;
    float alpha;
    float history; /* In rows, unless eta is given. */
    float eta;     /* The weight of each minibatch, or 0. */
} herd_precondition_settings;

typedef struct herd_preconditioner herd_preconditioner;

/* For rows of `dim` columns. NULL, which passes rows through unchanged, if dim is 1. */
herd_preconditioner *herd_preconditioner_new(herd_ctx *cx, herd_dev *dev, int dim,
                                             herd_precondition_settings settings);
/* They forget everything, as at the start of a job. That includes the NaNs which an overflow may
 * have left anywhere in their memory, padding too. All are on one device. */
void herd_preconditioners_reset(herd_preconditioner *const *all, int count);
/* Saves or restores all that it keeps between steps. */
void herd_preconditioner_image(herd_preconditioner *pre, herd_state_image *image);

/* Emits one call, at most once in a program. x is aligned, and *factor is one float. Returns the
 * shrunk rows, and replaces *factor by one that also restores x's norm. */
herd_view herd_precondition(herd_program *p, herd_preconditioner *pre, herd_view x,
                            herd_view *factor);
/* Likewise for a mix of activations, which is copied only if it must be. */
herd_view herd_precondition_mix(herd_program *p, herd_preconditioner *pre, herd_mix x,
                                herd_view *factor);

/* Sets the conditions of its ops. Call it before each step that has them. A frozen call uses the
 * estimate but does not add to it. */
void herd_preconditioner_advance(herd_preconditioner *pre, bool frozen);

#endif
