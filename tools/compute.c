/* nnet3-compute. */
#include <math.h>
#include <string.h>

#include "infer/forward.h"
#include "io/matrix.h"
#include "io/table.h"
#include "model/edit/edits.h"
#include "model/host_math.h"
#include "model/nnet_io.h"
#include "tools/programs.h"
#include "train/device_options.h"

/* Utterances are computed together until they have this many frames. */
enum { GROUP_FRAMES = 4096 };

typedef struct {
    herd_ctx *cx;
    const char *model, *features, *dst;
    const char *ivectors, *utt2spk, *online_ivectors;
    herd_forward_settings chunking;
    float scale;
    bool apply_exp, use_priors;

    herd_vec log_priors;
    herd_lookup *ivector_table, *speaker_table;
    long long done, failed, frames;
} job;

static void open_ivectors(job *j) {
    if (*j->ivectors && *j->online_ivectors)
        herd_fail(j->cx, "give --ivectors or --online-ivectors, but not both");
    if (*j->online_ivectors && j->chunking.ivector_period < 1)
        herd_fail(j->cx, "--online-ivectors needs a positive --online-ivector-period");
    if (*j->online_ivectors) {
        j->ivector_table = herd_lookup_open(j->cx, j->online_ivectors, &herd_mat_values);
    } else if (*j->ivectors) {
        j->chunking.ivector_period = 0;
        j->ivector_table = herd_lookup_open(j->cx, j->ivectors, &herd_vec_values);
        if (*j->utt2spk)
            j->speaker_table = herd_lookup_open(j->cx, j->utt2spk, &herd_token_values);
    }
}

/* Returns an utterance's i-vectors, with no rows if the table lacks them. They are valid until the
 * next call. */
static herd_mat find_ivectors(job *j, const char *key) {
    if (j->speaker_table) {
        const char *const *speaker = herd_lookup_find(j->speaker_table, key);
        if (!speaker)
            herd_fail(j->cx, "%s has no speaker for the utterance %s", j->utt2spk, key);
        key = speaker ? *speaker : key;
    }
    const void *found = herd_lookup_find(j->ivector_table, key);
    if (!found)
        return (herd_mat){0};
    return *j->ivectors ? herd_vec_as_row(*(const herd_vec *)found) : *(const herd_mat *)found;
}

typedef HERD_LIST(herd_utterance) utterances;

/* Reads the next group of utterances, which is empty at the end of the table. */
static utterances read_group(job *j, herd_ctx *cx, herd_table_reader *table) {
    utterances group = {0};
    herd_mat features;
    const char *key;
    for (int64_t frames = 0; frames < GROUP_FRAMES && (key = herd_table_next(table, &features));) {
        herd_mat ivectors = j->ivector_table ? find_ivectors(j, key) : (herd_mat){0};
        if (herd_error(cx))
            break;
        if (!features.rows || (j->ivector_table && !ivectors.rows)) {
            HERD_WARN("The utterance %s has no %s.", key, features.rows ? "i-vector" : "frames");
            j->failed++;
            continue;
        }
        *HERD_PUSH(cx, group) = (herd_utterance){herd_strdup(cx, key), herd_mat_copy(cx, features),
                                                 .ivectors = herd_mat_copy(cx, ivectors)};
        frames += features.rows;
    }
    return group;
}

static void write_output(job *j, herd_writer *writer, const herd_utterance *u) {
    for (int r = 0; r < u->output.rows && (j->log_priors.n || j->scale != 1); r++) {
        float *row = herd_at(u->output, r, 0);
        for (int c = 0; c < u->output.cols; c++)
            row[c] = (row[c] - (j->log_priors.n ? j->log_priors.v[c] : 0)) * j->scale;
    }
    if (j->apply_exp)
        herd_mat_exp(u->output);
    herd_write_mat(herd_writer_add(writer, u->key), u->output);
    j->done++;
    j->frames += u->features.rows;
}

static herd_forwarder *start(job *j, herd_device_options device_options) {
    herd_ctx *cx = j->cx;
    herd_am am = j->use_priors ? herd_am_load(cx, j->model) : herd_am_load_any(cx, j->model);
    herd_dev *dev = herd_device_open(cx, device_options);
    if (!dev)
        return NULL;
    if (j->use_priors && am.priors.n) {
        herd_check_priors(cx, am.net, am.priors);
        j->log_priors = am.priors;
        HERD_EACH (prior, j->log_priors)
            *prior = logf(*prior);
    }
    int ivector_dim = herd_nnet_dim(am.net, HERD_NODE_INPUT, "ivector");
    if (ivector_dim > 0 && !j->ivector_table)
        herd_fail(cx,
                  "%s takes i-vectors of dimension %d: give --online-ivectors and "
                  "--online-ivector-period, or --ivectors",
                  j->model, ivector_dim);
    if (ivector_dim <= 0 && j->ivector_table)
        herd_fail(cx, "%s takes no i-vectors: leave out --%sivectors", j->model,
                  *j->ivectors ? "" : "online-");
    if (herd_error(cx))
        return NULL;
    herd_nnet_prepare_for_test(am.net);
    herd_forwarder *forwarder = herd_forwarder_new(cx, dev, am.net, j->chunking);
    herd_blame(cx, "%s", j->model);
    return forwarder;
}

