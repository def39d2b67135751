/* The filter of nnet3-merge-egs and nnet3-chain-merge-egs. It only groups examples; join.c makes
 * one example of a group, where that is needed. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "egs/filter.h"
#include "egs/join.h"
#include "egs/sizes.h"

/* The examples of one structure that wait for a minibatch. */
typedef struct {
    herd_text structure;
    int eg_size, full_size;
    HERD_LIST(herd_eg *) waiting;
} queue;

typedef struct {
    herd_filter filter;
    herd_merge_options options;
    herd_size_rules rules;
    HERD_LIST(queue) queues;
    int emptied; /* How many queues are done with, once the source has ended. */
    herd_text structure;
    herd_eg_pool *minibatches; /* Their own pool, so that no single example gets their memory. */
    long long merged;
} merger;

/* Writes the example's structure as bytes, which are equal for examples that can be merged. */
static void describe(herd_text *structure, const herd_eg *eg) {
    structure->n = 0;
    HERD_EACH (io, eg->io) {
        const int sizes[] = {io->matrix.cols, io->indexes.runs.n};
        herd_text_add(structure, io->name, strlen(io->name) + 1);
        herd_text_add(structure, (const char *)sizes, sizeof sizes);
        herd_text_add(structure, (const char *)io->indexes.runs.v,
                      io->indexes.runs.n * sizeof(herd_run));
    }
}

static queue *new_queue(merger *m, const herd_eg *eg) {
    herd_ctx *cx = m->filter.cx;
    queue *q = HERD_PUSH(cx, m->queues);
    q->structure = herd_text_new(cx);
    herd_text_add(&q->structure, m->structure.v, m->structure.n);
    int sequences = herd_indexes_extent(&eg->io.v->indexes).sequences;
    HERD_EACH (io, eg->io) {
        q->eg_size = HERD_MAX(q->eg_size, io->indexes.rows);
        if (herd_eg_find(eg, io->name) != io)
            herd_fail(cx, "cannot merge the example %s, which has '%s' twice", eg->key, io->name);
        if (herd_indexes_extent(&io->indexes).sequences > sequences)
            herd_fail(cx, "cannot merge the example %s, whose '%s' has more sequences than '%s'",
                      eg->key, io->name, eg->io.v->name);
    }
    q->full_size = herd_minibatch_size(m->rules, q->eg_size, INT_MAX);
    return q;
}

static queue *find_queue(merger *m, const herd_eg *eg) {
    describe(&m->structure, eg);
    HERD_EACH (q, m->queues)
        if (q->structure.n == m->structure.n &&
            !memcmp(q->structure.v, m->structure.v, m->structure.n))
            return q;
    return new_queue(m, eg);
}

static herd_io *first_chain_output(const herd_eg *eg) {
    herd_io *io = eg->io.v;
    while (!io->supervision)
        io++;
    return io;
}

/* A key such as utt-0?lang=english&x=1 sends the first output to output-english. */
static void name_by_language(merger *m, herd_eg *eg) {
    const char *field = strrchr(eg->key, '?'), *lang = "lang=";
    while (field && strncmp(++field, lang, strlen(lang)) != 0)
        field = strchr(field, '&');
    if (!field) {
        herd_fail(m->filter.cx, "--multilingual-eg needs keys that end like ?lang=english, not %s",
                  eg->key);
        return;
    }
    field += strlen(lang);
    char *name = herd_format(m->filter.cx, "output-%.*s", (int)strcspn(field, "&"), field);
    first_chain_output(eg)->name = herd_eg_text(m->filter.cx, eg, name);
    herd_release(name);
}

static void check_supervisions(herd_ctx *cx, const herd_eg *first, const herd_eg *eg) {
    for (int i = eg->io.n - 1; eg->io.v[i].supervision; i--) {
        const char *conflict =
            herd_supervision_conflict(first->io.v[i].supervision, eg->io.v[i].supervision);
        if (conflict)
            herd_fail(cx, "cannot merge the example %s with %s: %s", eg->key, first->key, conflict);
    }
}

static void name_minibatch(merger *m, herd_eg *minibatch) {
    herd_ctx *cx = m->filter.cx;
    const char *lang =
        m->options.multilingual ? first_chain_output(minibatch->parts.v[0])->name : NULL;
    char *key = herd_format(cx, "merged-%lld-%d%s%s", m->filter.given, minibatch->parts.n,
                            lang ? "?lang=" : "", lang ? strchr(lang, '-') + 1 : "");
    minibatch->key = herd_eg_text(cx, minibatch, key);
    herd_release(key);
}

