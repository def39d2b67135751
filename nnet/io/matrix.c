#include "io/matrix.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "io/general_matrix.h"

typedef enum { VECTOR, MATRIX, TRIANGLE } layout;

static const char *const tokens[][2] = {{"FV", "DV"}, {"FM", "DM"}, {"FP", "DP"}};
static const char *const nouns[] = {"a vector", "a matrix", "a packed matrix"};

/* Numbers of either width, laid out as they are in a file. A vector is one row. */
typedef struct {
    void *v;
    bool wide;
    int rows, cols, stride;
} array;

static size_t width(bool wide) {
    return wide ? sizeof(double) : sizeof(float);
}

static double get(array a, size_t i) {
    return a.wide ? ((double *)a.v)[i] : ((float *)a.v)[i];
}

static void set(array a, size_t i, double value) {
    if (a.wide)
        ((double *)a.v)[i] = value;
    else
        ((float *)a.v)[i] = (float)value;
}

static size_t element_count(array a, layout shape) {
    return shape == TRIANGLE ? a.rows * ((size_t)a.rows + 1) / 2 : (size_t)a.rows * a.cols;
}

static array convert(herd_ctx *cx, array a, layout shape, bool wide) {
    if (a.wide == wide || !a.v)
        return a;
    array b = a;
    b.wide = wide;
    b.v = herd_try_resize(cx, NULL, element_count(a, shape), width(wide));
    for (size_t i = 0; b.v && i < element_count(a, shape); i++)
        set(b, i, get(a, i));
    herd_release(a.v);
    return b;
}

static array read_binary(herd_in *in, layout shape) {
    if (shape == MATRIX && herd_peek(in) == 'C') {
        herd_arena arena = {0};
        herd_general_matrix compressed = herd_read_general_matrix(in, &arena);
        herd_mat m = herd_decompress(in->cx, &compressed);
        herd_arena_free(&arena);
        return (array){.v = m.v, .wide = false, .rows = m.rows, .cols = m.cols, .stride = m.cols};
    }
    array a = {.wide = herd_accept(in, tokens[shape][true])};
    if (!a.wide && !herd_accept(in, tokens[shape][false]))
        herd_in_unexpected(in, nouns[shape]);
    a.rows = shape == VECTOR ? 1 : herd_read_count(in, "rows");
    a.cols = shape == TRIANGLE ? a.rows : herd_read_count(in, "columns");
    if (shape == MATRIX && !a.rows != !a.cols)
        herd_in_fail(in, "a matrix cannot have %d rows and %d columns", a.rows, a.cols);
    a.v = herd_read_block(in, element_count(a, shape), width(a.wide));
    return a;
}

static void end_text_row(herd_in *in, array *a, layout shape, int length) {
    int expected = shape == TRIANGLE ? a->rows + 1 : a->cols;
    if (a->rows && length != expected)
        herd_in_fail(in, "row %d has %d numbers, and should have %d", a->rows + 1, length,
                     expected);
    a->rows++;
    a->cols = length;
}

static array read_text(herd_in *in, layout shape, bool wide) {
    array a = {.wide = wide};
    if (!herd_accept_byte(in, '['))
        herd_in_unexpected(in, herd_format(in->cx, "the [ of %s", nouns[shape]));
    size_t count = 0, capacity = 0;
    for (int c = 0, length = 0; c != ']' && !herd_error(in->cx);) {
        c = herd_peek_in_line(in);
        if (c == ']' || c == '\n' || c == ';') {
            if (shape == VECTOR && c != ']')
                herd_in_fail(in, "expected a vector, on one line, but found a matrix or no ]");
            if (length)
                end_text_row(in, &a, shape, length);
            length = 0;
            in->at++;
            continue;
        }
        if (count == capacity)
            a.v = herd_try_resize(in->cx, a.v, capacity = 2 * count + 64, width(wide));
        if (a.v)
            set(a, count++, herd_read_decimal(in, wide));
        length++;
    }
    if (herd_peek_in_line(in) == '\n')
        in->at++;
    return a;
}

static array read_array(herd_in *in, layout shape, bool wide) {
    array a = in->binary ? read_binary(in, shape) : read_text(in, shape, wide);
    a = convert(in->cx, a, shape, wide);
    return herd_error(in->cx) ? (array){0} : a;
}

herd_vec herd_read_vec(herd_in *in) {
    array a = read_array(in, VECTOR, false);
    return (herd_vec){a.v, a.cols};
}

herd_dvec herd_read_dvec(herd_in *in) {
    array a = read_array(in, VECTOR, true);
    return (herd_dvec){a.v, a.cols};
}

herd_mat herd_read_mat(herd_in *in) {
    array a = read_array(in, MATRIX, false);
    return (herd_mat){.v = a.v, .rows = a.rows, .cols = a.cols, .stride = a.cols};
}

herd_dmat herd_read_dmat(herd_in *in) {
    array a = read_array(in, MATRIX, true);
    return (herd_dmat){a.v, a.rows, a.cols};
}

herd_dmat herd_read_symmetric(herd_in *in) {
    array a = read_array(in, TRIANGLE, true);
    if (a.rows != a.cols)
        herd_in_fail(in, "a packed matrix must start with a row of one number");
    herd_dmat m = herd_dmat_new(in->cx, a.rows, a.rows);
    for (size_t r = 0, i = 0, n = m.rows; r < n; r++)
        for (size_t c = 0; c <= r; c++)
            m.v[r * n + c] = m.v[c * n + r] = get(a, i++);
    herd_release(a.v);
    return m;
}

