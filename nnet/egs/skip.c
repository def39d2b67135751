#include "egs/skip.h"

typedef struct {
    herd_filter base;
    int left;
} skipper;

static herd_eg *next(herd_filter *filter) {
    skipper *s = (skipper *)filter;
    herd_eg *eg;
    while ((eg = herd_egs_next_unjoined(filter->source)) && s->left > 0) {
        herd_eg_return(eg);
        s->left--;
        s->left -= herd_filter_skip(filter, s->left, 1);
    }
    return eg;
}

herd_filter *herd_skip_filter(herd_ctx *cx, herd_filter *source, int count) {
    skipper *s = HERD_NEW(cx, skipper, 1);
    s->base = (herd_filter){.cx = cx,
                            .source = source,
                            .kind = source->kind,
                            .name = source->name,
                            .program = source->program,
                            .commands = source->commands,
                            .next = next};
    s->left = count;
    return &s->base;
}
