"""The options, metadata and refusals of `herd export`, and what the parity networks lack."""

import re

import numpy as np
import pytest
from conftest import ROOT
from parity import cases, harness
from parity.networks import INPUTS, affine, layer, lda, softmax_output, splice

from . import runtime
from .runtime import TOLERANCE

TDNN = harness.STORE / "tdnn/fast.raw"
TDNNF = harness.STORE / "chain-merged/fast.raw"


def make(shell, config):
    (shell.cwd / "nnet.config").write_text(config)
    shell("nnet3-init --srand=1 nnet.config 0.raw")
    return "0.raw"


def statistics(name, source, dim, step, period, left, right, squares=True):
    width, flag = 1 + dim * (1 + squares), str(squares).lower()
    periods = {"input_period": step, "output_period": period, "include_variance": flag}
    window = {"left_context": left, "right_context": right, "output_stddevs": flag}
    return layer(f"{name}.sums", "StatisticsExtraction", source, input_dim=dim, **periods) + layer(
        name, "StatisticsPooling", f"{name}.sums", input_dim=width, input_period=period, **window
    )


def convolution(name, source, heights, **settings):
    shape = {"height_in": heights[0], "height_out": heights[1]}
    filters = {"num_filters_in": 2, "num_filters_out": 2, "bias_stddev": 1}
    return layer(name, "TimeHeightConvolution", source, **shape, **filters, **settings)


def loop(past, more=0):
    """A recurrence whose value is the node h. `past` has 4 + `more` columns."""
    return affine("a", f"Append(lda, {past})", 9 + more, 4) + layer("h", "Tanh", "a", dim=4)


XVECTOR = (
    "input-node name=input dim=7\n"
    + affine("first", splice("input", -2, 0, 3), 21, 6)
    + layer("relu", "Tanh", "first", dim=6)
    + statistics("pooled", "relu", 6, 1, 1, 0, 10000)
    + affine("embedding", "pooled", 12, 5)
    + softmax_output("embedding", 5)
)
NETWORKS = {
    "two delays": lda(5)
    + loop("IfDefined(Offset(h, -2)), IfDefined(Scale(0.5, Offset(h, -6)))", more=4)
    + softmax_output("h", 4),
    "learned first state": lda(5)
    + layer("start", "Constant", "start", output_dim=4, output_stddev=1)
    + loop("Failover(Offset(h, -1), start)")
    + softmax_output("h", 4),
    "backward GRU": cases.kinds.grus().replace(", -1))", ", 1))").replace(", -2))", ", 2))"),
    "LSTM with dropout": lda(5)
    + layer("mask", "DropoutMask", "mask", output_dim=3, dropout_proportion=0.3)
    + affine("gates", "Append(lda, IfDefined(Offset(cell, -3)))", 9, 8)
    + "dim-range-node name=c input-node=cell dim-offset=0 dim=2\n"
    + layer(
        "cell",
        "LstmNonlinearity",
        "Append(gates, IfDefined(Offset(c, -3)), mask)",
        cell_dim=2,
        use_dropout="true",
    )
    + layer("dropped", "Dropout", "cell", dim=4, dropout_proportion=0.4)
    + softmax_output("dropped", 4),
    "statistics of statistics": lda(4)
    + statistics("low", "lda", 4, 3, 9, 18, 27, squares=False)
    + affine("middle", "Append(Offset(lda, -1), Round(low, 9))", 8, 3)
    + statistics("high", "Offset(middle, 1)", 3, 1, 2, 8, 4, squares=False)
    + loop("IfDefined(Offset(h, -1)), Round(high, 2)", more=2)
    + softmax_output("h", 4),
    "odd convolutions": lda(14)
    + convolution("up", "lda", (7, 2), offsets="-1,1;0,2;2,1", required_time_offsets=0)
    + convolution("wide", "Scale(2, Offset(up, 1))", (2, 3), offsets="0,-1;0,0;1,1")
    + softmax_output("wide", 6),
    "i-vector layer": INPUTS
    + affine("adapted", "ivector", 3, 7)
    + layer(
        "blocks",
        "Normalize",
        "Append(input, ReplaceIndex(adapted, t, 0))",
        dim=14,
        block_dim=7,
        add_log_stddev="true",
        target_rms=0.5,
    )
    + softmax_output("blocks", 16),
    "x-vector": XVECTOR,
}


@pytest.mark.parametrize("name", NETWORKS)
def test_an_unusual_network_gives_kaldis_outputs(herd, kaldi, name):
    batches = runtime.random_inputs(NETWORKS[name], [1, 4, 50])
    make(kaldi, NETWORKS[name])
    for option in ("", "--frame-subsampling-factor=3"):
        model = runtime.export(herd, "0.raw", option)
        usable = runtime.long_enough(kaldi, "0.raw", model, batches, option)
        assert len(usable) == len(batches) - (name == "x-vector")
        expected = runtime.nnet3_compute(kaldi, "0.raw", usable, option)
        assert runtime.error_in_batches(model, usable, expected) < TOLERANCE
        if name not in ("backward GRU", "x-vector"):
            model = runtime.export(herd, "0.raw", f"--streaming {option}")
            for inputs, outputs in zip(batches, expected, strict=True):
                assert runtime.largest_error(model.stream(inputs, [2, 1]), outputs) < TOLERANCE


