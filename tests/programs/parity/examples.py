"""Seeded frame-level examples of any shape."""

import zlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Io:
    """One input or output of an example. `labels` makes it sparse, with soft and weighted rows."""

    name: str
    dim: int
    times: range
    labels: bool = False


def label_row(rng, dim):
    columns = np.sort(rng.choice(dim, 2 if rng.rand() < 0.2 else 1, replace=False))
    weights = [1.0] if len(columns) == 1 else rng.uniform(0.1, 0.7, 2)
    pairs = " ".join(f"{c} {w:.3f}" for c, w in zip(columns, weights, strict=True))
    return f"dim={dim} [ {pairs} ] "


def io_text(rng, io):
    rows = len(io.times)
    if io.labels:
        body = f"rows={rows} " + "".join(label_row(rng, io.dim) for _ in range(rows))
    else:
        # Correlated columns of unequal scale give natural gradient something to do.
        fixed = np.random.RandomState(io.dim)
        mixing = fixed.randn(io.dim, io.dim) * 0.8 ** np.arange(io.dim)[:, None]
        values = 0.7 * rng.randn(rows, io.dim) @ mixing + 0.3 * fixed.randn(io.dim)
        body = "[\n" + "\n".join(" ".join(f"{v:.3f}" for v in row) for row in values) + " ]\n"
    indexes = "".join(f"<I1> 0 {t} 0 " for t in io.times)
    return f"<NnetIo> {io.name} <I1V> {rows} {indexes}{body}</NnetIo> "


def frame_egs(*shapes, size=6, merge=True, compress=True):
    """A `make_egs` for a Case. Each shape is a list of Io, and minibatches take them in turn."""

    def make(kaldi, file, minibatches):
        rng = np.random.RandomState(zlib.crc32(file.encode()))
        with open(kaldi.cwd / "egs.txt", "w") as text:
            for i in range(minibatches * size):
                shape = shapes[i // size % len(shapes)]
                ios = "".join(io_text(rng, io) for io in shape)
                text.write(f"eg{i} <Nnet3Eg> <NumIo> {len(shape)} {ios}</Nnet3Eg> ")
        merger = f"nnet3-merge-egs --minibatch-size={size} --compress={compress}"
        kaldi(f"{merger if merge else 'nnet3-copy-egs'} ark:egs.txt ark:{file}; rm egs.txt")

    return make