static void run(job *j, herd_forwarder *forwarder) {
    herd_ctx *cx = j->cx;
    herd_table_reader *table = herd_table_open(cx, j->features, &herd_mat_values);
    herd_writer *writer = herd_writer_open(cx, j->dst);
    for (bool more = true; more && !herd_error(cx);) {
        herd_ctx *scratch = herd_ctx_new(cx);
        utterances group = read_group(j, scratch, table);
        more = group.n && !herd_error(cx);
        if (more) {
            herd_forwarder_run(forwarder, scratch, group.v, group.n);
            herd_blame(cx, "%s, with the model %s", j->features, j->model);
        }
        for (int i = 0; i < group.n && !herd_error(cx); i++)
            write_output(j, writer, &group.v[i]);
        herd_ctx_free(scratch);
    }
    if (j->ivector_table)
        herd_lookup_close(j->ivector_table);
    if (j->speaker_table)
        herd_lookup_close(j->speaker_table);
    if (!j->done && !herd_error(cx)) {
        herd_fail(cx, "%s: no utterance could be computed", j->features);
        herd_set_status(cx, 1);
    }
    herd_writer_close(writer);
}

void herd_main_compute(herd_ctx *cx, char **argv) {
    double started = herd_now();
    herd_device_options device_options = {.use_gpu = "yes", .precision = ""};
    job j = {
        .cx = cx,
        .model = "",
        .features = "",
        .dst = "",
        .ivectors = "",
        .utt2spk = "",
        .online_ivectors = "",
        .scale = 1,
        .chunking = {
            .frames = 50, .subsampling = 1, .extra_left_initial = -1, .extra_right_final = -1}};
    herd_forward_settings *k = &j.chunking;
    const herd_opt opts[] = {
        HERD_ABOUT("Writes a network's output for each utterance, with every test mode on."),
        HERD_OPT("use-priors", &j.use_priors, "subtract the logarithms of a .mdl's priors"),
        HERD_OPT("acoustic-scale", &j.scale, "multiply the output by this, after any priors"),
        HERD_OPT("apply-exp", &j.apply_exp, "write the exponential of the scaled output"),
        HERD_OPT("frames-per-chunk", &k->frames, "input frames that are computed as one sequence"),
        HERD_OPT("frame-subsampling-factor", &k->subsampling, "input frames for each output frame"),
        HERD_OPT("extra-left-context", &k->extra_left, "more frames before each chunk"),
        HERD_OPT("extra-right-context", &k->extra_right, "more frames after each chunk"),
        HERD_OPT("extra-left-context-initial", &k->extra_left_initial,
                 "more frames before an utterance's first chunk, unless negative"),
        HERD_OPT("extra-right-context-final", &k->extra_right_final,
                 "more frames after an utterance's last chunk, unless negative"),
        HERD_OPT("ivectors", &j.ivectors,
                 "rspecifier of an i-vector for each utterance or speaker"),
        HERD_OPT("utt2spk", &j.utt2spk, "rspecifier of the speakers, if --ivectors is by speaker"),
        HERD_OPT("online-ivectors", &j.online_ivectors,
                 "rspecifier of a matrix of i-vectors for each utterance"),
        HERD_OPT("online-ivector-period", &k->ivector_period,
                 "frames for each row of --online-ivectors"),
        HERD_IGNORED("debug-computation", bool),
        herd_device_flags(cx, &device_options),
        HERD_ARG("nnet-in", &j.model, "network or acoustic model"),
        HERD_ARG("features", &j.features, "rspecifier of the utterances"),
        HERD_ARG("matrices-out", &j.dst, "wspecifier of the outputs"),
    };
    if (!herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        return;
    open_ivectors(&j);
    herd_forwarder *forwarder = start(&j, device_options);
    if (forwarder)
        run(&j, forwarder);
    if (herd_error(cx))
        return;
    double seconds = herd_now() - started;
    HERD_LOG("Time taken %gs: real-time factor assuming 100 frames/sec is %g", seconds,
             seconds * 100 / (double)j.frames);
    HERD_LOG("Done %lld utterances, failed for %lld", j.done, j.failed);
}
