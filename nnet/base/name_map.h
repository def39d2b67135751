/* A map from names to numbers with logarithmic look-up, so that large networks load quickly.
 *
 * Call order: HERD_PUSH for each entry, herd_name_map_sort, then herd_name_map_find. */
#ifndef HERD_BASE_NAME_MAP_H
#define HERD_BASE_NAME_MAP_H

#include "base/ctx.h"

typedef struct {
    const char *name; /* Borrowed. */
    int number;
} herd_name_entry;

typedef HERD_LIST(herd_name_entry) herd_name_map;

/* Sorts the entries. Returns the later of two entries that share a name, or NULL if none do. */
const herd_name_entry *herd_name_map_sort(herd_name_map *names);
/* Returns the name's number, or -1 if the name is absent. */
int herd_name_map_find(const herd_name_map *names, const char *name);

#endif
