/* Choosing where to compute, and starting up: the options that all computing programs share. */
#ifndef HERD_TRAIN_DEVICE_OPTIONS_H
#define HERD_TRAIN_DEVICE_OPTIONS_H

#include "base/options.h"
#include "model/nnet.h"
#include "ops/device.h"

typedef struct {
    const char *use_gpu;   /* yes, no, optional or wait. */
    const char *precision; /* fp32, tf32, bf16, or "" for TF32 where the card has it. */
} herd_device_options;

/* The rows --use-gpu and --precision, and Kaldi's flags for its compiler and its CUDA allocator,
 * which have no effect on results. */
herd_opt herd_device_flags(herd_ctx *cx, herd_device_options *device_options);

/* Fails if either word is not one of its choices. */
void herd_device_options_check(herd_ctx *cx, herd_device_options device_options);
/* Whether herd_device_open would look for a GPU, and there is reason to expect one. It does not
 * start CUDA. */
bool herd_device_wants_gpu(herd_ctx *cx, herd_device_options device_options);
/* NULL on failure. A build without CUDA uses the CPU whatever use_gpu says, as Kaldi's does. */
herd_dev *herd_device_open(herd_ctx *cx, herd_device_options device_options);

/* herd_device_open, while another thread reads a model into *net. */
herd_dev *herd_device_open_with_model(herd_ctx *cx, herd_device_options device_options,
                                      const char *model, herd_nnet **net);

#endif
