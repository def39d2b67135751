#include "model/fields.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "io/matrix.h"
#include "model/config_line.h"
#include "model/host_math.h"

typedef union {
    double number;
    herd_ints ints;
    herd_mat mat;
    herd_dmat dmat;
} any_value;

/* Old files hold lists of integers as vectors of floats. */
static herd_ints read_ints(herd_in *in) {
    if (!in->binary || herd_peek(in) != 'F')
        return herd_read_ints(in);
    herd_ints ints = {0};
    herd_vec floats = herd_read_vec(in);
    HERD_EACH (value, floats)
        *HERD_PUSH(in->cx, ints) = *value >= 0 && *value < HERD_MAX_DIM ? (int)(*value + 0.5) : -1;
    return ints;
}

static void read_value(herd_in *in, const herd_field *field, void *at) {
    switch (field->type) {
    case HERD_FIELD_BOOL:
        *(bool *)at = field->flags & HERD_BARE || herd_read_bool(in);
        break;
    case HERD_FIELD_INT:
        *(int *)at = herd_read_int(in);
        break;
    case HERD_FIELD_FLOAT:
        *(float *)at = herd_read_float(in);
        break;
    case HERD_FIELD_DOUBLE:
        *(double *)at = field->flags & HERD_INTEGER ? herd_read_int(in) : herd_read_double(in);
        break;
    case HERD_FIELD_INTS:
        *(herd_ints *)at = field->flags & HERD_PAIRS ? herd_read_int_pairs(in) : read_ints(in);
        break;
    case HERD_FIELD_VEC:
        *(herd_vec *)at = herd_read_vec(in);
        break;
    case HERD_FIELD_MAT:
        *(herd_mat *)at = herd_read_mat(in);
        break;
    case HERD_FIELD_DVEC:
        *(herd_dvec *)at = herd_read_dvec(in);
        break;
    case HERD_FIELD_DMAT:
        *(herd_dmat *)at = herd_read_dmat(in);
        break;
    }
}

static void read_fields(herd_in *in, herd_component *c) {
    bool present = false;
    for (int i = 0; i < herd_row_count(c); i++) {
        const herd_field *field = herd_row(c, i);
        if (field->flags & HERD_BLOCK)
            herd_field_reset(c, field);
        if (!field->token)
            continue;
        if (field->flags & (HERD_OPTIONAL | HERD_UNLESS_PRESET | HERD_OLD_FILES_ONLY | HERD_BARE)) {
            present = herd_accept(in, field->token);
        } else if (*field->token) {
            herd_expect(in, field->token);
            present = true;
        }
        any_value dropped;
        if (present && !(field->flags & HERD_NO_VALUE))
            read_value(in, field, field->offset < 0 ? &dropped : herd_field_at(c, field));
    }
}

static const herd_component_type *read_type(herd_in *in) {
    const char *token = herd_read_token(in);
    size_t length = strlen(token);
    if (length < 3 || token[0] != '<' || token[length - 1] != '>')
        herd_in_fail(in, "expected a component's type, found '%.40s'", token);
    if (herd_error(in->cx))
        return NULL;
    const herd_component_type *type =
        herd_component_type_find(in->cx, herd_strndup(in->cx, token + 1, length - 2));
    herd_blame(in->cx, "%s", in->name);
    return type;
}

herd_component *herd_component_read(herd_in *in, const char *name) {
    herd_ctx *cx = in->cx;
    const herd_component_type *type = read_type(in);
    if (!type)
        return NULL;
    herd_component *c = herd_component_new(cx, type, name);
    read_fields(in, c);
    /* Some old files close a component with its opening token. */
    if (!herd_accept(in, herd_format(cx, "<%s>", type->name)))
        herd_expect(in, herd_format(cx, "</%s>", type->name));
    if (herd_error(cx))
        return NULL;
    herd_component_validate(cx, c);
    herd_blame(cx, "%s", in->name);
    if (herd_error(cx))
        return NULL;
    if (type->unpack)
        type->unpack(c);
    return c;
}

