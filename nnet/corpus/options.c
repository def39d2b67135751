#include "corpus/options.h"

#include <stdlib.h>
#include <string.h>

#include "base/options.h"
#include "base/text.h"
#include "io/out.h"

enum { FORMAT = 1 };

herd_corpus_options herd_corpus_defaults(void) {
    return (herd_corpus_options){.data_dir = "",
                                 .ivector_dir = "",
                                 .cmvn_opts = "",
                                 .label_type = "",
                                 .labels = "",
                                 .valid_list = "",
                                 .num_frames = "8",
                                 .format = {.left_initial = -1,
                                            .right_final = -1,
                                            .subsampling = 1,
                                            .ivector_period = 1,
                                            .classes = -1},
                                 .length_tolerance = 100,
                                 .samples_per_iter = 400000,
                                 .subset_utts = 300,
                                 .valid_utts = -1,
                                 .train_utts = -1,
                                 .diagnostic_frames = 10000,
                                 .train_combine_frames = 60000,
                                 .max_missing = 0.1};
}

herd_corpus_options herd_chain_corpus_defaults(bool flat_start) {
    herd_corpus_options o = herd_corpus_defaults();
    o.subset_utts = flat_start ? 1400 : 300;
    o.chain = (herd_chain_corpus_options){.frames_per_iter = 400000,
                                          .diagnostic_egs = flat_start ? 700 : 400,
                                          .train_combine_egs = 1000,
                                          .alignment_subsampling = 3,
                                          .left_tolerance = 5,
                                          .right_tolerance = 5,
                                          .constrained = true,
                                          .normalize = true,
                                          .lm_scale = "",
                                          .prune_beam = "",
                                          .acoustic_scale = 0.1,
                                          .deriv_weights = ""};
    return o;
}

static herd_opt chain_rows(herd_ctx *cx, herd_chain_corpus_options *c) {
    const herd_opt rows[] = {
        HERD_OPT("frames-per-iter", &c->frames_per_iter, ""),
        HERD_OPT("num-egs-diagnostic", &c->diagnostic_egs, ""),
        HERD_OPT("num-valid-egs-combine", &c->valid_combine_egs, ""),
        HERD_OPT("num-train-egs-combine", &c->train_combine_egs, ""),
        HERD_OPT("frames-overlap-per-eg", &c->overlap, ""),
        HERD_OPT("alignment-subsampling-factor", &c->alignment_subsampling, ""),
        HERD_OPT("left-tolerance", &c->left_tolerance, ""),
        HERD_OPT("right-tolerance", &c->right_tolerance, ""),
        HERD_OPT("constrained", &c->constrained, ""),
        HERD_OPT("normalize-egs", &c->normalize, ""),
        HERD_OPT("lattice-lm-scale", &c->lm_scale, ""),
        HERD_OPT("lattice-prune-beam", &c->prune_beam, ""),
        HERD_OPT("acwt", &c->acoustic_scale, ""),
        HERD_OPT("deriv-weights-scp", &c->deriv_weights, ""),
    };
    return HERD_GROUP_OF(cx, rows);
}

/* The options that Kaldi's scripts have too. */
static herd_opt script_rows(herd_ctx *cx, herd_corpus_options *o) {
    const herd_opt rows[] = {
        HERD_OPT("online-ivector-dir", &o->ivector_dir, ""),
        HERD_OPT("cmvn-opts", &o->cmvn_opts, ""),
        HERD_OPT("online-cmvn", &o->online_cmvn, ""),
        HERD_OPT("target-type", &o->label_type, ""),
        HERD_OPT("num-targets", &o->format.classes, ""),
        HERD_OPT("frames-per-eg", &o->num_frames, ""),
        HERD_OPT("left-context", &o->format.left, ""),
        HERD_OPT("right-context", &o->format.right, ""),
        HERD_OPT("left-context-initial", &o->format.left_initial, ""),
        HERD_OPT("right-context-final", &o->format.right_final, ""),
        HERD_OPT("frame-subsampling-factor", &o->format.subsampling, ""),
        HERD_OPT("length-tolerance", &o->length_tolerance, ""),
        HERD_OPT("samples-per-iter", &o->samples_per_iter, ""),
        HERD_OPT("srand", &o->seed, ""),
        HERD_OPT("num-utts-subset", &o->subset_utts, ""),
        HERD_OPT("num-utts-subset-valid", &o->valid_utts, ""),
        HERD_OPT("num-utts-subset-train", &o->train_utts, ""),
        HERD_OPT("num-frames-diagnostic", &o->diagnostic_frames, ""),
        HERD_OPT("num-valid-frames-combine", &o->valid_combine_frames, ""),
        HERD_OPT("num-train-frames-combine", &o->train_combine_frames, ""),
    };
    return HERD_GROUP_OF(cx, rows);
}

