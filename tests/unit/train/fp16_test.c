/* Jobs in FP16 against the same jobs in FP32, with values planted far outside FP16's range. */
#include "egs/pipeline.h"
#include "model/config.h"
#include "model/nnet_io.h"
#include "tests/support/half_device.h"
#include "tests/support/toy.h"
#include "tests/support/unit.h"
#include "train/frame_objective.h"
#include "train/trainer.h"

#define STORED "tests/data/parity/"
#define PLANTED_EGS "ark:" STORED "batchnorm/long.egs"

typedef struct {
    herd_nnet *net;
    herd_job_result job;
    herd_precision precision; /* At the end. */
} outcome;

/* The loss scale is made far too large for one minibatch, unless `overflowing` is -1. */
static outcome train_with(herd_ctx *cx, herd_dev *dev, const herd_nnet *start, const char *egs,
                          herd_train_settings settings, int overflowing) {
    outcome o = {.net = herd_nnet_copy(cx, start)};
    herd_trainer *t = herd_trainer_new(cx, dev, o.net, herd_frame_objective(cx, false), &settings);
    herd_device_net *device_net = herd_engine_device_net(herd_trainer_engine(t));
    herd_loader *loader = herd_loader_open_rspecifier(cx, egs);
    herd_trainer_begin(t, &settings, 0);
    int number = 0;
    for (const herd_batch *batch; (batch = herd_trainer_next(t, loader));) {
        if (number++ == overflowing)
            *device_net->loss_scale = herd_loss_scale_of(0x1p24F, 512);
        herd_trainer_step(t, batch);
    }
    o.job = herd_trainer_end(t);
    o.precision = dev->precision;
    herd_device_net_download(device_net);
    assert_no_error(cx);
    return o;
}

static outcome train(herd_ctx *cx, herd_dev *dev, const herd_nnet *start, const char *egs) {
    return train_with(cx, dev, start, egs, herd_train_defaults(), -1);
}

static double squared_distance(const herd_component *a, const herd_component *b) {
    double sum = 0;
    HERD_EACH_FIELD (field, a) {
        herd_mat x = herd_field_floats(a, field), y = herd_field_floats(b, field);
        for (int r = 0; r < x.rows && field->flags & HERD_PARAM; r++)
            for (int c = 0; c < x.cols; c++)
                sum += pow(*herd_at(x, r, c) - *herd_at(y, r, c), 2);
    }
    return sum;
}

static void set_rates(herd_nnet *net, float rate) {
    HERD_EACH (c, net->components)
        if (herd_as_updatable(*c))
            herd_as_updatable(*c)->learning_rate = rate;
}

/* Every minibatch must have counted once, and each component's change from `net` must be within
 * `allowed` of FP32's. */
static void assert_near(const herd_nnet *net, outcome exact, outcome half, double allowed) {
    assert_float_equal(half.job.frames / exact.job.frames, 1, 1e-6);
    assert_float_equal(half.job.scores.v->objective / exact.job.scores.v->objective, 1, 2e-3);
    for (int i = 0; i < net->components.n; i++) {
        const herd_component *wanted = exact.net->components.v[i], *got = half.net->components.v[i];
        double change = sqrt(squared_distance(wanted, net->components.v[i]));
        double error = sqrt(squared_distance(got, wanted));
        if (!(error <= allowed * change + 1e-6)) /* The weights themselves are rounded. */
            fail_msg("%s: the error is %g, in a change of %g", wanted->name, error, change);
        HERD_EACH_FIELD (field, wanted)
            if (wanted->type->flags & HERD_BATCH_NORM && herd_field_doubles(wanted, field).n) {
                double sum = herd_field_doubles(wanted, field).v[0];
                assert_float_equal(herd_field_doubles(got, field).v[0], sum, 0.02 * fabs(sum));
            }
    }
}

/* Returns the precision in which the job ended. */
static herd_precision check(herd_ctx *cx, herd_nnet *net, float rate, const char *egs,
                            double allowed) {
    set_rates(net, rate);
    outcome half = train(cx, herd_half_device_open(cx), net, egs);
    assert_near(net, train(cx, herd_cpu_open(cx), net, egs), half, allowed);
    return half.precision;
}

