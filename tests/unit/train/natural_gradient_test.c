/* The state of preconditioners between jobs. */
#include "program/natural_gradient.h"
#include "tests/support/unit.h"

static herd_state_image image_of(herd_ctx *cx, herd_dev *dev, herd_preconditioner *pre) {
    herd_state_image image = {.dev = dev, .use = HERD_IMAGE_SAVING, .cx = cx};
    herd_preconditioner_image(pre, &image);
    return image;
}

/* The first four take the same memory, but only the first and the fourth start alike. */
static void a_reset_gives_each_the_state_that_it_was_made_with(void **state) {
    herd_ctx *cx = *state;
    herd_dev *dev = herd_cpu_open(cx);
    const struct {
        int dim, rank;
        float alpha;
    } kinds[] = {{30, 4, 4}, {31, 4, 4}, {30, 4, 2}, {30, 4, 4}, {30, 5, 4}};
    herd_preconditioner *all[HERD_LEN(kinds)];
    herd_state_image made[HERD_LEN(kinds)];
    for (int i = 0; i < HERD_LEN(kinds); i++) {
        herd_precondition_settings settings = {
            .rank = kinds[i].rank, .period = 4, .alpha = kinds[i].alpha, .history = 2000};
        all[i] = herd_preconditioner_new(cx, dev, kinds[i].dim, settings);
        made[i] = image_of(cx, dev, all[i]);
        herd_state_image used = {.dev = dev,
                                 .use = HERD_IMAGE_RESTORING,
                                 .bytes = memset(herd_alloc(cx, made[i].used, 1), 1, made[i].used),
                                 .size = made[i].used};
        herd_preconditioner_image(all[i], &used);
    }
    herd_preconditioners_reset(all, HERD_LEN(all));
    for (int i = 0; i < HERD_LEN(kinds); i++)
        assert_memory_equal(image_of(cx, dev, all[i]).bytes, made[i].bytes, made[i].used);
    assert_no_error(cx);
}

RUN_TESTS(TEST(a_reset_gives_each_the_state_that_it_was_made_with))