static herd_opt own_rows(herd_ctx *cx, herd_corpus_options *o, int *format) {
    const herd_opt rows[] = {
        HERD_OPT("format", format, ""),
        HERD_OPT("data", &o->data_dir, ""),
        HERD_OPT("labels", &o->labels, ""),
        HERD_OPT("valid-uttlist", &o->valid_list, ""),
        HERD_OPT("max-missing", &o->max_missing, ""),
    };
    return HERD_GROUP_OF(cx, rows);
}

/* Whether a script's option asks for nothing that a corpus does not do anyway. */
static bool has_no_effect(const char *option) {
    static const char *const starts[] = {
        "--nj=",    "--cmd=",          "--max-jobs-run=",         "--max-shuffle-jobs-run=",
        "--stage=", "--compress=true", "--generate-egs-scp=false"};
    for (int i = 0; i < HERD_LEN(starts); i++)
        if (!strncmp(option, starts[i], strlen(starts[i])))
            return true;
    return false;
}

static bool is_row(const char *option, herd_opt group) {
    const herd_opt *rows = group.value;
    for (int i = 0; i < group.count; i++)
        if (!strncmp(option + 2, rows[i].name, strlen(rows[i].name)) &&
            option[2 + strlen(rows[i].name)] == '=')
            return true;
    return false;
}

const char *herd_corpus_apply_script_options(herd_ctx *cx, herd_corpus_options *options,
                                             const char *text) {
    herd_ctx *trial = herd_ctx_apart(cx);
    herd_strings words = herd_shell_words(trial, text);
    const herd_opt rows[] = {script_rows(cx, options), chain_rows(cx, &options->chain)};
    bool chain = herd_is_chain_corpus(options);
    for (int i = 0; i < words.n && !herd_error(trial); i++) {
        char *option = herd_strdup(cx, words.v[i]);
        for (char *c = option; *c && *c != '='; c++)
            *c = (char)(*c == '_' ? '-' : *c);
        if (!strchr(option, '=') && i + 1 < words.n)
            option = herd_format(cx, "%s=%s", option, words.v[++i]);
        if (has_no_effect(option))
            continue;
        if (strncmp(option, "--", 2) != 0 ||
            !(is_row(option, rows[0]) || (chain && is_row(option, rows[1]))))
            return option;
        herd_parse_args_quietly(cx, (char *[]){"", option, NULL}, rows, HERD_LEN(rows));
        herd_blame(cx, "the options of the examples");
    }
    return herd_error(trial) ? text : NULL;
}

void herd_corpus_options_save(herd_ctx *parent, const herd_corpus_options *options,
                              const char *path) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_corpus_options copy = *options;
    int format = FORMAT;
    const herd_opt groups[] = {own_rows(cx, &copy, &format), script_rows(cx, &copy),
                               chain_rows(cx, &copy.chain)};
    herd_out *out = herd_out_open_raw(cx, path);
    for (int g = 0; g < HERD_LEN(groups) - !herd_is_chain_corpus(options); g++)
        for (int i = 0; i < groups[g].count; i++) {
            const herd_opt *row = (const herd_opt *)groups[g].value + i;
            char *line = row->type == HERD_OPT_STRING
                             ? herd_format(cx, "--%s=%s", row->name, *(const char **)row->value)
                             : herd_strdup(cx, herd_opt_text(cx, row));
            for (char *end; (end = strchr(line, '\n'));)
                *end = ' ';
            herd_write_format(out, "%s\n", line);
        }
    herd_out_close(out);
    herd_ctx_free(cx);
}

herd_corpus_options herd_corpus_options_load(herd_ctx *cx, const char *path) {
    herd_corpus_options options = herd_corpus_defaults();
    herd_strings lines = herd_split(cx, herd_read_text_file(cx, path), "\n"), words = {0};
    if (herd_error(cx))
        return options;
    *HERD_PUSH(cx, words) = "";
    HERD_EACH (line, lines)
        if (**line)
            *HERD_PUSH(cx, words) = *line;
    *HERD_PUSH(cx, words) = NULL;
    int format = 0;
    const herd_opt groups[] = {own_rows(cx, &options, &format), script_rows(cx, &options),
                               chain_rows(cx, &options.chain)};
    herd_ctx *trial = herd_ctx_apart(cx);
    herd_parse_args_quietly(trial, (char **)words.v, groups, HERD_LEN(groups));
    if (format > FORMAT)
        herd_fail(cx, "%s was written by a later version of Herd", path);
    else if (herd_error(trial) || format < 1)
        herd_fail(cx, "%s is damaged: %s", path,
                  herd_error(trial) ? herd_error(trial) : "it has no --format");
    return options;
}

int herd_usual_chunk_frames(const herd_corpus_options *options) {
    return (int)HERD_MIN(HERD_MAX(strtol(options->num_frames, NULL, 10), 1), INT32_MAX);
}

int herd_archives_for(const herd_corpus_options *options, int64_t frames) {
    int64_t each = herd_is_chain_corpus(options) ? options->chain.frames_per_iter
                                                 : (int64_t)herd_usual_chunk_frames(options) *
                                                       HERD_MAX(options->samples_per_iter, 1);
    return (int)HERD_MIN(frames / each + 1, INT32_MAX);
}
