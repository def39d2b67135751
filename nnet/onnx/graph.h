/* Builds an ONNX graph and writes it as a model file. A tensor is known by its name.
 *
 * Call order: herd_onnx_new; inputs, constants, operators and outputs, each after the tensors that
 * it reads; herd_onnx_save. Asking twice for one operator on the same tensors gives the same
 * tensor, so callers need no caches of their own. */
#ifndef HERD_ONNX_GRAPH_H
#define HERD_ONNX_GRAPH_H

#include "base/mat.h"

enum { HERD_ONNX_OPSET = 13 };

/* ONNX's numbers for the types of elements. */
typedef enum {
    HERD_ONNX_FLOAT = 1,
    HERD_ONNX_INT64 = 7,
    HERD_ONNX_BOOL = 9,
    HERD_ONNX_DOUBLE = 11
} herd_onnx_type;

typedef struct herd_onnx herd_onnx;

herd_onnx *herd_onnx_new(herd_ctx *cx);
herd_ctx *herd_onnx_ctx(const herd_onnx *g);
/* Starts the names of later tensors with this, so that viewers and profilers show their layer. */
void herd_onnx_set_scope(herd_onnx *g, const char *scope);

/* `shape` is like "batch,frames,40", or NULL in the body of a Scan. Returns the name. */
const char *herd_onnx_input(herd_onnx *g, const char *name, herd_onnx_type type, const char *shape);
void herd_onnx_output(herd_onnx *g, const char *name, herd_onnx_type type, const char *shape,
                      const char *value);
void herd_onnx_put_last_output_first(herd_onnx *g);
void herd_onnx_metadata(herd_onnx *g, const char *key, const char *value);

/* Constants. The first two are scalars. */
const char *herd_onnx_int(herd_onnx *g, int64_t value);
const char *herd_onnx_float(herd_onnx *g, float value);
const char *herd_onnx_ints(herd_onnx *g, const int *values, int count);
#define HERD_ONNX_INTS(g, ...) \
    herd_onnx_ints(g, (const int[]){__VA_ARGS__}, HERD_LEN(((const int[]){__VA_ARGS__})))
const char *herd_onnx_vector(herd_onnx *g, herd_vec v);
/* The transpose of m, which is what MatMul needs of Kaldi's weights. */
const char *herd_onnx_transposed(herd_onnx *g, herd_mat m);
const char *herd_onnx_tensor(herd_onnx *g, const float *values, const int *dims, int rank);

/* `op` is an operator's name and its integer attributes, as in "Gather axis=1" or
 * "Transpose perm=[0,2,1]". */
const char *herd_onnx_op(herd_onnx *g, const char *op, const char *const *inputs, int count);
#define HERD_ONNX(g, op, ...) \
    herd_onnx_op(g, op, (const char *const[]){__VA_ARGS__}, \
                 HERD_LEN(((const char *const[]){__VA_ARGS__})))
const char *herd_onnx_cast(herd_onnx *g, const char *x, herd_onnx_type type);

/* A graph for the body of a Scan. Its constants belong to `outer`. */
herd_onnx *herd_onnx_body_new(herd_onnx *outer);
/* A name that no tensor has, for an input or output of a body. */
const char *herd_onnx_new_name(herd_onnx *g, const char *stem);
/* Adds an operator that has a body, and returns a tensor for each of the body's outputs. */
herd_strings herd_onnx_op_with_body(herd_onnx *g, const char *op, herd_onnx *body,
                                    herd_strings inputs);

/* The file appears whole, or not at all. */
void herd_onnx_save(herd_onnx *g, const char *wxfilename);

#endif
