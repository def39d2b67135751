/* Reads a component's fields by their tokens in Kaldi's files, so that the exporter needs none of
 * the types' own structs. */
#ifndef HERD_ONNX_FIELDS_H
#define HERD_ONNX_FIELDS_H

#include <string.h>

#include "model/component.h"

/* NULL if the type has no such field. */
static inline const void *herd_onnx_field(const herd_component *c, const char *token) {
    HERD_EACH_FIELD (field, c)
        if (field->offset >= 0 && field->token && !strcmp(field->token, token))
            return herd_field_at(c, field);
    return NULL;
}

#define HERD_ONNX_FIELD(type, c, token) (*(const type *)herd_onnx_field(c, token))

#endif
