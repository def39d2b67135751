/* The types of value that tables hold, as declared in table.h. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "io/general_matrix.h"
#include "io/matrix.h"
#include "io/table.h"

static void read_mat(herd_in *in, void *value) {
    *(herd_mat *)value = herd_read_mat(in);
}

static void select_mat(herd_ctx *cx, void *value, const char *range) {
    herd_mat *m = value, part = herd_mat_range(cx, *m, range);
    *m = herd_mat_new(cx, part.rows, part.cols);
    for (int r = 0; r < m->rows; r++)
        memcpy(herd_at(*m, r, 0), herd_at(part, r, 0), m->cols * sizeof(float));
}

static void read_vec(herd_in *in, void *value) {
    *(herd_vec *)value = herd_read_vec(in);
}

static void select_vec(herd_ctx *cx, void *value, const char *range) {
    *(herd_vec *)value = herd_vec_range(cx, *(herd_vec *)value, range);
}

static void read_general_matrix(herd_in *in, void *value) {
    *(herd_general_matrix *)value = herd_read_general_matrix(in, herd_arena_new(in->cx));
}

static void select_general_matrix(herd_ctx *cx, void *value, const char *range) {
    herd_mat m = herd_decompress(cx, value);
    select_mat(cx, &m, range);
    *(herd_general_matrix *)value = herd_plain(m);
}

/* Whether a vector of integers comes next. In binary both it and a posterior are a count and then
 * numbers, each after its width. A posterior with any entry has more numbers than its count. */
static bool at_alignment(herd_in *in) {
    enum { NUMBER = 1 + sizeof(int) };
    if (!in->binary)
        return isdigit(herd_peek_in_line(in));
    int count = 0, any = 0;
    for (size_t i = 0; i <= (size_t)count; i++) {
        int number;
        if (!herd_in_has(in, (i + 1) * NUMBER) || in->at[i * NUMBER] != sizeof(int))
            return false;
        memcpy(&number, in->at + i * NUMBER + 1, sizeof number);
        if (number < 0)
            return false;
        *(i ? &any : &count) |= number;
    }
    size_t end = ((size_t)count + 1) * NUMBER;
    return any && !(herd_in_has(in, end + 1) &&
                    (in->at[end] == sizeof(float) || in->at[end] == sizeof(double)));
}

static void read_posterior(herd_in *in, void *value) {
    if (at_alignment(in))
        herd_in_fail(in, "expected posteriors, but found an alignment. ali-to-post converts one, "
                         "after ali-to-pdf if it holds transition-ids");
    *(herd_posterior *)value = herd_read_posterior(in, herd_arena_new(in->cx));
}

static bool at_line_end(herd_in *in) {
    int c = herd_peek_in_line(in);
    return c == '\n' || c == EOF;
}

static void read_ints(herd_in *in, void *value) {
    herd_ints list = {0};
    int count = in->binary ? herd_read_count(in, "integers") : 0;
    while (in->binary ? list.n < count && !herd_error(in->cx) : !at_line_end(in))
        *HERD_PUSH(in->cx, list) = herd_read_int(in);
    *(herd_ints *)value = list;
}

static void expect_value_on_line(herd_in *in) {
    if (!in->binary && at_line_end(in))
        herd_in_fail(in, "the line has no value");
}

static void expect_line_end(herd_in *in) {
    if (!in->binary && !at_line_end(in))
        herd_in_unexpected(in, "the end of the line");
}

static void read_float(herd_in *in, void *value) {
    expect_value_on_line(in);
    *(float *)value = herd_read_float(in);
    expect_line_end(in);
}

static void read_token(herd_in *in, void *value) {
    expect_value_on_line(in);
    *(const char **)value = herd_strdup(in->cx, herd_read_token(in));
    expect_line_end(in);
}

const herd_value_type herd_mat_values = {sizeof(herd_mat), read_mat, select_mat};
const herd_value_type herd_vec_values = {sizeof(herd_vec), read_vec, select_vec};
const herd_value_type herd_general_matrix_values = {sizeof(herd_general_matrix),
                                                    read_general_matrix, select_general_matrix};
const herd_value_type herd_posterior_values = {sizeof(herd_posterior), read_posterior, NULL};
const herd_value_type herd_ints_values = {sizeof(herd_ints), read_ints, NULL};
const herd_value_type herd_float_values = {sizeof(float), read_float, NULL};
const herd_value_type herd_token_values = {sizeof(const char *), read_token, NULL};
