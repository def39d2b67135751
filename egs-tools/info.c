/* nnet3-egs-info. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/options.h"
#include "egs/eg.h"
#include "tools/programs.h"

typedef struct {
    int lowest, highest;
} range;

/* All inputs or outputs of one name, dimension and form. */
typedef struct {
    const char *name, *form;
    int cols;
    long long examples, rows;
    range frames, times;
} stream;

typedef struct {
    long long examples, chain, sequences;
    range sizes;
    HERD_LIST(stream) streams;
} summary;

static void widen(range *r, bool first, int lowest, int highest) {
    *r = first ? (range){lowest, highest}
               : (range){HERD_MIN(r->lowest, lowest), HERD_MAX(r->highest, highest)};
}

static const char *form_of(const herd_io *io) {
    if (io->supervision)
        return io->supervision->generic ? "unconstrained-chain" : "chain";
    if (io->matrix.format == HERD_SPARSE)
        return "sparse";
    return herd_is_compressed(&io->matrix) ? "compressed" : "plain";
}

static bool is_finite(const herd_io *io) {
    const herd_general_matrix *m = &io->matrix;
    bool finite = isfinite(io->supervision ? io->supervision->weight : m->min + m->range);
    if (m->format == HERD_PLAIN)
        for (size_t i = 0; i < (size_t)m->rows * m->cols; i++)
            finite &= isfinite(((const float *)m->data)[i]) != 0;
    if (m->format == HERD_SPARSE)
        for (int i = 0; i < m->starts[m->rows]; i++)
            finite &= isfinite(((const herd_entry *)m->data)[i].value) != 0;
    return finite;
}

static stream *stream_of(herd_ctx *cx, summary *all, const herd_io *io) {
    stream wanted = {.form = form_of(io), .cols = herd_io_cols(io)};
    HERD_EACH (s, all->streams)
        if (!strcmp(s->name, io->name) && !strcmp(s->form, wanted.form) && s->cols == wanted.cols)
            return s;
    wanted.name = herd_strdup(cx, io->name);
    stream *added = HERD_PUSH(cx, all->streams);
    *added = wanted;
    return added;
}

static void add_eg(herd_ctx *cx, summary *all, const herd_eg *eg) {
    int sequences = 0;
    HERD_EACH (io, eg->io) {
        herd_extent extent = herd_indexes_extent(&io->indexes);
        int frames = io->indexes.rows / extent.sequences;
        stream *s = stream_of(cx, all, io);
        widen(&s->frames, !s->examples, frames, frames);
        widen(&s->times, !s->examples++, extent.first_t, extent.last_t);
        s->rows += io->indexes.rows;
        sequences = HERD_MAX(sequences, extent.sequences);
    }
    widen(&all->sizes, !all->examples++, sequences, sequences);
    all->chain += herd_is_chain(eg);
    all->sequences += sequences;
}

static const char *show(herd_ctx *cx, range r) {
    return r.lowest == r.highest ? herd_format(cx, "%d", r.lowest)
                                 : herd_format(cx, "%d:%d", r.lowest, r.highest);
}

static void print(herd_ctx *cx, const summary *all) {
    printf("examples: %lld\n", all->examples);
    if (!all->examples)
        return;
    printf("kind: %s\n", !all->chain                   ? "frame-level"
                         : all->chain == all->examples ? "chain"
                                                       : "mixed");
    printf("sequences: %lld\nsequences-per-example: %s\n", all->sequences, show(cx, all->sizes));
    HERD_EACH (s, all->streams)
        printf("io name=%s dim=%d form=%s examples=%lld rows=%lld frames=%s t=%s\n", s->name,
               s->cols, s->form, s->examples, s->rows, show(cx, s->frames), show(cx, s->times));
}

void herd_main_egs_info(herd_ctx *cx, char **argv) {
    const char *name = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Summarises frame-level or chain examples, and checks them to the end. If they\n"
                   "are damaged it summarises those before the damage, and says where that is."),
        HERD_ARG("egs-in", &name, "an rspecifier, or the name of an archive"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    herd_specifier specifier;
    const char *prefix = herd_parse_specifier(name, &specifier) ? "" : "ark:";
    herd_table_reader *table =
        herd_table_open(cx, herd_format(cx, "%s%s", prefix, name), &herd_eg_values);
    herd_eg_pool *pool = herd_eg_pool_new(cx);
    summary all = {0};
    herd_eg *eg;
    for (const char *key; (key = herd_table_next(table, eg = herd_eg_take(pool)));) {
        HERD_EACH (io, eg->io)
            if (!is_finite(io))
                herd_fail(cx, "%s: the example %s has NaN or infinity in '%s'", name, key,
                          io->name);
        if (!herd_error(cx))
            add_eg(cx, &all, eg);
        herd_eg_return(eg);
    }
    if (all.examples || !herd_error(cx))
        print(cx, &all);
    if (!all.examples && !herd_error(cx))
        herd_set_status(cx, 1);
}
