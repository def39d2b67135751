/* The patterns of program/fuse.h that make or extend a spliced product (ops/defs/spliced.h). Each
 * looks at the op at one position. */
#ifndef HERD_PROGRAM_FUSE_SPLICED_H
#define HERD_PROGRAM_FUSE_SPLICED_H

#include "program/dataflow.h"

/* Whether a Tdnn is quicker as this op than through cuBLAS, with copies and further passes. */
bool herd_spliced_gemm_pays(const herd_program *p, const herd_spliced_gemm_op *op);

/* A spliced product, then a ReLU. */
void herd_rectify_spliced(herd_dataflow *dataflow, int at);
/* A plain product, then a sum of blocks of its columns and of one other term: the derivative of a
 * Tdnn's input, and a bypass. */
void herd_splice_derivative(herd_dataflow *dataflow, int at);
/* A spliced product, then BatchNorm's moments or its slopes. */
void herd_moments_with_spliced(herd_dataflow *dataflow, int at);
void herd_slopes_with_spliced(herd_dataflow *dataflow, int at);

#endif
