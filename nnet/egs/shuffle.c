/* The filters that draw at random: shuffle and subset. */
#include <limits.h>

#include "base/log.h"
#include "egs/filter.h"

typedef struct {
    herd_filter filter;
    int size; /* Of the buffer or the subset. */
    bool random_order;
    herd_rng rng;
    HERD_LIST(herd_eg *) held;
    int ahead[2]; /* The next places in the buffer, drawn early so that memory can be fetched. */
    int released; /* How much of `held` has been given, once the source has ended. */
} sampler;

static void shuffle_held(sampler *s) {
    for (int i = s->held.n - 1; i > 0; i--) {
        int other = herd_random_below(&s->rng, i + 1);
        herd_eg *eg = s->held.v[i];
        s->held.v[i] = s->held.v[other];
        s->held.v[other] = eg;
    }
}

static herd_eg *release(sampler *s) {
    while (s->released < s->held.n)
        if (s->held.v[s->released++])
            return s->held.v[s->released - 1];
    return NULL;
}

static int next_place(sampler *s) {
    int place = s->ahead[0];
    s->ahead[0] = s->ahead[1];
    s->ahead[1] = herd_random_below(&s->rng, s->size);
    const herd_eg *soon = s->held.v[s->ahead[0]], *later = s->held.v[s->ahead[1]];
    if (soon)
        herd_arena_prefetch(&soon->arena);
    if (later)
        herd_prefetch(later, sizeof *later + 64);
    return place;
}

static bool open_buffer(sampler *s) {
    if (!(s->held.v = herd_try_alloc(s->filter.cx, s->size, sizeof(herd_eg *))))
        return false;
    s->held.n = s->size;
    for (int i = 0; i < HERD_LEN(s->ahead); i++)
        next_place(s);
    return true;
}

/* Each example takes a random place, and pushes out what was there. */
static herd_eg *next_through_buffer(herd_filter *filter) {
    sampler *s = (sampler *)filter;
    if (!s->held.v && !open_buffer(s))
        return NULL;
    for (herd_eg *eg; (eg = herd_filter_take(filter));) {
        herd_eg **place = &s->held.v[next_place(s)], *out = *place;
        *place = eg;
        if (out)
            return out;
    }
    return release(s);
}

/* Reservoir sampling. A full shuffle is a subset that has room for all. */
static herd_eg *next_of_subset(herd_filter *filter) {
    sampler *s = (sampler *)filter;
    if (filter->source->ended)
        return release(s);
    for (herd_eg *eg; (eg = herd_filter_take(filter));) {
        if (s->held.n < s->size) {
            *HERD_PUSH(filter->cx, s->held) = eg;
            continue;
        }
        uint64_t place = herd_random(&s->rng) % (uint64_t)filter->taken;
        bool kept = place < (uint64_t)s->held.n;
        herd_eg_return(kept ? s->held.v[place] : eg);
        if (kept)
            s->held.v[place] = eg;
    }
    if (s->random_order)
        shuffle_held(s);
    return release(s);
}

static bool report_shuffle(herd_filter *filter) {
    HERD_LOG("Shuffled %lld examples", filter->given);
    return filter->taken > 0;
}

static bool report_subset(herd_filter *filter) {
    HERD_LOG("Chose %lld of %lld examples", filter->given, filter->taken);
    return filter->taken > 0;
}

static bool parse_sampler(herd_ctx *cx, sampler *s, char **argv, herd_arg_parser *parse,
                          const herd_opt *own, int count) {
    const herd_opt opts[] = {
        HERD_GROUP(own, count),
        HERD_OPT("srand", &s->filter.seed, "seed for the random choices"),
        HERD_ARG("egs-in", &s->filter.input, "rspecifier of the examples"),
        HERD_ARG("egs-out", HERD_PUSH(cx, s->filter.outputs), "wspecifier for the result"),
    };
    if (!parse(cx, argv, opts, HERD_LEN(opts)))
        return false;
    if (s->size < 0)
        herd_fail(cx, "--%s must not be negative", own[1].name);
    s->rng = herd_filter_rng(&s->filter, own[1].name);
    return true;
}

herd_filter *herd_shuffle_filter(herd_ctx *cx, char **argv, herd_egs_kind kind,
                                 herd_arg_parser *parse) {
    (void)kind;
    sampler *s = HERD_NEW(cx, sampler, 1);
    *s = (sampler){.filter.report = report_shuffle, .random_order = true};
    const herd_opt opts[] = {
        HERD_ABOUT("Copies examples in random order."),
        HERD_OPT("buffer-size", &s->size, "examples to hold at a time; 0 holds all"),
    };
    if (!parse_sampler(cx, s, argv, parse, opts, HERD_LEN(opts)))
        return NULL;
    s->filter.next = s->size ? next_through_buffer : next_of_subset;
    s->size = s->size ? s->size : INT_MAX;
    return &s->filter;
}

herd_filter *herd_subset_filter(herd_ctx *cx, char **argv, herd_egs_kind kind,
                                herd_arg_parser *parse) {
    (void)kind;
    sampler *s = HERD_NEW(cx, sampler, 1);
    *s = (sampler){.filter = {.next = next_of_subset, .report = report_subset},
                   .size = 1000,
                   .random_order = true};
    const herd_opt opts[] = {
        HERD_ABOUT("Copies a random subset of the examples."),
        HERD_OPT("n", &s->size, "the number of examples to keep"),
        HERD_OPT("randomize-order", &s->random_order, "shuffle the examples that are kept"),
    };
    return parse_sampler(cx, s, argv, parse, opts, HERD_LEN(opts)) ? &s->filter : NULL;
}
