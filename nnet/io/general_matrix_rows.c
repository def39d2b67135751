/* Makes general matrices from the rows of others: ranges, selections and stacks. */
#include <limits.h>
#include <string.h>

#include "io/quartiles.h"

static int nearest(int item, int available) {
    return HERD_MIN(HERD_MAX(item, 0), available - 1);
}

/* Copies items first .. first + count - 1 of `available`, repeating the edges. */
static void copy_padded(char *to, const char *from, size_t size, int available, int first,
                        int count) {
    for (int i = 0, run; i < count; i += run) {
        int item = nearest(first + i, available);
        run = item == first + i ? HERD_MIN(count - i, available - item) : 1;
        memcpy(to + i * size, from + item * size, run * size);
    }
}

/* Takes rows[i], or without that list the row nearest to first + i. */
static herd_general_matrix sparse_rows(herd_ctx *cx, herd_arena *arena,
                                       const herd_general_matrix *m, const int *rows, int first,
                                       int count) {
    int *starts = herd_arena_alloc(cx, arena, (size_t)count + 1, sizeof *starts);
    if (!starts)
        return (herd_general_matrix){0};
    starts[0] = 0;
    for (int i = 0; i < count; i++) {
        int row = rows ? rows[i] : nearest(first + i, m->rows);
        starts[i + 1] = starts[i] + m->starts[row + 1] - m->starts[row];
    }
    herd_entry *entries = herd_arena_alloc(cx, arena, starts[count], sizeof *entries);
    if (!entries)
        return (herd_general_matrix){0};
    for (int i = 0; i < count; i++)
        memcpy(entries + starts[i],
               (const herd_entry *)m->data +
                   m->starts[rows ? rows[i] : nearest(first + i, m->rows)],
               (starts[i + 1] - starts[i]) * sizeof *entries);
    return (herd_general_matrix){
        .format = HERD_SPARSE, .rows = count, .cols = m->cols, .data = entries, .starts = starts};
}

herd_general_matrix herd_general_matrix_rows(herd_ctx *cx, herd_arena *arena,
                                             const herd_general_matrix *m, int first, int count) {
    if (count <= 0 || !m->rows)
        return (herd_general_matrix){0};
    if (m->format == HERD_SPARSE)
        return sparse_rows(cx, arena, m, NULL, first, count);
    herd_general_matrix part = *m;
    part.rows = count;
    char *data = herd_arena_alloc(cx, arena, herd_general_matrix_size(&part), 1);
    if (!(part.data = data))
        return (herd_general_matrix){0};
    if (!herd_has_quartiles(m)) {
        copy_padded(data, m->data, herd_general_matrix_size(m) / m->rows, m->rows, first, count);
        return part;
    }
    memcpy(data, m->data, m->cols * sizeof(herd_quartiles));
    if (m->format == HERD_QUARTILE_ROWS)
        copy_padded((char *)herd_quartile_row(&part, 0), (const char *)herd_quartile_row(m, 0),
                    m->cols, m->rows, first, count);
    for (int c = 0; c < m->cols && m->format == HERD_QUARTILES; c++)
        copy_padded((char *)herd_quartile_column(&part, c),
                    (const char *)herd_quartile_column(m, c), 1, m->rows, first, count);
    if (count < 8) {
        herd_mat numbers = herd_decompress(cx, &part);
        part = herd_compress_as(cx, arena, numbers, HERD_16_BIT);
        herd_release(numbers.v);
    }
    return part;
}

herd_general_matrix herd_reorder_quartiles(const herd_general_matrix *m, void *room) {
    enum {
        BAND = 64
    }; /* So many lines at a time, so that both sides stay in the processor's cache. */
    bool by_rows = m->format == HERD_QUARTILE_ROWS;
    herd_general_matrix other = *m;
    other.format = by_rows ? HERD_QUARTILES : HERD_QUARTILE_ROWS;
    other.data = memcpy(room, m->data, m->cols * sizeof(herd_quartiles));
    const uint8_t *from = herd_quartile_row(m, 0);
    uint8_t *to = (uint8_t *)herd_quartile_row(&other, 0);
    size_t lines = by_rows ? m->rows : m->cols, length = by_rows ? m->cols : m->rows;
    for (size_t band = 0; band < lines; band += BAND)
        for (size_t i = 0, end = HERD_MIN(band + BAND, lines); i < length; i++)
#pragma GCC unroll 8
            for (size_t line = band; line < end; line++)
                to[i * lines + line] = from[line * length + i];
    return other;
}

static herd_mat new_plain(herd_ctx *cx, herd_arena *arena, int rows, int cols) {
    float *v = HERD_ARENA_NEW(cx, arena, float, (size_t)rows *cols);
    return v ? (herd_mat){.v = v, .rows = rows, .cols = cols, .stride = cols} : (herd_mat){0};
}

herd_general_matrix herd_general_matrix_pick(herd_ctx *cx, herd_arena *arena,
                                             const herd_general_matrix *m, const int *rows,
                                             int count) {
    if (m->format == HERD_SPARSE)
        return sparse_rows(cx, arena, m, rows, 0, count);
    herd_mat picked = new_plain(cx, arena, count, m->cols);
    herd_decompress_rows(m, rows, picked);
    return herd_plain(picked);
}

static herd_general_matrix stack_sparse(herd_ctx *cx, herd_arena *arena,
                                        const herd_general_matrix *parts, int count,
                                        int entry_count) {
    int *starts = HERD_ARENA_NEW(cx, arena, int, (size_t)parts->rows *count + 1), row = 0;
    herd_entry *entries = HERD_ARENA_NEW(cx, arena, herd_entry, entry_count);
    if (!starts || !entries)
        return (herd_general_matrix){0};
    starts[0] = 0;
    for (const herd_general_matrix *m = parts; m < parts + count; row += m++->rows) {
        memcpy(entries + starts[row], m->data, herd_general_matrix_size(m));
        for (int r = 1; r <= m->rows; r++)
            starts[row + r] = starts[row] + m->starts[r];
    }
    return (herd_general_matrix){
        .format = HERD_SPARSE, .rows = row, .cols = parts->cols, .data = entries, .starts = starts};
}

herd_general_matrix herd_general_matrix_stack(herd_ctx *cx, herd_arena *arena,
                                              const herd_general_matrix *parts, int count) {
    int sparse = 0, rows = parts->rows;
    int64_t entries = 0;
    for (; sparse < count && parts[sparse].format == HERD_SPARSE; sparse++)
        entries += parts[sparse].starts[rows];
    if (entries > INT_MAX || (int64_t)rows * count > INT_MAX) {
        herd_fail(cx, "%d matrices of %d rows are too large to join", count, rows);
        return (herd_general_matrix){0};
    }
    if (sparse == count)
        return stack_sparse(cx, arena, parts, count, (int)entries);
    herd_mat stack = new_plain(cx, arena, rows * count, parts->cols);
    for (int i = 0; stack.v && i < count; i++)
        herd_decompress_rows(parts + i, NULL, herd_mat_block(stack, i * rows, rows, 0, stack.cols));
    return herd_plain(stack);
}

void herd_general_matrix_scale(herd_general_matrix *m, float scale) {
    m->min *= scale;
    m->range *= scale;
    if (m->format == HERD_PLAIN)
        for (size_t i = 0; i < (size_t)m->rows * m->cols; i++)
            ((float *)m->data)[i] *= scale;
    if (m->format == HERD_SPARSE)
        for (int i = 0; i < m->starts[m->rows]; i++)
            ((herd_entry *)m->data)[i].value *= scale;
}
