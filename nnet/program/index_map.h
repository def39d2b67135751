/* Lists of what reads what, for frames or for columns, and the tables that ops take them in. */
#ifndef HERD_PROGRAM_INDEX_MAP_H
#define HERD_PROGRAM_INDEX_MAP_H

#include "program/mix.h"

/* Place `to` of a result reads place `from` of a source. */
typedef struct {
    int to, from;
} herd_route;

/* In the order of `to`. */
typedef HERD_LIST(herd_route) herd_routes;

/* The routes of the derivative. */
herd_routes herd_routes_reversed(herd_ctx *cx, herd_routes routes);

/* A table for places 0 to count - 1, in the form of a herd_term's map. */
herd_view herd_routes_table(herd_program *p, herd_routes routes, int count);

/* Adds to a mix, at column `col`, the frames of src that the routes lead to. Frames that follow one
 * another need no map. */
void herd_mix_route(herd_program *p, herd_mix *mix, herd_view src, herd_routes routes, int col,
                    float scale);
/* A mix of just that, `rows` tall. */
herd_mix herd_routed(herd_program *p, herd_view src, herd_routes routes, int rows, int sequences);

#endif