static void compress(merger *m, herd_eg *minibatch) {
    herd_join(m->filter.cx, minibatch);
    if (!herd_error(m->filter.cx))
        herd_eg_compress(m->filter.cx, minibatch);
}

static herd_eg *make_minibatch(merger *m, queue *q, int size) {
    herd_ctx *cx = m->filter.cx;
    herd_eg *minibatch = herd_eg_take(m->minibatches);
    minibatch->parts.v =
        herd_arena_copy(cx, &minibatch->arena, q->waiting.v, size * sizeof(herd_eg *));
    if ((int64_t)size * q->eg_size > HERD_MAX_INDEX)
        herd_fail(cx, "a minibatch of %d examples of %d rows is too large", size, q->eg_size);
    if (herd_error(cx))
        return NULL;
    minibatch->parts.n = size;
    q->waiting.n -= size;
    memmove(q->waiting.v, q->waiting.v + size, q->waiting.n * sizeof(herd_eg *));
    m->merged += size;
    if (m->filter.kind == HERD_CHAIN_EGS)
        HERD_EACH (part, minibatch->parts)
            check_supervisions(cx, minibatch->parts.v[0], *part);
    name_minibatch(m, minibatch);
    if (m->options.compress && !herd_error(cx))
        compress(m, minibatch);
    return minibatch;
}

static herd_eg *next(herd_filter *filter) {
    merger *m = (merger *)filter;
    for (herd_eg *eg; (eg = herd_filter_take(filter));) {
        if (m->options.multilingual)
            name_by_language(m, eg);
        queue *q = find_queue(m, eg);
        *HERD_PUSH(filter->cx, q->waiting) = eg;
        if (q->waiting.n == q->full_size)
            return make_minibatch(m, q, q->full_size);
    }
    for (; m->emptied < m->queues.n; m->emptied++) {
        queue *q = &m->queues.v[m->emptied];
        int size = herd_minibatch_size(m->rules, q->eg_size, q->waiting.n);
        if (size)
            return make_minibatch(m, q, size);
    }
    return NULL;
}

/* Once a first minibatch has shown the full size, the source can pass over whole ones. */
static int skip(herd_filter *filter, int most, int size) {
    merger *m = (merger *)filter;
    if (size != 1 || m->queues.n != 1 || m->queues.v->waiting.n)
        return 0;
    int count = herd_filter_skip(filter, most, m->queues.v->full_size);
    m->merged += (long long)count * m->queues.v->full_size;
    return count;
}

static void fail_for_too_few(merger *m) {
    const queue *fullest = m->queues.v;
    HERD_EACH (q, m->queues)
        fullest = q->waiting.n > fullest->waiting.n ? q : fullest;
    const herd_filter *first = &m->filter;
    while (first->source)
        first = first->source;
    herd_fail(m->filter.cx,
              "%s: too few examples for a minibatch: --minibatch-size=%s allows none as small as "
              "%d, which is the most that have one shape. Give a range of sizes, such as 1:%d",
              first->name, m->options.sizes, fullest->waiting.n, fullest->full_size);
}

static bool report(herd_filter *filter) {
    merger *m = (merger *)filter;
    HERD_LOG("Merged %lld examples of %d structure%s into %lld minibatches, and dropped %lld that "
             "filled none",
             m->merged, m->queues.n, m->queues.n == 1 ? "" : "s", filter->given,
             filter->taken - m->merged);
    if (!filter->given && m->queues.n)
        fail_for_too_few(m);
    return filter->given > 0;
}

herd_filter *herd_merge_filter(herd_ctx *cx, herd_filter *source,
                               const herd_merge_options *options) {
    const char *flags = herd_format(
        cx, " --minibatch-size=%s%s%s", herd_shell_quote(cx, options->sizes),
        options->compress ? " --compress" : "", options->multilingual ? " --multilingual-eg" : "");
    merger *m = HERD_NEW(cx, merger, 1);
    *m = (merger){.filter = herd_filter_on(cx, source, "merge", flags),
                  .options = *options,
                  .rules = herd_parse_sizes(cx, options->sizes),
                  .structure = herd_text_new(cx),
                  .minibatches = herd_eg_pool_new(cx)};
    m->filter.next = next;
    m->filter.report = report;
    m->filter.skip = skip;
    return &m->filter;
}
