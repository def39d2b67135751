/* What the planner computes, in what pieces, and what it refuses. */
#include "tests/support/toy.h"
#include "tests/support/unit.h"

static herd_toy *run(herd_ctx *cx, const char *config, herd_toy_shape shape,
                     herd_engine_settings settings) {
    herd_toy *toy = herd_toy_new(cx, config, shape, settings);
    assert_no_error(cx);
    herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 0));
    return toy;
}

static herd_toy *forward(herd_ctx *cx, const char *config, herd_toy_shape shape) {
    return run(cx, config, shape, (herd_engine_settings){.purpose = HERD_FOR_STATISTICS});
}

static int products_of_height(const herd_toy *toy, int rows) {
    int count = 0;
    HERD_EACH (op, toy->program->ops)
        count += op->id == HERD_OP_gemm && ((const herd_gemm_op *)op->args)->c.rows == rows;
    return count;
}

static void only_the_frames_that_are_used_are_computed(void **state) {
    herd_toy *toy =
        forward(*state,
                INPUT LAYER("bn", "BatchNorm", "dim=5", "input")
                    LAYER("n", "NoOp", "dim=10", "Append(Offset(bn, -1), Offset(bn, 2))")
                        OUTPUT("Append(Offset(n, -3), n, Offset(n, 4))"),
                (herd_toy_shape){2, 1, 9});
    /* Frames -4, -1, 2, 3 and 6. */
    assert_float_equal(herd_toy_doubles(toy, "bn", "<Count>").v[0], 2 * 5, 0);
}

static void a_recurrence_runs_back_to_the_first_input(void **state) {
    herd_toy *toy = forward(
        *state,
        INPUT LAYER("sum", "NoOp", "dim=5", "Sum(input, IfDefined(Offset(sum, -2)))") OUTPUT("sum"),
        (herd_toy_shape){1, 1, 5});
    const herd_mat x = toy->input; /* Row 5 is frame 0. */
    assert_float_equal(toy->output.v[0], *herd_at(x, 5, 0) + *herd_at(x, 3, 0) + *herd_at(x, 1, 0),
                       1e-6);
}

#define RECURRENT \
    INPUT AFFINE("first", 5, 6, "input") \
        AFFINE("a", 10, 4, "Append(first, IfDefined(Offset(t, -3)))") \
            LAYER("t", "Tanh", "dim=4 self-repair-scale=1e-3", "a") OUTPUT("t")

static void a_delay_of_three_is_stepped_three_frames_at_a_time(void **state) {
    herd_toy *toy = forward(*state, RECURRENT, (herd_toy_shape){2, 12, 0});
    assert_int_equal(products_of_height(toy, 2 * 12), 2); /* `first`, and its share of `a`. */
    assert_int_equal(products_of_height(toy, 2 * 3), 3);  /* The first frames have no past. */
}

static void any_order_that_the_hazards_allow_gives_the_same_model(void **state) {
    herd_toy *toys[2];
    for (int i = 0; i < 2; i++) {
        herd_engine_settings settings = {HERD_FOR_TRAINING, .momentum = true,
                                         .mode = i ? HERD_RUN_SHUFFLED : HERD_RUN_IN_ORDER};
        toys[i] = herd_toy_new(*state, RECURRENT, (herd_toy_shape){4, 9, 2}, settings);
        for (int step = 0; step < 20; step++)
            herd_toy_step(toys[i], herd_toy_control(HERD_DRAW_RANDOM, step));
    }
    assert_no_error(*state);
    assert_memory_equal(toys[0]->output.v, toys[1]->output.v, sizeof(float) * 36 * 4);
}

static void derivative_times_drop_frames_from_the_gradient(void **state) {
    herd_engine_settings settings = {.purpose = HERD_FOR_GRADIENT,
                                     .limits_times = true,
                                     .min_deriv_time = 1,
                                     .max_deriv_time_relative = -2};
    herd_toy *toy = run(*state, INPUT AFFINE("a", 5, 1, "input") OUTPUT("a"),
                        (herd_toy_shape){1, 6, 0}, settings);
    herd_device_net_download_delta(herd_engine_device_net(toy->engine));
    const float *dy = toy->targets.v;
    assert_float_equal(herd_toy_floats(toy, "a", "<BiasParams>").v[0], dy[1] + dy[2] + dy[3], 1e-6);
}

