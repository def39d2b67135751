/* Reading, initialising, copying and averaging networks. */
#include <math.h>
#include <string.h>

#include "base/log.h"
#include "model/components/affine.h"
#include "model/config.h"
#include "model/edit/edits.h"
#include "model/fields.h"
#include "model/nnet_io.h"
#include "tests/support/unit.h"

#define STORED "tests/data/models/"

/* A stored model as Kaldi wrote it, from its first token. */
static char *stored_bytes(herd_ctx *cx, const char *path, size_t *size) {
    char *bytes = herd_read_rest(herd_in_open(cx, path), size);
    assert_no_error(cx);
    return bytes;
}

static const char *as_text(herd_ctx *cx, const herd_nnet *net, size_t *size) {
    herd_out *out = herd_out_memory(cx, false);
    herd_write_nnet(out, net);
    return herd_out_bytes(out, size);
}

/* Reads and describes a model, and says whether that worked. A failure must name the file. */
static bool reads(const char *bytes, size_t size, bool binary, bool acoustic) {
    herd_ctx *cx = herd_ctx_new(NULL);
    herd_in *in = herd_in_memory(cx, "some.mdl", bytes, size);
    in->binary = binary;
    const herd_nnet *net = (acoustic ? herd_read_am(in).net : herd_read_nnet(in));
    herd_text text = herd_text_new(cx);
    HERD_EACH (c, net->components)
        herd_component_describe(&text, *c);
    bool worked = !herd_error(cx);
    if (!worked)
        assert_error_has(cx, "some.mdl: ");
    herd_ctx_free(cx);
    return worked;
}

/* The space after the last token carries nothing, so it is not cut. */
static void check_cuts(const char *bytes, size_t size, bool binary, bool acoustic) {
    assert_true(reads(bytes, size, binary, acoustic));
    for (size_t cut = 0; cut + 1 < size; cut++)
        assert_false(reads(bytes, cut, binary, acoustic));
}

static void a_model_cut_at_any_byte_is_refused_by_name(void **state) {
    size_t size = 0;
    const char *bytes = stored_bytes(*state, STORED "kinds.raw", &size);
    check_cuts(bytes, size, true, false);
    bytes = stored_bytes(*state, STORED "hmm.mdl", &size);
    check_cuts(bytes, size, true, true);
    bytes = as_text(*state, herd_nnet_load(*state, STORED "1.raw"), &size);
    check_cuts(bytes, size, false, false);
}

static void a_damaged_model_is_read_or_refused_by_name(void **state) {
    herd_rng rng = herd_rng_new(1);
    herd_logging.verbose = HERD_LEVEL_ERROR;
    for (int acoustic = 0; acoustic < 2; acoustic++) {
        size_t size = 0;
        char *bytes =
            stored_bytes(*state, acoustic ? STORED "chain.mdl" : STORED "kinds.raw", &size);
        int refused = 0, tries = 1000;
        for (int i = 0; i < tries; i++) {
            char *at = bytes + herd_random_below(&rng, (int)size), was = *at;
            *at = (char)herd_random(&rng);
            refused += !reads(bytes, size, true, acoustic);
            *at = was;
        }
        assert_in_range(refused, tries / 4, tries - 1);
    }
}

static herd_nnet *configured(herd_ctx *cx, const char *config) {
    herd_nnet *net = herd_nnet_new(cx);
    herd_rng rng = herd_rng_new(0);
    herd_nnet_configure(net, config, "test.config", &rng);
    assert_no_error(cx);
    return net;
}

static void new_weights_are_normal_with_the_deviation_asked_for(void **state) {
    const herd_nnet *net = configured(
        *state, "input-node name=input dim=400\noutput-node name=output input=input\n"
                "component name=a type=AffineComponent input-dim=400 output-dim=900 bias-mean=3");
    const herd_affine *a = herd_as_affine(net->components.v[0]);
    int beyond = 0, count = 400 * 900;
    for (int r = 0; r < a->linear.rows; r++)
        for (int c = 0; c < a->linear.cols; c++)
            beyond += fabsf(*herd_at(a->linear, r, c)) > 2 / 20.0F;
    assert_float_equal(sqrt(herd_mat_dot(a->linear, a->linear) / count), 1 / 20.0, 3e-4);
    assert_float_equal(((double)beyond / count), 0.0455, 2e-3);
    assert_float_equal((herd_vec_sum(a->bias) / 900), 3, 0.15);
}

static void a_copy_outlives_its_original(void **state) {
    herd_ctx *scratch = herd_ctx_new(*state);
    const herd_nnet *original = herd_nnet_load(scratch, STORED "kinds.raw");
    size_t size = 0;
    const char *expected = as_text(*state, original, &size);
    const herd_nnet *copy = herd_nnet_copy(*state, original);
    herd_ctx_free(scratch);
    assert_string_equal(as_text(*state, copy, &size), expected);
}

static void an_average_gains_the_statistics_that_its_first_net_lacks(void **state) {
    herd_nnet *sum = configured(*state, herd_read_text_file(*state, STORED "kinds.config"));
    herd_nnet *trained = herd_nnet_load(*state, STORED "kinds.raw");
    herd_nnet_scale(sum, 0);
    herd_nnet_add(sum, 1, trained);
    assert_no_error(*state);
    for (int i = 0; i < sum->components.n; i++)
        HERD_EACH_FIELD (field, sum->components.v[i]) {
            herd_dvec have = herd_field_doubles(sum->components.v[i], field);
            herd_dvec want = herd_field_doubles(trained->components.v[i], field);
            assert_int_equal(have.n, want.n);
            for (int k = 0; k < want.n; k++)
                assert_true(have.v[k] == want.v[k]);
        }
}

static void stars_match_any_characters(void **state) {
    (void)state;
    assert_true(herd_name_matches("tdnn1.affine", "tdnn*.affine"));
    assert_true(herd_name_matches("aab", "*ab**"));
    assert_false(herd_name_matches("tdnn1.affine2", "*.affine"));
    assert_false(herd_name_matches("ab", "a?"));
}

RUN_TESTS(TEST(a_model_cut_at_any_byte_is_refused_by_name),
          TEST(a_damaged_model_is_read_or_refused_by_name),
          TEST(new_weights_are_normal_with_the_deviation_asked_for),
          TEST(a_copy_outlives_its_original),
          TEST(an_average_gains_the_statistics_that_its_first_net_lacks),
          TEST(stars_match_any_characters))
