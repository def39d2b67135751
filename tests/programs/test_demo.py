"""The demo and the benchmark, each at its smallest."""

import json
import re
import sys

import pytest
from conftest import KALDI_BIN, ROOT


def test_the_demo_learns_as_much_as_kaldi_does(herd):
    output = herd(f"HERD_DEMO_EPOCHS=1 '{ROOT}/demo/run'").stdout
    accuracies = [float(number) for number in re.findall(r"(\S+)%$", output, re.MULTILINE)]
    assert accuracies == pytest.approx([63.1, 27.9], abs=6)  # Kaldi's, on the same schedule.
    assert "num-parameters: 141952" in herd("nnet3-info build/demo/tdnn/final.raw").stdout


def test_the_benchmark_reports_the_work_of_each_side(herd, tmp_path):
    options = "--use-gpu no --scale 0.0001 --runs 1 --json runs.json --floors --chart c.svg"
    table = herd(f"'{sys.executable}' '{ROOT}/scripts/bench' {options} tdnn").stdout
    sides = json.loads((tmp_path / "runs.json").read_text())["tdnn"]
    assert "Herd" in sides and ("Kaldi" in sides or not KALDI_BIN)
    for side, [run] in sides.items():
        assert f"| tdnn | {side} | {run['seconds']:.2f} |" in table
        assert run["frames"] in (256, 384) and run["minibatches"] == run["frames"] // 128 - 1
        assert run["objective"] == pytest.approx(-8.34, abs=0.1)  # The log of 1 / 4187 pdfs.
        assert run["host_mb"] > 41  # The model's size.
        assert f">{run['seconds']:.2f}<" in (tmp_path / "c.svg").read_text()
    # Each of 10.3 million weights serves at least 128 frames, forwards and twice backwards.
    gigaflops = float(table.splitlines()[-1].split(" | ")[5])
    assert gigaflops > 10.3e6 * 128 * 2 * 3 / 1e9
