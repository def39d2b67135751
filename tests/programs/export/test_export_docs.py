"""The examples of docs/export.md, and the word error rate of trained models through them."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT
from parity import cases, harness

from . import runtime

LOGLIKES, STREAM = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.S)
BEAMS = "--beam=15 --max-active=7000 --lattice-beam=1 --allow-partial=true"
RECIPE = os.environ.get("HERD_AN4_TRAINED")


def streamed(model, feats, ivector):
    names = {}
    exec(STREAM, names)
    return np.concatenate(list(names["stream"](model.session, feats, ivector)))


def test_both_examples_give_kaldis_outputs(herd, kaldi):
    path, option = harness.STORE / "lstm/fast.raw", "--frame-subsampling-factor=3"
    batches = runtime.random_inputs(cases.LSTM.config, [100], batch=1)
    ((expected,),) = runtime.nnet3_compute(kaldi, path, batches, option)
    feats, ivectors = batches[0]["input"][0], batches[0]["ivector"][0]
    for name, value in (("feats", feats), ("ivectors", ivectors)):
        files = (str(herd.cwd / f"{name}.{suffix}") for suffix in ("ark", "scp"))
        runtime.kaldiio.save_ark(next(files), {"utterance": value}, next(files))
    (herd.cwd / "loglikes.py").write_text(LOGLIKES)
    herd(f"herd export {option} {path} whole.onnx")
    kaldi(
        f"{sys.executable} loglikes.py whole.onnx feats.scp ivectors.scp | "
        "copy-matrix ark:- ark:out.ark"
    )
    assert (
        runtime.largest_error(runtime.read_outputs(kaldi, batches)[0][0], expected)
        < runtime.TOLERANCE
    )
    model = runtime.export(herd, path, f"--streaming {option}")
    assert runtime.largest_error(streamed(model, feats, ivectors[0]), expected) < runtime.TOLERANCE


@pytest.mark.skipif(
    not RECIPE, reason="set HERD_AN4_TRAINED to a recipe folder with trained models"
)
@pytest.mark.parametrize("name", ["tdnn", "lstm", "tdnnf"])
def test_onnx_runtime_gives_kaldis_transcripts(herd, kaldi, name):
    recipe, chain = Path(RECIPE).resolve(), name == "tdnnf"
    model, graph = (
        recipe / f"exp/{name}/final.mdl",
        recipe / f"exp/{'chain' if chain else 'tri'}/graph",
    )
    feats, online = (
        recipe / "data/test_hires/feats.scp",
        recipe / "exp/nnet3/ivectors_test/ivector_online.scp",
    )
    ivectors = {key: rows[-1] for key, rows in runtime.kaldiio.load_scp(str(online)).items()}
    runtime.kaldiio.save_ark(str(herd.cwd / "ivectors.ark"), ivectors)
    (herd.cwd / "loglikes.py").write_text(LOGLIKES)
    subsampling = "--frame-subsampling-factor=3" if chain else ""
    options = subsampling or "--use-priors"
    search = f"--acoustic-scale={1 if chain else 0.1} {BEAMS}"
    decoder = f"{model} {graph}/HCLG.fst"
    herd(f"herd export {options} {model} whole.onnx")
    kaldi(
        f"{sys.executable} loglikes.py whole.onnx {feats} {online} | tee whole.ark | "
        f"latgen-faster-mapped {search} {decoder} ark:- ark:/dev/null ark,t:onnx.txt;"
        f"nnet3-latgen-faster {search} {subsampling} --frames-per-chunk=100000 "
        f"--ivectors=ark:ivectors.ark {decoder} scp:{feats} ark:/dev/null ark,t:kaldi.txt",
        timeout=3000,
    )
    wers = [
        kaldi(
            f"compute-wer --text ark:{recipe}/corpus/test/text.int ark:{side}.txt"
        ).stdout.split()[1]
        for side in ("onnx", "kaldi")
    ]
    stream = runtime.export(herd, model, f"--streaming {options}")
    features = runtime.kaldiio.load_scp(str(feats))
    error = max(
        runtime.largest_error(streamed(stream, features[key], ivectors[key]), whole)
        for key, whole in runtime.kaldiio.load_ark(str(herd.cwd / "whole.ark"))
    )
    print(f"{name}: WER {wers[0]} (Kaldi: {wers[1]}); streaming differs by {error:.1e}")
    kaldi("cmp onnx.txt kaldi.txt")
    assert float(wers[0]) < 10 and error < runtime.TOLERANCE
