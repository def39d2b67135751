/* Joining filters to each other, to archives and to outputs. */
#include "egs/filter.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "egs/join.h"
#include "egs/parallel_reader.h"
#include "egs/pipeline.h"
#include "os/thread_pool.h"

enum { READER_THREADS = 8, READER_STRETCH = 768 << 10 };

static const struct {
    const char *name;
    herd_filter_maker *make;
    herd_egs_kind kind;
} programs[] = {
    {"nnet3-copy-egs", herd_copy_filter, HERD_FRAME_EGS},
    {"nnet3-merge-egs", herd_merge_filter, HERD_FRAME_EGS},
    {"nnet3-shuffle-egs", herd_shuffle_filter, HERD_FRAME_EGS},
    {"nnet3-subset-egs", herd_subset_filter, HERD_FRAME_EGS},
    {"nnet3-chain-copy-egs", herd_copy_filter, HERD_CHAIN_EGS},
    {"nnet3-chain-merge-egs", herd_merge_filter, HERD_CHAIN_EGS},
    {"nnet3-chain-shuffle-egs", herd_shuffle_filter, HERD_CHAIN_EGS},
    {"nnet3-chain-subset-egs", herd_subset_filter, HERD_CHAIN_EGS},
};

/* NULL if argv[0] names no filter, or its parser says to stop. */
static herd_filter *make_filter(herd_ctx *cx, char **argv, herd_arg_parser *parse) {
    for (int i = 0; i < HERD_LEN(programs); i++) {
        if (strcmp(basename(argv[0]), programs[i].name) != 0)
            continue;
        herd_filter *filter = programs[i].make(cx, argv, programs[i].kind, parse);
        if (!filter || herd_error(cx))
            return NULL;
        filter->cx = cx;
        filter->program = programs[i].name;
        filter->kind = programs[i].kind;
        return filter;
    }
    return NULL;
}

herd_rng herd_filter_rng(const herd_filter *filter, const char *use) {
    herd_rng rng = herd_rng_new(filter->seed);
    while (*use)
        rng = herd_rng_new((int64_t)(rng.state ^ (uint64_t)*use++));
    return rng;
}

herd_eg *herd_egs_next_unjoined(herd_filter *filter) {
    if (filter->ended || herd_error(filter->cx))
        return NULL;
    herd_eg *eg = filter->next(filter);
    if (herd_error(filter->cx))
        return NULL;
    filter->given += eg != NULL;
    filter->ended = !eg;
    if (!eg && filter->report && !filter->report(filter))
        herd_fail(filter->cx, "%s gave no examples, after reading %lld from %s", filter->program,
                  filter->taken, filter->input);
    return eg;
}

herd_eg *herd_egs_next(herd_filter *filter) {
    herd_eg *eg = herd_egs_next_unjoined(filter);
    if (eg && eg->parts.n)
        herd_join(filter->cx, eg);
    return herd_error(filter->cx) ? NULL : eg;
}

herd_eg *herd_filter_take(herd_filter *filter) {
    herd_eg *eg = herd_egs_next(filter->source);
    filter->taken += eg != NULL;
    return eg;
}

typedef struct {
    herd_filter filter;
    herd_table_reader *table;
    herd_eg_pool *pool;
    herd_parallel_reader *parallel_reader;
} reader;

static herd_eg *read_from_table(reader *r) {
    herd_eg *eg = herd_eg_take(r->pool);
    const char *key = herd_table_next(r->table, eg);
    if (!key)
        return NULL;
    eg->key = herd_eg_text(r->filter.cx, eg, key);
    int threads = r->filter.given ? 0 : HERD_MIN(herd_cpu_count() / 2, READER_THREADS);
    if (threads > 1)
        r->parallel_reader =
            herd_parallel_reader_open(r->filter.cx, r->table, threads, READER_STRETCH);
    return eg;
}

