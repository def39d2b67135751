/* Turns a network into an ONNX model. docs/export.md describes the model's inputs and outputs. */
#ifndef HERD_ONNX_EXPORT_H
#define HERD_ONNX_EXPORT_H

#include "model/nnet.h"
#include "onnx/graph.h"

typedef struct {
    const char *output; /* The name of any node but an input. */
    int subsampling;
    herd_vec priors; /* Their logarithms are subtracted from the output, if there are any. */
    bool streaming;
    bool xvector; /* One output frame, at time 0, from features whose edges are not repeated. */
} herd_export_options;

/* Builds the graph, for herd_onnx_save. It prepares the network for testing, which changes it. */
herd_onnx *herd_export_onnx(herd_ctx *cx, herd_nnet *net, const herd_export_options *options);

#endif
