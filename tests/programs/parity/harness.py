"""Records what Kaldi makes of a case, and holds Herd against the record.

A record is a folder with 0.raw, short.egs, long.egs, a model for each run and numbers.json.
"""

import json
import os
import re
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace

import pytest
from conftest import ROOT

from parity import models

STORE = ROOT / "tests/data/parity"
ON_CPU = "--use-gpu=no"
ON_GPU = "--use-gpu=yes --precision=fp32"
HERD_DEVICE = ON_GPU if os.environ.get("HERD_TEST_GPU") == "1" else ON_CPU
MINIBATCHES = {"short.egs": 3, "long.egs": 20}


@dataclass(frozen=True)
class Run:
    """One call of the trainer."""

    name: str
    egs: str
    rate: float
    options: str = ""

    def using(self, name, options):
        return replace(self, name=f"{self.name}-{name}", options=f"{self.options} {options}")


# Rounding grows chaotically at real learning rates. So a short fast run tests max-change, and a
# long slow one the preconditioners.
FAST = Run("fast", "short.egs", 2e-2)
SLOW = Run("slow", "long.egs", 2e-5)


@dataclass(frozen=True)
class Case:
    """A network with every random effect switched off, its examples and the ways to train it."""

    name: str
    config: str
    # Called as make_egs(kaldi, file, minibatches), before nnet3-init. It may leave other files too.
    make_egs: Callable
    runs: tuple = (FAST, SLOW)
    rspecifier: str = "ark:{}"
    trainer: str = "nnet3-train"
    scorer: str = "nnet3-compute-prob"
    graph: str = ""  # The argument between the model and the examples, if there is one.

    def train(self, shell, run, device, start="0.raw", out="out.raw"):
        """Returns the log."""
        return shell(
            f"{self.trainer} {device} {run.options} "
            f'"nnet3-copy --learning-rate={run.rate} {start} - |" {self.graph} '
            f'"{self.rspecifier.format(run.egs)}" {out}'
        ).stderr

    def score(self, shell):
        """Scores Kaldi's model from the first run. Returns the log."""
        egs = self.rspecifier.format("long.egs")
        return shell(f'{self.scorer} {self.runs[0].name}.raw {self.graph} "{egs}"').stderr


def totals(log):
    """The numbers on a log's closing lines, as {"accuracy for 'output'": [value, .., frames]}."""
    lines = re.findall(r"\) Overall (.+? for '\S+') is (.+?) (?:per frame, )?over (\S+) fr", log)
    assert lines, f"no totals in:\n{log}"
    return {what: [*map(float, sums.split()[::2]), float(frames)] for what, sums, frames in lines}


def record(kaldi, case):
    """Fills Kaldi's working folder, and returns it."""
    for file, count in MINIBATCHES.items():
        case.make_egs(kaldi, file, count)
    (kaldi.cwd / "nnet.config").write_text(case.config)
    kaldi("nnet3-init --srand=1 nnet.config 0.raw")
    numbers = {r.name: totals(case.train(kaldi, r, ON_CPU, out=f"{r.name}.raw")) for r in case.runs}
    numbers["score"] = totals(case.score(kaldi))
    (kaldi.cwd / "numbers.json").write_text(json.dumps(numbers, sort_keys=True) + "\n")
    return kaldi.cwd


def restore(shell, case):
    """Copies a stored record to the shell's working folder, and returns that."""
    stored = STORE / case.name
    assert (stored / "nnet.config").read_text() == case.config, f"run {STORE}/remake"
    return shutil.copytree(stored, shell.cwd, dirs_exist_ok=True)


def assert_totals(folder, key, log, tolerance):
    expected, actual = json.loads((folder / "numbers.json").read_text())[key], totals(log)
    assert sorted(actual) == sorted(expected)
    for what, (*values, frames) in expected.items():
        # One near tie may fall the other way.
        slack = 1.5 / abs(frames) if what.startswith("accuracy") else tolerance
        assert actual[what][-1] == pytest.approx(frames, rel=1e-5), f"frames of {what}"
        assert actual[what][:-1] == pytest.approx(values, rel=tolerance, abs=slack), what


def check_training(herd, case, run):
    """Herd's working folder holds the record."""
    log = case.train(herd, run, HERD_DEVICE)
    expected, actual = herd.cwd / f"{run.name}.raw", herd.cwd / "out.raw"
    models.assert_same_change(herd.cwd / "0.raw", expected, actual)
    assert_totals(herd.cwd, run.name, log, 1e-3)
    models.assert_same_statistics(expected, actual)


def check_score(herd, case):
    assert_totals(herd.cwd, "score", case.score(herd), 1e-4)
