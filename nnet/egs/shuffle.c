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
    int ahead[2]; /* The next places in the buffer. They are drawn early, for prefetching. */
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

/* Each example goes to a random place in the buffer, and the one that was there is given out. */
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

herd_filter *herd_shuffle_filter(herd_ctx *cx, herd_filter *source,
                                 const herd_shuffle_options *options) {
    if (options->buffer_size < 0)
        herd_fail(cx, "--buffer-size must not be negative");
    const char *flags =
        herd_format(cx, " --buffer-size=%d --srand=%d", options->buffer_size, options->seed);
    sampler *s = HERD_NEW(cx, sampler, 1);
    *s = (sampler){.filter = herd_filter_on(cx, source, "shuffle", flags),
                   .size = options->buffer_size ? options->buffer_size : INT_MAX,
                   .random_order = true,
                   .rng = herd_filter_rng(options->seed, "buffer-size")};
    s->filter.next = options->buffer_size ? next_through_buffer : next_of_subset;
    s->filter.report = report_shuffle;
    return &s->filter;
}

herd_filter *herd_subset_filter(herd_ctx *cx, herd_filter *source,
                                const herd_subset_options *options) {
    if (options->count < 0)
        herd_fail(cx, "--n must not be negative");
    const char *flags = herd_format(cx, " --srand=%d --n=%d%s", options->seed, options->count,
                                    options->keep_order ? " --randomize-order=false" : "");
    sampler *s = HERD_NEW(cx, sampler, 1);
    *s = (sampler){.filter = herd_filter_on(cx, source, "subset", flags),
                   .size = options->count,
                   .random_order = !options->keep_order,
                   .rng = herd_filter_rng(options->seed, "n")};
    s->filter.next = next_of_subset;
    s->filter.report = report_subset;
    return &s->filter;
}
