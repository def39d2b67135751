"""The log lines and flags that Kaldi's drivers rely on."""

import re

import pytest

from parity import cases, harness, models
from parity.harness import HERD_DEVICE, SLOW

NUMBER = r"(-?[\d.]+(?:e[-+]\d+)?)"


def train(herd, options=""):
    harness.restore(herd, cases.TDNN)
    return cases.TDNN.train(herd, SLOW.using("log", options), HERD_DEVICE)


def lines(log, text, prefix=r"nnet3-train\[\S+"):
    return re.findall(rf"^LOG \({prefix}\) {text}$", log, re.MULTILINE)


def test_the_overall_objective_is_given_in_both_forms(herd):
    log = train(herd)
    overall = f"Overall average objective function for 'output' is {NUMBER} over {NUMBER} frames."
    [(objective, _)] = lines(log, overall)
    assert lines(log, f".*log-prob-per-frame={NUMBER}") == [objective]
    assert float(objective) < 0 and "WARNING" not in log


def test_progress_comes_at_the_print_interval(herd):
    progress = lines(
        train(herd, "--print-interval=8"),
        r"Average objective function for 'output' for minibatches (\d+)-(\d+) "
        f"is {NUMBER} over {NUMBER} frames.",
    )
    assert [row[:2] for row in progress] == [("0", "7"), ("8", "15")]
    assert [float(row[3]) for row in progress] == pytest.approx([185.676, 184.42], rel=1e-5)


def test_max_change_is_counted(herd):
    log = train(herd, "--max-param-change=1e-9")
    assert lines(log, f"The global max-change was enforced {NUMBER} % of the time.") == ["100"]


def test_the_log_ends_with_the_speed_and_where_the_time_went(herd):
    ending = " ".join(train(herd).splitlines()[-4:])
    assert all(words in ending for words in ("frames per second", "start-up", "input", "comput"))


def test_compute_prob_names_kaldis_function_and_file(herd):
    harness.restore(herd, cases.TDNN)
    found = lines(
        cases.TDNN.score(herd),
        rf"Overall (\S+) for 'output' is {NUMBER} per frame, over {NUMBER} frames.",
        r"nnet3-compute-prob\[\S+\]:PrintTotalStats\(\):nnet\S*diagnostics.cc:\d+",
    )
    assert [what for what, _, _ in found] == ["log-likelihood", "accuracy"]


def test_the_drivers_other_flags_change_nothing(herd, tmp_path):
    (tmp_path / "cache.1").write_text("not a cache")
    train(
        herd,
        "--read-cache=cache.1 --write-cache=cache.2 --verbose=1 --srand=7 "
        "--backstitch-training-scale=0.0 --optimization.memory-compression-level=2 "
        "--compiler.cache-capacity=8 --computation.debug=False",
    )
    models.assert_same_change(*(tmp_path / name for name in ("0.raw", "slow.raw", "out.raw")))
    assert not (tmp_path / "cache.2").exists()
