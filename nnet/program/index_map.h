/* Lists of what reads what, for frames or for columns, and the tables that ops take them in. */
#ifndef HERD_PROGRAM_INDEX_MAP_H
#define HERD_PROGRAM_INDEX_MAP_H

#include "program/mix.h"

/* Place `to` of a result reads place `from` of a source. */
typedef struct {
    int to, from;
} herd_index_pair;

/* In the order of `to`. */
typedef HERD_LIST(herd_index_pair) herd_index_map;

/* The map of the derivative, in which `to` and `from` change places. */
herd_index_map herd_index_map_reversed(herd_ctx *cx, herd_index_map index_map);

/* A table for places 0 to count - 1, in the form of a herd_term's map. */
herd_view herd_index_map_table(herd_program *p, herd_index_map index_map, int count);

/* Adds to a mix, at column `col`, the frames of src that the map names. Frames that follow one
 * another need no map. */
void herd_mix_add_mapped(herd_program *p, herd_mix *mix, herd_view src, herd_index_map index_map,
                         int col, float scale);
/* A new mix, `rows` tall, that holds only those frames. */
herd_mix herd_mix_mapped(herd_program *p, herd_view src, herd_index_map index_map, int rows,
                         int sequences);

/* The one frame of a term's source that its frame f reads, or -1 if it reads none or several. */
int herd_source_frame(const herd_program *p, const herd_term *term, int f);

#endif
