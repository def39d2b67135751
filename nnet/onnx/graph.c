/* The only file that uses ONNX's schema. The Makefile generates onnx.pb-c.h from it. */
#include "onnx/graph.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "io/out.h"
#include "onnx.pb-c.h"

/* IR version 7 is the one that came with operator set 13. */
enum { IR_VERSION = 7, MOST_TENSORS = 1 << 20 };

typedef struct {
    const char *key, *name;
} known_tensor;

struct herd_onnx {
    herd_ctx *cx;
    herd_onnx *root;
    HERD_LIST(Onnx__NodeProto *) nodes;
    HERD_LIST(Onnx__ValueInfoProto *) inputs, outputs;
    void *known; /* A tsearch tree of known_tensor. */
    /* The rest is used in the root alone. */
    HERD_LIST(Onnx__TensorProto *) constants;
    HERD_LIST(Onnx__StringStringEntryProto *) metadata;
    const char *scope;
    int tensors;
};

static void *new_message(herd_ctx *cx, const ProtobufCMessageDescriptor *descriptor) {
    void *message = herd_alloc(cx, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

#define NEW_MESSAGE(g, name) new_message((g)->cx, &onnx__##name##__descriptor)

static void keep_entry(void *entry) {
    (void)entry; /* It belongs to the context. */
}

static void free_tree(void *g) {
    tdestroy(((herd_onnx *)g)->known, keep_entry);
}

herd_onnx *herd_onnx_new(herd_ctx *cx) {
    herd_onnx *g = HERD_NEW(cx, herd_onnx, 1);
    *g = (herd_onnx){.cx = cx, .root = g, .scope = ""};
    herd_defer(cx, free_tree, g);
    return g;
}

herd_onnx *herd_onnx_body_new(herd_onnx *outer) {
    herd_onnx *body = herd_onnx_new(outer->cx);
    body->root = outer->root;
    return body;
}

herd_ctx *herd_onnx_ctx(const herd_onnx *g) {
    return g->cx;
}

void herd_onnx_set_scope(herd_onnx *g, const char *scope) {
    g->root->scope = scope;
}

/* Kaldi's names have no slash, so these cannot clash with those of the inputs and outputs. */
const char *herd_onnx_new_name(herd_onnx *g, const char *stem) {
    if (++g->root->tensors == MOST_TENSORS)
        herd_fail(g->cx, "the graph would have more than %d tensors", MOST_TENSORS);
    return herd_format(g->cx, "%s/%s_%d", g->root->scope, stem, g->root->tensors);
}

static int by_key(const void *a, const void *b) {
    return strcmp(((const known_tensor *)a)->key, ((const known_tensor *)b)->key);
}

/* The place for the name of the tensor that `key` describes. It holds NULL the first time. */
static const char **remembered(herd_onnx *g, const char *key) {
    known_tensor *entry = HERD_NEW(g->cx, known_tensor, 1);
    entry->key = key;
    known_tensor **found = tsearch(entry, &g->known, by_key);
    return &(found ? *found : entry)->name;
}

static Onnx__TensorShapeProto *parse_shape(herd_onnx *g, const char *text) {
    Onnx__TensorShapeProto *shape = NEW_MESSAGE(g, tensor_shape_proto);
    herd_strings sizes = herd_split(g->cx, text, ",");
    shape->dim = herd_alloc(g->cx, sizes.n, sizeof(void *));
    HERD_EACH (size, sizes) {
        Onnx__TensorShapeProto__Dimension *dim = NEW_MESSAGE(g, tensor_shape_proto__dimension);
        int value;
        if (herd_parse_int(*size, &value)) {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
            dim->dim_value = value;
        } else {
            dim->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
            dim->dim_param = (char *)*size;
        }
        shape->dim[shape->n_dim++] = dim;
    }
    return shape;
}

static Onnx__ValueInfoProto *declare(herd_onnx *g, const char *name, herd_onnx_type type,
                                     const char *shape) {
    const char **taken = remembered(g, herd_format(g->cx, "name %s", name));
    if (*taken)
        herd_fail(g->cx, "two inputs or outputs would have the name '%s'", name);
    *taken = name;
    Onnx__TypeProto__Tensor *tensor = NEW_MESSAGE(g, type_proto__tensor);
    tensor->has_elem_type = true;
    tensor->elem_type = (int)type;
    tensor->shape = shape ? parse_shape(g, shape) : NULL;
    Onnx__ValueInfoProto *info = NEW_MESSAGE(g, value_info_proto);
    info->name = (char *)name;
    info->type = NEW_MESSAGE(g, type_proto);
    info->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
    info->type->tensor_type = tensor;
    return info;
}

const char *herd_onnx_input(herd_onnx *g, const char *name, herd_onnx_type type,
                            const char *shape) {
    *HERD_PUSH(g->cx, g->inputs) = declare(g, name, type, shape);
    return name;
}

void herd_onnx_metadata(herd_onnx *g, const char *key, const char *value) {
    Onnx__StringStringEntryProto *entry = NEW_MESSAGE(g, string_string_entry_proto);
    entry->key = (char *)key;
    entry->value = (char *)value;
    *HERD_PUSH(g->cx, g->root->metadata) = entry;
}

/* The constant keeps `bytes`, which ONNX wants in little-endian order, as Kaldi's files have them.
 */
static const char *add_constant(herd_onnx *g, herd_onnx_type type, void *bytes, const int *dims,
                                int rank) {
    Onnx__TensorProto *tensor = NEW_MESSAGE(g, tensor_proto);
    size_t size = type == HERD_ONNX_INT64 ? sizeof(int64_t) : sizeof(float);
    tensor->dims = HERD_NEW(g->cx, int64_t, rank);
    for (int i = 0; i < rank; i++)
        size *= tensor->dims[tensor->n_dims++] = dims[i];
    tensor->has_data_type = tensor->has_raw_data = true;
    tensor->data_type = (int)type;
    tensor->raw_data = (ProtobufCBinaryData){size, bytes};
    tensor->name = (char *)herd_onnx_new_name(g, "constant");
    *HERD_PUSH(g->cx, g->root->constants) = tensor;
    return tensor->name;
}

const char *herd_onnx_int(herd_onnx *g, int64_t value) {
    const char **name = remembered(g->root, herd_format(g->cx, "int %lld", (long long)value));
    if (!*name)
        *name = add_constant(g, HERD_ONNX_INT64, herd_memdup(g->cx, &value, sizeof value), NULL, 0);
    return *name;
}

const char *herd_onnx_float(herd_onnx *g, float value) {
    const char **name = remembered(g->root, herd_format(g->cx, "float %a", value));
    if (!*name)
        *name = herd_onnx_tensor(g, &value, NULL, 0);
    return *name;
}

const char *herd_onnx_ints(herd_onnx *g, const int *values, int count) {
    herd_text key = herd_text_new(g->cx);
    int64_t *wide = HERD_NEW(g->cx, int64_t, count);
    herd_text_printf(&key, "ints");
    for (int i = 0; i < count; i++) {
        herd_text_printf(&key, " %d", values[i]);
        wide[i] = values[i];
    }
    const char **name = remembered(g->root, key.v);
    if (!*name)
        *name = add_constant(g, HERD_ONNX_INT64, wide, &count, 1);
    return *name;
}

const char *herd_onnx_tensor(herd_onnx *g, const float *values, const int *dims, int rank) {
    size_t size = sizeof(float);
    for (int i = 0; i < rank; i++)
        size *= dims[i];
    return add_constant(g, HERD_ONNX_FLOAT, herd_memdup(g->cx, values, size), dims, rank);
}

const char *herd_onnx_vector(herd_onnx *g, herd_vec v) {
    return herd_onnx_tensor(g, v.v, &v.n, 1);
}

const char *herd_onnx_transposed(herd_onnx *g, herd_mat m) {
    float *values = HERD_NEW(g->cx, float, (size_t)m.rows *m.cols);
    for (int r = 0; r < m.rows; r++)
        for (int c = 0; c < m.cols; c++)
            values[(size_t)c * m.rows + r] = *herd_at(m, r, c);
    return add_constant(g, HERD_ONNX_FLOAT, values, (int[]){m.cols, m.rows}, 2);
}

static Onnx__AttributeProto *parse_attribute(herd_onnx *g, char *text) {
    Onnx__AttributeProto *attribute = NEW_MESSAGE(g, attribute_proto);
    attribute->name = strsep(&text, "=");
    attribute->has_type = true;
    if (*text != '[') {
        attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INT;
        attribute->has_i = true;
        attribute->i = strtoll(text, NULL, 10);
        return attribute;
    }
    herd_strings values = herd_split(g->cx, text, "[,]");
    attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__INTS;
    attribute->ints = HERD_NEW(g->cx, int64_t, values.n);
    HERD_EACH (value, values)
        if (**value)
            attribute->ints[attribute->n_ints++] = strtoll(*value, NULL, 10);
    return attribute;
}

/* The node has room for one more attribute, and its outputs have new names. */
static Onnx__NodeProto *add_node(herd_onnx *g, const char *op, const char *const *inputs, int count,
                                 int outputs) {
    Onnx__NodeProto *node = NEW_MESSAGE(g, node_proto);
    herd_strings words = herd_split(g->cx, op, " ");
    node->op_type = (char *)words.v[0];
    node->attribute = herd_alloc(g->cx, words.n, sizeof(void *));
    for (int i = 1; i < words.n; i++)
        node->attribute[node->n_attribute++] = parse_attribute(g, (char *)words.v[i]);
    node->input = herd_memdup(g->cx, inputs, count * sizeof *inputs);
    node->n_input = count;
    node->output = HERD_NEW(g->cx, char *, outputs);
    for (int i = 0; i < outputs; i++)
        node->output[node->n_output++] = (char *)herd_onnx_new_name(g, node->op_type);
    node->name = node->output[0];
    *HERD_PUSH(g->cx, g->nodes) = node;
    return node;
}

const char *herd_onnx_op(herd_onnx *g, const char *op, const char *const *inputs, int count) {
    if (herd_error(g->cx))
        return "";
    herd_text key = herd_text_new(g->cx);
    herd_text_printf(&key, "%s", op);
    for (int i = 0; i < count; i++)
        herd_text_printf(&key, " %s", inputs[i]);
    const char **name = remembered(g, key.v);
    if (!*name)
        *name = add_node(g, op, inputs, count, 1)->output[0];
    return *name;
}

const char *herd_onnx_cast(herd_onnx *g, const char *x, herd_onnx_type type) {
    return HERD_ONNX(g, herd_format(g->cx, "Cast to=%d", (int)type), x);
}

void herd_onnx_output(herd_onnx *g, const char *name, herd_onnx_type type, const char *shape,
                      const char *value) {
    add_node(g, "Identity", &value, 1, 1)->output[0] = (char *)name;
    *HERD_PUSH(g->cx, g->outputs) = declare(g, name, type, shape);
}

void herd_onnx_put_last_output_first(herd_onnx *g) {
    Onnx__ValueInfoProto *last = g->outputs.v[g->outputs.n - 1];
    memmove(g->outputs.v + 1, g->outputs.v, (g->outputs.n - 1) * sizeof(void *));
    g->outputs.v[0] = last;
}

static Onnx__GraphProto *graph_message(herd_onnx *g, const char *name) {
    Onnx__GraphProto *graph = NEW_MESSAGE(g, graph_proto);
    graph->name = (char *)name;
    graph->node = g->nodes.v;
    graph->n_node = g->nodes.n;
    graph->input = g->inputs.v;
    graph->n_input = g->inputs.n;
    graph->output = g->outputs.v;
    graph->n_output = g->outputs.n;
    graph->initializer = g->constants.v;
    graph->n_initializer = g->constants.n;
    return graph;
}

herd_strings herd_onnx_op_with_body(herd_onnx *g, const char *op, herd_onnx *body,
                                    herd_strings inputs) {
    Onnx__NodeProto *node = add_node(g, op, inputs.v, inputs.n, body->outputs.n);
    Onnx__AttributeProto *attribute = NEW_MESSAGE(g, attribute_proto);
    attribute->name = "body";
    attribute->has_type = true;
    attribute->type = ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__GRAPH;
    attribute->g = graph_message(body, herd_onnx_new_name(g, "body"));
    node->attribute[node->n_attribute++] = attribute;
    return (herd_strings){(const char **)node->output, body->outputs.n, body->outputs.n};
}

typedef struct {
    ProtobufCBuffer base;
    herd_out *out;
} out_buffer;

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes) {
    if (size)
        herd_write_bytes(((out_buffer *)buffer)->out, bytes, size);
}

void herd_onnx_save(herd_onnx *g, const char *wxfilename) {
    if (herd_error(g->cx))
        return;
    Onnx__OperatorSetIdProto *opset = NEW_MESSAGE(g, operator_set_id_proto);
    opset->domain = "";
    opset->has_version = true;
    opset->version = HERD_ONNX_OPSET;
    Onnx__ModelProto *model = NEW_MESSAGE(g, model_proto);
    model->has_ir_version = true;
    model->ir_version = IR_VERSION;
    model->producer_name = "herd";
    model->producer_version = HERD_VERSION;
    model->opset_import = &opset;
    model->n_opset_import = 1;
    model->graph = graph_message(g, "nnet3");
    model->metadata_props = g->metadata.v;
    model->n_metadata_props = g->metadata.n;
    if (protobuf_c_message_get_packed_size(&model->base) > INT32_MAX) {
        herd_fail(g->cx, "%s would exceed the 2 GB that an ONNX file can hold", wxfilename);
        return;
    }
    out_buffer buffer = {{append}, herd_out_open_raw(g->cx, wxfilename)};
    protobuf_c_message_pack_to_buffer(&model->base, &buffer.base);
    herd_out_close(buffer.out);
}
