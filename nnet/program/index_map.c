#include "program/index_map.h"

herd_index_map herd_index_map_reversed(herd_ctx *cx, herd_index_map index_map) {
    int sources = 0;
    HERD_EACH (pair, index_map)
        sources = HERD_MAX(sources, pair->from + 1);
    int *next = HERD_NEW(cx, int, sources + 1);
    HERD_EACH (pair, index_map)
        next[pair->from + 1]++;
    for (int i = 0; i < sources; i++)
        next[i + 1] += next[i];
    herd_index_map reversed = {HERD_NEW(cx, herd_index_pair, index_map.n), index_map.n,
                               index_map.n};
    HERD_EACH (pair, index_map)
        reversed.v[next[pair->from]++] = (herd_index_pair){pair->from, pair->to};
    herd_release(next);
    return reversed;
}

/* Places are counted from those of `origin`. */
static herd_view table_from(herd_program *p, herd_index_map index_map, int count,
                            herd_index_pair origin) {
    int *map = HERD_NEW(p->cx, int, count + 1 + index_map.n);
    for (int place = 0, i = 0; place <= count; place++) {
        while (i < index_map.n && index_map.v[i].to < origin.to + place)
            i++;
        map[place] = count + 1 + i;
    }
    for (int i = 0; i < index_map.n; i++)
        map[count + 1 + i] = index_map.v[i].from - origin.from;
    herd_view table = herd_int_constants(p, map, count + 1 + index_map.n);
    herd_release(map);
    return table;
}

herd_view herd_index_map_table(herd_program *p, herd_index_map index_map, int count) {
    return table_from(p, index_map, count, (herd_index_pair){0, 0});
}

static bool is_run(herd_index_map index_map) {
    for (int i = 1; i < index_map.n; i++)
        if (index_map.v[i].to != index_map.v[0].to + i ||
            index_map.v[i].from != index_map.v[0].from + i)
            return false;
    return true;
}

void herd_mix_add_mapped(herd_program *p, herd_mix *mix, herd_view src, herd_index_map index_map,
                         int col, float scale) {
    if (!index_map.n)
        return;
    herd_index_pair origin = index_map.v[0];
    int n = mix->sequences, frames = index_map.v[index_map.n - 1].to - origin.to + 1;
    int highest = origin.from;
    HERD_EACH (pair, index_map) {
        origin.from = HERD_MIN(origin.from, pair->from);
        highest = HERD_MAX(highest, pair->from);
    }
    herd_mix_add(
        p, mix,
        (herd_term){.src = herd_rows(src, origin.from * n, (highest - origin.from + 1) * n),
                    .map = is_run(index_map) ? NULL : table_from(p, index_map, frames, origin).v,
                    .row = origin.to * n,
                    .rows = frames * n,
                    .col = col,
                    .scale = scale});
}

herd_mix herd_mix_mapped(herd_program *p, herd_view src, herd_index_map index_map, int rows,
                         int sequences) {
    herd_mix mix = {.rows = rows, .cols = src.cols, .sequences = sequences};
    herd_mix_add_mapped(p, &mix, src, index_map, 0, 1);
    return mix;
}

int herd_source_frame(const herd_program *p, const herd_term *term, int f) {
    if (!term->map)
        return f;
    const int *map = herd_program_buffer(p, term->map)->constant;
    return map[f + 1] - map[f] == 1 ? map[map[f]] : -1;
}
