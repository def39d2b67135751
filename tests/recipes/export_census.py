#!/usr/bin/env python3
"""Exports the networks of census.py, and holds ONNX Runtime against Kaldi's nnet3-compute.

usage: KALDI_ROOT=... KALDI_BIN=... tests/recipes/export_census.py DIR [SCRIPT...]

Wide layers are narrowed to an eighth, and a step at rate 0 gives BatchNorm its statistics. Each
network is exported whole, with frame subsampling and for streaming. The exit status is 1 if any
differs or is refused whole. It needs the Python of tests/programs/export.
"""

import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import census

sys.path.append(str(Path(__file__).resolve().parents[1] / "programs"))
from conftest import HERD_BIN, Shell  # noqa: E402
from export import runtime  # noqa: E402

LENGTHS = [1, 2, 7, 100]
LONGEST = 3000


def narrowed(xconfig):
    def narrow(found):
        width = int(found[2])
        wide = width >= (32 if "filters" in found[1] else 96)
        wide &= not ("attention" in xconfig and width % 32)  # It matches the attention's output.
        return f"{found[1]}{width // 8 if wide else width}"

    pattern = r"((?:dim|num-filters[\w-]*)=)(\d+)\b"
    lines = xconfig.splitlines(keepends=True)
    fixed = r"\s*input |.*name=ivector"  # These widths must fit the features' height.
    return "".join(x if re.match(fixed, x) else re.sub(pattern, narrow, x) for x in lines)


def configure_one(folder, networks):
    """Returns the script of the first network that Kaldi can initialise, or None."""
    for script, xconfig in networks:
        for text in (narrowed(xconfig), xconfig):
            try:
                census.configure(folder, text)
                return script
            except census.Failed:
                pass
    return None


def make_model(herd):
    """Writes 1.raw, whose first output is named `output`. Output layers do not start as zeros."""
    config = (herd.cwd / "configs/ref.config").read_text()
    # A unit that is dead in these few frames would be amplified thirtyfold in each layer, and
    # outputs in the thousands differ by more than the tolerance through rounding alone.
    config = re.sub(r"(type=BatchNormComponent)(?!.*epsilon)", r"\1 epsilon=0.3", config)
    (herd.cwd / "nnet.config").write_text(re.sub(r"param-stddev=0(\.0)?(?![\d.])", "", config))
    info = herd(
        "nnet3-init nnet.config - | nnet3-copy --learning-rate=0 - 0.raw; nnet3-info 0.raw"
    ).stdout
    census.write_egs(herd.cwd, info, frames=60)
    herd(
        "nnet3-train --use-gpu=no 0.raw "
        "'ark:nnet3-merge-egs --minibatch-size=4 ark:egs ark:- |' 1.raw"
    )
    return config


def compare(folder):
    """Returns the largest error, and why streaming is refused if it is."""
    herd, kaldi = Shell([HERD_BIN], folder), Shell([census.KALDI_BIN], folder)
    config, errors, refusal = make_model(herd), [], ""
    for option, lengths in (("", [*LENGTHS, LONGEST]), ("--frame-subsampling-factor=3", LENGTHS)):
        model = runtime.export(herd, "1.raw", option)
        batches = runtime.random_inputs(config, lengths)
        batches = runtime.long_enough(kaldi, "1.raw", model, batches, option)
        expected = runtime.nnet3_compute(kaldi, "1.raw", batches, option)
        errors.append(runtime.error_in_batches(model, batches, expected))
        result = herd.run(f"herd export --streaming {option} 1.raw stream.onnx")
        if result.returncode:
            refusal = result.stderr.strip().rpartition(": ")[2]
            continue
        model = runtime.Model(folder / "stream.onnx")
        for inputs, outputs in zip(batches, expected, strict=True):
            errors.append(runtime.largest_error(model.stream(inputs, [1, 30, 7]), outputs))
    return max(errors), refusal


def main():
    top, named = Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]
    counts = Counter()
    for number, networks in enumerate(census.find_networks(named).values()):
        folder = top / str(number)
        verdict, details = "refused by Kaldi", networks[0][0]
        try:
            if script := configure_one(folder, networks):
                error, refusal = compare(folder)
                verdict = "passed" if error < runtime.TOLERANCE else "FAILED"
                details = f"{script}: {error:.1e}; {refusal or 'streams'}"
                counts["streaming"] += not refusal
        except AssertionError as failure:
            verdict, details = "FAILED", f"{script}: {str(failure)[-300:]}"
        counts[verdict] += 1
        print(number, verdict, details, flush=True)
        if verdict != "FAILED":
            shutil.rmtree(folder)
    print(dict(counts))
    sys.exit("FAILED" in counts)


if __name__ == "__main__":
    main()
