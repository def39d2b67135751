#include "egs/command_line.h"

#include <string.h>

#include "base/text.h"

static bool parse_copy(herd_ctx *cx, char **argv, herd_arg_parser *parse, herd_filter_command *c) {
    herd_copy_options *o = &c->copy;
    *o = herd_copy_defaults();
    const char *frame = "";
    const herd_opt frame_level[] = {
        HERD_OPT("frame", &frame, "keep only the output at this time, or at a `random` one"),
    };
    const herd_opt opts[] = {
        HERD_ABOUT("Copies examples, changing them as the options ask, to one output or several."),
        HERD_GROUP(frame_level, c->kind == HERD_FRAME_EGS),
        HERD_OPT("frame-shift", &o->shift, "add this to all times but the i-vector's"),
        HERD_OPT("left-context", &o->left, "frames to keep before the output, unless negative"),
        HERD_OPT("right-context", &o->right, "frames to keep after the output, unless negative"),
        HERD_OPT("keep-proportion", &o->keep_proportion,
                 "the mean number of copies of each example"),
        HERD_OPT("weights", &o->weights, "table of factors for each example's output"),
        HERD_OPT("outputs", &o->outputs, "table of new names for each example's output"),
        HERD_OPT("random", &c->random_output, "choose among the outputs at random, not in turn"),
        HERD_OPT("srand", &o->seed, "seed for the random choices"),
        HERD_ARG("egs-in", &c->input, "rspecifier of the examples"),
        HERD_ARG_LIST("egs-out", &c->outputs, "wspecifiers to share the examples among"),
    };
    if (!parse(cx, argv, opts, HERD_LEN(opts)))
        return false;
    if (*frame)
        o->frames = strcmp(frame, "random") ? HERD_ONE_FRAME : HERD_RANDOM_FRAME;
    if (o->frames == HERD_ONE_FRAME && !herd_parse_int(frame, &o->frame))
        herd_fail(cx, "--frame must be a number or `random`, not '%s'", frame);
    return true;
}

static bool parse_shuffle(herd_ctx *cx, char **argv, herd_arg_parser *parse,
                          herd_filter_command *c) {
    c->shuffle = (herd_shuffle_options){0};
    const herd_opt opts[] = {
        HERD_ABOUT("Copies examples in random order."),
        HERD_OPT("buffer-size", &c->shuffle.buffer_size, "examples to hold at a time; 0 holds all"),
        HERD_OPT("srand", &c->shuffle.seed, "seed for the random choices"),
        HERD_ARG("egs-in", &c->input, "rspecifier of the examples"),
        HERD_ARG("egs-out", HERD_PUSH(cx, c->outputs), "wspecifier for the result"),
    };
    return parse(cx, argv, opts, HERD_LEN(opts));
}

static bool parse_subset(herd_ctx *cx, char **argv, herd_arg_parser *parse,
                         herd_filter_command *c) {
    c->subset = (herd_subset_options){.count = 1000};
    bool randomize = true;
    const herd_opt opts[] = {
        HERD_ABOUT("Copies a random subset of the examples."),
        HERD_OPT("n", &c->subset.count, "the number of examples to keep"),
        HERD_OPT("randomize-order", &randomize, "shuffle the examples that are kept"),
        HERD_OPT("srand", &c->subset.seed, "seed for the random choices"),
        HERD_ARG("egs-in", &c->input, "rspecifier of the examples"),
        HERD_ARG("egs-out", HERD_PUSH(cx, c->outputs), "wspecifier for the result"),
    };
    bool parsed = parse(cx, argv, opts, HERD_LEN(opts));
    c->subset.keep_order = !randomize;
    return parsed;
}

static bool parse_merge(herd_ctx *cx, char **argv, herd_arg_parser *parse, herd_filter_command *c) {
    herd_merge_options *o = &c->merge;
    *o = (herd_merge_options){.sizes = c->kind == HERD_CHAIN_EGS ? "64" : "256"};
    const herd_opt by_kind[] = {
        HERD_IGNORED("multilingual-eg", bool),
        HERD_OPT("multilingual-eg", &o->multilingual, "name outputs by the ?lang= in the keys"),
    };
    const herd_opt opts[] = {
        HERD_ABOUT(
            "Merges examples of the same structure into minibatches. The largest size is\n"
            "used until the input ends, and then the largest that fits; the rest is dropped."),
        HERD_OPT("minibatch-size", &o->sizes,
                 "sizes, as 128,1:64; or by rows, as 150=64,32/300=32"),
        HERD_OPT("compress", &o->compress, "compress the merged matrices, with loss"),
        by_kind[c->kind == HERD_CHAIN_EGS],
        HERD_IGNORED("discard-partial-minibatches", const char *),
        HERD_IGNORED("measure-output-frames", const char *),
        HERD_ARG("egs-in", &c->input, "rspecifier of the examples"),
        HERD_ARG("egs-out", HERD_PUSH(cx, c->outputs), "wspecifier for the minibatches"),
    };
    return parse(cx, argv, opts, HERD_LEN(opts));
}

static const struct {
    const char *name;
    bool (*parse)(herd_ctx *cx, char **argv, herd_arg_parser *parse, herd_filter_command *c);
} verbs[] = {
    [HERD_COPY] = {"copy-egs", parse_copy},
    [HERD_SHUFFLE] = {"shuffle-egs", parse_shuffle},
    [HERD_SUBSET] = {"subset-egs", parse_subset},
    [HERD_MERGE] = {"merge-egs", parse_merge},
};

bool herd_parse_filter_command(herd_ctx *cx, char **argv, herd_arg_parser *parse,
                               herd_filter_command *command) {
    for (int verb = 0; verb < HERD_LEN(verbs); verb++)
        for (int chain = 0; chain < 2; chain++) {
            const char *program =
                herd_format(cx, "nnet3-%s%s", chain ? "chain-" : "", verbs[verb].name);
            if (strcmp(basename(argv[0]), program) != 0)
                continue;
            *command = (herd_filter_command){.verb = verb,
                                             .kind = chain ? HERD_CHAIN_EGS : HERD_FRAME_EGS};
            return verbs[verb].parse(cx, argv, parse, command) && !herd_error(cx);
        }
    return false;
}

herd_filter *herd_filter_from_command(herd_ctx *cx, herd_filter *source,
                                      const herd_filter_command *command) {
    switch (command->verb) {
    case HERD_COPY:
        return herd_copy_filter(cx, source, &command->copy);
    case HERD_SHUFFLE:
        return herd_shuffle_filter(cx, source, &command->shuffle);
    case HERD_SUBSET:
        return herd_subset_filter(cx, source, &command->subset);
    default:
        return herd_merge_filter(cx, source, &command->merge);
    }
}
