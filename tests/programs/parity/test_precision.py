"""One step of each benchmark network in each precision, against one in plain FP32.

build/step-errors trains the network, and starts every precision from that model and its warm
preconditioners. A component's error is the geometric mean over some minibatches, because one
minibatch's can be far above the rest in any precision (see docs/precision.md). The errors of a
recurrent network also depend much on the trained model, so there the mean is over several.
"""

import os
import shlex
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import HERD_BIN, KALDI_BIN, ROOT

from parity import harness

sys.path.insert(0, str(ROOT / "scripts"))
from benchmark import workloads

pytestmark = pytest.mark.skipif(
    harness.HERD_DEVICE != harness.ON_GPU, reason="`make test-gpu` runs it"
)
NAMES = os.environ.get("HERD_TEST_WORKLOADS", " ".join(workloads.WORKLOADS)).split()
# The errors of the median component and of the worst, in TF32 and in BF16. The bounds leave room
# for the spread among trained models.
BOUNDS = {
    "tdnn": ((0.045, 0.05), (0.14, 0.15)),
    "lstm": ((0.005, 0.075), (0.06, 0.7)),
    "tdnnf": ((0.11, 0.13), (0.36, 0.4)),
    "generic": ((0.14, 0.17), (0.43, 0.5)),
    "tdnn_lstm": ((0.007, 0.033), (0.065, 0.3)),
    "librispeech": ((0.12, 0.13), (0.37, 0.4)),
    "cnn": ((0.13, 0.17), (0.43, 0.52)),
    "xvector": ((0.085, 0.13), (0.23, 0.33)),
}
# Each component's error, in times its error in TF32. BF16 rounds 8 times as coarsely as FP16.
RATIOS = {"fp32": 0.1, "tf32": 1, "fp16": 2, "bf16": 32}
# How far an update's length may be off, beyond a tenth of its error.
STRETCHES = {"fp32": 1e-5, "tf32": 0.003, "fp16": 0.003, "bf16": 0.04}
# The noisier a workload's errors are, the more trained models it needs, and minibatches for each.
MODELS = {"lstm": 6, "tdnn_lstm": 4}
MINIBATCHES = {"lstm": 20, "xvector": 15, "tdnn_lstm": 9}
SCALES = {"tdnn": 0.05, "xvector": 0.125}


def folder_with_examples(herd, w):
    folder = Path(os.environ.get("HERD_BENCH_DIR", herd.cwd))
    if not (folder / f"{w.name}.ark").exists():
        if w.supervision and not KALDI_BIN:
            pytest.skip("set KALDI_BIN, to make chain examples")
        env = {**herd.env, "PATH": f"{herd.env['PATH']}:{KALDI_BIN}"}
        workloads.make(folder, env, w, SCALES.get(w.name, 0.5))
    return folder


def step_errors(herd, w, model):
    if w.speakers:  # At its own rate it learns its few speakers by heart, and has no gradient left.
        w = replace(w, rate=w.rate / 100)
    training = [f"--steps={24 - model}", f"--srand={1 + model}"]
    _, *options, egs, _ = w.job([*training, f"--measured={MINIBATCHES.get(w.name, 5)}"], "")
    if w.supervision:
        options.insert(0, f"--den-fst={options.pop()}")
    command = shlex.join([str(HERD_BIN.parent / "build/step-errors"), *options, egs])
    result = herd(f"cd {shlex.quote(str(folder_with_examples(herd, w)))}; {command}")
    print(*(line for line in result.stderr.splitlines() if line.startswith("skipped")), sep="\n")
    return map(str.split, result.stdout.splitlines())


def measure(herd, w):
    """By precision and component: each minibatch's error, and the part of it along the update."""
    samples = defaultdict(lambda: defaultdict(list))
    for model in range(MODELS.get(w.name, 1)):
        for precision, component, *errors in step_errors(herd, w, model):
            samples[precision][component].append(list(map(float, errors)))
    return {p: {c: np.array(rows).T for c, rows in each.items()} for p, each in samples.items()}


def check(name, samples):
    errors = {
        precision: {c: np.prod(error ** (1 / len(error))) for c, (error, _) in each.items()}
        for precision, each in samples.items()
    }
    faults = [] if "fp32" in errors else ["nothing was measured"]
    for precision, by_component in errors.items():
        values, ratio = list(by_component.values()), RATIOS[precision]
        found = np.median(values), np.max(values)
        print(f"{name} {precision}: median {found[0]:.1e}, largest {found[1]:.1e}")
        tf32, bf16 = BOUNDS[name]
        bounds = bf16 if precision == "bf16" else np.multiply(tf32, ratio)
        if not all(np.less_equal(found, bounds)):
            faults.append(f"{precision}: the median and the largest are {found}")
        if "tf32" in errors and precision != "tf32":
            ratios = {c: error / errors["tf32"][c] for c, error in by_component.items()}
            print(f"{name} {precision}: at most {np.max(list(ratios.values())):.2f} times TF32's")
            faults += [
                f"{precision}: {c} is {r:.2f} times as far off as in TF32"
                for c, r in ratios.items()
                if not r <= ratio
            ]
        # Noise of size e turns an update, and shortens it along the exact one by e * e / 2. Any
        # other change of length is a fault, which shows even where ReLUs make the noise large.
        for component, (error, along) in samples[precision].items():
            stretch = np.median(along + error**2 / 2)
            if not abs(stretch) <= STRETCHES[precision] + by_component[component] / 10:
                faults.append(f"{precision}: {component} is {stretch:+.2%} too long")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", NAMES)
def test_one_step_in_each_precision_is_near_the_plain_one(herd, name):
    check(name, measure(herd, workloads.WORKLOADS[name]))
