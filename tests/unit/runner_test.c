/* The job runner's parsers and messages, and the locks on GPUs. */
#include "tests/support/unit.h"

#include <stdlib.h>
#include <string.h>

#include "cmd/archive_affinity.h"
#include "cmd/cluster_status.h"
#include "cmd/machines.h"
#include "cmd/nfs_refresh.h"
#include "cmd/request.h"
#include "os/gpu_lock.h"
#include "os/message.h"

static void a_machines_line_gives_its_address_and_limits(void **state) {
    herd_ctx *cx = *state;
    herd_host_specs m = herd_machines_parse(
        cx,
        "ann@Pc1.lab:2222 gpus=01,GPU-ab12 cores=8 mem=1.5g\n\n[fe80::2]:23\nfe80::2 gpus=none");
    assert_no_error(cx);
    assert_int_equal(m.n, 3);
    assert_string_equal(m.v[0].user, "ann");
    assert_string_equal(m.v[0].host, "Pc1.lab");
    assert_int_equal(m.v[0].port, 2222);
    assert_string_equal(m.v[0].gpus.v[0], "1");
    assert_string_equal(m.v[0].gpus.v[1], "GPU-ab12");
    assert_int_equal(m.v[0].cores, 8);
    assert_true(m.v[0].memory == 3 << 29);
    assert_string_equal(m.v[1].host, "fe80::2");
    assert_int_equal(m.v[1].port, 23);
    assert_false(m.v[1].gpus_declared);
    assert_int_equal(m.v[2].port, 0);
    assert_true(m.v[2].gpus_declared && m.v[2].gpus.n == 0);
}

static void a_mistake_in_a_machines_file_comes_with_its_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"# none\n", "no PC is listed"},
        {"pc1\n-oProxyCommand=x", "line 2: '-oProxyCommand=x' is not a host name"},
        {"pc1\r\n\r\n$(x)@pc2", "line 3: '$(x)' is not a user name"},
        {"pc1:0", "line 1: '0' is not a port number"},
        {"[::1", "line 1: '[::1' is not a host name"},
        {"pc1 pc2", "line 1: 'pc2' is not one of gpus="},
        {"pc1 gpus=0,0", "line 1: 'gpus=0,0': gpus= takes different card numbers"},
        {"pc1 gpus=0, 1", "line 1: 'gpus=0,'"},
        {"pc1 cores=0", "line 1: 'cores=0'"},
        {"pc1 mem=16", "line 1: 'mem=16': mem= takes a size"},
        {"pc1 mem=1,5G", "line 1: 'mem=1,5G'"},
        {"pc1 silence=nan", "line 1: 'silence=nan'"},
        {"pc1 cores=1 cores=2", "line 1: cores= is given twice"},
        {"pc1 gpus=0\npc1 gpus=1", "line 2: pc1 is already on line 1"},
    };
    for (int i = 0; i < HERD_LEN(cases); i++) {
        herd_ctx *cx = herd_ctx_new(NULL);
        assert_int_equal(herd_machines_parse(cx, cases[i][0]).n, 0);
        assert_error_has(cx, cases[i][1]);
        herd_ctx_free(cx);
    }
}

static void a_message_is_read_whole_or_not_at_all(void **state) {
    herd_ctx *cx = *state;
    static const char bytes[] = "\0\0\0\16kill\0id\0007\0id\0\0rest";
    herd_msg *m = NULL;
    for (size_t size = 0; size < 18; size++)
        assert_int_equal(herd_msg_decode(cx, bytes, size, &m), 0);
    assert_int_equal(herd_msg_decode(cx, "\0\0\0\4a\0b\0", 8, &m), -1);
    assert_int_equal(herd_msg_decode(cx, "\0\0\0\2ab", 6, &m), -1);
    assert_int_equal(herd_msg_decode(cx, "Welcome", 7, &m), -1);
    assert_null(m);
    assert_int_equal(herd_msg_decode(cx, bytes, sizeof bytes, &m), 18);
    assert_true(herd_msg_is(m, "kill"));
    assert_int_equal(herd_msg_int(m, "id"), 7);
    assert_int_equal(herd_msg_all(cx, m, "id").n, 2);
    herd_text again = herd_text_new(cx);
    herd_msg_encode(m, &again);
    assert_memory_equal(again.v, bytes, 18);
}

