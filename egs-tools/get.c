/* nnet3-get-egs and nnet3-get-egs-dense-targets. */
#include <stdlib.h>

#include "base/log.h"
#include "base/options.h"
#include "egs/make.h"
#include "tools/programs.h"

enum { MAX_CONTEXT = 1000000 };

typedef struct {
    bool dense;
    herd_eg_format format;
    const char *sizes, *features, *targets, *ivectors, *egs;
    int overlap, ivector_tolerance, target_tolerance, seed;
} settings;

static void check_settings(herd_ctx *cx, const settings *s) {
    const herd_eg_format *f = &s->format;
    if (!s->dense && f->classes <= 0)
        herd_fail(cx, "--num-pdfs must be given, and be positive");
    if (f->ivector_period < 1)
        herd_fail(cx, "--online-ivector-period must be positive");
    if (HERD_MIN(f->left, f->right) < 0 ||
        HERD_MAX(HERD_MAX(f->left, f->right), HERD_MAX(f->left_initial, f->right_final)) >
            MAX_CONTEXT)
        herd_fail(cx, "a context must be from 0 to %d frames", MAX_CONTEXT);
}

static bool parse(herd_ctx *cx, char **argv, settings *s) {
    herd_eg_format *f = &s->format;
    const herd_opt labelled[] = {
        HERD_ABOUT("Cuts utterances into examples whose outputs are labels with weights."),
        HERD_OPT("num-pdfs", &f->classes, "the number of classes; required"),
    };
    const herd_opt dense[] = {
        HERD_ABOUT("Cuts utterances into examples whose outputs are rows of a matrix."),
        HERD_OPT("num-targets", &f->classes, "if given, the dimension that targets must have"),
    };
    const herd_opt opts[] = {
        HERD_GROUP(s->dense ? dense : labelled, HERD_LEN(dense)),
        HERD_OPT("num-frames", &s->sizes, "the usual chunk size, then others; -1 for no cutting"),
        HERD_OPT("num-frames-overlap", &s->overlap, "frames that usual chunks should share"),
        HERD_OPT("left-context", &f->left, "input frames before each chunk"),
        HERD_OPT("right-context", &f->right, "input frames after each chunk"),
        HERD_OPT("left-context-initial", &f->left_initial,
                 "input frames before an utterance's first chunk, unless negative"),
        HERD_OPT("right-context-final", &f->right_final,
                 "input frames after an utterance's last chunk, unless negative"),
        HERD_OPT("frame-subsampling-factor", &f->subsampling, "input frames for each target"),
        HERD_OPT("compress", &f->compress, "compress the matrices, with loss"),
        HERD_OPT("online-ivectors", &s->ivectors, "table of i-vector matrices"),
        HERD_OPT("ivectors", &s->ivectors, "another name for --online-ivectors"),
        HERD_OPT("online-ivector-period", &f->ivector_period, "frames for each i-vector"),
        HERD_OPT("length-tolerance", &s->ivector_tolerance, "frames by which i-vectors may be off"),
        HERD_OPT("targets-length-tolerance", &s->target_tolerance,
                 "frames by which the targets may be off"),
        HERD_OPT("srand", &s->seed, "seed for the random choices"),
        HERD_ARG("features", &s->features, "rspecifier of the feature matrices"),
        HERD_ARG("targets", &s->targets,
                 s->dense ? "rspecifier of the target matrices" : "rspecifier of the posteriors"),
        HERD_ARG("egs-out", &s->egs, "wspecifier for the examples"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return false;
    check_settings(cx, s);
    return !herd_error(cx);
}

/* Why the utterance cannot be used, or NULL. */
static const char *find_flaw(herd_ctx *cx, const settings *s, const herd_labelled_utterance *u) {
    if (!u->labels && !u->targets)
        return herd_format(cx, "it is not in %s", s->targets);
    if (*s->ivectors && !u->ivectors)
        return herd_format(cx, "it is not in %s", s->ivectors);
    long long frames = u->features.rows, step = s->format.subsampling;
    long long covered = u->ivectors ? (long long)u->ivectors->rows * s->format.ivector_period : 0;
    if (u->ivectors && (!covered || llabs(frames - covered) > s->ivector_tolerance))
        return herd_format(cx, "it has %lld frames, but i-vectors for %lld", frames, covered);
    long long targets = u->labels ? u->labels->rows : u->targets->rows;
    if (llabs((frames + step - 1) / step - targets) > s->target_tolerance || (s->dense && !targets))
        return herd_format(cx, "it has %lld frames, but targets for %lld", frames, targets * step);
    if (u->targets && s->format.classes >= 0 && u->targets->cols != s->format.classes)
        herd_fail(cx, "%s: the utterance %s has targets of dimension %d, but --num-targets=%d",
                  s->targets, u->key, u->targets->cols, s->format.classes);
    return NULL;
}

typedef struct {
    long long utterances, skipped, frames, chunks, chunk_frames;
} totals;

static void get_egs(herd_ctx *cx, char **argv, bool dense) {
    settings s = {.dense = dense,
                  .sizes = "1",
                  .ivectors = "",
                  .ivector_tolerance = 100,
                  .target_tolerance = 2,
                  .format = {.left_initial = -1,
                             .right_final = -1,
                             .subsampling = 1,
                             .ivector_period = 1,
                             .classes = -1,
                             .compress = true}};
    if (!parse(cx, argv, &s))
        return;
    herd_chunker *chunker = herd_chunker_new(cx, s.sizes, s.overlap, s.format.subsampling);
    herd_table_reader *features = herd_table_open(cx, s.features, &herd_general_matrix_values);
    herd_lookup *targets =
        herd_lookup_open(cx, s.targets, dense ? &herd_mat_values : &herd_posterior_values);
    herd_lookup *ivectors = *s.ivectors ? herd_lookup_open(cx, s.ivectors, &herd_mat_values) : NULL;
    herd_writer *writer = herd_writer_open(cx, s.egs);
    herd_rng rng = herd_rng_new(s.seed);
    totals total = {0};

    for (herd_labelled_utterance u = {0}; (u.key = herd_table_next(features, &u.features));) {
        herd_ctx *scratch = herd_ctx_new(cx);
        const void *target = herd_lookup_find(targets, u.key);
        u.labels = dense ? NULL : target;
        u.targets = dense ? target : NULL;
        u.ivectors = ivectors ? herd_lookup_find(ivectors, u.key) : NULL;
        const char *flaw = find_flaw(scratch, &s, &u);
        herd_chunks chunks =
            flaw ? (herd_chunks){0} : herd_cut(scratch, chunker, u.features.rows, &rng);
        if (!chunks.n && !flaw)
            flaw = herd_format(scratch, "it is too short, with %d frames, for --num-frames=%s",
                               u.features.rows, s.sizes);
        if (flaw && !herd_error(cx))
            HERD_WARN("Skipping the utterance %s: %s", u.key, flaw);
        herd_write_chunks(scratch, writer, &s.format, &u, chunks, &rng);
        total.utterances++;
        total.skipped += !chunks.n;
        total.frames += u.features.rows;
        total.chunks += chunks.n;
        HERD_EACH (chunk, chunks)
            total.chunk_frames += chunk->frames;
        herd_ctx_free(scratch);
    }
    herd_lookup_close(targets);
    if (ivectors)
        herd_lookup_close(ivectors);
    herd_writer_close(writer);
    if (herd_error(cx))
        return;
    HERD_LOG("Cut %lld utterances of %lld frames into %lld chunks of %lld frames in all; skipped "
             "%lld utterances",
             total.utterances, total.frames, total.chunks, total.chunk_frames, total.skipped);
    if (!total.chunks)
        herd_set_status(cx, 1);
}

void herd_main_get_egs(herd_ctx *cx, char **argv) {
    get_egs(cx, argv, false);
}

void herd_main_get_egs_dense_targets(herd_ctx *cx, char **argv) {
    get_egs(cx, argv, true);
}
