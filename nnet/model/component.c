#include "model/component.h"

#include <string.h>

#include "base/log.h"
#include "model/fields.h"
#include "model/host_math.h"

static const herd_component_type *const component_types[] = {
#define X(name) &herd_type_##name,
#include "model/components.def"
#undef X
};

static const herd_field updatable_fields[] = {
    HERD_FIELD(herd_updatable, learning_rate_factor, .token = "<LearningRateFactor>",
               .key = "learning-rate-factor", .preset = 1,
               .flags = HERD_UNLESS_PRESET | HERD_NOT_NEGATIVE),
    HERD_FIELD(herd_updatable, is_gradient, .token = "<IsGradient>", .label = "is-gradient",
               .flags = HERD_UNLESS_PRESET),
    HERD_FIELD(herd_updatable, max_change, .token = "<MaxChange>", .key = "max-change",
               .flags = HERD_UNLESS_PRESET | HERD_NOT_NEGATIVE),
    HERD_FIELD(herd_updatable, l2_regularize, .token = "<L2Regularize>", .key = "l2-regularize",
               .flags = HERD_UNLESS_PRESET | HERD_NOT_NEGATIVE),
    HERD_FIELD(herd_updatable, learning_rate, .token = "<LearningRate>", .key = "learning-rate",
               .preset = 0.001, .flags = HERD_NOT_NEGATIVE),
};

const herd_component_type *herd_component_type_find(herd_ctx *cx, const char *type) {
    for (int i = 0; i < HERD_LEN(component_types); i++)
        if (!strcmp(component_types[i]->name, type))
            return component_types[i];
    static const char *const only_in_kaldi[] = {"CompositeComponent", "DistributeComponent",
                                                "NaturalGradientRepeatedAffineComponent",
                                                "RepeatedAffineComponent"};
    for (int i = 0; i < HERD_LEN(only_in_kaldi); i++)
        if (!strcmp(only_in_kaldi[i], type))
            herd_fail(cx, "Herd has no component type '%s'. " HERD_USE_KALDI, type);
    herd_fail(cx, "nnet3 has no component type '%.60s'", type);
    return NULL;
}

static int shared_row_count(const herd_component *c) {
    return herd_as_updatable(c) ? HERD_LEN(updatable_fields) : 0;
}

int herd_row_count(const herd_component *c) {
    return shared_row_count(c) + c->type->field_count;
}

const herd_field *herd_row(const herd_component *c, int i) {
    int shared = shared_row_count(c);
    return i < shared ? &updatable_fields[i] : &c->type->fields[i - shared];
}

herd_mat herd_field_floats(const herd_component *c, const herd_field *field) {
    if (field->offset >= 0 && field->type == HERD_FIELD_MAT)
        return *(herd_mat *)herd_field_at(c, field);
    if (field->offset >= 0 && field->type == HERD_FIELD_VEC)
        return herd_vec_as_row(*(herd_vec *)herd_field_at(c, field));
    return (herd_mat){0};
}

herd_dvec herd_field_doubles(const herd_component *c, const herd_field *field) {
    if (field->offset < 0)
        return (herd_dvec){0};
    void *at = herd_field_at(c, field);
    const herd_dmat *m = at;
    switch (field->type) {
    case HERD_FIELD_DOUBLE:
        return (herd_dvec){at, 1};
    case HERD_FIELD_DVEC:
        return *(herd_dvec *)at;
    case HERD_FIELD_DMAT:
        return (herd_dvec){m->v, m->rows * m->cols};
    default:
        return (herd_dvec){0};
    }
}

double herd_field_number(const herd_component *c, const herd_field *field) {
    const void *at = herd_field_at(c, field);
    switch (field->type) {
    case HERD_FIELD_BOOL:
        return *(const bool *)at;
    case HERD_FIELD_INT:
        return *(const int *)at;
    case HERD_FIELD_FLOAT:
        return *(const float *)at;
    case HERD_FIELD_DOUBLE:
        return *(const double *)at;
    default:
        return 0;
    }
}

static double preset(const herd_component *c, const herd_field *field) {
    if (field->flags & HERD_BLOCK)
        return c->input_dim;
    return field->type == HERD_FIELD_FLOAT ? (float)field->preset : field->preset;
}