static void gridengine_options_and_ranges_are_understood(void **state) {
    herd_ctx *cx = *state;
    char *words[] = {"-l",
                     "arch=*64*,gpu=1,mem_free=2G",
                     "-pe",
                     "smp",
                     "4-8",
                     "n_1=2147483647",
                     "--gpus_per_job=3",
                     "-sync",
                     "y",
                     "a=b.log",
                     "x",
                     "",
                     "a \"b",
                     NULL};
    herd_cmd_request r = herd_cmd_request_parse(cx, words);
    assert_no_error(cx);
    assert_int_equal(r.gpus, 3);
    assert_int_equal(r.threads, 4);
    assert_true(r.memory == 0x1p31);
    assert_string_equal(r.name, "n_1");
    assert_int_equal(r.first, 2147483647);
    assert_string_equal(r.log, "a=b.log");
    assert_string_equal(r.command, "x \"\" 'a \"b' ");
    assert_string_equal(herd_for_job(cx, "MYJOBS.JOB", "JOB", 2), "MY2S.2");
}

static void an_archive_has_one_key_however_it_is_named(void **state) {
    (void)state;
    uint64_t key = herd_archive_key("/w", "nnet3-copy-egs --frame=1 ark:exp/egs/egs.3.ark ark:-");
    assert_int_equal(key, herd_archive_key("/v", "train \"ark,bg:/w/exp/egs/egs.3.ark\""));
    assert_int_not_equal(key, herd_archive_key("/v", "ark:exp/egs/egs.3.ark"));
    assert_int_not_equal(key, herd_archive_key("/w", "ark:exp/egs/egs.30.ark"));
    assert_int_equal(herd_archive_key("/w", "ark:egs/valid_diagnostic.egs egs.ark"), 0);
}

static void a_command_names_paths_inside_specifiers_and_quotes(void **state) {
    herd_ctx *cx = *state;
    herd_strings paths = herd_paths_named(cx, "e/log/x", "t --c=e/c.1 \"ark,t:e/1.ark\" >'a b' ");
    const char *expected[] = {".",       "a",     "a b",     "ark", "ark,t:e/1.ark", "b", "e",
                              "e/1.ark", "e/c.1", "e/log/x", "t"};
    assert_int_equal(paths.n, HERD_LEN(expected));
    for (int i = 0; i < paths.n; i++)
        assert_string_equal(paths.v[i], expected[i]);
}

static void a_cmd_option_is_known_for_the_runner(void **state) {
    herd_ctx *cx = *state;
    const char *machines;
    assert_true(herd_cmd_is_runner(cx, "retry.pl /opt/herd run --machines 'a b'", &machines));
    assert_string_equal(machines, "a b");
    assert_false(herd_cmd_is_runner(cx, "run.pl --mem 4G", &machines));
    assert_false(herd_cmd_is_runner(cx, "/no/utils/ssh.pl", &machines));
}

/* The ids of the cards, each followed by a space. */
static const char *claim(herd_ctx *cx, int count) {
    herd_strings held = herd_cards_claim(cx, count);
    herd_text ids = herd_text_new(cx);
    HERD_EACH (id, held)
        herd_text_printf(&ids, "%s ", *id);
    return ids.v;
}

static void workers_claim_different_cards(void **state) {
    char folder[] = "/tmp/herd-cards-XXXXXX";
    setenv("HERD_LOCK_DIR", mkdtemp(folder), 1);
    unsetenv(HERD_GRANTED_GPUS);
    herd_ctx *cx = *state, *first = herd_ctx_new(cx);
    setenv("CUDA_VISIBLE_DEVICES", "71, 70,72,-1,73", 1);
    assert_string_equal(claim(first, 2), "71 70 ");
    assert_string_equal(claim(cx, 2), "72 ");
    assert_string_equal(claim(cx, 1), "");
    herd_ctx_free(first);
    assert_string_equal(claim(cx, 1), "71 ");
    assert_string_equal(getenv("CUDA_VISIBLE_DEVICES"), "71, 70,72,-1,73");
    setenv("CUDA_VISIBLE_DEVICES", "71,72", 1);
    setenv(HERD_GRANTED_GPUS, "2", 1);
    assert_string_equal(claim(cx, 1), "71 ");
    assert_string_equal(claim(cx, 3), "71 72 ");
    assert_no_error(cx);
    assert_int_equal(system(herd_format(cx, "rm -r %s", folder)), 0);
}

RUN_TESTS(TEST(a_machines_line_gives_its_address_and_limits),
          TEST(a_mistake_in_a_machines_file_comes_with_its_line),
          TEST(a_message_is_read_whole_or_not_at_all),
          TEST(gridengine_options_and_ranges_are_understood),
          TEST(an_archive_has_one_key_however_it_is_named),
          TEST(a_command_names_paths_inside_specifiers_and_quotes),
          TEST(a_cmd_option_is_known_for_the_runner), TEST(workers_claim_different_cards))
