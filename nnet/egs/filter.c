/* What all filters share: their text, and the passing of examples. */
#include "egs/filter.h"

#include "base/text.h"
#include "egs/join.h"

/* The pipeline in which `command`, given its two arguments, reads the source's examples. */
static const char *append_command(herd_ctx *cx, const herd_filter *source, const char *command) {
    if (source->commands)
        return herd_format(cx, "%s | %s ark:- ark:-", source->commands, command);
    return herd_format(cx, "%s %s ark:-", command, herd_shell_quote(cx, source->name));
}

herd_filter herd_filter_on(herd_ctx *cx, herd_filter *source, const char *verb, const char *flags) {
    const char *program =
        herd_format(cx, "nnet3-%s%s-egs", source->kind == HERD_CHAIN_EGS ? "chain-" : "", verb);
    const char *commands = append_command(cx, source, herd_format(cx, "%s%s", program, flags));
    return (herd_filter){.cx = cx,
                         .source = source,
                         .kind = source->kind,
                         .name = herd_format(cx, "ark:%s |", commands),
                         .program = program,
                         .commands = commands};
}

herd_filter *herd_command_filter(herd_ctx *cx, const herd_filter *source, const char *command) {
    const char *commands = append_command(cx, source, command);
    herd_filter *reader = herd_egs_reader(cx, herd_format(cx, "ark:%s |", commands), source->kind);
    reader->commands = commands;
    return reader;
}

herd_rng herd_filter_rng(int seed, const char *use) {
    herd_rng rng = herd_rng_new(seed);
    while (*use)
        rng = herd_rng_new((int64_t)(rng.state ^ (uint64_t)*use++));
    return rng;
}

void herd_egs_start(herd_filter *filter) {
    if (filter->started)
        return;
    filter->started = true;
    if (filter->source)
        herd_egs_start(filter->source);
    if (filter->start && !herd_error(filter->cx))
        filter->start(filter);
}

herd_eg *herd_egs_next_unjoined(herd_filter *filter) {
    herd_egs_start(filter);
    if (filter->ended || herd_error(filter->cx))
        return NULL;
    herd_eg *eg = filter->next(filter);
    if (herd_error(filter->cx))
        return NULL;
    filter->given += eg != NULL;
    filter->ended = !eg;
    if (!eg && filter->report && !filter->report(filter))
        herd_fail(filter->cx, "%s gave no examples, after reading %lld from %s", filter->program,
                  filter->taken, filter->source ? filter->source->name : filter->name);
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

int herd_filter_skip(herd_filter *filter, int most, int size) {
    herd_filter *source = filter->source;
    int groups = source->skip ? source->skip(source, most, size) : 0;
    source->given += (long long)groups * size;
    filter->taken += (long long)groups * size;
    return groups;
}

void herd_egs_write(herd_filter *filter, herd_strings wspecifiers, herd_rng *rng) {
    herd_ctx *cx = filter->cx;
    bool (*report)(herd_filter *) = filter->report;
    filter->report = NULL;
    herd_egs_start(filter);
    int count = wspecifiers.n;
    herd_writer **writers = HERD_NEW(cx, herd_writer *, count);
    for (int i = 0; i < count; i++)
        writers[i] = herd_writer_open(cx, wspecifiers.v[i]);
    for (herd_eg *eg; (eg = herd_egs_next(filter)); herd_eg_return(eg)) {
        int i = rng ? herd_random_below(rng, count) : (int)((filter->given - 1) % count);
        herd_write_eg(herd_writer_add(writers[i], eg->key), eg);
    }
    for (int i = 0; i < count; i++)
        herd_writer_finish(writers[i]);
    for (int i = 0; i < count; i++)
        herd_writer_close(writers[i]);
    if (!herd_error(cx) && report && !report(filter))
        herd_set_status(cx, 1);
}