static void write_value(herd_ctx *scratch, herd_out *out, const herd_component *c,
                        const herd_field *field) {
    const void *at = herd_field_at(c, field);
    const herd_ints *ints = at;
    const herd_dmat *dmat = at;
    herd_dvec doubles = herd_field_doubles(c, field);
    switch (field->type) {
    case HERD_FIELD_BOOL:
        if (!(field->flags & HERD_BARE))
            herd_write_bool(out, *(const bool *)at);
        break;
    case HERD_FIELD_INT:
        herd_write_int(out, *(const int *)at);
        break;
    case HERD_FIELD_FLOAT:
        herd_write_float(out, *(const float *)at);
        break;
    case HERD_FIELD_DOUBLE:
        if (field->flags & HERD_INTEGER)
            herd_write_int(out, (int)fmin(fmax(*doubles.v, INT_MIN), INT_MAX));
        else
            herd_write_double(out, *doubles.v);
        break;
    case HERD_FIELD_INTS:
        if (field->flags & HERD_PAIRS)
            herd_write_int_pairs(out, ints->v, ints->n / 2);
        else
            herd_write_ints(out, ints->v, ints->n);
        break;
    case HERD_FIELD_VEC:
        herd_write_vec(out, *(const herd_vec *)at);
        break;
    case HERD_FIELD_MAT:
        herd_write_mat(out, *(const herd_mat *)at);
        break;
    case HERD_FIELD_DVEC:
        if (field->flags & HERD_WIDE)
            herd_write_dvec(out, doubles);
        else
            herd_write_vec(out, (herd_vec){herd_narrowed(scratch, doubles), doubles.n});
        break;
    case HERD_FIELD_DMAT:
        if (field->flags & HERD_WIDE)
            herd_write_dmat(out, *dmat);
        else
            herd_write_mat(out, (herd_mat){.v = herd_narrowed(scratch, doubles),
                                           .rows = dmat->rows,
                                           .cols = dmat->cols,
                                           .stride = dmat->cols});
        break;
    }
}

static bool is_written(const herd_component *c, const herd_field *field) {
    if (!field->token || field->flags & HERD_OLD_FILES_ONLY)
        return false;
    return !(field->flags & (HERD_UNLESS_PRESET | HERD_BARE) && herd_field_is_preset(c, field));
}

void herd_component_write(herd_out *out, const herd_component *c) {
    herd_ctx *scratch = herd_ctx_new(out->cx);
    c = herd_component_as_stored(scratch, c);
    herd_write_format(out, "<%s> ", c->type->name);
    for (int i = 0; i < herd_row_count(c); i++) {
        const herd_field *field = herd_row(c, i);
        if (!is_written(c, field))
            continue;
        if (*field->token)
            herd_write_token(out, field->token);
        if (!(field->flags & HERD_NO_VALUE))
            write_value(scratch, out, c, field);
    }
    herd_write_format(out, "</%s> ", c->type->name);
    herd_ctx_free(scratch);
}

static void configure_field(herd_line *line, herd_component *c, const herd_field *field) {
    void *at = herd_field_at(c, field);
    if (field->flags & HERD_BLOCK)
        herd_field_reset(c, field);
    if (field->flags & HERD_REQUIRED)
        herd_line_require(line, field->key);
    if (!herd_line_has(line, field->key))
        return;
    if (field->type == HERD_FIELD_BOOL)
        *(bool *)at = herd_line_bool(line, field->key, false);
    else if (field->type == HERD_FIELD_INT)
        *(int *)at = herd_line_int(line, field->key, 0);
    else if (field->type == HERD_FIELD_FLOAT)
        *(float *)at = herd_line_float(line, field->key, 0);
    else if (field->type == HERD_FIELD_INTS)
        *(herd_ints *)at = herd_line_ints(line, field->key);
    herd_field_check(line->cx, c, field);
}

herd_component *herd_component_configure(herd_line *line, herd_rng *rng) {
    herd_ctx *cx = line->cx;
    const char *name = herd_line_name(line, "name");
    const herd_component_type *type = herd_component_type_find(cx, herd_line_name(line, "type"));
    if (herd_error(cx))
        return NULL;
    herd_component *c = herd_component_new(cx, type, name);
    for (int i = 0; i < herd_row_count(c); i++)
        if (herd_row(c, i)->key)
            configure_field(line, c, herd_row(c, i));
    if (type->init && !herd_error(cx))
        type->init(cx, c, line, rng);
    herd_line_finish(line);
    herd_component_validate(cx, c);
    herd_blame(cx, "component %s", name);
    return herd_error(cx) ? NULL : c;
}
