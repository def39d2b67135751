"""Frame-level training in direct mode: whole runs, the choice of mode, and data that is amiss."""

import os
import random
import re
import signal
import time

import numpy as np
import pytest
from conftest import HERD_BIN

from .recipes import command, configure, layer
from .runs import TUNING, next_stage, valid_objective

SMALL_JOBS = "--trainer.samples-per-iter 1500"


def direct(driver="dnn", more="", epochs=1):
    return command(driver, f"{SMALL_JOBS} {more}", epochs)


def numbers(text):
    return np.array(re.sub(r"[][]", " ", text).split(), float)


def take_model(recipe):
    """Returns the final model, and makes way for another run."""
    model = (recipe.files / "exp/final.mdl").read_bytes()
    recipe("cd exp; rm -r egs herd.run *.mdl")
    return model


@pytest.mark.parametrize("driver", ["dnn", "rnn", "raw-dnn"])
def test_a_run_needs_no_kaldi_and_stores_no_examples(recipe, driver):
    configure(recipe, driver)
    recipe.write("ivectors/final.ie", "extractor\n")
    path = f"'{HERD_BIN}':/usr/bin:/bin"
    recipe(
        f"rm -r steps utils; PATH={path} "
        + direct(driver, "--feat.cmvn-opts=--norm-vars --trainer.samples-per-iter 500", 3)
    )
    assert (
        valid_objective(recipe.files / "exp", "final" if "raw" in driver else "combined") > -0.9
    )  # Guessing gives -2.5.
    assert sum(file.stat().st_size for file in recipe.files.glob("exp/egs/*.*")) < 4000
    assert recipe.read("exp/cmvn_opts") == "--norm-vars\n"
    assert (
        recipe.read("exp/final.ie.id").split()
        == recipe("md5sum ivectors/final.ie").stdout.split()[:1]
    )
    assert not (recipe.files / "exp/pdf_counts").exists()


def test_workers_kills_and_the_cache_make_no_difference(recipe):
    configure(recipe, "dnn")
    train = direct(more=f"{TUNING}num-jobs-initial 3 {TUNING}num-jobs-final 3", epochs=4)
    began = time.monotonic()
    recipe(f"HERD_CACHE=off {train}")
    seconds, rng, one = time.monotonic() - began, random.Random(1), take_model(recipe)
    for _ in range(3):
        call = recipe.start(f"HERD_CACHE=always {train} --workers 3 >/dev/null")
        time.sleep(rng.uniform(0, seconds / 2))
        os.killpg(call.pid, signal.SIGKILL)
        call.wait()
    recipe(f"HERD_CACHE=always {train} --workers 3")
    assert take_model(recipe) == one


def test_the_first_model_is_kaldis(recipe, kaldi):
    configure(recipe, "dnn")
    scale = layer("scale", "FixedScale", "last", "scales=exp/configs/presoftmax_prior_scale.vec")
    config = recipe.read("exp/configs/final.config").replace(
        "softmax input=last", "softmax input=scale"
    )
    recipe.write("exp/configs/final.config", config + scale)
    recipe(direct(more="--exit-stage 0"))
    ali = "'ark:gunzip -c ali/ali.*.gz |'"
    labels = kaldi("copy-int-vector scp:targets.scp ark,t:- | cut -d' ' -f2-").stdout
    assert list(numbers(recipe.read("exp/pdf_counts"))) == list(
        np.bincount(numbers(labels).astype(int))
    )
    kaldi(f"nnet3-am-init ali/final.mdl exp/0.raw - | nnet3-am-train-transitions - {ali} k.mdl")
    herds, kaldis = (
        kaldi(f"nnet3-am-copy --binary=false {name} -").stdout for name in ("exp/0.mdl", "k.mdl")
    )
    for pattern in (r"<LogProbs>(.*)</LogProbs>", r"<Priors>(.*)"):
        found, expected = (numbers(re.search(pattern, text, re.S)[1]) for text in (herds, kaldis))
        assert found == pytest.approx(expected, rel=1e-5)

    text = kaldi(
        "for n in $(seq $(<exp/egs/info/num_archives)); do "
        f"'{HERD_BIN}/herd' cut-egs exp/egs $n ark:-; done |"
        "nnet3-acc-lda-stats exp/init.raw ark:- acc; nnet-get-feature-transform k.mat acc;"
        "copy-matrix --binary=false k.mat -; copy-matrix --binary=false exp/lda.mat -"
    ).stdout
    kaldis, herds = (m.T @ m for m in numbers(text).reshape(2, 27, 28))  # Rows have any sign.
    assert np.linalg.norm(herds - kaldis) < 1e-3 * np.linalg.norm(kaldis)


