/* The random parts of training, with their random draws forced. Expected values are by hand. */
#include "tests/support/toy.h"
#include "tests/support/unit.h"

enum { ROWS = 20 };

/* Three units that ignore the input and stand at the given biases, under an objective of zero. So
 * only self-repair moves them: by rate * ROWS * its term. */
static herd_toy *stuck_units(herd_ctx *cx, const char *type, const float biases[3]) {
    const char *config = herd_format(
        cx,
        INPUT LAYER("a", "Affine", "input-dim=5 output-dim=3 param-stddev=0 learning-rate=0.5",
                    "input") LAYER("f", "%s", "dim=3 self-repair-scale=0.01", "a") OUTPUT("f"),
        type);
    herd_toy *toy = herd_toy_new(cx, config, (herd_toy_shape){4, ROWS / 4, 0},
                                 (herd_engine_settings){.purpose = HERD_FOR_TRAINING});
    assert_no_error(cx);
    memcpy(herd_toy_floats(toy, "a", "<BiasParams>").v, biases, 3 * sizeof *biases);
    memset(toy->targets.v, 0, sizeof(float) * ROWS * toy->targets.stride);
    memset(toy->input.v, 0, sizeof(float) * ROWS * toy->input.stride);
    return toy;
}

static void expect_biases(herd_toy *toy, herd_forced_draw forced_draw, const float expected[3]) {
    herd_toy_step(toy, herd_toy_control(forced_draw, 0));
    assert_no_error(toy->cx);
    for (int i = 0; i < 3; i++)
        assert_float_equal(herd_toy_floats(toy, "a", "<BiasParams>").v[i], expected[i], 1e-5);
}

static void self_repair_pushes_dead_and_always_on_relus_when_the_draw_is_true(void **state) {
    const float start[] = {-0.5F, -5, 3};
    herd_toy *toy = stuck_units(*state, "RectifiedLinear", start);
    expect_biases(toy, HERD_DRAW_FALSE, start);
    expect_biases(toy, HERD_DRAW_TRUE, (float[]){-0.3F, -4.8F, 2.8F});
    expect_biases(toy, HERD_DRAW_TRUE, (float[]){-0.1F, -4.6F, 2.6F});
    expect_biases(toy, HERD_DRAW_TRUE, (float[]){0.1F, -4.4F, 2.4F});
    /* The first has revived: it was on for one of the five minibatches that were counted. */
    expect_biases(toy, HERD_DRAW_TRUE, (float[]){0.1F, -4.2F, 2.2F});
    assert_float_equal(herd_toy_doubles(toy, "f", "<NumDimsProcessed>").v[0], 12, 1e-9);
    assert_float_equal(herd_toy_doubles(toy, "f", "<NumDimsSelfRepaired>").v[0], 11, 1e-9);
}

static void self_repair_draws_back_saturated_sigmoids_and_tanhs(void **state) {
    /* 1 - 2 sigmoid(4) = -tanh(2) = -0.964028. */
    expect_biases(stuck_units(*state, "Sigmoid", (float[]){4, 1, -4}), HERD_DRAW_TRUE,
                  (float[]){4 - 0.1928055F, 1, -4 + 0.1928055F});
    expect_biases(stuck_units(*state, "Tanh", (float[]){2, 1, -2}), HERD_DRAW_TRUE,
                  (float[]){2 - 0.1928055F, 1, -2 + 0.1928055F});
}

static void statistics_are_taken_when_empty_or_when_the_draw_is_true(void **state) {
    herd_toy *toy = stuck_units(*state, "Tanh", (float[]){0, 0, 0});
    const herd_forced_draw draws[] = {HERD_DRAW_FALSE, HERD_DRAW_FALSE, HERD_DRAW_TRUE};
    const double counts[] = {ROWS, ROWS, 2 * ROWS};
    for (int i = 0; i < HERD_LEN(draws); i++) {
        herd_toy_step(toy, herd_toy_control(draws[i], 0));
        assert_float_equal(herd_toy_doubles(toy, "f", "<Count>").v[0], counts[i], 0);
        assert_float_equal(herd_toy_doubles(toy, "f", "<OderivCount>").v[0], counts[i], 0);
        assert_float_equal(herd_toy_doubles(toy, "f", "<DerivAvg>").v[1], counts[i], 1e-4);
    }
}