void herd_field_reset(herd_component *c, const herd_field *field) {
    if (field->offset < 0)
        return;
    void *at = herd_field_at(c, field);
    double value = preset(c, field);
    if (field->type == HERD_FIELD_BOOL)
        *(bool *)at = value != 0;
    else if (field->type == HERD_FIELD_INT)
        *(int *)at = (int)value;
    else if (field->type == HERD_FIELD_FLOAT)
        *(float *)at = (float)value;
    else if (field->type == HERD_FIELD_DOUBLE)
        *(double *)at = value;
}

bool herd_field_is_preset(const herd_component *c, const herd_field *field) {
    if (field->type <= HERD_FIELD_DOUBLE)
        return herd_field_number(c, field) == preset(c, field);
    if (field->type == HERD_FIELD_INTS)
        return !((herd_ints *)herd_field_at(c, field))->n;
    return !herd_field_floats(c, field).cols && !herd_field_doubles(c, field).n;
}

void herd_field_check(herd_ctx *cx, const herd_component *c, const herd_field *field) {
    if (field->offset < 0)
        return;
    const char *name = field->key ? field->key : field->label ? field->label : field->token;
    double value = herd_field_number(c, field);
    if (field->flags & (HERD_POSITIVE | HERD_BLOCK) && !(value > 0))
        herd_fail(cx, "%s is %g, but must be positive", name, value);
    else if (field->flags & HERD_NOT_NEGATIVE && !(value >= 0))
        herd_fail(cx, "%s is %g, but must be at least 0", name, value);
    else if (field->flags & HERD_FRACTION && !(value >= 0 && value <= 1))
        herd_fail(cx, "%s is %g, but must be from 0 to 1", name, value);
    else if (field->flags & HERD_BLOCK && c->input_dim % (int)value)
        herd_fail(cx, "%s is %g, which does not divide the dimension %d", name, value,
                  c->input_dim);
}

herd_component *herd_component_new(herd_ctx *cx, const herd_component_type *type,
                                   const char *name) {
    herd_component *c = herd_alloc(cx, 1, type->size);
    *c = (herd_component){.type = type, .name = herd_strdup(cx, name)};
    for (int i = 0; i < herd_row_count(c); i++)
        herd_field_reset(c, herd_row(c, i));
    return c;
}

void herd_component_validate(herd_ctx *cx, herd_component *c) {
    for (int i = 0; i < herd_row_count(c); i++)
        herd_field_check(cx, c, herd_row(c, i));
    if (c->type->validate && !herd_error(cx))
        c->type->validate(cx, c);
    if (!c->output_dim)
        c->output_dim = c->input_dim;
    /* A type that takes no input has the input dimension -1. */
    if (!c->input_dim || c->input_dim < -1 || c->output_dim < 1 ||
        HERD_MAX(c->input_dim, c->output_dim) > HERD_MAX_DIM)
        herd_fail(cx, "its dimensions are %d and %d, but must be from 1 to %d", c->input_dim,
                  c->output_dim, HERD_MAX_DIM);
}

static void *duplicate(herd_ctx *cx, const void *items, int count, size_t size) {
    return count ? herd_memdup(cx, items, (size_t)count * size) : NULL;
}

/* Gives c its own copy of an array that it shares. */
static void detach(herd_ctx *cx, herd_component *c, const herd_field *field) {
    if (field->offset < 0)
        return;
    void *at = herd_field_at(c, field);
    herd_dvec doubles = herd_field_doubles(c, field);
    if (field->type == HERD_FIELD_INTS) {
        herd_ints *ints = at;
        *ints = (herd_ints){duplicate(cx, ints->v, ints->n, sizeof(int)), ints->n, ints->n};
    } else if (field->type == HERD_FIELD_VEC) {
        herd_vec *vec = at;
        vec->v = duplicate(cx, vec->v, vec->n, sizeof(float));
    } else if (field->type == HERD_FIELD_MAT) {
        *(herd_mat *)at = herd_mat_copy(cx, *(herd_mat *)at);
    } else if (field->type == HERD_FIELD_DVEC) {
        ((herd_dvec *)at)->v = duplicate(cx, doubles.v, doubles.n, sizeof(double));
    } else if (field->type == HERD_FIELD_DMAT) {
        ((herd_dmat *)at)->v = duplicate(cx, doubles.v, doubles.n, sizeof(double));
    }
}

herd_component *herd_component_copy(herd_ctx *cx, const herd_component *c) {
    herd_component *copy = herd_memdup(cx, c, c->type->size);
    copy->name = herd_strdup(cx, c->name);
    HERD_EACH_FIELD (field, c)
        detach(cx, copy, field);
    return copy;
}