static void recurrences_and_convolutions_train_as_in_fp32(void **state) {
    static const char *const names[] = {"batchnorm",    "lstm",      "legacy-lstm",
                                        "convolutions", "attention", "pooling"};
    for (int i = 0; i < HERD_LEN(names); i++) {
        herd_nnet *net = herd_nnet_load(*state, herd_format(*state, STORED "%s/0.raw", names[i]));
        const char *egs = herd_format(*state, "ark:" STORED "%s/long.egs", names[i]);
        assert_int_equal(check(*state, net, 2e-5F, egs, 0.05), HERD_PRECISION_FP16);
    }
}

/* In this network a ReLU now and then gives a row of zeros, whose Normalize multiplies the
 * derivative by 2^33. */
static void a_few_huge_derivatives_do_not_drown_the_rest(void **state) {
    herd_nnet *net = herd_nnet_load(*state, STORED "tdnn/0.raw");
    check(*state, net, 2e-5F, "ark:" STORED "tdnn/long.egs", 0.1);
}

/* Inputs are multiplied by one factor, and the derivatives of the hidden layers by another. It has
 * no natural gradient, which an overflow would restart. */
static herd_nnet *planted_network(herd_ctx *cx, float input, float derivative) {
    const herd_nnet *stored = herd_nnet_load(cx, STORED "batchnorm/0.raw");
    int pdfs = herd_nnet_dim(stored, HERD_NODE_OUTPUT, "output");
    int dim = herd_nnet_dim(stored, HERD_NODE_INPUT, "input");
    const char *config =
        herd_format(cx,
                    "input-node name=input dim=%d\ninput-node name=ivector dim=%d\n" LAYER(
                        "a", "Linear", "input-dim=%d output-dim=9 use-natural-gradient=false",
                        "Scale(%g, input)") LAYER("n", "Normalize", "dim=9", "a")
                        LAYER("b", "Affine", "input-dim=9 output-dim=9", "n")
                            LAYER("t", "Tanh", "dim=9", "b") LAYER("bn", "BatchNorm", "dim=9", "t")
                                LAYER("c", "Affine", "input-dim=9 output-dim=%d", "bn")
                                    LAYER("s", "NoOp", "dim=%d backprop-scale=%g", "c")
                                        LAYER("l", "LogSoftmax", "dim=%d", "s") OUTPUT("l"),
                    dim, herd_nnet_dim(stored, HERD_NODE_INPUT, "ivector"), dim, input, pdfs, pdfs,
                    derivative, pdfs);
    herd_nnet *net = herd_nnet_new(cx);
    herd_rng rng = herd_rng_new(1);
    herd_nnet_configure(net, config, "config", &rng);
    return net;
}

static herd_precision planted(herd_ctx *cx, float input, float derivative) {
    return check(cx, planted_network(cx, input, derivative), 2e-5F / derivative, PLANTED_EGS, 0.02);
}

/* The archive has 20 minibatches. */
static void check_overflow_in_any_minibatch(herd_ctx *cx, herd_train_settings settings) {
    herd_nnet *net = planted_network(cx, 1, 1);
    set_rates(net, 2e-3F);
    outcome exact = train_with(cx, herd_cpu_open(cx), net, PLANTED_EGS, settings, -1);
    for (int number = 13; number < 20; number++) {
        outcome half =
            train_with(cx, herd_half_device_open(cx), net, PLANTED_EGS, settings, number);
        assert_near(net, exact, half, 0.005);
        assert_int_equal(half.precision, HERD_PRECISION_FP16);
    }
}

static void an_overflow_keeps_the_pending_update_and_the_order_of_minibatches(void **state) {
    herd_train_settings momentum = herd_train_defaults(), accumulation = momentum,
                        backstitch = momentum;
    momentum.momentum = 0.5F;
    accumulation.accumulate = 4;
    backstitch.backstitch_scale = 0.3F;
    check_overflow_in_any_minibatch(*state, momentum);
    check_overflow_in_any_minibatch(*state, accumulation);
    check_overflow_in_any_minibatch(*state, backstitch);
}

