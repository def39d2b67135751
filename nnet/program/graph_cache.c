#include "program/graph_cache.h"

enum { MOST_VARIANTS = 24 };
/* A use counts half after this many steps. */
enum { HALF_LIFE = 1000 };
/* Recording takes milliseconds, so a graph gives way only to one with this many times its uses. */
enum { LEAD = 2 };

struct herd_variants {
    herd_graph_cache *cache;
    herd_ctx *cx;
    HERD_LIST(const bool *) conditions;
    HERD_LIST(herd_variant) all;
};

struct herd_graph_cache {
    herd_ctx *cx;
    herd_dev *dev;
    size_t most_kernels;
    int64_t steps;
    HERD_LIST(herd_variants *) programs;
};

herd_graph_cache *herd_graph_cache_new(herd_ctx *cx, herd_dev *dev, size_t most_kernels) {
    herd_graph_cache *cache = HERD_NEW(cx, herd_graph_cache, 1);
    *cache = (herd_graph_cache){.cx = cx, .dev = dev, .most_kernels = most_kernels};
    return cache;
}

static void forget_graph(const herd_graph_cache *cache, herd_variant *v) {
    if (v->graph)
        cache->dev->forget(cache->dev, v->graph);
    v->graph = NULL;
    v->refused = false;
}

void herd_graph_cache_clear(herd_graph_cache *cache) {
    HERD_EACH (program, cache->programs)
        HERD_EACH (v, (*program)->all)
            forget_graph(cache, v);
}

static void remove_program(void *arg) {
    const herd_variants *variants = arg;
    herd_graph_cache *cache = variants->cache;
    HERD_EACH (v, variants->all)
        forget_graph(cache, v);
    int i = 0;
    while (cache->programs.v[i] != variants)
        i++;
    cache->programs.v[i] = cache->programs.v[--cache->programs.n];
}

herd_variants *herd_graph_cache_add(herd_graph_cache *cache, const herd_program *p) {
    herd_variants *variants = HERD_NEW(p->cx, herd_variants, 1);
    *variants = (herd_variants){.cache = cache, .cx = p->cx};
    HERD_EACH (op, p->ops) {
        bool known = !op->when;
        HERD_EACH (condition, variants->conditions)
            known |= *condition == op->when;
        if (!known)
            *HERD_PUSH(p->cx, variants->conditions) = op->when;
    }
    *HERD_PUSH(cache->cx, cache->programs) = variants;
    herd_defer(p->cx, remove_program, variants);
    return variants;
}

static bool holds_now(const herd_variants *variants, const herd_variant *v) {
    for (int i = 0; i < variants->conditions.n; i++)
        if (v->conditions[i] != *variants->conditions.v[i])
            return false;
    return true;
}

static herd_variant *find_variant(herd_variants *variants) {
    herd_variant *oldest = NULL;
    HERD_EACH (v, variants->all) {
        if (holds_now(variants, v))
            return v;
        if (!oldest || v->last_used < oldest->last_used)
            oldest = v;
    }
    if (!oldest || variants->all.n < MOST_VARIANTS) {
        oldest = HERD_PUSH(variants->cx, variants->all);
        oldest->conditions = HERD_NEW(variants->cx, bool, variants->conditions.n);
    }
    forget_graph(variants->cache, oldest);
    *oldest = (herd_variant){.conditions = oldest->conditions};
    for (int i = 0; i < variants->conditions.n; i++)
        oldest->conditions[i] = *variants->conditions.v[i];
    return oldest;
}

static double recent_uses(const herd_graph_cache *cache, const herd_variant *v) {
    return v->uses * exp2((double)(v->last_used - cache->steps) / HALF_LIFE);
}

herd_variant *herd_graph_cache_use(herd_variants *variants) {
    herd_variant *v = find_variant(variants);
    variants->cache->steps++;
    v->uses = recent_uses(variants->cache, v) + 1;
    v->last_used = variants->cache->steps;
    return v;
}

/* The variant with a graph that is used least, or NULL if the cache is not full. */
static herd_variant *next_to_go(const herd_graph_cache *cache) {
    herd_variant *least = NULL;
    size_t kernels = 0, graphs = 0;
    HERD_EACH (program, cache->programs)
        HERD_EACH (v, (*program)->all) {
            if (!v->graph)
                continue;
            graphs++;
            kernels += v->kernels;
            if (!least || recent_uses(cache, v) < recent_uses(cache, least))
                least = v;
        }
    return kernels >= cache->most_kernels && graphs >= HERD_FEWEST_GRAPHS ? least : NULL;
}

bool herd_graph_cache_admit(herd_graph_cache *cache, const herd_variant *v) {
    for (herd_variant *least; (least = next_to_go(cache)); forget_graph(cache, least))
        if (recent_uses(cache, v) < LEAD * recent_uses(cache, least))
            return false;
    return true;
}
