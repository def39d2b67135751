"""Kaldi's own training and decoding scripts, unchanged, on AN4 with Herd first on PATH."""

import os
import re

import pytest
from conftest import HERD_BIN, ROOT, Shell

CORPUS = os.environ.get("HERD_AN4")
QUICK = os.environ.get("HERD_AN4_QUICK") == "1"
pytestmark = pytest.mark.skipif(
    not (CORPUS and os.environ.get("KALDI_ROOT")),
    reason="set KALDI_ROOT to a Kaldi checkout and HERD_AN4 to the corpus to run the recipes",
)
NUMBER = r"-?\d+\.\d+"
# The mean of Kaldi's three runs in docs/accuracy.md, and how far from it Herd may be.
KALDI_MEANS = {"tdnn": (-1.058, 0.03), "lstm": (-1.031, 0.06), "tdnnf": (-0.0370, 0.01)}
KALDI_MEANS["e2e"] = (-0.0646, 0.012)
WORSE_THAN_ANY_OF_KALDIS_WERS = 9
# Kaldi's quick runs have WERs of 32 to 34, 59 and 80 to 81 on their 147 words, and an untrained
# network has 100.
QUICK_WERS = {"tdnn": 45, "lstm": 78, "tdnnf": 92}


def recipe(folder, quick):
    """Returns a function that runs a command in a new recipe directory."""
    shell = Shell([], folder)
    shell.env.pop("HERD", None)
    shell(f"'{ROOT}/tests/recipes/make-recipe' '{CORPUS}' . {6 if quick else 1}")
    return lambda command: shell(f". ./path.sh; {command}", timeout=3600).stdout


def versions(logs):
    """The version on the log lines of each program that Herd has."""
    text = "".join(path.read_text() for path in logs)
    found = set(re.findall(r"^LOG \(([\w-]+)\[([^\]]+)\]", text, re.MULTILINE))
    return {version for program, version in found if (HERD_BIN / program).exists()}


def train(folder, name):
    run = recipe(folder, QUICK)
    times = run(
        f"{{ time local/train.sh --quick {str(QUICK).lower()} {name} >&3 2>&3; }} 3>&2 2>&1"
    )
    print(" ".join(times.split()))
    logs = (folder / "exp" / name).glob("**/log/*.log")
    assert versions(logs) == {"-".join(run("herd --version").split())}
    return run


def evaluate(run, network, name, quick=QUICK):
    beams = "--beam 10 --lattice-beam 2" if quick else ""  # Weak models make huge lattices.
    output = run(f"local/evaluate.sh {network} exp/{name} {beams}")
    print(f"{name}: {' '.join(output.split())}")
    scores = {key: float(value) for key, value in map(str.split, output.splitlines())}
    if not name.startswith("raw_"):
        assert scores["wer"] < (QUICK_WERS[network] if quick else WORSE_THAN_ANY_OF_KALDIS_WERS)
    return scores


def assert_like_kaldi(network, value):
    mean, allowed = KALDI_MEANS[network]
    assert mean - (3 if QUICK else allowed) <= value <= mean + allowed


def rows(path):
    return [line for line in path.read_text().splitlines() if re.match(rf"\d+\s.*{NUMBER}", line)]


def assert_reports_have_values(run, folder, name, chain=False):
    iterations = len(list(folder.glob(f"exp/{name}/log/train.*.1.log")))
    assert len(rows(next(folder.glob(f"exp/{name}/accuracy*.report")))) >= iterations
    plot = f"steps/nnet3/report/generate_plots.py --is-chain={str(chain).lower()} exp/{name} plots"
    wanted = ["log_probability.log" if chain else "loglikelihood.log"]
    if "lstm" in name:
        # The script stops at LstmNonlinearity's statistics, with Kaldi's logs too.
        run(f"{plot} 2>plot.log || grep -q oderiv_percentiles plot.log")
    else:
        run(plot)
        wanted += ["nonlinstats_*.log", "parameter.diff"]
    for table in wanted:
        tables = list(folder.glob(f"plots/{table}"))
        assert tables and all(len(rows(path)) >= iterations - 2 for path in tables), table