static void derivatives_that_are_far_too_large_cost_no_minibatch(void **state) {
    assert_int_equal(planted(*state, 1, 1e3F), HERD_PRECISION_FP16);
    assert_int_equal(planted(*state, 1, 1e4F), HERD_PRECISION_FP16);
    assert_int_equal(planted(*state, 1, 1e6F), HERD_PRECISION_FP32);
}

static void derivatives_that_are_far_too_small_keep_their_precision(void **state) {
    assert_int_equal(planted(*state, 1, 1e-4F), HERD_PRECISION_FP16);
    assert_int_equal(planted(*state, 1, 1e-7F), HERD_PRECISION_FP16);
}

static void inputs_beyond_the_range_make_the_job_go_on_in_fp32(void **state) {
    assert_int_equal(planted(*state, 1e5F, 1), HERD_PRECISION_FP32);
    planted(*state, 1e4F, 1);
    planted(*state, 1e-4F, 1);
}

/* The job moves from one device to the other after 7 minibatches. */
static outcome train_on_two(herd_ctx *cx, herd_dev *first, herd_dev *second, const herd_nnet *start,
                            const char *egs, herd_train_settings settings) {
    herd_loader *loader = herd_loader_open_rspecifier(cx, egs);
    herd_objective *objective = herd_frame_objective(cx, false);
    herd_trainer *t = herd_trainer_new(cx, first, herd_nnet_copy(cx, start), objective, &settings);
    herd_trainer_begin(t, &settings, 0);
    for (int i = 0; i < 7; i++)
        herd_trainer_step(t, herd_trainer_next(t, loader));
    herd_state_image image = {.dev = first, .use = HERD_IMAGE_SAVING, .cx = cx};
    herd_trainer_save(t, &image);
    image = (herd_state_image){
        .dev = second, .use = HERD_IMAGE_RESTORING, .bytes = image.bytes, .size = image.used};
    outcome o = {.net = herd_nnet_copy(cx, start)};
    t = herd_trainer_new(cx, second, o.net, objective, &settings);
    herd_trainer_begin(t, &settings, 0);
    herd_trainer_restore(t, &image);
    for (const herd_batch *batch; (batch = herd_trainer_next(t, loader));)
        herd_trainer_step(t, batch);
    o.job = herd_trainer_end(t);
    herd_device_net_download(herd_engine_device_net(herd_trainer_engine(t)));
    assert_no_error(cx);
    return o;
}

static void a_job_moves_between_fp16_and_fp32_in_both_directions(void **state) {
    herd_ctx *cx = *state;
    const char *egs = "ark:" STORED "lstm/long.egs";
    herd_nnet *net = herd_nnet_load(cx, STORED "lstm/0.raw");
    herd_train_settings settings = herd_train_defaults();
    settings.momentum = 0.5F;
    set_rates(net, 2e-3F);
    outcome exact = train_with(cx, herd_cpu_open(cx), net, egs, settings, -1);
    for (int first = 0; first < 2; first++) {
        herd_dev *devs[] = {herd_cpu_open(cx), herd_half_device_open(cx)};
        assert_near(net, exact, train_on_two(cx, devs[first], devs[!first], net, egs, settings),
                    0.005);
    }
}

RUN_TESTS(TEST(recurrences_and_convolutions_train_as_in_fp32),
          TEST(a_job_moves_between_fp16_and_fp32_in_both_directions),
          TEST(a_few_huge_derivatives_do_not_drown_the_rest),
          TEST(derivatives_that_are_far_too_large_cost_no_minibatch),
          TEST(an_overflow_keeps_the_pending_update_and_the_order_of_minibatches),
          TEST(derivatives_that_are_far_too_small_keep_their_precision),
          TEST(inputs_beyond_the_range_make_the_job_go_on_in_fp32))