static void write_numbers(herd_out *out, array a, size_t first, size_t count, bool wide) {
    if (out->binary && wide == a.wide && count) {
        herd_write_bytes(out, (char *)a.v + first * width(wide), count * width(wide));
        return;
    }
    for (size_t i = first; i < first + count; i++) {
        float narrow = (float)get(a, i);
        if (out->binary)
            herd_write_bytes(out, &narrow, sizeof narrow);
        else
            herd_write_double(out, wide ? get(a, i) : narrow);
    }
}

static void write_vector(herd_out *out, array a) {
    herd_write_token(out, out->binary ? tokens[VECTOR][a.wide] : " [");
    if (out->binary)
        herd_write_int(out, a.cols);
    write_numbers(out, a, 0, a.cols, a.wide);
    herd_write_text(out, out->binary ? "" : "]\n");
}

static void write_matrix(herd_out *out, array a) {
    if (!a.rows || !a.cols)
        a.rows = a.cols = a.stride = 0;
    if (!out->binary) {
        herd_write_text(out, a.rows ? " [" : " [ ");
    } else {
        herd_write_token(out, tokens[MATRIX][a.wide]);
        herd_write_int(out, a.rows);
        herd_write_int(out, a.cols);
    }
    if (out->binary && a.stride == a.cols) {
        write_numbers(out, a, 0, element_count(a, MATRIX), a.wide);
        return;
    }
    for (int r = 0; r < a.rows; r++) {
        herd_write_text(out, out->binary ? "" : "\n  ");
        write_numbers(out, a, (size_t)r * a.stride, a.cols, a.wide);
    }
    herd_write_text(out, out->binary ? "" : "]\n");
}

void herd_write_vec(herd_out *out, herd_vec v) {
    write_vector(out, (array){.v = v.v, .wide = false, .rows = 1, .cols = v.n, .stride = v.n});
}

void herd_write_dvec(herd_out *out, herd_dvec v) {
    write_vector(out, (array){.v = v.v, .wide = true, .rows = 1, .cols = v.n, .stride = v.n});
}

void herd_write_mat(herd_out *out, herd_mat m) {
    write_matrix(
        out, (array){.v = m.v, .wide = false, .rows = m.rows, .cols = m.cols, .stride = m.stride});
}

void herd_write_dmat(herd_out *out, herd_dmat m) {
    write_matrix(out,
                 (array){.v = m.v, .wide = true, .rows = m.rows, .cols = m.cols, .stride = m.cols});
}

void herd_write_symmetric(herd_out *out, herd_dmat m, bool wide) {
    if (out->binary) {
        herd_write_token(out, tokens[TRIANGLE][wide]);
        herd_write_int(out, m.rows);
    } else {
        herd_write_text(out, m.rows ? "[" : "[ ");
    }
    for (int r = 0; r < m.rows; r++) {
        herd_write_break(out);
        write_numbers(out, (array){.v = m.v, .wide = true}, (size_t)r * m.cols, r + 1, wide);
    }
    herd_write_text(out, out->binary ? "" : "]\n");
}

char *herd_split_range(char *name) {
    char *open = strrchr(name, '['), *last = name + strlen(name) - (*name != '\0');
    if (!open || *last != ']')
        return NULL;
    *open = *last = '\0';
    return open + 1;
}

/* Reads `first:last` or `:`. The last may pass the end by `slack`, and is then cut. */
static bool parse_span(herd_ctx *cx, const char *text, int size, int slack, int *first,
                       int *count) {
    herd_strings ends = herd_split(cx, text, ":");
    int last = size - 1;
    *first = 0;
    if (strcmp(text, ":") != 0 &&
        (ends.n != 2 || !herd_parse_int(ends.v[0], first) || !herd_parse_int(ends.v[1], &last)))
        return false;
    if (*first < 0 || *first > last || *first >= size || last - slack >= size)
        return false;
    *count = HERD_MIN(last, size - 1) - *first + 1;
    return true;
}

/* Rounded segment times can make a range of frames a little too long, which Kaldi allows. */
enum { FRAME_SLACK = 3 };

herd_mat herd_mat_range(herd_ctx *cx, herd_mat m, const char *range) {
    herd_strings spans = herd_split(cx, range, ",");
    int row, rows, col, cols;
    if (spans.n >= 1 && spans.n <= 2 &&
        parse_span(cx, spans.v[0], m.rows, FRAME_SLACK, &row, &rows) &&
        parse_span(cx, spans.n == 2 ? spans.v[1] : ":", m.cols, 0, &col, &cols))
        return herd_mat_block(m, row, rows, col, cols);
    herd_fail(cx, "[%s] is not a range within a matrix of %d rows and %d columns", range, m.rows,
              m.cols);
    return (herd_mat){0};
}

herd_vec herd_vec_range(herd_ctx *cx, herd_vec v, const char *range) {
    int first, count;
    if (parse_span(cx, range, v.n, FRAME_SLACK, &first, &count))
        return (herd_vec){v.v + first, count};
    herd_fail(cx, "[%s] is not a range within a vector of %d elements", range, v.n);
    return (herd_vec){0};
}

herd_vec herd_load_vec(herd_ctx *cx, const char *rxfilename) {
    herd_in *in = herd_in_open(cx, rxfilename);
    herd_vec v = herd_read_vec(in);
    herd_in_close(in);
    return v;
}

herd_mat herd_load_mat(herd_ctx *cx, const char *rxfilename) {
    char *name = herd_strdup(cx, rxfilename), *range = herd_split_range(name);
    herd_in *in = herd_in_open(cx, name);
    herd_mat m = herd_read_mat(in);
    herd_in_close(in);
    if (range && !herd_error(cx)) {
        m = herd_mat_range(cx, m, range);
        herd_blame(cx, "%s", name);
    }
    return m;
}
