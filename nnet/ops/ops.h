/* An op is one row of ops.def with its arguments. The CPU and CUDA run the same lists. */
#ifndef HERD_OPS_OPS_H
#define HERD_OPS_OPS_H

#include "ops/defs/activation.h"
#include "ops/defs/attention.h"
#include "ops/defs/chain.h"
#include "ops/defs/clip.h"
#include "ops/defs/columns.h"
#include "ops/defs/gru.h"
#include "ops/defs/linear.h"
#include "ops/defs/loss_scale.h"
#include "ops/defs/lstm_layer.h"
#include "ops/defs/mask.h"
#include "ops/defs/natural.h"
#include "ops/defs/normalize.h"
#include "ops/defs/objective.h"
#include "ops/defs/pooling.h"
#include "ops/defs/recurrent.h"
#include "ops/defs/self_repair.h"
#include "ops/defs/spliced.h"
#include "ops/defs/update.h"

typedef enum {
#define OP(name, operands) HERD_OP_##name,
#include "ops/ops.def"
#undef OP
    HERD_OP_COUNT
} herd_op_id;

typedef struct {
    herd_op_id id;
    void *args;
    const bool *when;  /* Run only while this is true; NULL for always. */
    const char *owner; /* The component or stage that it serves, for profiles. */
    /* Unless 0, fusion may move the op before all others (negative) or after them (positive), in
     * the order of these numbers. That brings like ops together, for a GPU to launch as one. */
    int stage;
} herd_op;

typedef struct {
    const char *name;
    size_t size; /* Of its arguments. */
} herd_op_info;

extern const herd_op_info herd_op_table[HERD_OP_COUNT];

/* Calls visit for each operand that is present, the terms and maps of mixes included, and last for
 * any loss scale that they have. It may change the view. */
typedef void herd_visitor(void *arg, herd_view *view, bool writes);
void herd_op_visit(const herd_op *op, herd_visitor *visit, void *arg);

#endif
