/* What the planner needs from the components of a projected LSTM layer to make it one op. */
#ifndef HERD_MODEL_COMPONENTS_LSTM_LAYER_H
#define HERD_MODEL_COMPONENTS_LSTM_LAYER_H

#include "model/device/hooks.h"

extern const herd_math herd_lstm_math, herd_truncation_math;

/* The weights of a type with herd_affine_math, with any bias as a last row. */
herd_view herd_affine_weights(const herd_device_component *affine);
/* That bias in FP32, or an absent view. */
herd_view herd_affine_bias(const herd_device_component *affine);

/* The cell's op for these frames. With a memo, its `learn` hook takes that for the gradient that
 * this op has already found. */
herd_lstm_learn_op herd_lstm_learning(herd_program *p, const herd_pass *io);
herd_view herd_lstm_peepholes(const herd_device_component *cell);

/* The op that the truncation's `backward` hook would append. */
herd_truncate_op herd_truncation_of(herd_program *p, const herd_pass *io);

#endif
