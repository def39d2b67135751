#include "steps/doctor/trial.h"

#include "corpus/corpus.h"
#include "steps/config/shell_utils.h"
#include "steps/train/preview.h"

/* The timing of a job stops early once it has covered both ENOUGH_MINIBATCHES and ENOUGH_SECONDS.
 * It never lasts longer than MOST_SECONDS. */
enum { ENOUGH_MINIBATCHES = 40, ENOUGH_SECONDS = 2, MOST_SECONDS = 10 };

typedef struct {
    herd_ctx *cx;
    herd_schedule schedule;
    herd_dev *dev;
    herd_nnet *net;
    herd_job_settings settings;
    int iteration; /* The middle one of the schedule, whose first job is timed. */
} trial;

typedef struct {
    int size;
    double startup; /* Seconds. */
    double pace;    /* Seconds for each frame. */
    double bytes;   /* Of the device's memory. */
    double state_bytes;
} timing;

/* Sets *prepared to whether the examples exist. */
static bool read_options(herd_ctx *cx, herd_strings words, herd_train_options *options,
                         bool *prepared) {
    herd_strings all = {0};
    for (int i = 0; i <= words.n; i++) {
        if (i == (words.n && words.v[0][0] != '-'))
            *HERD_PUSH(cx, all) = "--dir=.";
        *HERD_PUSH(cx, all) = i < words.n ? words.v[i] : NULL;
    }
    if (!herd_train_options_parse(cx, (char **)all.v, options))
        return false;
    if (options->standalone && options->driver == HERD_CHAIN && !herd_exists(options->chain.graph))
        options->chain.graph = herd_format(cx, "%s/den.fst", options->egs_dir);
    *prepared = herd_preview_archives(cx, options);
    return !herd_error(cx);
}

bool herd_trial_options(herd_ctx *cx, herd_strings words, herd_train_options *options) {
    bool prepared;
    return read_options(cx, words, options, &prepared);
}

/* Reads a job's examples without training. Returns the size of its largest minibatch. */
static int time_input(const trial *t, herd_msg *result) {
    herd_ctx *cx = herd_ctx_new(t->cx);
    double began = herd_now(), frames = 0;
    int size = 0;
    herd_loader *loader =
        herd_loader_open(cx, herd_job_egs(herd_ctx_apart(cx), &t->schedule, t->iteration, 1));
    for (const herd_batch *b; (b = herd_loader_next(loader));) {
        size = HERD_MAX(size, b->sequences);
        for (const herd_batch_io *s = b->io; s < b->io + b->count; s++)
            if (!strncmp(s->name, "output", strlen("output"))) {
                frames += s->frames * b->sequences;
                break;
            }
    }
    herd_ctx_free(cx);
    herd_msg_put_number(result, "input", herd_now() - began);
    herd_msg_put_number(result, "frames", frames);
    if (!frames)
        herd_fail(t->cx, "%s has too few examples for a minibatch", t->schedule.options->egs_dir);
    return size;
}

static herd_job_result run_part(const trial *t, herd_trainer *trainer, const herd_schedule *s,
                                int minibatches, double seconds, int *size) {
    herd_ctx *cx = herd_ctx_new(t->cx);
    herd_loader *loader =
        herd_loader_open(cx, herd_job_egs(herd_ctx_apart(cx), s, t->iteration, 1));
    double began = herd_now();
    int count = 0;
    herd_trainer_begin(trainer, &t->settings.train, began);
    for (const herd_batch *b; (count++ < minibatches || herd_now() - began < seconds) &&
                              herd_now() - began < MOST_SECONDS &&
                              (b = herd_trainer_next(trainer, loader));) {
        *size = HERD_MAX(*size, b->sequences);
        herd_trainer_step(trainer, b);
    }
    herd_job_result job = herd_trainer_end(trainer);
    herd_ctx_free(cx);
    return job;
}

/* Trains twice at one size of minibatch. The short first pass includes planning, as a worker's
 * first job does, and gives the start-up time. The second gives the pace. */
