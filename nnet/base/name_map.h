/* Finds numbers by name in logarithmic time, so that large networks load in proportion. */
#ifndef HERD_BASE_NAME_MAP_H
#define HERD_BASE_NAME_MAP_H

#include "base/ctx.h"

typedef struct {
    const char *name; /* Borrowed. */
    int number;
} herd_numbered;

typedef HERD_LIST(herd_numbered) herd_names;

/* Call it after the last push. Returns the later of two entries with one name, or NULL. */
const herd_numbered *herd_names_sort(herd_names *names);
/* The number, or -1. */
int herd_names_find(const herd_names *names, const char *name);

#endif
