/* Measures the error of one step in each precision, for tests/programs/parity/test_precision.py.
 *
 * It trains a network in unfused FP32. Every precision then starts from that job's parameters,
 * statistics and preconditioners, and computes the update for each of some other minibatches.
 * Nothing is applied or refreshed, so no error grows from one minibatch to the next. */
#include <stdio.h>

#include "egs/pipeline.h"
#include "model/nnet_io.h"
#include "tools/training.h"
#include "train/chain/objective.h"
#include "train/frame_objective.h"

/* The most minibatches for a precision whose bounds are wide. */
enum { FEW = 9 };

typedef struct {
    herd_training training;
    herd_chain_settings chain;
    int steps, measured;
    herd_nnet *net;
    const herd_batch **batches;
    herd_state_image state;
    float **exact; /* The update for each minibatch, as it lies on the device. */
} experiment;

/* NULL on failure. */
static herd_trainer *start(herd_ctx *cx, const experiment *e, const char *precision, bool plain) {
    herd_device_options options = e->training.device_options;
    herd_train_settings settings = e->training.settings;
    options.precision = precision;
    settings.unfused = plain;
    settings.mode = plain ? HERD_RUN_IN_ORDER : HERD_RUN_RECORDED;
    settings.momentum = 0; /* So each update replaces the last. */
    herd_dev *dev = herd_device_open(cx, options);
    if (!dev)
        return NULL;
    herd_objective *objective = *e->chain.graph ? herd_chain_objective(cx, dev, &e->chain)
                                                : herd_frame_objective(cx, false);
    herd_trainer *trainer =
        herd_error(cx) ? NULL : herd_trainer_new(cx, dev, e->net, objective, &settings);
    if (!herd_error(cx))
        herd_trainer_begin(trainer, &settings, 0);
    return herd_error(cx) ? NULL : trainer;
}

static void image_state(experiment *e, herd_trainer *trainer, bool saving) {
    herd_device_net *device_net = herd_engine_device_net(herd_trainer_engine(trainer));
    e->state.dev = device_net->dev;
    e->state.use = saving ? HERD_IMAGE_SAVING : HERD_IMAGE_RESTORING;
    e->state.used = 0;
    herd_device_net_image(device_net, false, &e->state);
}

static void set_minibatches_aside(herd_ctx *cx, experiment *e) {
    herd_loader *loader = herd_loader_open_rspecifier(cx, e->training.egs);
    herd_loader_hold(loader, e->measured);
    e->batches = HERD_NEW(cx, const herd_batch *, e->measured);
    for (int i = 0; i < e->measured; i++)
        if (!(e->batches[i] = herd_loader_next(loader)))
            herd_fail(cx, "%s has fewer than %d minibatches", e->training.egs, e->measured);
}

static size_t floats_in_update(const herd_trainer *trainer) {
    herd_view delta = herd_engine_device_net(herd_trainer_engine(trainer))->delta;
    return (size_t)delta.rows * delta.cols;
}

static void compute_update(const experiment *e, herd_trainer *trainer, int minibatch, float *to) {
    herd_engine *engine = herd_trainer_engine(trainer);
    const herd_device_net *device_net = herd_engine_device_net(engine);
    herd_control no_update = {.seed = herd_hash(minibatch + 1), .limit_scale = 1, .decay = 1};
    herd_engine_run(engine, e->batches[minibatch], no_update, true, 2 * (int64_t)minibatch);
    device_net->dev->copy(device_net->dev, to, device_net->delta.v,
                          floats_in_update(trainer) * sizeof *to);
}

/* Sets the state and the exact updates. */
static void train(herd_ctx *parent, experiment *e) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_loader *loader = herd_loader_open_rspecifier(cx, e->training.egs);
    herd_trainer *trainer = start(cx, e, "fp32", true);
    for (int i = -e->measured; i < e->steps && !herd_error(cx); i++) {
        const herd_batch *batch = herd_trainer_next(trainer, loader);
        if (!batch)
            herd_fail(cx, "%s has too few minibatches for %d steps", e->training.egs, e->steps);
        if (i >= 0)
            herd_trainer_step(trainer, batch);
    }
    if (!herd_error(cx)) {
        herd_trainer_end(trainer);
        image_state(e, trainer, true);
    }
    e->exact = HERD_NEW(parent, float *, e->measured);
    for (int i = 0; i < e->measured && !herd_error(cx); i++) {
        e->exact[i] = HERD_NEW(parent, float, floats_in_update(trainer));
        compute_update(e, trainer, i, e->exact[i]);
    }
    herd_ctx_free(cx);
}

