/* Finds numbers by name in logarithmic time, so that large networks load in proportion. */
#ifndef HERD_BASE_NAME_MAP_H
#define HERD_BASE_NAME_MAP_H

#include "base/ctx.h"

typedef struct {
    const char *name; /* Borrowed. */
    int number;
} herd_name_entry;

typedef HERD_LIST(herd_name_entry) herd_name_map;

/* Call it after the last push. Returns the later of two entries with one name, or NULL. */
const herd_name_entry *herd_name_map_sort(herd_name_map *names);
/* The number, or -1. */
int herd_name_map_find(const herd_name_map *names, const char *name);

#endif
