/* Reads and writes general matrices (plain, compressed or sparse) and posteriors. */
#include "io/general_matrix.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "io/matrix.h"
#include "io/quartiles.h"

static const char *const tokens[] = {"FM", "CM", "CM2", "CM3", "SM"};

typedef struct {
    float min, range;
    int rows, cols;
} compressed_header;

size_t herd_general_matrix_size(const herd_general_matrix *m) {
    static const size_t element_sizes[] = {sizeof(float), 1, 2, 1, [HERD_QUARTILE_ROWS] = 1};
    if (m->format == HERD_SPARSE)
        return m->starts[m->rows] * sizeof(herd_entry);
    size_t quartiles = herd_has_quartiles(m) ? sizeof(herd_quartiles) : 0;
    return (m->rows * element_sizes[m->format] + quartiles) * m->cols;
}

herd_general_matrix herd_plain(herd_mat m) {
    return (herd_general_matrix){.format = HERD_PLAIN, .rows = m.rows, .cols = m.cols, .data = m.v};
}

static herd_general_matrix read_data(herd_in *in, herd_arena *arena, herd_general_matrix m) {
    if (m.rows < 0 || m.cols < 0 || !m.rows != !m.cols)
        herd_in_fail(in, "a matrix cannot have %d rows and %d columns", m.rows, m.cols);
    size_t size = herd_general_matrix_size(&m);
    const char *data = herd_in_take(in, size);
    m.data = data && m.rows ? herd_arena_copy(in->cx, arena, data, size) : NULL;
    return m.data ? m : (herd_general_matrix){0};
}

static herd_general_matrix read_compressed(herd_in *in, herd_arena *arena) {
    herd_matrix_format format = HERD_QUARTILES;
    while (format < HERD_SPARSE && !herd_accept(in, tokens[format]))
        format++;
    if (format == HERD_SPARSE) {
        herd_in_unexpected(in, "CM, CM2 or CM3");
        return (herd_general_matrix){0};
    }
    compressed_header h;
    herd_read_bytes(in, &h, sizeof h);
    return read_data(
        in, arena,
        (herd_general_matrix){
            .format = format, .rows = h.rows, .cols = h.cols, .min = h.min, .range = h.range});
}

typedef struct {
    herd_in *in;
    herd_arena *arena;
    herd_ints starts;
    HERD_LIST(herd_entry) entries;
} sparse_reader;

static void end_row(sparse_reader *r) {
    HERD_ARENA_ADD(r->in->cx, r->arena, r->starts, r->entries.n);
}

static herd_general_matrix finish_sparse(sparse_reader *r, int cols) {
    if (herd_error(r->in->cx))
        return (herd_general_matrix){0};
    const void *entries = r->entries.v ? (void *)r->entries.v : r->starts.v;
    return (herd_general_matrix){.format = HERD_SPARSE,
                                 .rows = r->starts.n - 1,
                                 .cols = cols,
                                 .data = entries,
                                 .starts = r->starts.v};
}

static void add_entry(sparse_reader *r, herd_entry entry, int cols) {
    if (cols >= 0 && (entry.col < 0 || entry.col >= cols))
        herd_in_fail(r->in, "column %d is outside a sparse row of dimension %d", entry.col, cols);
    HERD_ARENA_ADD(r->in->cx, r->arena, r->entries, entry);
}

static void read_entry(sparse_reader *r, int cols) {
    int col = herd_read_int(r->in);
    add_entry(r, (herd_entry){col, herd_read_float(r->in)}, cols);
}

/* Reads one sparse row. `cols` is -1 where any column is allowed. */
static void read_row(sparse_reader *r, int cols) {
    herd_in *in = r->in;
    if (in->binary) {
        for (int left = herd_read_count(in, "entries"); left > 0 && !herd_error(in->cx); left--)
            read_entry(r, cols);
    } else {
        if (!herd_accept_byte(in, '['))
            herd_in_unexpected(in, "[");
        while (!herd_error(in->cx) && !herd_accept_byte(in, ']'))
            read_entry(r, cols);
    }
    end_row(r);
}

/* A count that is `token N` in binary and `prefixN` in text. */
static int read_labelled(herd_in *in, const char *token, const char *prefix, const char *what) {
    size_t length = strlen(prefix);
    if (in->binary)
        herd_expect(in, token);
    else if (herd_peek(in) != EOF && herd_in_has(in, length) && !memcmp(in->at, prefix, length))
        in->at += length;
    else
        herd_in_unexpected(in, prefix);
    return herd_read_count(in, what);
}

/* Nearly all rows of an archive hold one label; taking those whole makes reading egs twice as
 * fast. */