@pytest.mark.parametrize("name", ["tdnn", "lstm", "raw_tdnn", "raw_lstm"])
def test_a_frame_level_recipe(tmp_path, name):
    network = name.removeprefix("raw_")
    run = train(tmp_path, name)
    info = run(f"steps/info/nnet3_dir_info.pl exp/{name}")
    print(info)
    assert re.search(rf"num-params=0\.\dM dim=40\+30->344 combine={NUMBER}->{NUMBER}", info)
    assert re.search(rf"loglike:\S+=\({NUMBER}\S+ accuracy:\S+=\({NUMBER}", info)
    if network == "lstm":
        saturation = run(f"nnet3-info exp/{name}/final.[mr]?? | steps/nnet3/get_saturation.pl")
        assert 0.02 < float(saturation) < 0.7
    assert_reports_have_values(run, tmp_path, name)
    assert_like_kaldi(network, evaluate(run, network, name)["log-likelihood"])


@pytest.mark.parametrize("name", ["tdnnf", "chain2"])
def test_a_chain_recipe(tmp_path, name):
    run = train(tmp_path, name)
    evaluate(run, "tdnnf", name)
    if name == "chain2":
        return
    info = run(f"steps/info/chain_dir_info.pl exp/{name}")
    print(info)
    assert re.search(rf"num-params=0\.3M dim=40\+30->200 combine={NUMBER}->{NUMBER}", info)
    assert re.search(rf"xent:\S+=\({NUMBER}\S+ logprob:\S+=\({NUMBER}", info)
    assert_reports_have_values(run, tmp_path, name, chain=True)
    log = (tmp_path / f"exp/{name}/log/compute_prob_valid.final.log").read_text()
    assert_like_kaldi(name, float(re.search(r"log-probability for 'output' is (\S+)", log)[1]))


def same_setting(mine, kaldis):
    numeric = re.fullmatch(r"[-\d.e]+", kaldis) and kaldis != "-"
    return float(mine) == pytest.approx(float(kaldis), rel=1e-5) if numeric else mine == kaldis


@pytest.mark.skipif(QUICK, reason="the corpus has the schedules of whole runs only")
@pytest.mark.parametrize("name", ["tdnn", "lstm", "tdnnf"])
def test_herd_train_follows_kaldis_schedule_to_kaldis_accuracy(tmp_path, name):
    run = recipe(tmp_path, quick=False)
    run(f"local/train.sh --herd-train true {name}")
    table = run(f"local/train.sh --herd-train true --stage 0 {name} --dry-run true").splitlines()
    kaldis = (tmp_path / f"corpus/{name}/schedule.tsv").read_text().splitlines()
    for row, expected in zip(map(str.split, table[1:]), map(str.split, kaldis[1:]), strict=True):
        log = (tmp_path / f"exp/{name}/log/train.{row[0]}.{row[1]}.log").read_text()
        row[6] = re.search(r"and scale (\S+),", log)[1]  # It depends on the model.
        assert all(map(same_setting, row, expected)), (row, expected)
    assert_reports_have_values(run, tmp_path, name, chain=name == "tdnnf")
    scores = evaluate(run, name, name)
    if name == "tdnnf":
        log = (tmp_path / f"exp/{name}/log/compute_prob_valid.final.log").read_text()
        scores["log-likelihood"] = float(re.search(r"probability for 'output' is (\S+)", log)[1])
    assert_like_kaldi(name, scores["log-likelihood"])


@pytest.mark.parametrize("network", ["tdnn", "lstm"])
def test_herd_train_takes_the_flags_of_the_raw_drivers(tmp_path, network):
    run, name = recipe(tmp_path, quick=True), f"raw_{network}"
    run(f"local/train.sh --herd-train true --quick true {name} --compute-average-posteriors=true")
    assert (tmp_path / f"exp/{name}/post.final.vec").exists()
    assert evaluate(run, network, name, quick=True)["log-likelihood"] > -4


@pytest.mark.skipif(QUICK, reason="it is held to Kaldi's accuracy on the whole corpus")
def test_a_flat_start_reaches_kaldis_accuracy(tmp_path):
    output = recipe(tmp_path, quick=False)("local/train_e2e.sh herd exp/e2e")
    assert "Making supervision" in output
    assert_like_kaldi("e2e", float(output.split()[-1]))


def test_a_recipe_changes_sides_at_any_iteration(tmp_path):
    run = recipe(tmp_path, quick=True)
    for herd, stage, stop in ((0, -10, 1), (1, 1, 2), (0, 2, 3), (1, 3, 1000)):
        run(f"HERD={herd} local/train.sh --quick true --stage {stage} lstm --exit-stage={stop}")
    sides = [versions(tmp_path.glob(f"exp/lstm/log/train.{i}.*.log")) for i in range(4)]
    assert sides[0] == sides[2] != sides[1] == sides[3]
    assert evaluate(run, "lstm", "lstm", quick=True)["log-likelihood"] > -4
