/* Reading an archive on several threads, against reading it in order. */
#include "egs/parallel_reader.h"

#include <string.h>

#include "tests/support/files.h"
#include "tests/support/unit.h"

/* Copies an archive, through a parallel reader if `stretch` is set; counts the examples that this
 * gave. */
static herd_out *copy(herd_ctx *cx, const char *path, int stretch, int *parallel_count) {
    herd_table_reader *table =
        herd_table_open(cx, herd_format(cx, "ark:%s", path), &herd_eg_values);
    herd_eg_pool *pool = herd_eg_pool_new(cx);
    herd_out *out = herd_out_memory(cx, true);
    herd_parallel_reader *parallel_reader = NULL;
    *parallel_count = 0;
    for (bool first = true;; first = false) {
        herd_eg *eg = parallel_reader ? herd_parallel_reader_next(parallel_reader) : NULL;
        *parallel_count += eg != NULL;
        const char *key = eg ? eg->key : herd_table_next(table, eg = herd_eg_take(pool));
        if (!key)
            return out;
        herd_write_token(out, key);
        herd_write_eg(out, eg);
        herd_eg_return(eg);
        if (first && stretch)
            parallel_reader = herd_parallel_reader_open(cx, table, 3, stretch);
    }
}

/* Returns how many examples the parallel reader gave. */
static int expect_same_as_in_order(const char *path, int stretch) {
    herd_ctx *plain = herd_ctx_new(NULL), *parallel = herd_ctx_new(NULL);
    int parallel_count;
    size_t expected_size, size;
    const char *expected = herd_out_bytes(copy(plain, path, 0, &parallel_count), &expected_size);
    const char *bytes = herd_out_bytes(copy(parallel, path, stretch, &parallel_count), &size);
    assert_int_equal(size, expected_size);
    assert_memory_equal(bytes, expected, size);
    if (herd_error(plain))
        assert_error_has(parallel, herd_error(plain));
    else
        assert_no_error(parallel);
    herd_ctx_free(plain);
    herd_ctx_free(parallel);
    return parallel_count;
}

static void any_stretch_gives_all_examples_in_order(void **state) {
    (void)state;
    for (int stretch = 1; stretch < 900; stretch += 7) {
        assert_int_equal(expect_same_as_in_order(EGS_DATA "frame.egs", stretch), 11);
        assert_int_equal(expect_same_as_in_order(EGS_DATA "chain.cegs", stretch), 5);
    }
}

static void damage_is_reported_as_without_threads(void **state) {
    const char *folder = herd_test_folder(*state);
    size_t size;
    char *bytes = herd_test_bytes(*state, EGS_DATA "frame.egs", &size);
    for (size_t at = size / 2; at < size; at += 13) {
        assert_true(expect_same_as_in_order(herd_test_file(*state, folder, "cut", bytes, at), 300));
        char *changed = herd_memdup(*state, bytes, size);
        changed[at] = ' ';
        expect_same_as_in_order(herd_test_file(*state, folder, "changed", changed, size), 300);
    }
}

static void data_that_looks_like_a_start_misleads_nothing(void **state) {
    static const char lure[] = "Eg> k \0B<Nnet3Eg> ";
    size_t size;
    char *bytes = herd_test_bytes(*state, EGS_DATA "frame.egs", &size);
    for (char *at = bytes; (at = memmem(at + 1, size - (at + 1 - bytes), "CM ", 3));)
        memcpy(at + 150, lure, sizeof lure);
    const char *path = herd_test_file(*state, herd_test_folder(*state), "lures", bytes, size);
    for (int stretch = 100; stretch < 900; stretch += 7)
        expect_same_as_in_order(path, stretch);
}

RUN_TESTS(TEST(any_stretch_gives_all_examples_in_order),
          TEST(damage_is_reported_as_without_threads),
          TEST(data_that_looks_like_a_start_misleads_nothing))
