"""--accumulate=N against one minibatch that is N times as large."""

import numpy as np
import pytest

from parity import models
from parity.examples import Io, io_text
from parity.harness import HERD_DEVICE

# It has neither BatchNorm nor natural gradient, which see one minibatch at a time.
CONFIG = """input-node name=input dim=4
component name=a type=AffineComponent input-dim=4 output-dim=7 l2-regularize=0.05 max-change=0.3
component name=t type=TanhComponent dim=7
component name=b type=AffineComponent input-dim=7 output-dim=3
component name=s type=LogSoftmaxComponent dim=3
component-node name=a component=a input=input
component-node name=t component=t input=a
component-node name=b component=b input=t
component-node name=s component=s input=b
output-node name=output input=s
"""


def prepare(herd):
    rng = np.random.RandomState(0)
    shape = Io("input", 4, range(1)), Io("output", 3, range(1), labels=True)
    examples = ("".join(io_text(rng, io) for io in shape) for _ in range(40))
    (herd.cwd / "egs").write_text(
        "".join(f"u <Nnet3Eg> <NumIo> 2 {e}</Nnet3Eg> " for e in examples)
    )
    (herd.cwd / "config").write_text(CONFIG)
    herd("nnet3-init config - | nnet3-copy --learning-rate=0.1 - 0.raw")


def train(size, options, out):
    egs = f"ark:nnet3-merge-egs --minibatch-size=1:{size} ark:egs ark:- |"
    return f"nnet3-train {HERD_DEVICE} {options} 0.raw '{egs}' {out}"


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_three_minibatches_make_the_update_of_one_three_times_as_large(herd, momentum):
    """Of the ten minibatches, the last is left over, and makes an update by itself."""
    prepare(herd)
    herd(train(12, f"--momentum={momentum}", "large"))
    herd(train(4, f"--momentum={momentum} --accumulate=3", "accumulated"))
    herd(train(4, f"--momentum={momentum}", "small"))
    start, large, accumulated, small = (
        herd.cwd / name for name in ("0.raw", "large", "accumulated", "small")
    )
    assert max(models.change_errors(start, large, accumulated).values()) < 1e-4
    assert min(models.change_errors(start, large, small).values()) > 1e-2


def test_what_cannot_be_accumulated_is_refused(herd):
    prepare(herd)
    assert "must be positive" in herd.fails(train(4, "--accumulate=0", "out"))
    options = "--accumulate=2 --backstitch-training-scale=0.3"
    assert "needs --accumulate=1" in herd.fails(train(4, options, "out"))
