/* Joining stages to each other, to archives and to outputs. */
#include "egs/filter.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "egs/join.h"
#include "egs/parallel_reader.h"
#include "egs/pipeline.h"
#include "os/thread_pool.h"

enum { SWEEP_THREADS = 8, SWEEP_STRETCH = 768 << 10 };

static const struct {
    const char *name;
    herd_stage_maker *make;
    herd_egs_kind kind;
} programs[] = {
    {"nnet3-copy-egs", herd_copy_stage, HERD_FRAME_EGS},
    {"nnet3-merge-egs", herd_merge_stage, HERD_FRAME_EGS},
    {"nnet3-shuffle-egs", herd_shuffle_stage, HERD_FRAME_EGS},
    {"nnet3-subset-egs", herd_subset_stage, HERD_FRAME_EGS},
    {"nnet3-chain-copy-egs", herd_copy_stage, HERD_CHAIN_EGS},
    {"nnet3-chain-merge-egs", herd_merge_stage, HERD_CHAIN_EGS},
    {"nnet3-chain-shuffle-egs", herd_shuffle_stage, HERD_CHAIN_EGS},
    {"nnet3-chain-subset-egs", herd_subset_stage, HERD_CHAIN_EGS},
};

/* NULL if argv[0] names no stage, or its parser says to stop. */
static herd_stage *make_stage(herd_ctx *cx, char **argv, herd_arg_parser *parse) {
    for (int i = 0; i < HERD_LEN(programs); i++) {
        if (strcmp(basename(argv[0]), programs[i].name) != 0)
            continue;
        herd_stage *stage = programs[i].make(cx, argv, programs[i].kind, parse);
        if (!stage || herd_error(cx))
            return NULL;
        stage->cx = cx;
        stage->program = programs[i].name;
        stage->kind = programs[i].kind;
        return stage;
    }
    return NULL;
}

herd_rng herd_stage_rng(const herd_stage *stage, const char *use) {
    herd_rng rng = herd_rng_new(stage->seed);
    while (*use)
        rng = herd_rng_new((int64_t)(rng.state ^ (uint64_t)*use++));
    return rng;
}

herd_eg *herd_egs_next_unjoined(herd_stage *stage) {
    if (stage->ended || herd_error(stage->cx))
        return NULL;
    herd_eg *eg = stage->next(stage);
    if (herd_error(stage->cx))
        return NULL;
    stage->given += eg != NULL;
    stage->ended = !eg;
    if (!eg && stage->report && !stage->report(stage))
        herd_fail(stage->cx, "%s gave no examples, after reading %lld from %s", stage->program,
                  stage->taken, stage->input);
    return eg;
}

herd_eg *herd_egs_next(herd_stage *stage) {
    herd_eg *eg = herd_egs_next_unjoined(stage);
    if (eg && eg->parts.n)
        herd_join(stage->cx, eg);
    return herd_error(stage->cx) ? NULL : eg;
}

herd_eg *herd_stage_take(herd_stage *stage) {
    herd_eg *eg = herd_egs_next(stage->source);
    stage->taken += eg != NULL;
    return eg;
}

typedef struct {
    herd_stage stage;
    herd_table_reader *table;
    herd_eg_pool *pool;
    herd_sweep *sweep;
} reader;

static herd_eg *read_from_table(reader *r) {
    herd_eg *eg = herd_eg_take(r->pool);
    const char *key = herd_table_next(r->table, eg);
    if (!key)
        return NULL;
    eg->key = herd_eg_text(r->stage.cx, eg, key);
    int threads = r->stage.given ? 0 : HERD_MIN(herd_cpu_count() / 2, SWEEP_THREADS);
    if (threads > 1)
        r->sweep = herd_sweep_open(r->stage.cx, r->table, threads, SWEEP_STRETCH);
    return eg;
}

