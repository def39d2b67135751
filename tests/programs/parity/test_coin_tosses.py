"""The random features that parity switches off have Kaldi's effect on average."""

import numpy as np
import pytest

from parity import harness, models
from parity.examples import Io, frame_egs
from parity.networks import layer

MINIBATCHES, ROWS, RATE = 400, 6, 1e-3


def train(herd, config, output, seed=0):
    """Trains on one minibatch again and again. Returns the models before and after."""
    (herd.cwd / "nnet.config").write_text(f"input-node name=input dim=3\n{config}")
    frame_egs([Io("input", 3, range(1)), output], size=ROWS)(herd, "one.egs", 1)
    (herd.cwd / "all.egs").write_bytes((herd.cwd / "one.egs").read_bytes() * MINIBATCHES)
    herd(f"nnet3-init nnet.config - | nnet3-copy --learning-rate={RATE} - 0.raw")
    herd(f"nnet3-train {harness.HERD_DEVICE} --srand={seed} 0.raw ark:all.egs 1.raw")
    return [models.read(herd.cwd / name) for name in ("0.raw", "1.raw")]


def bias(herd, value):
    (herd.cwd / "bias.mat").write_text("[" + f"\n 0 0 0 {value}" * 4 + " ]\n")
    return layer("bias", "Affine", "input", matrix="bias.mat")


def bias_change(before, after):
    return after["bias"][1]["BiasParams"] - before["bias"][1]["BiasParams"]


@pytest.mark.parametrize(
    ("kind", "start", "push"),
    [
        ("RectifiedLinear", -5, 1),
        ("RectifiedLinear", 5, -1),
        ("Sigmoid", 9, -1),
        ("Sigmoid", -9, 1),
        ("Sigmoid", 0, 0),
        ("Tanh", 9, -1),
        ("Tanh", 0, 0),
    ],
)
def test_self_repair_pushes_dead_and_saturated_units_back(herd, kind, start, push):
    """Half of the minibatches add twice the scale to each row's derivative."""
    scale = 0.05
    config = bias(herd, start) + layer("unit", kind, "bias", dim=4, self_repair_scale=scale)
    config += "output-node name=output input=Scale(1e-9, unit)\n"
    before, after = train(herd, config, Io("output", 4, range(1), labels=True))
    expected = push * scale * RATE * ROWS * MINIBATCHES
    assert bias_change(before, after) == pytest.approx([expected] * 4, rel=0.2, abs=1e-6)
    assert after["unit"][1]["Count"] == pytest.approx(ROWS * MINIBATCHES / 2, rel=0.2)


def test_dropout_passes_its_share_of_the_derivative_and_follows_the_seed(herd):
    output = Io("output", 4, range(1), labels=True)

    def change(proportion, seed=0):
        config = bias(herd, 0) + layer(
            "drop", "Dropout", "bias", dim=4, dropout_proportion=proportion
        )
        return bias_change(
            *train(herd, f"{config}output-node name=output input=drop\n", output, seed)
        )

    dropped = change(0.3)
    assert dropped.sum() == pytest.approx(0.7 * change(0).sum(), rel=0.06)
    assert np.array_equal(dropped, change(0.3))
    assert not np.array_equal(dropped, change(0.3, seed=2))