@pytest.mark.parametrize(
    ("change", "more", "reason"),
    [
        ("true", "--cleanup.remove-egs false", "--cleanup.remove-egs=false asks to keep them"),
        ("true", "--cleanup false", "--cleanup=false asks to keep them"),
        ("mkdir exp/egs; touch exp/egs/.nodelete", "", "exp/egs/.nodelete asks to keep them"),
        (
            "true",
            "--egs.opts '--generate-egs-scp true'",
            "direct mode lacks --generate-egs-scp=true",
        ),
        ("true", "--feat.cmvn-opts=--reverse", "direct mode cannot follow --feat.cmvn-opts"),
    ],
)
def test_auto_says_why_it_uses_archives(recipe, change, more, reason):
    configure(recipe, "dnn")
    output = recipe(f"{change}; {direct(more=more)} --exit-stage 0").stdout
    assert f"Using archives, since {reason}" in output
    assert "The archives will take roughly 1 MB in exp/egs" in output
    assert (recipe.files / "exp/egs/egs.1.ark").exists()


def test_a_run_keeps_the_mode_that_it_began_in(recipe):
    configure(recipe, "dnn")
    recipe(direct(more="--cleanup.remove-egs false --exit-stage 1", epochs=2))
    recipe("sed -i /egs.mode/d exp/herd.run")  # As the runs of a Herd that had no direct mode.
    assert "holds archives" in recipe.fails(direct(more="--egs.mode direct", epochs=2))
    assert "since this run began on them" in recipe(direct(epochs=2)).stdout
    assert "--egs.mode=archives" in recipe.fails(
        direct(more="--egs.mode direct --egs.opts '--x y'")
    )


def test_another_run_can_use_the_egs_folder(recipe):
    configure(recipe, "dnn")
    recipe(direct() + "; cp -r exp/egs kept")
    first = take_model(recipe)
    recipe(direct(more="--egs.dir kept"))
    assert (recipe.files / "exp/final.mdl").read_bytes() == first


def test_unusable_utterances_are_counted_and_named(recipe):
    configure(recipe, "raw-dnn")
    recipe(
        "sed -i /^s0-02/d ivectors/ivector_online.scp; sed -i /^s0-03/d targets.scp;"
        "sed -i '/^s1-04/s/$/[0:20]/; /^s1-05/s/:.*/:3/; /^s1-06/s/feats.ark/gone.ark/' "
        "data/feats.scp"
    )
    error = recipe.fails(direct("raw-dnn", "--egs.max-missing 0.05"))
    assert "5 of the 64 utterances of data cannot be used" in error and "allows 3" in error
    assert next_stage(recipe.files / "exp") < 0
    output = recipe(direct("raw-dnn")).stdout
    assert "Leaving out 2 of 64 utterances for missing or damaged features, such as s1-05" in output
    causes = dict(
        line.split(" ", 1) for line in recipe.read("exp/egs/skipped_uttlist").splitlines()
    )
    assert list(causes) == ["s0-02", "s0-03", "s1-04", "s1-05", "s1-06"]
    assert "not in ivectors/ivector_online.scp" in causes["s0-02"]
    assert "not in targets.scp" in causes["s0-03"] and "it has 21 frames" in causes["s1-04"]
    assert "data/feats.ark" in causes["s1-05"] and "gone.ark does not exist" in causes["s1-06"]


def test_a_damaged_part_of_the_alignments_is_named(recipe):
    configure(recipe, "dnn")
    error = recipe.fails("truncate -s -20 ali/ali.2.gz;" + direct())
    assert "32 of the 64 utterances" in error and "ali/ali.2.gz" in error


@pytest.mark.parametrize(
    "lengths", ["true", "feat-to-len scp:data/feats.scp ark,t:data/utt2num_frames"]
)
def test_a_dry_run_needs_nothing_prepared(recipe, lengths):
    configure(recipe, "dnn")
    before = recipe(f"{lengths}; " + direct(more="--dry-run true")).stdout
    assert [path.name for path in (recipe.files / "exp").iterdir()] == ["configs"]
    recipe(direct(more="--exit-stage 0"))
    assert recipe(direct(more="--dry-run true")).stdout == before
    frames = sum(numbers(recipe("feat-to-len scp:data/feats.scp ark,t:- | cut -d' ' -f2").stdout))
    assert max(int(row.split("\t")[3]) for row in before.splitlines()[1:]) == frames // 3000 + 1


def test_the_doctor_times_a_run_before_and_after_preparation(recipe):
    configure(recipe, "dnn")
    doctor = direct().replace("herd train", "herd doctor")
    assert "Estimates for the iterations" in recipe.shell.run(doctor).stdout
    assert [path.name for path in (recipe.files / "exp").iterdir()] == ["configs"]
    recipe(direct(more="--exit-stage 0"))
    assert "Estimates for the iterations" in recipe.shell.run(doctor).stdout
