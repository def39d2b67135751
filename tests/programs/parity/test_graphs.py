"""A step gives the same bytes with a CUDA graph and without one."""

import random

import pytest

from parity import harness

pytestmark = pytest.mark.skipif(
    harness.HERD_DEVICE != harness.ON_GPU, reason="`make test-gpu` runs it"
)
DIM, LAYERS, LENGTHS, MINIBATCHES = 16, 12, range(20, 60), 400


def write_config(path):
    lines, before = [f"input-node name=input dim={DIM}"], "input"
    for layer in range(LAYERS):
        affine = f"NaturalGradientAffineComponent input-dim={DIM} output-dim={DIM} max-change=0.75"
        for name, kind in ((f"a{layer}", affine), (f"t{layer}", f"TanhComponent dim={DIM}")):
            lines.append(f"component name={name} type={kind}")
            lines.append(f"component-node name={name} component={name} input={before}")
            before = name
    lines.append(f"output-node name=output input={before} objective=quadratic\n")
    path.write_text("\n".join(lines))


def example(rng):
    length = rng.choice(LENGTHS)
    times = " ".join(f"<I1> 0 {t} 0" for t in range(length))
    rows = "\n".join(" ".join(f"{rng.gauss(0, 1):.2f}" for _ in range(DIM)) for _ in range(length))
    io = "".join(
        f"<NnetIo> {name} <I1V> {length} {times} [\n{rows} ] </NnetIo> "
        for name in ("input", "output")
    )
    return f"e <Nnet3Eg> <NumIo> 2 {io}</Nnet3Eg>\n"


def test_more_shapes_than_there_are_graphs_train_as_op_by_op(herd):
    write_config(herd.cwd / "config")
    rng = random.Random(0)
    (herd.cwd / "egs").write_text("".join(example(rng) for _ in range(MINIBATCHES)))
    herd("nnet3-init config 0.raw")
    log = herd("nnet3-train --use-gpu=yes --verbose=1 0.raw ark:egs graphs.raw").stderr
    assert "the rarer steps run without a CUDA graph" in log
    herd("nnet3-train --use-gpu=yes --profile 0.raw ark:egs ops.raw")
    herd("cmp graphs.raw ops.raw; ! cmp -s 0.raw ops.raw")
