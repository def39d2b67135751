/* Choosing where to compute, and starting up: the options that all computing programs share. */
#ifndef HERD_TRAIN_DEVICE_OPTIONS_H
#define HERD_TRAIN_DEVICE_OPTIONS_H

#include "base/options.h"
#include "model/nnet.h"
#include "ops/device.h"

#define HERD_PRECISION_HELP \
    "the precision of a GPU's matrix products: fp32, tf32, fp16 or bf16; by default training is " \
    "in fp16 if the card has it"
#define HERD_MAX_MEMORY_HELP "the MB of a device's memory to plan for; 0 for all that is free"

typedef struct {
    const char *use_gpu;   /* yes, no, optional or wait. */
    const char *precision; /* fp32, tf32, bf16, fp16, or "" for the card's default. */
    float max_memory;      /* In MB; 0 for all that is free. */
} herd_device_options;

/* The rows --use-gpu, --precision and --max-memory, and Kaldi's flags for its compiler and its CUDA
 * allocator, which have no effect on results. */
herd_opt herd_device_flags(herd_ctx *cx, herd_device_options *device_options);

/* Fails if an option has a value that it cannot take. */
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
