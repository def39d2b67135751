/* The filter of nnet3-copy-egs and nnet3-chain-copy-egs. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "egs/filter.h"

typedef struct {
    herd_filter filter;
    herd_copy_options options;
    herd_lookup *weights, *names;
    herd_rng rng;
    herd_eg *original; /* The last example taken, of which `copies` are still to be given. */
    int copies;
    const char *new_name;
    bool warned_left, warned_right;
    long long unlisted;
} copier;

static herd_io *need_io(copier *c, herd_eg *eg, const char *name) {
    herd_io *io = herd_eg_find(eg, name);
    if (!io)
        herd_fail(c->filter.cx, "%s: the example %s has nothing named '%s'", c->filter.source->name,
                  eg->key, name);
    return io;
}

static void keep_times(copier *c, herd_eg *eg, herd_io *io, int64_t first, int64_t last) {
    herd_ctx *cx = c->filter.cx;
    herd_indexes kept = {0};
    herd_ints rows = {0};
    int row = 0;
    HERD_EACH_INDEX (index, io->indexes) {
        if (index.t >= first && index.t <= last) {
            herd_indexes_add(cx, &eg->arena, &kept, (herd_run){index, 1, 0});
            HERD_ARENA_ADD(cx, &eg->arena, rows, row);
        }
        row++;
    }
    if (!rows.n)
        herd_fail(cx, "%s: the example %s has no '%s' from t=%lld to t=%lld",
                  c->filter.source->name, eg->key, io->name, (long long)first, (long long)last);
    if (rows.n && rows.n < row) {
        io->matrix = herd_general_matrix_pick(cx, &eg->arena, &io->matrix, rows.v, rows.n);
        io->indexes = kept;
    }
}

static int limit_context(int asked, int present, const char *side, bool *warned) {
    if (asked > present && !*warned) {
        HERD_WARN("--%s-context=%d is more than the %d frames that an example has; this is normal "
                  "at the edge of an utterance, and is said only once",
                  side, asked, present);
        *warned = true;
    }
    return asked == -1 ? present : HERD_MIN(asked, present);
}

/* Applies --frame and the contexts. False if the example lacks the frame. */
static bool select_frames(copier *c, herd_eg *eg) {
    herd_io *input = need_io(c, eg, "input"), *output = need_io(c, eg, "output");
    if (!input || !output)
        return false;
    herd_extent in = herd_indexes_extent(&input->indexes);
    herd_extent out = herd_indexes_extent(&output->indexes);
    if (in.sequences > 1 || out.sequences > 1)
        herd_fail(c->filter.cx,
                  "%s: the example %s is merged, so it is too late to choose its "
                  "frames or context",
                  c->filter.source->name, eg->key);
    if (c->options.frames != HERD_ALL_FRAMES) {
        int t = c->options.frames == HERD_ONE_FRAME
                    ? c->options.frame
                    : out.first_t + herd_random_below(&c->rng, out.last_t - out.first_t + 1);
        if (t < out.first_t || t > out.last_t)
            return false;
        keep_times(c, eg, output, t, t);
        out.first_t = out.last_t = t;
    }
    if (c->options.left != -1 || c->options.right != -1) {
        int left =
            limit_context(c->options.left, out.first_t - in.first_t, "left", &c->warned_left);
        int right =
            limit_context(c->options.right, in.last_t - out.last_t, "right", &c->warned_right);
        keep_times(c, eg, input, (int64_t)out.first_t - left, (int64_t)out.last_t + right);
    }
    return true;
}

/* A chain output moves by the nearest whole number of its own frames. */
static void shift_times(copier *c, herd_eg *eg) {
    HERD_EACH (io, eg->io) {
        int shift = c->options.shift;
        if (io->supervision) {
            herd_extent extent = herd_indexes_extent(&io->indexes);
            int step = (extent.last_t - extent.first_t) / HERD_MAX(io->supervision->frames - 1, 1);
            if (!step)
                herd_fail(c->filter.cx,
                          "%s: the example %s has one frame, and so no frame rate to "
                          "shift by",
                          c->filter.source->name, eg->key);
            shift = step ? step * (int)floor(0.5 + (double)shift / step) : 0;
        }
        if (strcmp(io->name, "ivector") != 0)
            herd_indexes_shift(c->filter.cx, &io->indexes, shift);
    }
}

/* Applies the options to an example. False if it is to be dropped. */
static bool change(copier *c, herd_eg *eg) {
    bool chain = herd_is_chain(eg);
    if (c->options.shift && chain)
        shift_times(c, eg);
    if ((c->options.frames != HERD_ALL_FRAMES || c->options.left != -1 || c->options.right != -1) &&
        !select_frames(c, eg))
        return false;
    if (c->options.shift && !chain)
        shift_times(c, eg);
    herd_io *output = c->new_name ? need_io(c, eg, "output") : NULL;
    if (output)
        output->name = herd_eg_text(c->filter.cx, eg, c->new_name);
    return true;
}