static bool accept_single_label(sparse_reader *r, int cols) {
    struct __attribute__((packed)) {
        char token[4];
        int cols;
        char count[6];
        int col;
        char width;
        float value;
    } row;
    if (!r->in->binary || (size_t)(r->in->end - r->in->at) < sizeof row)
        return false;
    memcpy(&row, r->in->at, sizeof row);
    if (memcmp(row.token, "SV \4", 4) != 0 || row.cols != cols ||
        memcmp(row.count, "\4\1\0\0\0\4", 6) != 0 || row.width != sizeof(float))
        return false;
    r->in->at += sizeof row;
    add_entry(r, (herd_entry){row.col, row.value}, cols);
    end_row(r);
    return true;
}

static herd_general_matrix read_sparse(herd_in *in, herd_arena *arena) {
    sparse_reader r = {.in = in, .arena = arena};
    int rows = read_labelled(in, "SM", "rows=", "rows"), cols = 0;
    end_row(&r);
    for (int row = 0; row < rows && !herd_error(in->cx); row++) {
        if (row && accept_single_label(&r, cols))
            continue;
        int width = read_labelled(in, "SV", "dim=", "columns");
        if (row && width != cols)
            herd_in_fail(in, "a sparse matrix has rows of dimension %d and %d", cols, width);
        read_row(&r, cols = width);
    }
    return rows ? finish_sparse(&r, cols) : (herd_general_matrix){0};
}

herd_general_matrix herd_read_general_matrix(herd_in *in, herd_arena *arena) {
    int first = herd_peek(in);
    if (first == (in->binary ? 'S' : 'r'))
        return read_sparse(in, arena);
    if (in->binary && first == 'C')
        return read_compressed(in, arena);
    if (in->binary && herd_accept(in, "FM")) {
        int rows = herd_read_count(in, "rows");
        int cols = herd_read_count(in, "columns");
        return read_data(in, arena, (herd_general_matrix){.rows = rows, .cols = cols});
    }
    herd_mat numbers = herd_read_mat(in);
    herd_general_matrix m = herd_plain(numbers);
    m.data = herd_arena_copy(in->cx, arena, m.data, herd_general_matrix_size(&m));
    herd_release(numbers.v);
    return m.data ? m : (herd_general_matrix){0};
}

herd_posterior herd_read_posterior(herd_in *in, herd_arena *arena) {
    sparse_reader r = {.in = in, .arena = arena};
    end_row(&r);
    if (in->binary)
        for (int left = herd_read_count(in, "frames"); left > 0 && !herd_error(in->cx); left--)
            read_row(&r, -1);
    else
        for (int c; (c = herd_peek_in_line(in)) != '\n' && c != EOF;)
            read_row(&r, -1);
    return finish_sparse(&r, 0);
}

static void write_row(herd_out *out, const herd_general_matrix *m, int row) {
    const herd_entry *entries = m->data;
    if (out->binary)
        herd_write_int(out, m->starts[row + 1] - m->starts[row]);
    else
        herd_write_token(out, "[");
    for (int i = m->starts[row]; i < m->starts[row + 1]; i++) {
        herd_write_int(out, entries[i].col);
        herd_write_float(out, entries[i].value);
    }
    if (!out->binary)
        herd_write_token(out, "]");
}

static void write_sparse(herd_out *out, const herd_general_matrix *m) {
    herd_write_text(out, out->binary ? "SM " : "rows=");
    herd_write_int(out, m->rows);
    for (int row = 0; row < m->rows; row++) {
        herd_write_text(out, out->binary ? "SV " : "dim=");
        herd_write_int(out, m->cols);
        write_row(out, m, row);
    }
    herd_write_break(out);
}

void herd_write_general_matrix(herd_out *out, const herd_general_matrix *m) {
    if (!m->rows) {
        herd_write_mat(out, (herd_mat){0});
    } else if (m->format == HERD_PLAIN) {
        herd_write_mat(
            out,
            (herd_mat){.v = (float *)m->data, .rows = m->rows, .cols = m->cols, .stride = m->cols});
    } else if (m->format == HERD_SPARSE) {
        write_sparse(out, m);
    } else if (out->binary && m->format == HERD_QUARTILE_ROWS) {
        void *room = herd_alloc(out->cx, herd_general_matrix_size(m), 1);
        herd_general_matrix by_columns = herd_reorder_quartiles(m, room);
        herd_write_general_matrix(out, &by_columns);
        herd_release(room);
    } else if (out->binary) {
        compressed_header header = {
            .min = m->min, .range = m->range, .rows = m->rows, .cols = m->cols};
        herd_write_token(out, tokens[m->format]);
        herd_write_bytes(out, &header, sizeof header);
        herd_write_bytes(out, m->data, herd_general_matrix_size(m));
    } else {
        herd_mat numbers = herd_decompress(out->cx, m);
        herd_write_mat(out, numbers);
        herd_release(numbers.v);
    }
}