static void random_draws_sample_a_half_and_three_quarters(void **state) {
    enum { STEPS = 1000 };
    herd_toy *toy = stuck_units(*state, "Tanh", (float[]){0, 0, 0});
    for (int i = 0; i < STEPS; i++)
        herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, i));
    assert_float_equal(herd_toy_doubles(toy, "f", "<Count>").v[0] / ROWS / STEPS, 0.5, 0.05);
    assert_float_equal(herd_toy_doubles(toy, "f", "<OderivCount>").v[0] / ROWS / STEPS, 0.75, 0.05);
}

/* With no statistics every gate counts as saturated. Gates stand at sigmoid(0) and get no
 * self-repair term, but the candidate at tanh(1) gets -0.01 tanh(1), and 0.5 (1 - tanh(1)^2) of the
 * cell's own -0.01 tanh(tanh(1) / 2). */
static void self_repair_acts_on_a_new_lstm_whatever_the_draw(void **state) {
    herd_toy *toy = herd_toy_new(
        *state,
        INPUT LAYER(
            "a", "Affine", "input-dim=5 output-dim=5 param-stddev=0 bias-stddev=0 learning-rate=1",
            "input") LAYER("cell", "LstmNonlinearity",
                           "cell-dim=1 param-stddev=0 self-repair-scale=0.01", "a") OUTPUT("cell"),
        (herd_toy_shape){1, 1, 0}, (herd_engine_settings){.purpose = HERD_FOR_TRAINING});
    float *bias = herd_toy_floats(toy, "a", "<BiasParams>").v;
    bias[2] = 1;
    toy->targets.v[0] = toy->targets.v[1] = 0;
    herd_toy_step(toy, herd_toy_control(HERD_DRAW_FALSE, 0));
    assert_float_equal(bias[2], 1 - 0.01 * 0.761594 - 0.5 * 0.419974 * 0.01 * 0.363399, 1e-6);
}

static double dropped_share(herd_ctx *cx, const char *settings, int *whole_rows) {
    const char *config =
        herd_format(cx, INPUT LAYER("d", "Dropout", "dim=5 %s", "input") OUTPUT("d"), settings);
    herd_toy *toy = herd_toy_new(cx, config, (herd_toy_shape){40, 50, 0},
                                 (herd_engine_settings){.purpose = HERD_FOR_OUTPUTS});
    herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 7));
    int dropped = *whole_rows = 0;
    for (int r = 0; r < toy->output.rows; r++) {
        int zeros = 0;
        for (int c = 0; c < 5; c++) {
            float y = *herd_at(toy->output, r, c);
            assert_true(y == 0 || y == *herd_at(toy->input, r, c));
            zeros += y == 0;
        }
        dropped += zeros;
        *whole_rows += zeros == 0 || zeros == 5;
    }
    return dropped / (5.0 * toy->output.rows);
}

static void dropout_zeroes_its_share_and_rescales_nothing(void **state) {
    int whole_rows;
    assert_float_equal(dropped_share(*state, "dropout-proportion=0.3", &whole_rows), 0.3, 0.02);
    assert_in_range(whole_rows, 280, 400); /* 2000 (0.7^5 + 0.3^5) = 341. */
    assert_float_equal(
        dropped_share(*state, "dropout-proportion=0.3 dropout-per-frame=true", &whole_rows), 0.3,
        0.04);
    assert_int_equal(whole_rows, 2000);
}

RUN_TESTS(TEST(self_repair_pushes_dead_and_always_on_relus_when_the_draw_is_true),
          TEST(self_repair_draws_back_saturated_sigmoids_and_tanhs),
          TEST(statistics_are_taken_when_empty_or_when_the_draw_is_true),
          TEST(random_draws_sample_a_half_and_three_quarters),
          TEST(self_repair_acts_on_a_new_lstm_whatever_the_draw),
          TEST(dropout_zeroes_its_share_and_rescales_nothing))
