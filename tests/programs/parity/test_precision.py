"""One update of each benchmark network in each precision, against one in plain FP32.

The model is trained first. The update is accumulated from several minibatches, so that the
preconditioners warm up while the model stands still, and rounding cannot grow from step to step.
"""

import os
import re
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
NAMES = os.environ.get("HERD_TEST_WORKLOADS", "tdnn lstm tdnnf").split()
SCALES = {"tdnn": 0.02}
MINIBATCHES = 12
# The error in the change of the median component, and of the worst. Each is a third to a half
# above the largest in docs/precision.md. Most of it comes from ReLUs that rounding flips.
ALLOWED = {"fp32": (0.005, 0.03), "tf32": (0.09, 0.13), "fp16": (0.1, 0.15), "bf16": (0.3, 0.9)}


def without_constraints(model):
    """The orthonormal constraint would hide errors behind a change that is the same in all."""
    constraint = re.compile(rb"(<OrthonormalConstraint> \x04).{4}", re.S)
    model.write_bytes(constraint.sub(lambda found: found[1] + bytes(4), model.read_bytes()))


@pytest.mark.parametrize("name", NAMES)
def test_one_update_in_each_precision_is_near_the_plain_one(herd, name):
    w, folder = workloads.WORKLOADS[name], Path(os.environ.get("HERD_BENCH_DIR", herd.cwd))
    if not (folder / f"{name}.ark").exists():
        if w.supervision and not KALDI_BIN:
            pytest.skip("set KALDI_BIN, to make chain examples")
        env = {**herd.env, "PATH": f"{herd.env['PATH']}:{KALDI_BIN}"}
        workloads.make(folder, env, w, SCALES.get(name, 0.25))
    merged = (
        f"{w.prefix}-copy-egs {w.copy} ark:{folder}/{name}.ark ark:- | "
        f"{w.prefix}-merge-egs --minibatch-size={w.minibatch} ark:- ark:- |"
    )
    herd(f"{w.prefix}-subset-egs --n={MINIBATCHES} 'ark:{merged}' ark:few.egs")

    def train(start, options, egs, out):
        graph = f"{folder}/den.fst" if w.supervision else ""
        model = f'"nnet3-copy --learning-rate={w.rate} {w.edits} {start} - |"'
        return herd.run(f"{w.prefix}-train {w.train} {options} {model} {graph} 'ark:{egs}' {out}")

    start, one_update = herd.cwd / "start", f"--accumulate={MINIBATCHES} --l2-regularize-factor=0"
    assert train(folder / w.model, "", merged, start).returncode == 0
    without_constraints(start)
    train(start, f"{one_update} --precision=fp32 --fuse=false", "few.egs", "plain")
    errors = {}
    for precision in ALLOWED:
        result = train(start, f"{one_update} --precision={precision}", "few.egs", precision)
        if "has no tensor cores for" in result.stderr:
            print(f"{name} {precision}: skipped, as this card lacks it")
            continue
        assert result.returncode == 0 and "overflowed" not in result.stderr, result.stderr
        errors[precision] = models.change_errors(start, herd.cwd / "plain", herd.cwd / precision)
        values = list(errors[precision].values())
        print(f"{name} {precision}: median {np.median(values):.1e}, largest {max(values):.1e}")
    if "tf32" in errors:
        ratios = {c: errors["fp16"][c] / max(e, 1e-9) for c, e in errors["tf32"].items()}
        worst = max(ratios, key=ratios.get)
        print(
            f"{name} fp16/tf32: median {np.median(list(ratios.values())):.2f}, largest "
            f"{ratios[worst]:.2f} in {worst} ({errors['fp16'][worst]:.1e})"
        )
        assert np.median(list(ratios.values())) <= 2
    for precision, by_component in errors.items():
        values, (median, largest) = list(by_component.values()), ALLOWED[precision]
        assert np.median(values) <= median and max(values) <= largest, precision
