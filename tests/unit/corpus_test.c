#include "corpus/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "corpus/parts.h"
#include "corpus/plan.h"
#include "corpus/survey.h"
#include "egs/skip.h"
#include "io/matrix.h"
#include "tests/support/files.h"
#include "tests/support/transcript.h"
#include "tests/support/unit.h"

static void quartiles_by_rows_give_kaldis_values_and_bytes(void **state) {
    herd_ctx *cx = *state;
    herd_table_reader *stored =
        herd_table_open(cx, "ark:" EGS_DATA "feats.cm", &herd_general_matrix_values);
    int seen = 0;
    for (herd_general_matrix m; herd_table_next(stored, &m); seen += m.format == HERD_QUARTILES) {
        if (m.format != HERD_QUARTILES)
            continue;
        herd_general_matrix by_rows =
            herd_reorder_quartiles(&m, herd_alloc(cx, herd_general_matrix_size(&m), 1));
        assert_memory_equal(herd_decompress(cx, &by_rows).v, herd_decompress(cx, &m).v,
                            sizeof(float) * m.rows * m.cols);
        const char *bytes[2];
        size_t sizes[2];
        for (int i = 0; i < 2; i++) {
            herd_general_matrix padded =
                herd_general_matrix_rows(cx, herd_arena_new(cx), i ? &by_rows : &m, -3, m.rows + 5);
            herd_out *out = herd_out_memory(cx, true);
            herd_write_general_matrix(out, &padded);
            bytes[i] = herd_out_bytes(out, &sizes[i]);
        }
        assert_int_equal(sizes[0], sizes[1]);
        assert_memory_equal(bytes[0], bytes[1], sizes[0]);
    }
    assert_no_error(cx);
    assert_true(seen > 0);
}

static void the_archives_of_an_epoch_share_the_frames_equally(void **state) {
    enum { UTTERANCES = 300, LONGEST = 2000, ARCHIVES = 7, HELD_OUT = 5 };
    herd_ctx *cx = *state;
    herd_rng rng = herd_rng_new(1);
    herd_corpus_index index = {.archives = ARCHIVES};
    for (int i = 0; i < UTTERANCES; i++)
        *HERD_PUSH(cx, index.frames) = i % 50 ? 1 + herd_random_below(&rng, LONGEST) : 0;
    *HERD_PUSH(cx, index.valid) = HELD_OUT;
    herd_corpus corpus = {0};
    herd_corpus_set_index(cx, &corpus, index);
    char(*uses)[LONGEST] = herd_alloc(cx, UTTERANCES, LONGEST);
    for (int archive = 1; archive <= ARCHIVES; archive++) {
        herd_frame_spans spans = herd_archive_spans(cx, &corpus, 3, archive);
        int64_t frames = 0;
        HERD_EACH (span, spans)
            for (int t = span->first; t < span->end; t++, frames++)
                uses[span->utterance][t]++;
        assert_true(llabs(frames - corpus.starts[UTTERANCES] / ARCHIVES) < 100);
    }
    for (int u = 0; u < UTTERANCES; u++)
        for (int t = 0; t < LONGEST; t++)
            assert_int_equal(uses[u][t], u != HELD_OUT && t < index.frames.v[u]);
}

/* Ten utterances of 16 frames, of which one is held out. They share their two files. */
static herd_corpus *small_corpus(herd_ctx *cx) {
    const char *folder = herd_test_folder(cx);
    static const char matrix[] = "[ 0;1;2;3;4;5;6;7;8;9;10;11;12;13;14;15 ]\n",
                      labels[] = "0 0 0 0 1 1 1 1 2 2 2 2 3 3 3 3\n";
    const char *files[] = {herd_test_file(cx, folder, "m", matrix, strlen(matrix)),
                           herd_test_file(cx, folder, "l", labels, strlen(labels))};
    const char *lists[] = {"feats.scp", "labels.scp"};
    for (int i = 0; i < HERD_LEN(lists); i++) {
        herd_text list = herd_text_new(cx);
        for (int u = 0; u < 10; u++)
            herd_text_printf(&list, "u%d %s\n", u, files[i]);
        lists[i] = herd_test_file(cx, folder, lists[i], list.v, list.n);
    }
    setenv("HERD_CACHE", "off", true);
    herd_corpus_options options = herd_corpus_defaults();
    options.data_dir = folder;
    options.labels = lists[1];
    options.label_type = "sparse";
    options.cmvn_opts = "--norm-means=false";
    options.num_frames = "4";
    options.subset_utts = 1;
    herd_corpus *corpus = herd_corpus_open(cx, &options);
    herd_survey survey = herd_corpus_survey(cx, corpus, (herd_fetch_progress){0});
    herd_survey_check(cx, corpus, &survey);
    assert_no_error(cx);
    return corpus;
}

