"""Twenty fused and captured steps of the benchmark networks, against plain FP32 steps."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import KALDI_BIN, ROOT

from parity import harness, models

sys.path.insert(0, str(ROOT / "scripts"))
from benchmark import workloads

pytestmark = pytest.mark.skipif(
    harness.HERD_DEVICE != harness.ON_GPU, reason="`make test-gpu` runs it"
)
# The error in the change of the worst component. Rounding flips some ReLUs, so it is far above that
# of one product; accuracy is held to Kaldi's by whole runs (docs/accuracy.md).
ALLOWED = {"fp32": 0.02, "tf32": 0.2, "bf16": 0.5}


@pytest.mark.parametrize(("name", "scale"), [("tdnn", 0.02), ("lstm", 0.15), ("tdnnf", 0.2)])
def test_each_precision_stays_near_the_plain_steps(herd, name, scale):
    w, folder = workloads.WORKLOADS[name], Path(os.environ.get("HERD_BENCH_DIR", herd.cwd))
    if not (folder / f"{name}.ark").exists():
        if w.supervision and not KALDI_BIN:
            pytest.skip("set KALDI_BIN, to make chain examples")
        workloads.make(folder, {**herd.env, "PATH": f"{herd.env['PATH']}:{KALDI_BIN}"}, w, scale)
    herd(
        f"{w.prefix}-copy-egs {w.copy} ark:{folder}/{name}.ark ark:- | {w.prefix}-merge-egs "
        f"--minibatch-size={w.minibatch} ark:- ark:- | "
        f"{w.prefix}-subset-egs --n=20 ark:- ark:20.egs"
    )

    def train(start, rate, options, out):
        graph = f"{folder}/den.fst" if w.supervision else ""
        model = f'"nnet3-copy --learning-rate={rate} {w.edits} {start} - |"'
        herd(f"{w.prefix}-train {w.train} {options} {model} {graph} ark:20.egs {out}.raw")
        return herd.cwd / f"{out}.raw"

    # Until the last layer has left zero, nothing below it has a gradient.
    start = train(folder / w.model, w.rate, "", "start")
    plain = train(start, w.rate / 100, "--precision=fp32 --fuse=false --profile", "plain")
    worst = {}
    for precision in ALLOWED:
        fast = train(start, w.rate / 100, f"--precision={precision}", precision)
        errors = list(models.change_errors(start, plain, fast).values())
        worst[precision] = max(errors)
        print(f"{name} {precision}: median {np.median(errors):.1e}, largest {max(errors):.1e}")
    assert all(worst[precision] <= allowed for precision, allowed in ALLOWED.items()), worst
