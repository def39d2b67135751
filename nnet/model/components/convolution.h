/* The struct of TimeHeightConvolution. A frame is a column of heights with the filters of each
 * height side by side. Output height h reads, for each offset, the input frame that lies `time`
 * later at height h * subsampling + `height`. What lies outside the input counts as zeros. */
#ifndef HERD_MODEL_COMPONENTS_CONVOLUTION_H
#define HERD_MODEL_COMPONENTS_CONVOLUTION_H

#include "model/components/affine.h"

typedef struct {
    /* `linear` has a row for each output filter and a block of filters_in columns for each pair.
     * `offsets` holds the distinct times of the pairs, in rising order. */
    herd_affine affine;
    int filters_in, filters_out, height_in, height_out, subsampling;
    herd_ints pairs;     /* Time, height, time, height and so on, in rising order. */
    herd_ints heights;   /* The distinct heights of the pairs, in rising order. */
    herd_ints required;  /* The times without which there is no output, in rising order. */
    float minibatches;   /* The natural gradient's history, which is not counted in rows here. */
    float max_memory_mb; /* Kept for Kaldi. */
} herd_convolution;

extern const herd_math herd_convolution_math;

#endif
