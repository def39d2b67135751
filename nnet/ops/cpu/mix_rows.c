/* Reading the rows of a mix, in place where one term holds them. */
#include "ops/cpu/cpu.h"

herd_reader herd_reader_of(const herd_cpu *cpu, const herd_mix *mix) {
    return (herd_reader){mix, HERD_NEW(cpu->cx, float, mix->cols)};
}

static bool reaches(const herd_term *term, int r, int first, int count) {
    return r >= term->row && r < term->row + term->rows && term->col < first + count &&
           first < term->col + term->src.cols;
}

/* NULL unless the columns are just one row of one source. */
static const float *in_place(const herd_mix *mix, int r, int first, int count) {
    const float *found = NULL;
    for (const herd_term *term = mix->terms; term < mix->terms + mix->count; term++) {
        if (!reaches(term, r, first, count))
            continue;
        herd_sources sources = herd_sources_of(term, mix->sequences, r);
        if (sources.count == 0)
            continue;
        if (found || sources.count > 1 || !term->src.v || term->scale != 1 || term->col > first ||
            term->col + term->src.cols < first + count)
            return NULL;
        found = herd_floats(term->src, herd_source_row(sources, 0)) + (first - term->col);
    }
    return found;
}

HERD_VECTORISED static void sum_terms(const herd_mix *mix, int r, int first, int count,
                                      float *row) {
    memset(row + first, 0, count * sizeof *row);
    for (const herd_term *term = mix->terms; term < mix->terms + mix->count; term++) {
        if (!reaches(term, r, first, count))
            continue;
        int from = HERD_MAX(first, term->col);
        int width = HERD_MIN(first + count, term->col + term->src.cols) - from;
        float scale = term->scale, *to = row + from;
        herd_sources sources = herd_sources_of(term, mix->sequences, r);
        for (int i = 0; i < sources.count; i++)
            if (term->src.v) {
                const float *x =
                    herd_floats(term->src, herd_source_row(sources, i)) + (from - term->col);
                HERD_EACH_COL (c, width)
                    to[c] += scale * x[c];
            } else {
                HERD_EACH_COL (c, width)
                    to[c] += scale;
            }
    }
}

const float *herd_read_part(herd_reader reader, int r, int first, int count) {
    const float *found = in_place(reader.mix, r, first, count);
    if (found)
        return found;
    sum_terms(reader.mix, r, first, count, reader.spare);
    return reader.spare + first;
}