static herd_eg *read_next(herd_filter *filter) {
    reader *r = (reader *)filter;
    herd_eg *eg = r->parallel_reader ? herd_parallel_reader_next(r->parallel_reader) : NULL;
    if (!eg && !(eg = read_from_table(r)))
        return NULL;
    bool chain = herd_is_chain(eg);
    if (filter->kind == (chain ? HERD_FRAME_EGS : HERD_CHAIN_EGS))
        herd_fail(filter->cx, "%s: %s is a %s example, for the programs %s chain in their names",
                  filter->input, eg->key, chain ? "chain" : "frame-level",
                  chain ? "with" : "without");
    return eg;
}

static herd_filter *open_table(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    reader *r = HERD_NEW(cx, reader, 1);
    r->filter = (herd_filter){.cx = cx, .next = read_next, .kind = kind};
    r->filter.input = herd_strdup(cx, rspecifier);
    r->pool = herd_eg_pool_new(cx);
    r->table = herd_table_open(cx, rspecifier, &herd_eg_values);
    herd_table_use_cache(r->table);
    return &r->filter;
}

/* What a plain binary archive is read from or written to; "" for any other table. */
static const char *plain_archive(const char *specifier) {
    herd_specifier s;
    bool plain = herd_parse_specifier(specifier, &s) && !s.scp && !s.text && !s.permissive;
    return plain ? s.target : "";
}

/* Whether the commands are filters that pass one kind of example straight on. Those with a bad
 * command line are not, and so get to explain it themselves. */
static bool can_compose(herd_commands commands, herd_egs_kind kind) {
    herd_ctx *trial = herd_ctx_new(NULL);
    bool can = commands.n > 0;
    for (int i = 0; can && i < commands.n; i++) {
        herd_filter *filter = make_filter(trial, commands.v[i], herd_parse_args_quietly);
        can = filter && (kind == HERD_ANY_EGS || kind == filter->kind) && filter->outputs.n == 1 &&
              !strcmp(plain_archive(filter->outputs.v[0]), "-") &&
              (i == 0 || !strcmp(plain_archive(filter->input), "-"));
        kind = filter ? filter->kind : kind;
    }
    herd_ctx_free(trial);
    return can;
}

herd_filter *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    herd_commands commands = herd_own_pipeline(cx, plain_archive(rspecifier));
    if (!can_compose(commands, kind))
        return open_table(cx, rspecifier, kind);
    herd_filter *last = NULL;
    HERD_EACH (argv, commands) {
        herd_filter *filter = make_filter(cx, *argv, herd_parse_args_quietly);
        if (!filter)
            return open_table(cx, rspecifier, kind);
        HERD_VLOG(1, "Running %s inside this process", filter->program);
        filter->source = last ? last : herd_egs_open(cx, filter->input, filter->kind);
        last = filter;
    }
    return last;
}

void herd_run_filter(herd_ctx *cx, char **argv) {
    herd_filter *filter = make_filter(cx, argv, herd_parse_args);
    if (!filter)
        return;
    bool (*report)(herd_filter *) = filter->report;
    filter->report = NULL;
    filter->source = herd_egs_open(cx, filter->input, filter->kind);
    int count = filter->outputs.n;
    herd_writer **writers = HERD_NEW(cx, herd_writer *, count);
    for (int i = 0; i < count; i++)
        writers[i] = herd_writer_open(cx, filter->outputs.v[i]);

    herd_rng rng = herd_filter_rng(filter, "scatter");
    for (herd_eg *eg; (eg = herd_egs_next(filter)); herd_eg_return(eg)) {
        int i =
            filter->scatter ? herd_random_below(&rng, count) : (int)((filter->given - 1) % count);
        herd_write_eg(herd_writer_add(writers[i], eg->key), eg);
    }
    for (int i = 0; i < count; i++)
        herd_writer_finish(writers[i]);
    for (int i = 0; i < count; i++)
        herd_writer_close(writers[i]);
    if (!herd_error(cx) && !report(filter))
        herd_set_status(cx, 1);
}
