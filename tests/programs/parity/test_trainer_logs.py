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


def test_chunks_of_more_lengths_than_there_are_plans_train(herd):
    """As x-vector examples have. The engine keeps 64 programs, so most are made twice."""
    (herd.cwd / "config").write_text(
        "input-node name=input dim=2\n"
        "component name=sums type=StatisticsExtractionComponent input-dim=2 "
        "include-variance=false\n"
        "component name=pool type=StatisticsPoolingComponent input-dim=3 left-context=0 "
        "right-context=10000 num-log-count-features=0 output-stddevs=false\n"
        "component name=affine type=AffineComponent input-dim=2 output-dim=1 learning-rate=0.1\n"
        "component-node name=sums component=sums input=input\n"
        "component-node name=pool component=pool input=sums\n"
        "component-node name=affine component=affine input=pool\n"
        "output-node name=output input=affine objective=quadratic\n"
    )
    with (herd.cwd / "egs").open("w") as egs:
        for length in 2 * [*range(200, 350)]:
            times = " ".join(f"<I1> 0 {t} 0" for t in range(length))
            egs.write(
                f"e <Nnet3Eg> <NumIo> 2 <NnetIo> input <I1V> {length} {times} [\n"
                + "1 2\n" * length
                + "] </NnetIo> <NnetIo> output <I1V> 1 <I1> 0 0 0 [ 7 ] </NnetIo> </Nnet3Eg>\n"
            )
    herd(f"nnet3-init config 0.raw; nnet3-train {harness.HERD_DEVICE} 0.raw ark:egs 1.raw")
    output = herd("nnet3-compute-from-egs --use-gpu=no 1.raw ark:egs ark,t:-").stdout
    assert float(output.split()[-2]) == pytest.approx(7, abs=1e-3)
