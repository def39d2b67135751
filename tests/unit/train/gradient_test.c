/* Gradients against finite differences. */
#include "tests/support/toy.h"
#include "tests/support/unit.h"

static void check(void **state, const char *config) {
    double error = herd_toy_gradient_error(*state, config, (herd_toy_shape){3, 6, 5});
    assert_no_error(*state);
    assert_float_equal(error, 0, 2e-2);
}

/* clang-format off */
static void feed_forward_components(void **state) {
    check(state, INPUT
        AFFINE("a", 10, 12, "Append(Offset(input, -1), Offset(input, 2))")
        LAYER("relu", "RectifiedLinear", "dim=12", "a")
        LAYER("norm", "Normalize", "dim=12 block-dim=6 add-log-stddev=true target-rms=0.5", "relu")
        LAYER("b", "Affine", "input-dim=28 output-dim=9", "Append(Offset(norm, -3), norm)")
        LAYER("bn", "BatchNorm", "dim=9 block-dim=3 target-rms=2", "b")
        LAYER("scale", "NaturalGradientPerElementScale", "dim=9 param-stddev=0.5", "bn")
        LAYER("tanh", "Tanh", "dim=9", "scale")
        LAYER("drop", "Dropout", "dim=9 dropout-proportion=0.3", "tanh")
        LAYER("product", "ElementwiseProduct", "input-dim=9 output-dim=3", "drop")
        LAYER("same", "NoOp", "dim=3", "product")
        LAYER("softmax", "LogSoftmax", "dim=3", "same")
        OUTPUT("softmax"));
}

static void every_descriptor(void **state) {
    check(state, INPUT
        AFFINE("a", 5, 7, "input")
        AFFINE("b", 5, 7, "Offset(input, 1)")
        "dim-range-node name=part input-node=a dim-offset=2 dim=3\n"
        AFFINE("c", 27, 4, "Append(Sum(Scale(0.5, a), Round(b, 3)), Switch(a, Offset(b, -1)), "
                           "Failover(Offset(part, 7), Const(0.5, 3)), ReplaceIndex(b, t, 2), "
                           "IfDefined(Offset(part, -8)))")
        LAYER("s", "Sigmoid", "dim=4", "c")
        OUTPUT("Append(s, Sum(Offset(part, 1), part))"));
}

#define LSTM(n, delay) \
    AFFINE(n ".all", 8, 16, "Append(first, IfDefined(Offset(" n ".r, " delay ")))") \
    LAYER(n ".cell", "LstmNonlinearity", "cell-dim=4", \
          "Append(" n ".all, IfDefined(Offset(" n ".c, " delay ")))") \
    "dim-range-node name=" n ".state input-node=" n ".cell dim-offset=0 dim=4\n" \
    "dim-range-node name=" n ".m input-node=" n ".cell dim-offset=4 dim=4\n" \
    AFFINE(n ".rp", 4, 3, n ".m") \
    LAYER(n ".trunc", "BackpropTruncation", \
          "dim=7 scale=0.9 clipping-threshold=0 zeroing-threshold=0", "Append(" n ".state, " n ".rp)") \
    "dim-range-node name=" n ".c input-node=" n ".trunc dim-offset=0 dim=4\n" \
    "dim-range-node name=" n ".r input-node=" n ".trunc dim-offset=4 dim=3\n"

static void recurrences_in_both_directions(void **state) {
    check(state, INPUT AFFINE("first", 5, 5, "input") LSTM("f", "-1") LSTM("b", "2")
        OUTPUT("Append(f.rp, b.rp)"));
}

static void a_component_in_two_nodes_of_a_recurrence(void **state) {
    check(state, INPUT
        AFFINE("a", 13, 3, "Append(input, Failover(Offset(t, -1), Const(1, 3)), Offset(input, 1))")
        "component-node name=again component=a input=Append(input, a, input)\n"
        LAYER("t", "Tanh", "dim=3", "again")
        OUTPUT("t"));
}

static void spliced_layers(void **state) {
    check(state, INPUT
        LAYER("a", "Tdnn", "input-dim=5 output-dim=6 time-offsets=-1,0,2", "input")
        LAYER("b", "Tdnn", "input-dim=6 output-dim=3 time-offsets=-3,0 use-bias=false", "a")
        LAYER("c", "Linear", "input-dim=3 output-dim=6", "b")
        OUTPUT("Sum(c, Scale(0.66, a))"));
}

static void masks_and_pooling(void **state) {
    check(state, INPUT AFFINE("a", 5, 6, "input")
        LAYER("b", "GeneralDropout", "dim=6 block-dim=3 time-period=2 continuous=true", "a")
        LAYER("c", "SpecAugmentTimeMask", "dim=6 time-mask-max-frames=2", "b")
        LAYER("d", "ScaleAndOffset", "dim=6 block-dim=2", "Sum(c, a)")
        LAYER("e", "Permute", "column-map=5,0,1,3,2,4", "d")
        LAYER("f", "StatisticsExtraction", "input-dim=6", "e")
        LAYER("g", "StatisticsPooling", "input-dim=13 left-context=3 right-context=2", "f")
        OUTPUT("g"));
}
/* clang-format on */

RUN_TESTS(TEST(feed_forward_components), TEST(every_descriptor),
          TEST(recurrences_in_both_directions), TEST(a_component_in_two_nodes_of_a_recurrence),
          TEST(spliced_layers), TEST(masks_and_pooling))
