#include "base/name_map.h"

#include <stdlib.h>
#include <string.h>

static int by_name(const void *left, const void *right) {
    return strcmp(((const herd_numbered *)left)->name, ((const herd_numbered *)right)->name);
}

const herd_numbered *herd_names_sort(herd_names *names) {
    if (names->n)
        qsort(names->v, (size_t)names->n, sizeof(herd_numbered), by_name);
    for (int i = 1; i < names->n; i++) {
        const herd_numbered *a = &names->v[i - 1], *b = &names->v[i];
        if (!by_name(a, b))
            return a->number > b->number ? a : b;
    }
    return NULL;
}

int herd_names_find(const herd_names *names, const char *name) {
    const herd_numbered key = {name, 0};
    const herd_numbered *found =
        names->n ? bsearch(&key, names->v, (size_t)names->n, sizeof key, by_name) : NULL;
    return found ? found->number : -1;
}