def test_these_tests_have_every_type_of_component():
    configs = "".join([*NETWORKS.values(), *(case.config for case in cases.STORED)])
    types = re.findall(r"(?m)^X\((\w+)\)", (ROOT / "nnet/model/components.def").read_text())
    assert set(types) == set(re.findall(r"type=(\w+)Component", configs))


def test_a_sum_of_neighbours_repeats_the_edges(herd):
    make(
        herd,
        "input-node name=input dim=1\n"
        "output-node name=output input=Sum(Offset(input, -1), Offset(input, 2))\n",
    )
    inputs = {"input": np.float32([1, 10, 100, 1000]).reshape(1, 4, 1)}
    assert runtime.export(herd, "0.raw")(inputs).ravel().tolist() == [101, 1001, 1010, 1100]
    model = runtime.export(herd, "0.raw", "--frame-subsampling-factor=3 --streaming")
    assert model.stream(inputs, [1]).ravel().tolist() == [101, 1100]


def test_names_shapes_and_metadata(herd):
    model = runtime.export(herd, TDNN, "--frame-subsampling-factor=3")
    assert model.shapes == {"input": ["batch", "frames", 7], "ivector": ["batch", 1, 3]}
    assert [(o.name, o.shape) for o in model.session.get_outputs()] == [
        ("output", ["batch", "output_frames", 11])
    ]
    dims = {"input_dim": 7, "ivector_dim": 3, "output_dim": 11}
    assert model.metadata == dims | {
        "left_context": 6,
        "right_context": 5,
        "frame_subsampling_factor": 3,
        "priors_subtracted": 0,
        "streaming": 0,
    }
    herd(f"herd export --frame-subsampling-factor=3 {TDNN} - | cmp - out.onnx")


def test_subsampling_computes_only_the_frames_that_are_used(herd):
    """For outputs at 0, 3 .. 297, the last Tdnn layer needs its input at 0 .. 300 in threes."""
    model = runtime.export(herd, TDNNF, "--frame-subsampling-factor=3")
    (product, *_) = (n for n in model.proto.graph.node if n.name.startswith("f2.linear/MatMul"))
    model.proto.graph.output.add().name = product.output[0]
    session = runtime.onnxruntime.InferenceSession(model.proto.SerializeToString())
    (inputs,) = runtime.random_inputs(cases.TDNN.config, [300])
    assert 101 <= session.run(product.output[:1], inputs)[0].shape[1] <= 102


def test_priors_are_subtracted_as_kaldi_does(herd, kaldi):
    kaldi("cp $DATA/models/hmm.mdl .")
    pdfs = int(re.search(r"num-pdfs: (\d+)", kaldi("nnet3-am-info hmm.mdl").stdout)[1])
    config = lda(5) + affine("last", "lda", 5, pdfs) + "output-node name=output input=last\n"
    (kaldi.cwd / "counts").write_text(f"[ {' '.join(map(str, range(1, pdfs + 1)))} ]")
    kaldi(f"nnet3-am-init hmm.mdl {make(kaldi, config)} bare.mdl")
    kaldi("nnet3-am-adjust-priors bare.mdl counts final.mdl")
    batches = runtime.random_inputs(config, [5])
    for option in ("--use-priors=true", ""):
        expected = runtime.nnet3_compute(kaldi, "final.mdl", batches, option)
        model = runtime.export(herd, "final.mdl", option)
        assert runtime.error_in_batches(model, batches, expected) < TOLERANCE
        assert model.metadata["priors_subtracted"] == bool(option)
    assert "has no priors" in herd("herd export --use-priors bare.mdl out.onnx").stderr


def test_an_embedding_is_that_of_nnet3_xvector_compute(herd, kaldi):
    model = runtime.export(herd, make(kaldi, XVECTOR), "--xvector --output-node=embedding")
    batches = runtime.random_inputs(XVECTOR, [8, 30, 3000])
    (kaldi.cwd / "extract.config").write_text("output-node name=output input=embedding\n")
    network = "nnet3-copy --nnet-config=extract.config 0.raw - |"
    program = "nnet3-xvector-compute --use-gpu=no --min-chunk-size=8"
    expected = [x[:, None] for x in runtime.nnet3_compute(kaldi, network, batches, "", program)]
    assert model.session.get_outputs()[0].name == "embedding"
    assert np.isnan(model(runtime.random_inputs(XVECTOR, [5])[0])).all()
    assert runtime.error_in_batches(model, batches, expected) < TOLERANCE


def test_a_chunk_of_the_wrong_length_is_an_error(herd):
    model = runtime.export(herd, TDNNF, "--streaming --frame-subsampling-factor=3")
    assert (model.metadata["chunk_multiple"], model.metadata["lookahead"]) == (3, 3)
    assert "utterance_frames" not in model.shapes
    model.metadata["chunk_multiple"] = 4
    with pytest.raises(Exception, match="cannot be reshaped"):
        model.stream(runtime.random_inputs(cases.TDNN.config, [9])[0], [1])