const herd_component *herd_component_as_stored(herd_ctx *cx, const herd_component *c) {
    if (!c->type->pack)
        return c;
    herd_component *copy = herd_memdup(cx, c, c->type->size);
    HERD_EACH_FIELD (field, c)
        if (field->flags & HERD_STAT)
            detach(cx, copy, field);
    c->type->pack(copy);
    return copy;
}

static herd_mat parameters(const herd_component *c, const herd_field *field) {
    return field->flags & HERD_PARAM ? herd_field_floats(c, field) : (herd_mat){0};
}

static herd_dvec statistics(const herd_component *c, const herd_field *field) {
    return field->flags & HERD_STAT ? herd_field_doubles(c, field) : (herd_dvec){0};
}

static void scale_statistics(herd_component *c, float scale) {
    HERD_EACH_FIELD (field, c) {
        herd_dvec sums = statistics(c, field);
        HERD_EACH (sum, sums)
            *sum = scale == 0 ? 0 : *sum * scale;
    }
}

void herd_component_scale(herd_component *c, float scale) {
    scale_statistics(c, scale);
    HERD_EACH_FIELD (field, c) {
        herd_mat m = parameters(c, field);
        for (int r = 0; r < m.rows && m.cols; r++) {
            float *row = herd_at(m, r, 0);
#pragma omp simd
            for (int i = 0; i < m.cols; i++)
                row[i] = scale == 0 ? 0 : row[i] * scale;
        }
    }
}

static bool same_shape(const herd_component *a, const herd_component *b) {
    if (a->type != b->type || a->input_dim != b->input_dim || a->output_dim != b->output_dim)
        return false;
    HERD_EACH_FIELD (field, a) {
        herd_mat x = parameters(a, field), y = parameters(b, field);
        int m = statistics(a, field).n, n = statistics(b, field).n;
        if (x.rows != y.rows || x.cols != y.cols || (m && n && m != n))
            return false;
    }
    return true;
}

static void add_statistics(herd_ctx *cx, herd_component *c, const herd_field *field, float alpha,
                           const herd_component *other) {
    herd_dvec from = statistics(other, field);
    if (from.n && field->type == HERD_FIELD_DMAT && !statistics(c, field).n) {
        const herd_dmat *shape = herd_field_at(other, field);
        *(herd_dmat *)herd_field_at(c, field) = herd_dmat_new(cx, shape->rows, shape->cols);
    }
    if (from.n && field->type == HERD_FIELD_DVEC && !statistics(c, field).n)
        *(herd_dvec *)herd_field_at(c, field) = herd_dvec_new(cx, from.n);
    herd_dvec to = statistics(c, field);
    for (int i = 0; i < HERD_MIN(to.n, from.n); i++)
        to.v[i] += alpha * from.v[i];
}

void herd_component_add(herd_ctx *cx, herd_component *c, float alpha, const herd_component *other) {
    if (!same_shape(c, other)) {
        herd_fail(cx, "component %s (%s, %d to %d) does not have the shape of %s (%s, %d to %d)",
                  other->name, other->type->name, other->input_dim, other->output_dim, c->name,
                  c->type->name, c->input_dim, c->output_dim);
        return;
    }
    HERD_EACH_FIELD (field, c) {
        add_statistics(cx, c, field, alpha, other);
        herd_mat to = parameters(c, field), from = parameters(other, field);
        for (int r = 0; r < to.rows && to.cols; r++) {
            float *y = herd_at(to, r, 0);
            const float *x = herd_at(from, r, 0);
#pragma omp simd
            for (int i = 0; i < to.cols; i++)
                y[i] += alpha * x[i];
        }
    }
}

double herd_component_dot(const herd_component *a, const herd_component *b) {
    double total = 0;
    HERD_EACH_FIELD (field, a)
        total += herd_mat_dot(parameters(a, field), parameters(b, field));
    return total;
}

int64_t herd_component_parameter_count(const herd_component *c) {
    int64_t count = 0;
    HERD_EACH_FIELD (field, c)
        count += (int64_t)parameters(c, field).rows * parameters(c, field).cols;
    return count;
}

void herd_component_zero_stats(herd_component *c) {
    if (!(c->type->flags & HERD_BATCH_NORM && c->test_mode))
        scale_statistics(c, 0);
}

float *herd_component_dropout(const herd_component *c) {
    HERD_EACH_FIELD (field, c)
        if (field->flags & HERD_DROPOUT)
            return herd_field_at(c, field);
    return NULL;
}
