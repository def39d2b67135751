"""What cannot be exported is refused by name, and an earlier file stays. These need no ONNX."""

import pytest
from parity import kinds, networks
from parity.networks import INPUTS, affine, layer, lda, softmax_output


def loop(past, dim=4):
    text = lda(5) + affine("a", f"Append(lda, {past})", 5 + dim, 4)
    return text + layer("h", "Tanh", "a", dim=4) + softmax_output("h", 4)


def reading(descriptor):
    return INPUTS + f"output-node name=output input={descriptor}\n"


BOTH_WAYS = "IfDefined(Offset(h, -1)), IfDefined(Offset(h, 1))"
REFUSALS = [
    (networks.tdnn(), "--output-node=xent", "no node 'xent'. Its outputs are output,"),
    (networks.tdnn(), "--output-node=input", "no node 'input'"),
    (networks.tdnn(), "--frame-subsampling-factor=0", "must be from 1"),
    (networks.tdnn(), "--xvector --streaming", "cannot go with --streaming"),
    (networks.tdnn(), "--use-priors", "0.raw"),
    (reading("Offset(input, 0, 1)"), "", "node output uses the x index"),
    (reading("ReplaceIndex(ivector, t, 0)"), "", "depends on no input of features"),
    (loop(BOTH_WAYS, 8), "", "node a lies on a recurrence that runs both ways"),
    (loop("IfDefined(Round(Offset(h, -1), 2))"), "", "node a closes a recurrence with Switch"),
    (
        loop("Failover(Offset(h, -1), lda4)")
        + layer("lda4", "Linear", "lda", input_dim=5, output_dim=4),
        "",
        "neither IfDefined nor",
    ),
    (loop("IfDefined(h)"), "", "depends on itself at the same time"),
    (networks.blstm(), "--streaming", "node backward1"),
    (reading("Append(input, ReplaceIndex(input, t, 0))"), "--streaming", "fixed frame of input"),
    (kinds.pooling().replace("=99", "=9999"), "--streaming", "node pooled pools over more"),
    (kinds.pooling().replace("Round(pooled, 3)", "pooled"), "", "some frames of 'output' cannot"),
]


@pytest.mark.parametrize(("config", "options", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_a_refusal_names_its_cause_and_writes_nothing(herd, config, options, message):
    (herd.cwd / "nnet.config").write_text(config)
    herd("nnet3-init nnet.config 0.raw; echo earlier >old.onnx")
    assert message in herd.fails(f"herd export {options} 0.raw new.onnx")
    herd.fails(f"herd export {options} 0.raw old.onnx")
    assert herd("ls -A; cat old.onnx").stdout.split() == [
        "0.raw",
        "nnet.config",
        "old.onnx",
        "earlier",
    ]


def test_a_file_that_cannot_be_read_or_written_is_named(herd):
    assert "gone.mdl" in herd.fails("herd export gone.mdl out.onnx")
    assert "no/out.onnx" in herd.fails("herd export $DATA/parity/tdnn/0.raw no/out.onnx")
