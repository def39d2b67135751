/* The source that reads examples from a table. */
#include "egs/filter.h"
#include "egs/parallel_reader.h"
#include "os/thread_pool.h"

enum { READER_THREADS = 8, READER_BLOCK = 768 << 10 };

typedef struct {
    herd_filter filter;
    herd_table_reader *table;
    herd_eg_pool *pool;
    herd_parallel_reader *parallel_reader;
} reader;

static void start(herd_filter *filter) {
    reader *r = (reader *)filter;
    r->table = herd_table_open(filter->cx, filter->name, &herd_eg_values);
    herd_table_use_cache(r->table);
}

/* The first example shows whether the archive is binary, and so can be read in parallel. */
static herd_eg *read_from_table(reader *r) {
    herd_eg *eg = herd_eg_take(r->pool);
    const char *key = herd_table_next(r->table, eg);
    if (!key)
        return NULL;
    eg->key = herd_eg_text(r->filter.cx, eg, key);
    int threads = r->filter.given ? 0 : HERD_MIN(herd_cpu_count() / 2, READER_THREADS);
    if (threads > 1)
        r->parallel_reader =
            herd_parallel_reader_open(r->filter.cx, r->table, threads, READER_BLOCK);
    return eg;
}

static herd_eg *next(herd_filter *filter) {
    reader *r = (reader *)filter;
    herd_eg *eg = r->parallel_reader ? herd_parallel_reader_next(r->parallel_reader) : NULL;
    if (!eg && !(eg = read_from_table(r)))
        return NULL;
    bool chain = herd_is_chain(eg);
    if (filter->kind == (chain ? HERD_FRAME_EGS : HERD_CHAIN_EGS))
        herd_fail(filter->cx, "%s: %s is a %s example, for the programs %s chain in their names",
                  filter->name, eg->key, chain ? "chain" : "frame-level",
                  chain ? "with" : "without");
    return eg;
}

herd_filter *herd_egs_reader(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    reader *r = HERD_NEW(cx, reader, 1);
    r->filter = (herd_filter){
        .cx = cx, .kind = kind, .name = herd_strdup(cx, rspecifier), .start = start, .next = next};
    r->pool = herd_eg_pool_new(cx);
    return &r->filter;
}