static void an_archive_too_large_for_memory_is_given_whole_in_parts(void **state) {
    herd_corpus *corpus = small_corpus(*state);
    corpus->index.frame_bytes = HERD_PART_BYTES / 60; /* That makes three parts. */
    int uses[10][4] = {0}, count = 0;
    herd_filter *egs = herd_corpus_egs(*state, corpus, (herd_corpus_selection){.archive = 1});
    for (herd_eg *eg; (eg = herd_egs_next(egs)); herd_eg_return(eg), count++) {
        int chunk = (int)strtol(eg->key + strlen("u0-"), NULL, 10) / 4;
        assert_int_equal(uses[eg->key[1] - '0'][chunk]++, 0);
        assert_float_equal(*herd_decompress(*state, &herd_eg_find(eg, "input")->matrix).v,
                           4 * chunk, 0.1);
        assert_int_equal(((const herd_entry *)herd_eg_find(eg, "output")->matrix.data)->col, chunk);
    }
    assert_no_error(*state);
    assert_int_equal(count, 9 * 4);
}

/* Each utterance lies in many pieces, but is read for one part alone. */
static void parts_are_equal_and_share_no_utterance(void **state) {
    herd_corpus *corpus = small_corpus(*state);
    corpus->index.frame_bytes = HERD_PART_BYTES / 60;
    herd_parts *parts = herd_parts_open(*state, corpus, (herd_corpus_selection){.archive = 1});
    unsigned earlier = 0;
    for (int part = 0; part < 3; part++) {
        herd_chunk_refs chunks = herd_parts_next(parts);
        herd_parts_request(parts);
        unsigned utterances = 0;
        HERD_EACH (ref, chunks)
            utterances |= 1U << ref->number;
        assert_int_equal(chunks.n, 3 * 4);
        assert_int_equal(__builtin_popcount(utterances & ~earlier), 3);
        earlier |= utterances;
    }
    assert_int_equal(herd_parts_next(parts).n, 0);
    assert_no_error(*state);
}

static void a_change_that_is_met_while_reading_ahead_fails_the_job(void **state) {
    herd_corpus *corpus = small_corpus(*state);
    corpus->index.frame_bytes = HERD_PART_BYTES / 60;
    int last = corpus->index.valid.v[0] == 9 ? 8 : 9, count = 0;
    corpus->index.checksums[HERD_FEATURES].v[last]++;
    herd_filter *egs = herd_corpus_egs(*state, corpus, (herd_corpus_selection){.archive = 1});
    for (herd_eg *eg; (eg = herd_egs_next(egs)); herd_eg_return(eg))
        count++;
    assert_int_equal(count, 2 * 3 * 4);
    assert_non_null(strstr(herd_error(*state), herd_format(*state, "u%d has changed", last)));
}

static const char *job_from(herd_ctx *cx, herd_corpus *corpus, int first) {
    herd_ctx *own = herd_ctx_apart(cx);
    herd_copy_options copy = herd_copy_defaults();
    copy.frames = HERD_ONE_FRAME;
    herd_filter *egs = herd_corpus_egs(own, corpus, (herd_corpus_selection){.archive = 1});
    assert_non_null(egs->skip);
    egs = herd_merge_filter(own, herd_copy_filter(own, egs, &copy),
                            &(herd_merge_options){.sizes = "5,1"});
    return herd_test_transcript(cx, herd_loader_open(cx, herd_skip_filter(own, egs, first)));
}

/* The 36 examples make seven minibatches of 5 and one of 1. */
static void a_job_that_skips_minibatches_gives_the_rest_of_the_whole_job(void **state) {
    herd_corpus *corpus = small_corpus(*state);
    for (int parts = 1; parts <= 2; parts++, corpus->index.frame_bytes = HERD_PART_BYTES / 100) {
        const char *whole = job_from(*state, corpus, 0);
        for (int first = 1; first < 8; first += 3)
            assert_string_equal(job_from(*state, corpus, first),
                                strstr(whole, herd_format(*state, "merged-%d-", first)));
    }
}

RUN_TESTS(TEST(a_job_that_skips_minibatches_gives_the_rest_of_the_whole_job),
          TEST(quartiles_by_rows_give_kaldis_values_and_bytes),
          TEST(the_archives_of_an_epoch_share_the_frames_equally),
          TEST(parts_are_equal_and_share_no_utterance),
          TEST(a_change_that_is_met_while_reading_ahead_fails_the_job),
          TEST(an_archive_too_large_for_memory_is_given_whole_in_parts))
