#include "model/component_info.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "model/fields.h"
#include "model/host_math.h"

static void add_briefly(herd_text *text, float value, const char *after) {
    float size = fabsf(value);
    if (size >= 0.01)
        herd_text_printf(text, "%.*f%s",
                         size >= 10 && size < 10000 ? 0
                         : size >= 0.995            ? 1
                                                    : 2,
                         value, after);
    else
        herd_text_printf(text, "%.1g%s", value, after);
}

static float mean_square(herd_mat m) {
    return (float)herd_mat_dot(m, m) / ((float)m.rows * (float)m.cols);
}

static float mean_of(herd_vec v) {
    return (float)herd_vec_sum(v) / (float)v.n;
}

static float deviation_of(herd_vec v) {
    float mean = mean_of(v), variance = mean_square(herd_vec_as_row(v)) - mean * mean;
    return variance < 0 ? 0 : sqrtf(variance);
}

/* NaN goes last. */
static int rising(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static void add_percentiles(herd_text *text, herd_vec v) {
    static const int percents[] = {0, 1, 2, 5, 10, 20, 50, 80, 90, 95, 98, 99, 100};
    qsort(v.v, (size_t)v.n, sizeof(float), rising);
    herd_text_printf(text, "percentiles(0,1,2,5 10,20,50,80,90 95,98,99,100)=(");
    for (int i = 0; i < HERD_LEN(percents); i++) {
        int p = percents[i];
        add_briefly(text, v.v[(int64_t)(v.n - 1) * p / 100],
                    p == 100            ? ")"
                    : p == 5 || p == 90 ? " "
                                        : ",");
    }
    herd_text_printf(text, ", mean=%.3g, stddev=%.3g", mean_of(v), deviation_of(v));
}

void herd_describe_percentiles(herd_text *text, const char *name, herd_dvec v, double scale) {
    herd_vec values = {HERD_NEW(text->cx, float, v.n), v.n};
    for (int i = 0; i < v.n; i++)
        values.v[i] = (float)(v.v[i] * scale);
    herd_text_printf(text, ", %s=[%s", name, v.n < 10 ? " " : "");
    if (v.n >= 10)
        add_percentiles(text, values);
    else
        HERD_EACH (value, values)
            add_briefly(text, *value, " ");
    herd_text_printf(text, "]");
    herd_release(values.v);
}

void herd_describe_rms(herd_text *text, const char *name, herd_mat m) {
    herd_text_printf(text, ", %s-rms=%.4g", name, sqrtf(mean_square(m)));
}

void herd_describe_moments(herd_text *text, const char *name, herd_vec v) {
    herd_text_printf(text, ", %s-{mean,stddev}=%.4g,%.4g", name, mean_of(v), deviation_of(v));
}

void herd_describe_range(herd_text *text, const char *name, herd_vec v) {
    float least = INFINITY, most = -INFINITY;
    HERD_EACH (value, v) {
        least = fminf(least, *value);
        most = fmaxf(most, *value);
    }
    herd_text_printf(text, ", %s-min=%g, %s-max=%g", name, least, name, most);
}

static void describe_norms(herd_text *text, const char *name, herd_mat m) {
    herd_ctx *scratch = herd_ctx_new(text->cx);
    herd_dvec rows = {HERD_NEW(scratch, double, m.rows), m.rows};
    herd_dvec cols = {HERD_NEW(scratch, double, m.cols), m.cols};
    for (int r = 0; r < m.rows; r++) {
        const float *row = herd_at(m, r, 0);
        double total = 0;
#pragma omp simd reduction(+ : total) simdlen(8)
        for (int c = 0; c < m.cols; c++) {
            double square = (double)row[c] * row[c];
            total += square;
            cols.v[c] += square;
        }
        rows.v[r] = sqrt(total);
    }
    HERD_EACH (square, cols)
        *square = sqrt(*square);
    herd_describe_percentiles(text, herd_format(scratch, "%s-row-norms", name), rows, 1);
    herd_describe_percentiles(text, herd_format(scratch, "%s-col-norms", name), cols, 1);
    if (herd_logging.verbose >= 2 && isfinite(herd_mat_dot(m, m)))
        herd_describe_percentiles(text, herd_format(scratch, "%s-singular-values", name),
                                  herd_compute_svd(scratch, m, false).s, 1);
    herd_ctx_free(scratch);
}

static void describe_field(herd_text *text, const herd_component *c, const herd_field *field,
                           const char *name) {
    const void *at = herd_field_at(c, field);
    const herd_ints *ints = at;
    if (field->flags & HERD_RMS_ONLY) {
        herd_describe_rms(text, name, herd_field_floats(c, field));
        return;
    }
    switch (field->type) {
    case HERD_FIELD_BOOL:
        herd_text_printf(text, ", %s=%s", name, *(const bool *)at ? "true" : "false");
        break;
    case HERD_FIELD_INT:
        herd_text_printf(text, ", %s=%d", name, *(const int *)at);
        break;
    case HERD_FIELD_FLOAT:
    case HERD_FIELD_DOUBLE:
        herd_text_printf(text, ", %s=%g", name, herd_field_number(c, field));
        break;
    case HERD_FIELD_INTS:
        herd_text_printf(text, ", %s=", name);
        for (int i = 0; i < ints->n; i++)
            herd_text_printf(text, "%s%d", i ? "," : "", ints->v[i]);
        break;
    case HERD_FIELD_VEC:
        herd_describe_moments(text, name, *(const herd_vec *)at);
        break;
    case HERD_FIELD_MAT:
        herd_describe_rms(text, name, *(const herd_mat *)at);
        if (field->flags & HERD_PARAM)
            describe_norms(text, name, *(const herd_mat *)at);
        break;
    case HERD_FIELD_DVEC:
    case HERD_FIELD_DMAT:
        herd_describe_percentiles(text, name, herd_field_doubles(c, field), 1);
        break;
    }
}

static void describe_named(herd_text *text, const herd_component *c, const char *word) {
    const char *name = herd_strndup(text->cx, word, strcspn(word, "?"));
    for (int i = 0; i < herd_row_count(c); i++) {
        const herd_field *field = herd_row(c, i);
        const char *label = field->label ? field->label : field->key;
        if (label && !strcmp(label, name) && !(strchr(word, '?') && herd_field_is_preset(c, field)))
            describe_field(text, c, field, name);
    }
}

static void describe_words(herd_text *text, const herd_component *c, const char *info) {
    herd_strings words = herd_split(text->cx, info, " ");
    HERD_EACH (word, words) {
        if (!strcmp(*word, "*"))
            c->type->describe(text, c);
        else if (!strcmp(*word, "input-dim"))
            herd_text_printf(text, ", input-dim=%d", c->input_dim);
        else if (!strcmp(*word, "output-dim"))
            herd_text_printf(text, ", output-dim=%d", c->output_dim);
        else if (!strcmp(*word, "rates"))
            describe_words(
                text, c,
                "learning-rate is-gradient? l2-regularize? learning-rate-factor? max-change?");
        else
            describe_named(text, c, *word);
    }
}

void herd_component_describe(herd_text *text, const herd_component *c) {
    herd_text_printf(text, "%s", c->type->name);
    describe_words(text, c, c->type->info);
}
