"""Runs an exported model in ONNX Runtime, and the same network in Kaldi."""

import re

import numpy as np
import pytest

REASON = "`pip install onnx onnxruntime kaldiio`, and name that Python in PYTHON"
kaldiio = pytest.importorskip("kaldiio", reason=REASON)
onnx = pytest.importorskip("onnx", reason=REASON)
onnxruntime = pytest.importorskip("onnxruntime", reason=REASON)

TOLERANCE = 1e-3
ONE_CHUNK = "--use-gpu=no --frames-per-chunk=100000"


class Model:
    """A file that has passed ONNX's checker."""

    def __init__(self, path):
        self.proto = onnx.load(path)
        onnx.checker.check_model(self.proto, full_check=True)
        assert [(o.domain, o.version) for o in self.proto.opset_import] == [("", 13)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.metadata = {entry.key: int(entry.value) for entry in self.proto.metadata_props}
        self.shapes = {given.name: given.shape for given in self.session.get_inputs()}

    def run(self, inputs):
        """The first output, and all of them by name. Inputs that the model lacks are dropped."""
        outputs = self.session.run(None, {name: inputs[name] for name in self.shapes})
        names = [output.name for output in self.session.get_outputs()]
        return outputs[0], dict(zip(names, outputs, strict=True))

    def __call__(self, inputs):
        return self.run(inputs)[0]

    def stream(self, inputs, sizes):
        """Feeds chunks of the sizes in turn, counted in the model's multiple."""
        batch, frames, _ = inputs["input"].shape
        feed = {**inputs, "utterance_frames": np.array([10**9]), "state.position": np.array([0])}
        for name, shape in self.shapes.items():
            if name not in feed:
                feed[name] = np.zeros([batch, *shape[1:]], np.float32)
        pieces, at, step = [], 0, self.metadata["frame_subsampling_factor"]
        while at < frames + self.metadata["lookahead"]:
            size = sizes[len(pieces) % len(sizes)] * self.metadata["chunk_multiple"]
            rows = np.arange(at, at := at + size).clip(max=frames - 1)
            feed |= {name: x[:, rows] for name, x in inputs.items() if name != "ivector"}
            if at > frames - step:
                feed["utterance_frames"] = np.array([frames])
            piece, outputs = self.run(feed)
            pieces.append(piece)
            feed |= {name.removeprefix("next_"): value for name, value in outputs.items()}
        return np.concatenate(pieces, 1)[:, : -(-frames // step)]


def export(herd, model, options=""):
    herd(f"herd export {options} {model} out.onnx")
    return Model(herd.cwd / "out.onnx")


def random_inputs(config, lengths, batch=3):
    """For each length, a value [batch, frames, dim] for each input node of a config."""
    rng = np.random.default_rng(1)
    dims = {}
    for line in re.findall(r"(?m)^input-node .*", config):
        dims[re.search(r"name=(\S+)", line)[1]] = int(re.search(r"dim=(\d+)", line)[1])
    return [
        {
            name: rng.standard_normal((batch, 1 if name == "ivector" else frames, dim), np.float32)
            for name, dim in dims.items()
        }
        for frames in lengths
    ]


def utterances(batches, name):
    return {f"u{i:03}-{j}": x for i, one in enumerate(batches) for j, x in enumerate(one[name])}


def read_outputs(kaldi, batches):
    rows = iter(kaldiio.load_ark(str(kaldi.cwd / "out.ark")))
    return [np.stack([next(rows)[1] for _ in one["input"]]) for one in batches]


def nnet3_compute(kaldi, model, batches, options="", program=f"nnet3-compute {ONE_CHUNK}"):
    """Kaldi's output for each batch. `model` is an rxfilename."""
    kaldiio.save_ark(str(kaldi.cwd / "feats.ark"), utterances(batches, "input"))
    if "ivector" in batches[0]:
        vectors = {key: x[0] for key, x in utterances(batches, "ivector").items()}
        kaldiio.save_ark(str(kaldi.cwd / "ivectors.ark"), vectors)
        options += " --ivectors=ark:ivectors.ark"
    kaldi(f'{program} {options} "{model}" ark:feats.ark ark:out.ark', timeout=3000)
    return read_outputs(kaldi, batches)


def compute_from_egs(kaldi, model, batches, node, metadata):
    """The same for a network that nnet3-compute cannot run, such as one with a second input.
    Each utterance becomes an example with the model's context."""

    def io(name, times, rows):
        indexes = " ".join(f"<I1> 0 {t} 0" for t in times)
        text = "\n".join(" ".join(map(repr, row)) for row in rows.tolist())
        return f"<NnetIo> {name} <I1V> {len(times)} {indexes} [\n{text} ]\n</NnetIo>"

    with (kaldi.cwd / "egs.txt").open("w") as egs:
        for inputs in batches:
            batch, frames, _ = inputs["input"].shape
            wanted = range(0, frames, metadata["frame_subsampling_factor"])
            given = np.arange(-metadata["left_context"], wanted[-1] + metadata["right_context"] + 1)
            for n in range(batch):
                ios = [io(node, wanted, np.zeros((len(wanted), metadata["output_dim"])))]
                for name, x in inputs.items():
                    times = np.array([0]) if name == "ivector" else given
                    ios.append(io(name, times, x[n, times.clip(0, frames - 1)]))
                print("eg <Nnet3Eg> <NumIo>", len(ios), *ios, "</Nnet3Eg>", file=egs)
    kaldi(
        f"nnet3-compute-from-egs --use-gpu=no --output-name={node} "
        f"'nnet3-copy --prepare-for-test=true {model} - |' ark:egs.txt ark:out.ark",
        timeout=3000,
    )
    return read_outputs(kaldi, batches)


def long_enough(kaldi, path, model, batches, options=""):
    """Leaves out the batches for which the model gives NaN, after checking that Kaldi fails."""
    usable = [inputs for inputs in batches if not np.isnan(model(inputs)).any()]
    for inputs in batches[: len(batches) - len(usable)]:
        with pytest.raises(AssertionError, match="Not all outputs were computable"):
            nnet3_compute(kaldi, path, [inputs], options)
    assert usable[-1] is batches[-1]
    return usable


def largest_error(actual, expected):
    assert actual.shape == expected.shape and np.isfinite(expected).all()
    return float(np.nan_to_num(np.abs(actual - expected), nan=np.inf).max())


def error_in_batches(model, batches, expected):
    """The largest difference from Kaldi, in each whole batch and in its last utterance alone."""
    errors = []
    for inputs, outputs in zip(batches, expected, strict=True):
        errors.append(largest_error(model(inputs), outputs))
        errors.append(largest_error(model({k: x[-1:] for k, x in inputs.items()}), outputs[-1:]))
    return max(errors)