static timing time_size(const trial *t, const char *sizes, double seconds) {
    enum { WARMING = 12 };
    herd_ctx *cx = herd_ctx_new(t->cx);
    herd_train_options opt = *t->schedule.options;
    herd_schedule s = t->schedule;
    s.options = &opt;
    opt.minibatch = sizes;
    double began = herd_now(), before = (double)t->dev->bytes;
    timing found = {0};
    herd_objective *objective = herd_run_objective(cx, &opt, t->dev, &t->settings.chain, false);
    herd_trainer *trainer =
        herd_trainer_new(cx, t->dev, herd_nnet_copy(cx, t->net), objective, &t->settings.train);
    if (!herd_error(cx)) {
        herd_job_result warming = run_part(t, trainer, &s, WARMING, 0, &found.size);
        found.startup = herd_now() - began;
        herd_job_result job = run_part(t, trainer, &s, ENOUGH_MINIBATCHES, seconds, &found.size);
        found.pace = (job.compute + job.startup) / job.frames;
        found.state_bytes = (double)herd_trainer_state_size(trainer);
        found.startup = fmax(found.startup - warming.frames * found.pace, 0);
    }
    found.bytes =
        (double)(t->dev->bytes - herd_engine_spare_bytes(herd_trainer_engine(trainer))) - before;
    herd_ctx_free(cx);
    return found;
}

static void put_row(herd_msg *result, timing t, const char *remark) {
    herd_msg_put(result, "row",
                 herd_format(result->cx, "minibatch %5d: %9.0f frames/s in %6.0f MB%s", t.size,
                             1 / t.pace, t.bytes / 1e6, remark));
}

/* Times half, twice and four times the recipe's minibatch. Memory is assumed to grow linearly with
 * the size. A size that would not fit is skipped, and so is one for which a job has too few
 * examples of one shape. */
static void time_sizes(const trial *t, int size, timing own, herd_msg *result) {
    timing half = time_size(t, herd_format(t->cx, "%d", HERD_MAX(size / 2, 1)), 0), last = own;
    double each = fmax(own.bytes - half.bytes, 1) / HERD_MAX(size - half.size, 1);
    double room = (double)t->dev->room(t->dev);
    put_row(result, half, "");
    put_row(result, own, " (the recipe's)");
    for (int larger = 2 * size; larger <= 4 * size && own.bytes + each * larger < room;
         larger *= 2) {
        trial optional = *t;
        optional.cx = herd_ctx_apart(t->cx);
        timing next = time_size(&optional, herd_format(t->cx, "%d", larger), 0);
        if (herd_error(optional.cx) || !next.size)
            break;
        put_row(result, last = next, "");
        each = fmax(last.bytes - half.bytes, 1) / (last.size - half.size);
    }
    herd_msg_put_number(result, "largest", floor(last.size + (room - last.bytes) / each));
}

void herd_run_trial(herd_ctx *cx, herd_strings words, herd_msg *result) {
    herd_train_options opt;
    bool prepared;
    if (!read_options(cx, words, &opt, &prepared))
        return;
    if (!prepared)
        herd_preview_examples(cx, &opt);
    else if (opt.corpus) /* A run fetches it once, so that is no part of a job's time. */
        herd_corpus_fetch(opt.corpus);
    trial t = {cx, herd_schedule_new(cx, &opt), .net = herd_preview_network(cx, &opt)};
    if (herd_error(cx))
        return;
    t.iteration = t.schedule.iterations.n / 2;
    t.settings = herd_job_settings_for(cx, &t.schedule, t.iteration, t.net);
    herd_schedule_tune(&t.schedule, t.iteration, t.net);
    double began = herd_now();
    t.dev = herd_device_open(cx, t.settings.device_options);
    double opening = herd_now() - began;
    int size = t.dev ? time_input(&t, result) : 0;
    if (herd_error(cx))
        return;
    timing own = time_size(&t, opt.minibatch, ENOUGH_SECONDS);
    herd_msg_put(result, "device", t.dev->name);
    herd_msg_put_number(result, "startup", opening + own.startup);
    herd_msg_put_number(result, "compute", own.pace * herd_msg_number(result, "frames"));
    herd_msg_put_number(result, "state", own.state_bytes);
    herd_msg_put_number(result, "model", (double)herd_nnet_parameter_count(t.net) * sizeof(float));
    if (!herd_error(cx))
        time_sizes(&t, size, own, result);
}