static const void *look_up(copier *c, herd_lookup *lookup, const char *table, const char *key) {
    const void *value = herd_lookup_find(lookup, key);
    if (!value && !herd_error(c->filter.cx)) {
        HERD_WARN("Dropping the example %s, which is not in %s", key, table);
        c->unlisted++;
    }
    return value;
}

/* Applies --weights and finds the name that --outputs gives. False if either lacks the key. */
static bool assign_task(copier *c, herd_eg *eg) {
    if (c->weights) {
        const float *weight = look_up(c, c->weights, c->options.weights, eg->key);
        if (!weight)
            return false;
        herd_io *output = *weight != 1 ? need_io(c, eg, "output") : NULL;
        if (output && output->supervision)
            output->supervision->weight *= *weight;
        else if (output)
            herd_general_matrix_scale(&output->matrix, *weight);
    }
    const char *const *name = c->names ? look_up(c, c->names, c->options.outputs, eg->key) : NULL;
    c->new_name = name ? *name : NULL;
    return name || !c->names;
}

static void start(herd_filter *filter) {
    copier *c = (copier *)filter;
    if (*c->options.weights)
        c->weights = herd_lookup_open(c->filter.cx, c->options.weights, &herd_float_values);
    if (*c->options.outputs)
        c->names = herd_lookup_open(c->filter.cx, c->options.outputs, &herd_token_values);
}

static bool take_original(copier *c) {
    while ((c->original = herd_filter_take(&c->filter))) {
        c->copies = (int)c->options.keep_proportion;
        c->copies += herd_random_uniform(&c->rng) < c->options.keep_proportion - (float)c->copies;
        if (assign_task(c, c->original) && c->copies)
            return true;
        herd_eg_return(c->original);
    }
    if (c->weights)
        herd_lookup_close(c->weights);
    if (c->names)
        herd_lookup_close(c->names);
    return false;
}

static herd_eg *next(herd_filter *filter) {
    copier *c = (copier *)filter;
    while (!herd_error(filter->cx) && (c->copies || take_original(c))) {
        herd_eg *eg = --c->copies ? herd_eg_copy(filter->cx, c->original) : c->original;
        if (!herd_error(filter->cx) && change(c, eg))
            return eg;
        herd_eg_return(eg);
    }
    return NULL;
}

static bool report(herd_filter *filter) {
    long long unlisted = ((copier *)filter)->unlisted;
    HERD_LOG("Read %lld examples and wrote %lld%s", filter->taken, filter->given,
             unlisted ? herd_format(filter->cx, "; %lld had no weight or output", unlisted) : "");
    return filter->given > 0;
}

herd_copy_options herd_copy_defaults(void) {
    return (herd_copy_options){
        .left = -1, .right = -1, .keep_proportion = 1, .weights = "", .outputs = ""};
}

/* The program's flags for the options that differ from the defaults. */
static const char *flags_of(herd_ctx *cx, const herd_copy_options *o) {
    herd_text flags = herd_text_new(cx);
    if (*o->outputs)
        herd_text_printf(&flags, " --outputs=%s", herd_shell_quote(cx, o->outputs));
    if (*o->weights)
        herd_text_printf(&flags, " --weights=%s", herd_shell_quote(cx, o->weights));
    if (o->frames == HERD_ONE_FRAME)
        herd_text_printf(&flags, " --frame=%d", o->frame);
    if (o->frames == HERD_RANDOM_FRAME)
        herd_text_printf(&flags, " --frame=random");
    if (o->shift)
        herd_text_printf(&flags, " --frame-shift=%d", o->shift);
    if (o->left != -1)
        herd_text_printf(&flags, " --left-context=%d", o->left);
    if (o->right != -1)
        herd_text_printf(&flags, " --right-context=%d", o->right);
    if (o->keep_proportion != 1)
        herd_text_printf(&flags, " --keep-proportion=%.9g", o->keep_proportion);
    if (o->seed)
        herd_text_printf(&flags, " --srand=%d", o->seed);
    return flags.v;
}

herd_filter *herd_copy_filter(herd_ctx *cx, herd_filter *source, const herd_copy_options *options) {
    if (!(options->keep_proportion >= 0 && options->keep_proportion < 1e9f))
        herd_fail(cx, "--keep-proportion=%g is out of range", options->keep_proportion);
    if (options->shift < -HERD_MAX_INDEX || options->shift > HERD_MAX_INDEX)
        herd_fail(cx, "--frame-shift=%d is out of range", options->shift);
    copier *c = HERD_NEW(cx, copier, 1);
    *c = (copier){.filter = herd_filter_on(cx, source, "copy", flags_of(cx, options)),
                  .options = *options,
                  .rng = herd_filter_rng(options->seed, "copy")};
    c->filter.start = start;
    c->filter.next = next;
    c->filter.report = report;
    bool one_for_one = options->keep_proportion == 1 && options->frames != HERD_RANDOM_FRAME &&
                       !*options->weights && !*options->outputs;
    c->filter.skip = one_for_one && source->skip ? herd_filter_skip : NULL;
    return &c->filter;
}
