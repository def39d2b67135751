/* The filter of nnet3-copy-egs and nnet3-chain-copy-egs. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "egs/filter.h"

typedef struct {
    herd_filter filter;
    float keep_proportion;
    int shift, left, right;
    enum { ALL_FRAMES, ONE_FRAME, RANDOM_FRAME } frames;
    int frame;
    const char *weights_name, *names_name;
    herd_lookup *weights, *names;
    herd_rng rng;
    herd_eg *original; /* The example in hand, of which `copies` are still due. */
    int copies;
    const char *new_name;
    bool warned_left, warned_right;
    long long unlisted;
} copier;

static herd_io *need_io(copier *c, herd_eg *eg, const char *name) {
    herd_io *io = herd_eg_find(eg, name);
    if (!io)
        herd_fail(c->filter.cx, "%s: the example %s has nothing named '%s'", c->filter.input,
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
        herd_fail(cx, "%s: the example %s has no '%s' from t=%lld to t=%lld", c->filter.input,
                  eg->key, io->name, (long long)first, (long long)last);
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
                  c->filter.input, eg->key);
    if (c->frames != ALL_FRAMES) {
        int t = c->frames == ONE_FRAME
                    ? c->frame
                    : out.first_t + herd_random_below(&c->rng, out.last_t - out.first_t + 1);
        if (t < out.first_t || t > out.last_t)
            return false;
        keep_times(c, eg, output, t, t);
        out.first_t = out.last_t = t;
    }
    if (c->left != -1 || c->right != -1) {
        int left = limit_context(c->left, out.first_t - in.first_t, "left", &c->warned_left);
        int right = limit_context(c->right, in.last_t - out.last_t, "right", &c->warned_right);
        keep_times(c, eg, input, (int64_t)out.first_t - left, (int64_t)out.last_t + right);
    }
    return true;
}

/* A chain output moves by the nearest whole number of its own frames. */
static void shift_times(copier *c, herd_eg *eg) {
    HERD_EACH (io, eg->io) {
        int shift = c->shift;
        if (io->supervision) {
            herd_extent extent = herd_indexes_extent(&io->indexes);
            int step = (extent.last_t - extent.first_t) / HERD_MAX(io->supervision->frames - 1, 1);
            if (!step)
                herd_fail(c->filter.cx,
                          "%s: the example %s has one frame, and so no frame rate to "
                          "shift by",
                          c->filter.input, eg->key);
            shift = step ? step * (int)floor(0.5 + (double)shift / step) : 0;
        }
        if (strcmp(io->name, "ivector") != 0)
            herd_indexes_shift(c->filter.cx, &io->indexes, shift);
    }
}

/* False if the example is to be dropped. */
static bool change(copier *c, herd_eg *eg) {
    bool chain = herd_is_chain(eg);
    if (c->shift && chain)
        shift_times(c, eg);
    if ((c->frames != ALL_FRAMES || c->left != -1 || c->right != -1) && !select_frames(c, eg))
        return false;
    if (c->shift && !chain)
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
        const float *weight = look_up(c, c->weights, c->weights_name, eg->key);
        if (!weight)
            return false;
        herd_io *output = *weight != 1 ? need_io(c, eg, "output") : NULL;
        if (output && output->supervision)
            output->supervision->weight *= *weight;
        else if (output)
            herd_general_matrix_scale(&output->matrix, *weight);
    }
    const char *const *name = c->names ? look_up(c, c->names, c->names_name, eg->key) : NULL;
    c->new_name = name ? *name : NULL;
    return name || !c->names;
}

static void start(copier *c) {
    c->rng = herd_filter_rng(&c->filter, "copy");
    if (*c->weights_name)
        c->weights = herd_lookup_open(c->filter.cx, c->weights_name, &herd_float_values);
    if (*c->names_name)
        c->names = herd_lookup_open(c->filter.cx, c->names_name, &herd_token_values);
}

static bool take_original(copier *c) {
    if (!c->filter.taken)
        start(c);
    while ((c->original = herd_filter_take(&c->filter))) {
        c->copies = (int)c->keep_proportion;
        c->copies += herd_random_uniform(&c->rng) < c->keep_proportion - (float)c->copies;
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

herd_filter *herd_copy_filter(herd_ctx *cx, char **argv, herd_egs_kind kind,
                              herd_arg_parser *parse) {
    copier *c = HERD_NEW(cx, copier, 1);
    *c = (copier){.filter = {.next = next, .report = report},
                  .keep_proportion = 1,
                  .left = -1,
                  .right = -1,
                  .weights_name = "",
                  .names_name = ""};
    const char *frame = "";
    const herd_opt frame_level[] = {
        HERD_OPT("frame", &frame, "keep only the output at this time, or at a `random` one"),
    };
    const herd_opt opts[] = {
        HERD_ABOUT("Copies examples, changing them as the options ask, to one output or several."),
        HERD_GROUP(frame_level, kind == HERD_FRAME_EGS),
        HERD_OPT("frame-shift", &c->shift, "add this to all times but the i-vector's"),
        HERD_OPT("left-context", &c->left, "frames to keep before the output, unless negative"),
        HERD_OPT("right-context", &c->right, "frames to keep after the output, unless negative"),
        HERD_OPT("keep-proportion", &c->keep_proportion,
                 "the mean number of copies of each example"),
        HERD_OPT("weights", &c->weights_name, "table of factors for each example's output"),
        HERD_OPT("outputs", &c->names_name, "table of new names for each example's output"),
        HERD_OPT("random", &c->filter.scatter, "choose among the outputs at random, not in turn"),
        HERD_OPT("srand", &c->filter.seed, "seed for the random choices"),
        HERD_ARG("egs-in", &c->filter.input, "rspecifier of the examples"),
        HERD_ARG_LIST("egs-out", &c->filter.outputs, "wspecifiers to share the examples among"),
    };
    if (!parse(cx, argv, opts, HERD_LEN(opts)))
        return NULL;
    c->frames = !*frame ? ALL_FRAMES : strcmp(frame, "random") ? ONE_FRAME : RANDOM_FRAME;
    if (c->frames == ONE_FRAME && !herd_parse_int(frame, &c->frame))
        herd_fail(cx, "--frame must be a number or `random`, not '%s'", frame);
    if (!(c->keep_proportion >= 0 && c->keep_proportion < 1e9f))
        herd_fail(cx, "--keep-proportion=%g is out of range", c->keep_proportion);
    if (c->shift < -HERD_MAX_INDEX || c->shift > HERD_MAX_INDEX)
        herd_fail(cx, "--frame-shift=%d is out of range", c->shift);
    return &c->filter;
}
