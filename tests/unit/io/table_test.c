/* Kaldi's tables, read in order and by key, and the cache of archives. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/cache.h"
#include "io/general_matrix.h"
#include "io/matrix.h"
#include "io/table.h"
#include "tests/support/files.h"
#include "tests/support/unit.h"

static void compressed_matrices_expand_to_kaldis_floats(void **state) {
    herd_table_reader *compressed =
        herd_table_open(*state, "ark:" EGS_DATA "feats.cm", &herd_mat_values);
    herd_lookup *plain =
        herd_lookup_open(*state, "ark:" EGS_DATA "feats.expanded", &herd_mat_values);
    int rows = 0;
    herd_mat m;
    for (const char *key; (key = herd_table_next(compressed, &m)); rows += m.rows) {
        const herd_mat *expected = herd_lookup_find(plain, key);
        assert_memory_equal(m.v, expected->v, sizeof(float) * m.rows * m.cols);
    }
    assert_int_equal(rows, 49);
}

static void integers_are_read_in_both_forms(void **state) {
    const char *tables[] = {"ark:" EGS_DATA "ints.ark", "ark:printf 'x\\r\\na 4\\t0 -7 ' |"};
    for (int i = 0; i < HERD_LEN(tables); i++) {
        const herd_ints *ints =
            herd_lookup_find(herd_lookup_open(*state, tables[i], &herd_ints_values), "a");
        assert_no_error(*state);
        assert_int_equal(ints->n, 3);
        assert_memory_equal(ints->v, ((int[]){4, 0, -7}), 3 * sizeof(int));
    }
}

/* The value, or -1. */
static int find(herd_lookup *lookup, const char *key) {
    const float *value = herd_lookup_find(lookup, key);
    return value ? (int)*value : -1;
}

static herd_lookup *lookup_in(herd_ctx *cx, const char *modifiers, const char *lines) {
    return herd_lookup_open(cx, herd_format(cx, "%s:printf '%s' |", modifiers, lines),
                            &herd_float_values);
}

static void keys_are_found_in_any_order(void **state) {
    herd_lookup *lookup = lookup_in(*state, "ark", "c 3\\na 1\\nb 2\\n");
    assert_int_equal(find(lookup, "a"), 1);
    assert_int_equal(find(lookup, "c"), 3);
    assert_int_equal(find(lookup, "z"), -1);
    assert_int_equal(find(lookup, "b"), 2);
    assert_no_error(*state);
    find(lookup_in(*state, "ark", "a 1\\na 2\\n"), "b");
    assert_error_has(*state, "a: the key occurs twice");
}

static void a_sorted_archive_is_read_no_further_than_needed(void **state) {
    herd_lookup *lookup = lookup_in(*state, "ark,s,cs", "a 1\\nc 3\\nd damaged\\n");
    assert_int_equal(find(lookup, "b"), -1);
    assert_int_equal(find(lookup, "c"), 3);
    assert_int_equal(find(lookup, "c"), 3);
    assert_no_error(*state);
    find(lookup, "a");
    assert_error_has(*state, "a follows c");
}

static void a_false_claim_of_order_is_noticed(void **state) {
    find(lookup_in(*state, "ark,s", "b 2\\na 1\\n"), "c");
    assert_error_has(*state, "says that it is sorted, but a follows b");
}

static void a_permissive_scp_skips_what_it_cannot_read(void **state) {
    const char *lines = "b echo 2 |\\n\\na /nonexistent\\n";
    herd_lookup *lookup = lookup_in(*state, "scp,p", lines);
    assert_int_equal(find(lookup, "a"), -1);
    assert_int_equal(find(lookup, "b"), 2);
    assert_no_error(*state);
    find(lookup_in(*state, "scp", lines), "a");
    assert_error_has(*state, "/nonexistent: cannot open: No such file or directory (for the key a");
}

static void an_scp_says_where_values_are_written(void **state) {
    const char *folder = herd_test_folder(*state);
    herd_writer *writer =
        herd_writer_open(*state, herd_format(*state, "scp,t:echo k %s/k.txt |", folder));
    herd_write_vec(herd_writer_add(writer, "k"), (herd_vec){(float[]){1, 0.5f}, 2});
    herd_writer_close(writer);
    assert_string_equal(herd_test_bytes(*state, herd_format(*state, "%s/k.txt", folder), NULL),
                        " [ 1 0.5 ]\n");
    herd_writer_add(writer, "other");
    assert_error_has(*state, "has no line for the key other");
}

static void an_archive_cut_between_entries_while_open_is_noticed(void **state) {
    const char *path = herd_test_file(*state, herd_test_folder(*state), "ark", "a 1\nb 2\n", 8);
    herd_table_reader *table =
        herd_table_open(*state, herd_format(*state, "ark:%s", path), &herd_float_values);
    assert_int_equal(truncate(path, 4), 0);
    for (float value; herd_table_next(table, &value);) {
    }
    assert_error_has(*state, "the file changed while it was being read");
}

static void the_cache_fetches_ahead_and_knows_what_it_holds(void **state) {
    const char *folder = herd_test_folder(*state);
    const char *path = herd_test_file(*state, folder, "ark", "a 1\n", 4);
    setenv("HERD_CACHE_DIR", herd_format(*state, "%s/cache", folder), true);
    setenv("HERD_CACHE", "always", true);
    assert_false(herd_cache_holds(path));
    atomic_bool stop = true;
    assert_false(herd_cache_fetch(path, &stop));
    assert_false(herd_cache_holds(path));
    assert_true(herd_cache_fetch(path, NULL));
    assert_true(herd_cache_holds(path));
    herd_test_file(*state, folder, "ark", "a 22\n", 5);
    assert_false(herd_cache_holds(path));
    assert_false(herd_cache_fetch("/nonexistent", NULL));
    unsetenv("HERD_CACHE");
}

RUN_TESTS(TEST(compressed_matrices_expand_to_kaldis_floats), TEST(integers_are_read_in_both_forms),
          TEST(keys_are_found_in_any_order), TEST(a_sorted_archive_is_read_no_further_than_needed),
          TEST(a_false_claim_of_order_is_noticed), TEST(a_permissive_scp_skips_what_it_cannot_read),
          TEST(an_scp_says_where_values_are_written),
          TEST(an_archive_cut_between_entries_while_open_is_noticed),
          TEST(the_cache_fetches_ahead_and_knows_what_it_holds))
