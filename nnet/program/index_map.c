#include "program/index_map.h"

herd_routes herd_routes_reversed(herd_ctx *cx, herd_routes routes) {
    int sources = 0;
    HERD_EACH (route, routes)
        sources = HERD_MAX(sources, route->from + 1);
    int *next = HERD_NEW(cx, int, sources + 1);
    HERD_EACH (route, routes)
        next[route->from + 1]++;
    for (int i = 0; i < sources; i++)
        next[i + 1] += next[i];
    herd_routes reversed = {HERD_NEW(cx, herd_route, routes.n), routes.n, routes.n};
    HERD_EACH (route, routes)
        reversed.v[next[route->from]++] = (herd_route){route->from, route->to};
    herd_release(next);
    return reversed;
}

/* Places are counted from those of `origin`. */
static herd_view table_from(herd_program *p, herd_routes routes, int count, herd_route origin) {
    int *map = HERD_NEW(p->cx, int, count + 1 + routes.n);
    for (int place = 0, i = 0; place <= count; place++) {
        while (i < routes.n && routes.v[i].to < origin.to + place)
            i++;
        map[place] = count + 1 + i;
    }
    for (int i = 0; i < routes.n; i++)
        map[count + 1 + i] = routes.v[i].from - origin.from;
    herd_view table = herd_table(p, map, count + 1 + routes.n);
    herd_release(map);
    return table;
}

herd_view herd_routes_table(herd_program *p, herd_routes routes, int count) {
    return table_from(p, routes, count, (herd_route){0, 0});
}

static bool is_run(herd_routes routes) {
    for (int i = 1; i < routes.n; i++)
        if (routes.v[i].to != routes.v[0].to + i || routes.v[i].from != routes.v[0].from + i)
            return false;
    return true;
}

void herd_mix_route(herd_program *p, herd_mix *mix, herd_view src, herd_routes routes, int col,
                    float scale) {
    if (!routes.n)
        return;
    herd_route origin = routes.v[0];
    int n = mix->sequences, frames = routes.v[routes.n - 1].to - origin.to + 1;
    int highest = origin.from;
    HERD_EACH (route, routes) {
        origin.from = HERD_MIN(origin.from, route->from);
        highest = HERD_MAX(highest, route->from);
    }
    herd_mix_add(p, mix,
                 (herd_term){herd_rows(src, origin.from * n, (highest - origin.from + 1) * n),
                             is_run(routes) ? NULL : table_from(p, routes, frames, origin).v,
                             origin.to * n, frames * n, col, scale});
}

herd_mix herd_routed(herd_program *p, herd_view src, herd_routes routes, int rows, int sequences) {
    herd_mix mix = {rows, src.cols, sequences, .count = 0};
    herd_mix_route(p, &mix, src, routes, 0, 1);
    return mix;
}