static herd_eg *read_next(herd_stage *stage) {
    reader *r = (reader *)stage;
    herd_eg *eg = r->sweep ? herd_sweep_next(r->sweep) : NULL;
    if (!eg && !(eg = read_from_table(r)))
        return NULL;
    bool chain = herd_is_chain(eg);
    if (stage->kind == (chain ? HERD_FRAME_EGS : HERD_CHAIN_EGS))
        herd_fail(stage->cx, "%s: %s is a %s example, for the programs %s chain in their names",
                  stage->input, eg->key, chain ? "chain" : "frame-level",
                  chain ? "with" : "without");
    return eg;
}

static herd_stage *open_table(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    reader *r = HERD_NEW(cx, reader, 1);
    r->stage = (herd_stage){.cx = cx, .next = read_next, .kind = kind};
    r->stage.input = herd_strdup(cx, rspecifier);
    r->pool = herd_eg_pool_new(cx);
    r->table = herd_table_open(cx, rspecifier, &herd_eg_values);
    herd_table_use_cache(r->table);
    return &r->stage;
}

/* What a plain binary archive is read from or written to; "" for any other table. */
static const char *plain_archive(const char *specifier) {
    herd_specifier s;
    bool plain = herd_parse_specifier(specifier, &s) && !s.scp && !s.text && !s.permissive;
    return plain ? s.target : "";
}

/* Whether the commands are stages that pass one kind of example straight on. Those with a bad
 * command line are not, and so get to explain it themselves. */
static bool can_compose(herd_commands commands, herd_egs_kind kind) {
    herd_ctx *trial = herd_ctx_new(NULL);
    bool can = commands.n > 0;
    for (int i = 0; can && i < commands.n; i++) {
        herd_stage *stage = make_stage(trial, commands.v[i], herd_parse_args_quietly);
        can = stage && (kind == HERD_ANY_EGS || kind == stage->kind) && stage->outputs.n == 1 &&
              !strcmp(plain_archive(stage->outputs.v[0]), "-") &&
              (i == 0 || !strcmp(plain_archive(stage->input), "-"));
        kind = stage ? stage->kind : kind;
    }
    herd_ctx_free(trial);
    return can;
}

herd_stage *herd_egs_open(herd_ctx *cx, const char *rspecifier, herd_egs_kind kind) {
    herd_commands commands = herd_own_pipeline(cx, plain_archive(rspecifier));
    if (!can_compose(commands, kind))
        return open_table(cx, rspecifier, kind);
    herd_stage *last = NULL;
    HERD_EACH (argv, commands) {
        herd_stage *stage = make_stage(cx, *argv, herd_parse_args_quietly);
        if (!stage)
            return open_table(cx, rspecifier, kind);
        HERD_VLOG(1, "Running %s inside this process", stage->program);
        stage->source = last ? last : herd_egs_open(cx, stage->input, stage->kind);
        last = stage;
    }
    return last;
}

void herd_run_stage(herd_ctx *cx, char **argv) {
    herd_stage *stage = make_stage(cx, argv, herd_parse_args);
    if (!stage)
        return;
    bool (*report)(herd_stage *) = stage->report;
    stage->report = NULL;
    stage->source = herd_egs_open(cx, stage->input, stage->kind);
    int count = stage->outputs.n;
    herd_writer **writers = HERD_NEW(cx, herd_writer *, count);
    for (int i = 0; i < count; i++)
        writers[i] = herd_writer_open(cx, stage->outputs.v[i]);

    herd_rng rng = herd_stage_rng(stage, "scatter");
    for (herd_eg *eg; (eg = herd_egs_next(stage)); herd_eg_return(eg)) {
        int i = stage->scatter ? herd_random_below(&rng, count) : (int)((stage->given - 1) % count);
        herd_write_eg(herd_writer_add(writers[i], eg->key), eg);
    }
    for (int i = 0; i < count; i++)
        herd_writer_finish(writers[i]);
    for (int i = 0; i < count; i++)
        herd_writer_close(writers[i]);
    if (!herd_error(cx) && !report(stage))
        herd_set_status(cx, 1);
}
