/* The filters that `herd train` builds, against the real pipes that its logs name. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "egs/pipeline.h"
#include "steps/config/egs_dir.h"
#include "steps/config/schedule.h"
#include "tests/support/files.h"
#include "tests/support/transcript.h"
#include "tests/support/unit.h"

static void copy_to(herd_ctx *cx, const char *path, const char *folder, const char *name) {
    size_t size;
    const char *bytes = herd_test_bytes(cx, path, &size);
    herd_test_file(cx, folder, name, bytes, size);
}

/* A schedule on one archive, which is also the validation set. */
static herd_schedule schedule_on(herd_ctx *cx, const char *archive, const char *flags) {
    const char *folder = herd_test_folder(cx), *word = strrchr(archive, '.') + 1;
    copy_to(cx, archive, folder, herd_format(cx, "%s.1.ark", word));
    copy_to(cx, archive, folder, herd_format(cx, "valid_diagnostic.%s", word));
    herd_strings words = herd_split(
        cx,
        herd_format(
            cx,
            "%s --dir=%s --egs.dir=%s --trainer.srand=7 --trainer.shuffle-buffer-size=4 "
            "--trainer.optimization.num-jobs-final=1 --trainer.optimization.minibatch-size=4,2",
            flags, folder, folder),
        " ");
    *HERD_PUSH(cx, words) = NULL;
    herd_train_options *opt = HERD_NEW(cx, herd_train_options, 1);
    herd_train_options_parse(cx, (char **)words.v, opt);
    herd_egs_dir_inspect(cx, opt);
    herd_schedule s = herd_schedule_new(cx, opt);
    assert_no_error(cx);
    return s;
}

static void assert_same_as_its_pipe(herd_ctx *cx, herd_filter *egs) {
    const char *build = getenv("HERD_BUILD") ? getenv("HERD_BUILD") : ".";
    setenv("PATH", herd_format(cx, "%s/bin:/usr/bin:/bin", build), true);
    const char *pipe = herd_format(cx, "ark:(%s) 2>/dev/null |", egs->commands);
    const char *real = herd_test_transcript(cx, herd_loader_open_rspecifier(cx, pipe));
    assert_true(strlen(real) > 1000);
    setenv("PATH", "/nonexistent", true); /* No process could stand in. */
    assert_string_equal(herd_test_transcript(cx, herd_loader_open(cx, egs)), real);
}

static void frame_level_sets_are_those_of_their_pipes(void **state) {
    herd_ctx *cx = *state;
    herd_schedule s = schedule_on(cx, EGS_DATA "frame.egs",
                                  "raw-dnn --egs.frames-per-eg=3 --trainer.prior-subset-size=5");
    herd_filter *job = herd_job_egs(herd_ctx_apart(cx), &s, 1, 1);
    assert_string_equal(job->name,
                        herd_format(cx,
                                    "ark:nnet3-copy-egs --frame=2 ark:%s/egs.1.ark ark:- | "
                                    "nnet3-shuffle-egs --buffer-size=4 --srand=8 ark:- ark:- | "
                                    "nnet3-merge-egs --minibatch-size=4,2 ark:- ark:- |",
                                    s.options->egs_dir));
    assert_same_as_its_pipe(cx, job);
    assert_same_as_its_pipe(cx, herd_job_egs(herd_ctx_apart(cx), &s, 0, 1));
    assert_same_as_its_pipe(
        cx, herd_diagnostic_egs(herd_ctx_apart(cx), s.options, "valid_diagnostic", 3));
    assert_same_as_its_pipe(cx, herd_diagnostic_egs(herd_ctx_apart(cx), s.options, "combine", 3));
    assert_same_as_its_pipe(cx, herd_prior_egs(herd_ctx_apart(cx), s.options, 2));
}

static void chain_jobs_are_those_of_their_pipes(void **state) {
    herd_schedule s = schedule_on(*state, EGS_DATA "chain.cegs", "chain --tree-dir=unused");
    for (int iteration = 0; iteration < s.views; iteration++)
        assert_same_as_its_pipe(*state, herd_job_egs(herd_ctx_apart(*state), &s, iteration, 1));
}

RUN_TESTS(TEST(frame_level_sets_are_those_of_their_pipes),
          TEST(chain_jobs_are_those_of_their_pipes))
