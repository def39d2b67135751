"""ONNX Runtime gives Kaldi's outputs for every network of the parity tests, whole and streamed."""

import os
import re

import pytest
from parity import cases, harness

from . import runtime
from .runtime import TOLERANCE

LENGTHS = [1, 2, 6, 31, *([3000] if os.environ.get("HERD_EXPORT_LONG") == "1" else [])]
CASES = cases.STORED + cases.LIVE
NO_STREAM = "runs backwards in time|reads one fixed frame"


def trained_model(kaldi, case):
    """A few steps of training give BatchNorm its statistics."""
    run = case.runs[0]
    if case in cases.STORED:
        return harness.STORE / case.name / f"{run.name}.raw"
    case.make_egs(kaldi, run.egs, harness.MINIBATCHES[run.egs])
    (kaldi.cwd / "nnet.config").write_text(case.config)
    kaldi("nnet3-init --srand=1 nnet.config 0.raw")
    case.train(kaldi, run, harness.ON_CPU)
    return "out.raw"


def kaldis_outputs(kaldi, case, path, node, batches, metadata):
    edits = f"remove-output-nodes name=output; rename-node old-name={node} new-name=output"
    model = path if node == "output" else f"nnet3-copy --edits='{edits}' {path} - |"
    option = f"--frame-subsampling-factor={metadata['frame_subsampling_factor']}"
    try:
        return runtime.nnet3_compute(kaldi, model, batches, option)
    except AssertionError:
        # It cannot run the random graphs that have a second input, or whose context it misjudges.
        assert case.name.startswith("graph")
        return runtime.compute_from_egs(kaldi, path, batches, node, metadata)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_exported_network_gives_kaldis_outputs(herd, kaldi, case, record_property):
    path = trained_model(kaldi, case)
    batches = runtime.random_inputs(case.config, LENGTHS)
    others = set(re.findall(r"output-node name=(\S+)", case.config)) - {"output"}
    for node, step in [("output", 1), ("output", 3), *((name, 2) for name in sorted(others))]:
        options = f"--output-node={node} --frame-subsampling-factor={step}"
        model = runtime.export(herd, path, options)
        expected = kaldis_outputs(kaldi, case, path, node, batches, model.metadata)
        error = runtime.error_in_batches(model, batches, expected)
        record_property("error", error)
        assert error < TOLERANCE, options

        result = herd.run(f"herd export --streaming {options} {path} stream.onnx")
        if result.returncode:
            assert re.search(NO_STREAM, result.stderr) and re.match("graph|.*blstm", case.name)
            continue
        model = runtime.Model(herd.cwd / "stream.onnx")
        for inputs, outputs in zip(batches, expected, strict=True):
            error = runtime.largest_error(model.stream(inputs, [1, 3, 2]), outputs)
            record_property("streaming error", error)
            assert error < TOLERANCE, f"--streaming {options}"