/* Prints the error and its part along the exact update, as shares of that update's length. */
static void compare(const herd_device_net *device_net, const char *precision, const float *exact,
                    const float *found) {
    HERD_EACH (each, *device_net) {
        if (!each->learns)
            continue;
        ptrdiff_t first = (float *)each->delta.v - (float *)device_net->delta.v;
        ptrdiff_t end = first + (ptrdiff_t)each->delta.rows * each->delta.cols;
        double squares = 0, errors = 0, along = 0;
#pragma omp simd reduction(+ : squares, errors, along)
        for (ptrdiff_t i = first; i < end; i++) {
            double wanted = exact[i], error = found[i] - wanted;
            squares += wanted * wanted;
            errors += error * error;
            along += error * wanted;
        }
        printf("%s %s %.4g %.4g\n", precision, each->c->name, sqrt(errors / squares),
               along / squares);
    }
}

static void measure(herd_ctx *parent, experiment *e, const char *precision, int count) {
    if (herd_error(parent))
        return;
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_trainer *trainer = start(cx, e, precision, false);
    float *found = trainer ? HERD_NEW(cx, float, floats_in_update(trainer)) : NULL;
    if (trainer)
        image_state(e, trainer, false);
    for (int i = 0; i < count && !herd_error(cx); i++) {
        compute_update(e, trainer, i, found);
        compare(herd_engine_device_net(herd_trainer_engine(trainer)), precision, e->exact[i],
                found);
    }
    if (herd_error(cx) && strstr(herd_error(cx), "has no tensor cores for"))
        fprintf(stderr, "skipped: %s\n", herd_error(cx));
    else if (herd_error(cx))
        herd_fail(parent, "%s", herd_error(cx));
    herd_ctx_free(cx);
}

static void run(herd_ctx *cx, experiment *e) {
    e->net = herd_nnet_load(cx, e->training.model);
    set_minibatches_aside(cx, e);
    if (!herd_error(cx))
        train(cx, e);
    /* The first two are held against each other, which takes more samples. */
    measure(cx, e, "tf32", e->measured);
    measure(cx, e, "fp16", e->measured);
    measure(cx, e, "bf16", HERD_MIN(e->measured, FEW));
    measure(cx, e, "fp32", HERD_MIN(e->measured, FEW));
}

int main(int argc, char **argv) {
    (void)argc;
    setvbuf(stdout, NULL, _IOLBF, 0);
    herd_ctx *cx = herd_ctx_new(NULL);
    experiment e = {
        .chain = herd_chain_defaults(), .steps = 24, .measured = 5, .state = {.cx = cx}};
    e.chain.graph = "";
    const herd_opt opts[] = {
        HERD_ABOUT("Prints a precision, a component and two errors, for each minibatch."),
        HERD_OPT("steps", &e.steps, "minibatches to train on"),
        HERD_OPT("measured", &e.measured, "minibatches to measure"),
        HERD_OPT("den-fst", &e.chain.graph, "denominator graph, for the chain objective"),
        HERD_OPT("apply-deriv-weights", &e.chain.apply_deriv_weights, "as in nnet3-chain-train"),
        herd_chain_options(cx, &e.chain),
        herd_training_options(cx, &e.training),
        HERD_ARG("raw-model-in", &e.training.model, "network to start from"),
        HERD_ARG("examples", &e.training.egs, "rspecifier of the minibatches"),
    };
    if (herd_parse_args(cx, argv, opts, HERD_LEN(opts)))
        run(cx, &e);
    bool failed = herd_error(cx);
    if (failed)
        fprintf(stderr, "step-errors: %s\n", herd_error(cx));
    herd_ctx_free(cx);
    return failed;
}
