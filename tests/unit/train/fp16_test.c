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

typedef struct {
    herd_nnet *net;
    herd_job_result job;
    herd_precision precision; /* At the end. */
} outcome;

static outcome train(herd_ctx *cx, herd_dev *dev, const herd_nnet *start, const char *egs) {
    herd_train_settings settings = herd_train_defaults();
    outcome o = {.net = herd_nnet_copy(cx, start)};
    herd_trainer *t = herd_trainer_new(cx, dev, o.net, herd_frame_objective(cx, false), &settings);
    o.job = herd_trainer_run(t, &settings, herd_loader_open_rspecifier(cx, egs), 0);
    o.precision = dev->precision;
    herd_device_net_download(herd_engine_device_net(herd_trainer_engine(t)));
    assert_no_error(cx);
    return o;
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

/* Returns the precision in which the job ended. Every minibatch must have counted once, and each
 * component's change must be within `allowed` of FP32's. */
static herd_precision check(herd_ctx *cx, herd_nnet *net, float rate, const char *egs,
                            double allowed) {
    HERD_EACH (c, net->components)
        if (herd_as_updatable(*c))
            herd_as_updatable(*c)->learning_rate = rate;
    outcome exact = train(cx, herd_cpu_open(cx), net, egs);
    outcome half = train(cx, herd_half_device_open(cx), net, egs);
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

/* Inputs are multiplied by one factor, and the derivatives of the hidden layers by another. With
 * no natural gradient, the order of the minibatches hardly matters. */
static herd_precision planted(herd_ctx *cx, float input, float derivative) {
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

    return check(cx, net, 2e-5F / derivative, "ark:" STORED "batchnorm/long.egs", 0.02);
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

RUN_TESTS(TEST(recurrences_and_convolutions_train_as_in_fp32),
          TEST(a_few_huge_derivatives_do_not_drown_the_rest),
          TEST(derivatives_that_are_far_too_large_cost_no_minibatch),
          TEST(derivatives_that_are_far_too_small_keep_their_precision),
          TEST(inputs_beyond_the_range_make_the_job_go_on_in_fp32))
