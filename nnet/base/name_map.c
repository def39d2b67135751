#include "base/name_map.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const void *left, const void *right) {
    return strcmp(((const herd_name_entry *)left)->name, ((const herd_name_entry *)right)->name);
}

const herd_name_entry *herd_name_map_sort(herd_name_map *names) {
    if (names->n)
        qsort(names->v, (size_t)names->n, sizeof(herd_name_entry), by_name);
    for (int i = 1; i < names->n; i++) {
        const herd_name_entry *a = &names->v[i - 1], *b = &names->v[i];
        if (!by_name(a, b))
            return a->number > b->number ? a : b;
    }
    return NULL;
}

int herd_name_map_find(const herd_name_map *names, const char *name) {
    const herd_name_entry key = {name, 0};
    const herd_name_entry *found =
        names->n ? bsearch(&key, names->v, (size_t)names->n, sizeof key, by_name) : NULL;
    return found ? found->number : -1;
}
