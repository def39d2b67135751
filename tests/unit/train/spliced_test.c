/* Plans with spliced products against those without, both in FP16 on the CPU. */
#include "tests/support/half_device.h"
#include "tests/support/toy.h"
#include "tests/support/unit.h"

static herd_toy *gradient_within(herd_ctx *cx, const char *config, herd_toy_shape shape,
                                 bool splices, size_t room) {
    herd_dev *dev = herd_half_device_open(cx);
    dev->precision = HERD_PRECISION_FP16;
    dev->splices_products = splices;
    herd_toy *toy =
        herd_toy_on(cx, dev, config, shape, (herd_engine_settings){.purpose = HERD_FOR_GRADIENT});
    dev->limit = room ? dev->bytes + room : 0;
    /* Targets follow the input, so that gradients are large beside what a ReLU at its kink adds.
     * They are small enough for FP16 with the first loss scale. */
    for (int r = 0; r < toy->targets.rows; r++)
        for (int c = 0; c < toy->targets.cols; c++)
            *herd_at(toy->targets, r, c) =
                *herd_at(toy->input, r + shape.context * shape.sequences, c % 5) / 64;
    herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 1));
    assert_no_error(cx);
    herd_device_net_download_delta(herd_engine_device_net(toy->engine));
    return toy;
}

static herd_toy *gradient_of(herd_ctx *cx, const char *config, herd_toy_shape shape, bool splices) {
    return gradient_within(cx, config, shape, splices, 0);
}

static void assert_near(herd_mat found, herd_mat wanted, const char *name) {
    double error = 0, size = 0;
    for (int r = 0; r < wanted.rows; r++)
        for (int c = 0; c < wanted.cols; c++) {
            error += pow(*herd_at(found, r, c) - *herd_at(wanted, r, c), 2);
            size += pow(*herd_at(wanted, r, c), 2);
        }
    if (!(sqrt(error) <= 0.01 * sqrt(size) + 1e-3))
        fail_msg("%s: the error is %g, in %g", name, sqrt(error), sqrt(size));
}

static void assert_alike(const herd_toy *found, const herd_toy *wanted) {
    assert_near(found->output, wanted->output, "the output");
    for (int i = 0; i < wanted->net->components.n; i++) {
        const herd_component *c = wanted->net->components.v[i];
        HERD_EACH_FIELD (field, c)
            if (field->flags & HERD_PARAM)
                assert_near(herd_field_floats(found->net->components.v[i], field),
                            herd_field_floats(c, field), c->name);
    }
}

static int count_of(const herd_toy *toy, herd_op_id id) {
    int count = 0;
    HERD_EACH (op, toy->program->ops)
        count += op->id == id;
    return count;
}

#define CONVOLUTION(name, settings, input) LAYER(name, "TimeHeightConvolution", settings, input)

/* Filters and heights that need padding, uneven and missing offsets, and frames with gaps. */
static void convolutions_by_windows_match_those_by_patches(void **state) {
    static const char config[] = INPUT AFFINE("a", 5, 21, "input")
        CONVOLUTION("c1",
                    "num-filters-in=3 num-filters-out=8 height-in=7 height-out=7 "
                    "time-offsets=-1,0,1 height-offsets=-1,0,1",
                    "a") LAYER("r1", "RectifiedLinear", "dim=56", "c1")
            LAYER("n1", "BatchNorm", "dim=56 block-dim=8", "r1")
                CONVOLUTION("c2",
                            "num-filters-in=8 num-filters-out=16 height-in=7 height-out=4 "
                            "height-subsample-out=2 offsets=-1,-1;-1,1;0,0;0,2;2,-2",
                            "n1")
                    CONVOLUTION("c3",
                                "num-filters-in=16 num-filters-out=8 height-in=4 height-out=2 "
                                "time-offsets=-9,0,3 required-time-offsets=0 height-offsets=0,1,2",
                                "c2") OUTPUT("Append(Offset(c3, -1), Offset(c3, 2))");
    herd_toy_shape shape = {3, 2, 7};
    herd_toy *toy = gradient_of(*state, config, shape, true);
    assert_int_equal(count_of(toy, HERD_OP_spliced_gradient), 3);
    assert_alike(toy, gradient_of(*state, config, shape, false));
}

#define FACTORISED(name, input) \
    LAYER(name "l", "Tdnn", "input-dim=32 output-dim=8 use-bias=false time-offsets=-1,0", input) \
    LAYER(name "a", "Tdnn", "input-dim=8 output-dim=32 time-offsets=0,1", name "l") \
    LAYER(name "r", "RectifiedLinear", "dim=32", name "a") \
    LAYER(name "n", "BatchNorm", "dim=32", name "r") \
    LAYER(name, "NoOp", "dim=32", "Sum(Scale(0.66, " input "), " name "n)")

static const char factorised[] = INPUT AFFINE("a", 5, 32, "input") FACTORISED("f1", "a")
    FACTORISED("f2", "f1") FACTORISED("f3", "f2") OUTPUT("f3");
static const herd_toy_shape many_rows = {32, 32, 3};

static void factorised_layers_need_no_passes_for_their_sums(void **state) {
    herd_toy *toy = gradient_of(*state, factorised, many_rows, true);
    assert_int_equal(count_of(toy, HERD_OP_spliced_gemm), 6);
    assert_int_equal(count_of(toy, HERD_OP_batch_moments), 0);
    assert_int_equal(count_of(toy, HERD_OP_batch_slopes), 1);
    assert_alike(toy, gradient_of(*state, factorised, many_rows, false));
}

static void a_product_with_moments_can_be_recomputed(void **state) {
    herd_toy *roomy = gradient_of(*state, factorised, many_rows, true);
    size_t room = roomy->program->live_peak * 8 / 10 + roomy->program->inbox_size;
    herd_toy *tight = gradient_within(*state, factorised, many_rows, true, room);
    assert_true(count_of(tight, HERD_OP_spliced_gemm) > count_of(roomy, HERD_OP_spliced_gemm));
    assert_alike(tight, roomy);
}

RUN_TESTS(TEST(a_product_with_moments_can_be_recomputed),
          TEST(convolutions_by_windows_match_those_by_patches),
          TEST(factorised_layers_need_no_passes_for_their_sums))