/* The recurrence uses all of the left context, so each amount needs a program of its own. */
static void more_shapes_than_the_cache_holds_are_all_right(void **state) {
    herd_toy *toy = herd_toy_new(
        *state,
        INPUT LAYER("sum", "NoOp", "dim=5", "Sum(input, IfDefined(Offset(sum, -1)))") OUTPUT("sum"),
        (herd_toy_shape){1, 1, 70}, (herd_engine_settings){.purpose = HERD_FOR_OUTPUTS});
    for (int i = 0; i < 140; i++) {
        toy->shape.context = i % 70;
        herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 0));
        float sum = 0;
        for (int r = 0; r <= toy->shape.context; r++)
            sum += *herd_at(toy->input, r, 0);
        assert_float_equal(toy->output.v[0], sum, 1e-5);
    }
}

/* A program writes to the matrix that was the toy's output when it was planned. */
static void shapes_that_differ_in_unused_frames_share_a_program(void **state) {
    herd_toy *toy = forward(*state, INPUT OUTPUT("Offset(input, -1)"), (herd_toy_shape){1, 1, 3});
    herd_mat first = toy->output;
    toy->output = herd_mat_new(*state, first.rows, first.cols);
    for (int i = 0; i < 6; i++) {
        toy->shape.context = 1 + i % 3;
        herd_toy_step(toy, herd_toy_control(HERD_DRAW_RANDOM, 0));
        assert_float_equal(first.v[0], *herd_at(toy->input, toy->shape.context - 1, 0), 0);
    }
}

static void too_little_context_is_explained(void **state) {
    forward(*state, INPUT OUTPUT("Append(Offset(input, -3), Offset(input, 1))"),
            (herd_toy_shape){1, 4, 2});
    assert_error_has(*state, "too little context for frame 0 of 'output': 'input' has frames -2 to "
                             "5; the network's context is 3 frames to the left and 1 to the right");
}

static void a_recurrence_that_no_input_ends_is_refused(void **state) {
    forward(*state,
            INPUT LAYER("n", "NoOp", "dim=5",
                        "Sum(ReplaceIndex(input, t, 0), IfDefined(Offset(n, -100)))") OUTPUT("n"),
            (herd_toy_shape){1, 1, 0});
    assert_error_has(*state, "node n lies on a recurrence that no missing input ever ends");
}

static void a_frame_that_reads_itself_is_refused(void **state) {
    forward(*state,
            INPUT LAYER("n", "NoOp", "dim=5", "Sum(input, IfDefined(Round(n, 2)))") OUTPUT("n"),
            (herd_toy_shape){1, 2, 0});
    assert_error_has(*state, "frame 0 of node n depends on itself");
}

static void the_x_index_is_refused(void **state) {
    forward(*state, INPUT OUTPUT("Offset(input, 0, 1)"), (herd_toy_shape){1, 1, 0});
    assert_error_has(*state, "x index");
}

RUN_TESTS(TEST(only_the_frames_that_are_used_are_computed),
          TEST(a_recurrence_runs_back_to_the_first_input),
          TEST(a_delay_of_three_is_stepped_three_frames_at_a_time),
          TEST(any_order_that_the_hazards_allow_gives_the_same_model),
          TEST(derivative_times_drop_frames_from_the_gradient),
          TEST(more_shapes_than_the_cache_holds_are_all_right),
          TEST(shapes_that_differ_in_unused_frames_share_a_program),
          TEST(too_little_context_is_explained), TEST(a_recurrence_that_no_input_ends_is_refused),
          TEST(a_frame_that_reads_itself_is_refused), TEST(the_x_index_is_refused))
