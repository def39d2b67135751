/* Archives of examples that are cut short or have a byte changed. */
#include <string.h>

#include "egs/batch.h"
#include "egs/pipeline.h"
#include "tests/support/files.h"
#include "tests/support/unit.h"

static const char *const archives[] = {"frame.egs",     "dense.egs",    "odd.txt",
                                       "epsilons.cegs", "generic.cegs", "chain.txt"};

/* Where the archive's second example starts and ends. */
static void find_second(const char *bytes, size_t size, size_t *start, size_t *end) {
    const char *at = bytes;
    for (int i = 0; i < 2; i++) {
        *start = at - bytes;
        at = memmem(at, size - (at - bytes), "</Nnet3", strlen("</Nnet3"));
        at = (const char *)memchr(at, '>', size - (at - bytes)) + 1;
    }
    *start += strspn(bytes + *start, " \n");
    *end = at - bytes;
}

/* Reads and describes each example, and returns how many were good. */
static int read_all(herd_ctx *cx, const char *path) {
    herd_filter *egs = herd_egs_open(cx, herd_format(cx, "ark:%s", path), HERD_ANY_EGS);
    int count = 0;
    for (herd_eg *eg; (eg = herd_egs_next(egs)); count++) {
        herd_ctx *scratch = herd_ctx_new(NULL);
        herd_write_eg(herd_out_memory(scratch, true), eg);
        herd_batch_of(scratch, eg, NULL);
        herd_ctx_free(scratch);
    }
    return count;
}

static void an_archive_cut_at_any_byte_of_an_example_is_refused(void **state) {
    const char *folder = herd_test_folder(*state);
    for (int i = 0; i < HERD_LEN(archives); i++) {
        size_t size, start, end;
        char *bytes =
            herd_test_bytes(*state, herd_format(*state, EGS_DATA "%s", archives[i]), &size);
        find_second(bytes, size, &start, &end);
        assert_true(end > start + 200);
        for (size_t cut = start + 1; cut < end; cut++) {
            herd_ctx *cx = herd_ctx_new(NULL);
            assert_int_equal(read_all(cx, herd_test_file(cx, folder, "cut.egs", bytes, cut)), 1);
            assert_error_has(cx, "cut.egs: ");
            assert_error_has(cx, herd_format(cx, "what follows it starts at byte %zu)", start));
            herd_ctx_free(cx);
        }
    }
}

static void a_changed_byte_is_harmless_or_refused_by_name(void **state) {
    const char *folder = herd_test_folder(*state);
    herd_rng rng = herd_rng_new(0);
    int refused = 0;
    for (int i = 0; i < HERD_LEN(archives); i++) {
        size_t size, start, end;
        char *bytes =
            herd_test_bytes(*state, herd_format(*state, EGS_DATA "%s", archives[i]), &size);
        find_second(bytes, size, &start, &end);
        for (size_t at = start; at < end; at++) {
            herd_ctx *cx = herd_ctx_new(NULL);
            char *changed = herd_memdup(cx, bytes, end + 1);
            changed[at] = (char)herd_random(&rng);
            assert_true(read_all(cx, herd_test_file(cx, folder, "bad.egs", changed, end + 1)) >= 1);
            if (herd_error(cx))
                assert_error_has(cx, "bad.egs: ");
            refused += herd_error(cx) != NULL;
            herd_ctx_free(cx);
        }
    }
    assert_true(refused > 1000);
}

RUN_TESTS(TEST(an_archive_cut_at_any_byte_of_an_example_is_refused),
          TEST(a_changed_byte_is_harmless_or_refused_by_name))
