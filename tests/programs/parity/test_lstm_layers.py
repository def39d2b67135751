"""A projected LSTM layer as one op gives what its time steps give as ops of their own."""

import re
from dataclasses import replace

import pytest

from parity import cases, harness, models, networks
from parity.graphs import OPTIONS
from parity.harness import HERD_DEVICE, ON_CPU, SLOW

CELLS, KEPT = 128, 32  # A GPU has the ops for these sizes.
BLSTM = next(case for case in cases.STORED if case.name == "blstm")


def with_masks(config, name):
    """Gives one layer the dropout that Kaldi's fast-lstmp-layer writes."""
    config = config.replace(
        f"name={name}.cell type=LstmNonlinearityComponent",
        f"name={name}.cell type=LstmNonlinearityComponent use-dropout=true",
    )
    masks = networks.layer(
        f"{name}.mask", "DropoutMask", f"{name}.mask", output_dim=3, dropout_proportion=0.2
    )
    return re.sub(rf"(input=Append\({name}.gates, .*)\)\n", rf"\1, {name}.mask)\n", config) + masks


PLAIN = networks.blstm(CELLS, KEPT)
# Each network, with the number of its four layers that are one op.
NETWORKS = {
    "masks": (with_masks(with_masks(PLAIN, "forward1"), "backward2"), 4),
    "state-is-read-outside": (
        PLAIN.replace(
            "Append(forward2, backward2)", "Append(forward2.c, forward2.r, backward2)"
        ).replace("input-dim=130 output-dim=11", f"input-dim={CELLS + 3 * KEPT + 1} output-dim=11"),
        3,
    ),
    "two-delays": (PLAIN.replace("forward2.c_old, -2", "forward2.c_old, -1"), 3),
}


@pytest.mark.parametrize(
    ("name", "options"), [("masks", OPTIONS["deriv-times"]), *((name, "") for name in NETWORKS)]
)
def test_a_layer_as_one_op_trains_as_its_steps_do(herd, name, options):
    config, layers = NETWORKS[name]
    folder = harness.restore(herd, BLSTM)
    (folder / "nnet.config").write_text(config)
    herd("nnet3-init nnet.config 0.raw")
    run = replace(SLOW, egs="short.egs", rate=2e-4, options=options)
    device = ON_CPU if HERD_DEVICE == ON_CPU else "--use-gpu=yes"  # In its default precision.
    BLSTM.train(herd, run.using("steps", "--fuse=false"), device, out="steps.raw")
    log = BLSTM.train(herd, run.using("layers", "--profile"), device)
    calls = re.findall(r"\) lstm_layer(?:_back)? +(\S+)", log)
    if not calls and device != ON_CPU:
        pytest.skip("no layer is one op here, as on a card or build that is older than Ampere")
    assert list(map(float, calls)) == [layers, layers]
    errors = models.change_errors(*(folder / f"{n}.raw" for n in ("0", "steps", "out")))
    assert max(errors.values()) <= (1e-3 if device == ON_CPU else 0.02), errors
    models.assert_same_statistics(folder / "steps.raw", folder / "out.raw")
