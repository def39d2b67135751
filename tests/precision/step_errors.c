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

typedef struct {
    herd_training training;
    herd_chain_settings chain;
    int steps, measured;
    herd_nnet *net;
    const herd_batch **batches;
    herd_state_image state;
    float **exact; /* The update for each minibatch, as it lies on the device. */
} experiment;

static herd_objective *make_objective(herd_ctx *cx, herd_dev *dev, const herd_nnet *net,
                                      void *arg) {
    (void)net;
    const herd_chain_settings *chain = arg;
    return *chain->graph ? herd_chain_objective(cx, dev, chain) : herd_frame_objective(cx, false);
}

/* NULL on failure. */
static herd_trainer *start(herd_ctx *cx, experiment *e, const char *precision, bool fuse) {
    e->training.device_options.precision = precision;
    e->training.fuse = fuse;
    herd_dev *dev = herd_device_open(cx, e->training.device_options);
    herd_trainer *trainer = herd_training_start(cx, &e->training, dev, e->net,
                                                (herd_objective_maker){make_objective, &e->chain});
    if (trainer)
        herd_trainer_begin(trainer, &e->training.settings, 0);
    return trainer;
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

static void train(herd_ctx *parent, experiment *e) {
    herd_ctx *cx = herd_ctx_new(parent);
    herd_loader *loader = herd_loader_open_rspecifier(cx, e->training.egs);
    herd_trainer *trainer = start(cx, e, "fp32", false);
    for (int i = -e->measured; i < e->steps && trainer; i++) {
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
    herd_ctx_free(cx);
}

/* Prints, as shares of the exact update's length, the whole error and its part along that update.
 */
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

/* The unfused pass comes first, and gives the exact updates. */
static void measure(herd_ctx *parent, experiment *e, const char *precision, bool fuse) {
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_trainer *trainer = start(cx, e, precision, fuse);
    if (trainer)
        image_state(e, trainer, false);
    float *found = NULL;
    for (int i = 0; i < e->measured && !herd_error(cx); i++) {
        herd_engine *engine = herd_trainer_engine(trainer);
        herd_device_net *device_net = herd_engine_device_net(engine);
        herd_control no_update = {.seed = herd_hash(i + 1), .limit_scale = 1, .decay = 1};
        herd_engine_run(engine, e->batches[i], no_update, true, 2 * (int64_t)i);
        size_t count = (size_t)device_net->delta.rows * device_net->delta.cols;
        if (!fuse)
            found = e->exact[i] = HERD_NEW(parent, float, count);
        else if (!found)
            found = HERD_NEW(cx, float, count);
        device_net->dev->copy(device_net->dev, found, device_net->delta.v, count * sizeof *found);
        if (fuse)
            compare(device_net, precision, e->exact[i], found);
    }
    if (herd_error(cx) && strstr(herd_error(cx), "has no tensor cores for"))
        fprintf(stderr, "skipped: %s\n", herd_error(cx));
    else if (herd_error(cx))
        herd_fail(parent, "%s", herd_error(cx));
    herd_ctx_free(cx);
}

static void run(herd_ctx *cx, experiment *e) {
    static const char *const precisions[] = {"fp32", "tf32", "fp16", "bf16"};
    e->net = herd_nnet_load(cx, e->training.model);
    set_minibatches_aside(cx, e);
    if (!herd_error(cx))
        train(cx, e);
    e->training.settings.momentum = 0; /* So each update replaces the last. */
    e->training.settings.zero_stats = false;
    e->exact = HERD_NEW(cx, float *, e->measured);
    if (!herd_error(cx))
        measure(cx, e, "fp32", false);
    for (int i = 0; i < HERD_LEN(precisions) && !herd_error(cx); i++)
        measure(cx, e, precisions[i], true);
}

int main(int argc, char **argv) {
    (void)argc;
    herd_ctx *cx = herd_ctx_new(NULL);
    experiment e = {
        .chain = herd_chain_defaults(), .steps = 40, .measured = 15, .state = {.cx = cx}};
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
