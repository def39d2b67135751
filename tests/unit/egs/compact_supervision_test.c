/* The compact form of supervision, on examples that Kaldi wrote. */
#include "egs/compact_supervision.h"

#include <string.h>

#include "egs/pipeline.h"
#include "tests/support/files.h"
#include "tests/support/unit.h"

static const char *const archives[] = {"chain.cegs", "epsilons.cegs", "generic.cegs"};

typedef struct {
    const char *v;
    size_t n;
} bytes;

static bytes written(herd_ctx *cx, const herd_supervision *s, bool compact) {
    herd_out *out = herd_out_memory(cx, compact);
    (compact ? herd_write_compact_supervision : herd_write_supervision)(out, s);
    bytes b;
    b.v = herd_out_bytes(out, &b.n);
    return b;
}

static herd_byte_reader reader_of(const void *v, size_t n) {
    return (herd_byte_reader){v, (const uint8_t *)v + n, false};
}

static herd_filter *open_archive(herd_ctx *cx, int i) {
    return herd_egs_open(cx, herd_format(cx, "ark:" EGS_DATA "%s", archives[i]), HERD_CHAIN_EGS);
}

static void a_varint_has_its_low_bits_first(void **state) {
    herd_out *out = herd_out_memory(*state, true);
    herd_write_varint(out, 300);
    size_t size;
    assert_memory_equal(herd_out_bytes(out, &size), "\xac\x02", 2);
    herd_byte_reader fits = reader_of("\xac\x02", 2), too_large = fits;
    assert_int_equal(herd_read_varint(&fits, 300), 300);
    assert_int_equal(herd_read_varint(&too_large, 299), 0);
    assert_true(!fits.damaged && too_large.damaged);
}

static void supervision_comes_back_as_it_was(void **state) {
    herd_ctx *cx = *state;
    for (int i = 0; i < HERD_LEN(archives); i++) {
        herd_filter *egs = open_archive(cx, i);
        for (herd_eg *eg; (eg = herd_egs_next(egs));) {
            const herd_supervision *s = eg->io.v[eg->io.n - 1].supervision;
            bytes compact = written(cx, s, true);
            herd_byte_reader r = reader_of(compact.v, compact.n);
            herd_supervision back = herd_read_compact_supervision(cx, &r, herd_arena_new(cx));
            assert_true(!r.damaged && r.at == r.end);
            assert_string_equal(written(cx, &back, false).v, written(cx, s, false).v);
        }
    }
    assert_no_error(cx);
}

static void damage_is_noticed_or_leaves_a_valid_graph(void **state) {
    for (int i = 0; i < HERD_LEN(archives); i++) {
        const herd_eg *eg = herd_egs_next(open_archive(*state, i));
        bytes good = written(*state, eg->io.v[eg->io.n - 1].supervision, true);
        for (size_t at = 0; at < good.n; at++) {
            herd_ctx *cx = herd_ctx_new(*state);
            herd_byte_reader r = reader_of(herd_memdup(cx, good.v, at), at);
            herd_read_compact_supervision(cx, &r, herd_arena_new(cx));
            assert_true(r.damaged);
            char *changed = herd_memdup(cx, good.v, good.n);
            changed[at] ^= 0x25;
            r = reader_of(changed, good.n);
            herd_supervision s = herd_read_compact_supervision(cx, &r, herd_arena_new(cx));
            for (int a = 0; !r.damaged && a < herd_fst_arcs(s.fsts.v); a++) {
                assert_in_range(s.fsts.v->arcs[a].to, 0, s.fsts.v->states - 1);
                assert_in_range(s.fsts.v->arcs[a].label, 0, s.labels);
            }
            herd_ctx_free(cx);
        }
    }
    assert_no_error(*state);
}

RUN_TESTS(TEST(a_varint_has_its_low_bits_first), TEST(supervision_comes_back_as_it_was),
          TEST(damage_is_noticed_or_leaves_a_valid_graph))
