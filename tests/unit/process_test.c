/* Starting processes, and making and removing folders. */
#include "os/process.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "os/file.h"
#include "tests/support/files.h"
#include "tests/support/unit.h"

static int status_of(herd_ctx *cx, herd_spawn_options options) {
    return herd_wait(herd_spawn(cx, &options));
}

static int add_one(void *number) {
    return ++*(int *)number;
}

static void a_child_gives_its_status_as_a_shell_would(void **state) {
    herd_ctx *cx = *state;
    int number = 6;
    assert_int_equal(status_of(cx, (herd_spawn_options){.script = "exit 3"}), 3);
    assert_int_equal(status_of(cx, (herd_spawn_options){.script = "kill -9 $$"}), 137);
    assert_int_equal(status_of(cx, (herd_spawn_options){.function = add_one, .arg = &number}), 7);
    assert_int_equal(number, 6);
    assert_string_equal(herd_output_of(cx, "cat; echo a; exit 2", &number), "a\n");
    assert_int_equal(number, 2);
    assert_no_error(cx);
}

static void a_missing_program_is_named(void **state) {
    herd_ctx *cx = *state;
    const char *argv[] = {"/no/such/program", NULL};
    assert_int_equal(herd_spawn(cx, &(herd_spawn_options){.argv = argv}), 0);
    assert_error_has(cx, "cannot start /no/such/program: No such file");
}

static void descriptors_may_change_places_and_others_are_closed(void **state) {
    herd_ctx *cx = *state;
    const char *folder = herd_test_folder(cx);
    assert_int_equal(dup2(creat(herd_format(cx, "%s/a", folder), 0666), 40), 40);
    assert_int_equal(dup2(creat(herd_format(cx, "%s/b", folder), 0666), 41), 41);
    assert_int_equal(dup2(41, 39), 39);
    herd_spawn_options options = {
        .script = "echo $X >&40; [ ! -e /dev/fd/39 ] && [ $(<b) = 1 ] && [ ! -s a ]",
        .env = (const char *[]){"X=1", NULL},
        .folder = folder,
        .fds = {HERD_REDIRECT(41, 40), HERD_REDIRECT(40, 41)},
        .close_others = true};
    assert_int_equal(status_of(cx, options), 0);
}

static void a_program_keeps_nohup_but_not_an_ignored_sigpipe(void **state) {
    herd_ctx *cx = *state;
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    herd_spawn_options options = {.script = "kill -HUP $$; kill -PIPE $$"};
    assert_int_equal(status_of(cx, options), HERD_BY_SIGNAL + SIGPIPE);
    options.default_signals = true;
    assert_int_equal(status_of(cx, options), HERD_BY_SIGNAL + SIGHUP);
}

static void removing_a_folder_follows_no_link(void **state) {
    herd_ctx *cx = *state;
    const char *top = herd_test_folder(cx), *kept = herd_test_file(cx, top, "kept", "", 0);
    herd_make_folder(cx, herd_format(cx, "%s/a//b/c/", top));
    assert_int_equal(symlink(top, herd_format(cx, "%s/a/b/c/up", top)), 0);
    herd_remove_folder(herd_format(cx, "%s/a", top));
    assert_false(herd_exists(herd_format(cx, "%s/a", top)));
    assert_true(herd_exists(kept));
    herd_make_folder(cx, herd_format(cx, "%s/below", kept));
    assert_error_has(cx, "kept/below: Not a directory");
}

RUN_TESTS(TEST(a_child_gives_its_status_as_a_shell_would), TEST(a_missing_program_is_named),
          TEST(descriptors_may_change_places_and_others_are_closed),
          TEST(a_program_keeps_nohup_but_not_an_ignored_sigpipe),
          TEST(removing_a_folder_follows_no_link))
