"""Every network that is held against Kaldi.

Natural gradient magnifies rounding where a layer has fewer rows than its rank. A case is fit for
use if Kaldi agrees with itself to 5e-3 under another OPENBLAS_CORETYPE.
"""

import os

from parity import chains, kinds, networks
from parity.examples import Io, frame_egs
from parity.graphs import OPTIONS, random_case
from parity.harness import FAST, SLOW, Case


def chunk(left, frames, right):
    return [
        Io("input", networks.FEATURES, range(-left, frames + right)),
        Io("ivector", networks.IVECTOR, range(1)),
        Io("output", networks.PDFS, range(frames), labels=True),
    ]


def runs(fast=(), slow=()):
    """The two plain runs, and one more for each option named."""
    chosen = [(FAST, name) for name in fast] + [(SLOW, name) for name in slow]
    return FAST, SLOW, *(run.using(name, OPTIONS[name]) for run, name in chosen)


ONE_FRAME = (
    "ark,bg:nnet3-copy-egs --frame=1 ark:{} ark:- | "
    "nnet3-merge-egs --minibatch-size=100 ark:- ark:- |"
)

TDNN = Case(
    "tdnn",
    networks.tdnn(l2_regularize=0.3),
    frame_egs(chunk(6, 4, 5)),
    runs(fast=("momentum", "backstitch", "max-change"), slow=("l2", "deriv-times")),
)
LSTM = Case(
    "lstm",
    networks.lstm(),
    frame_egs(chunk(6, 7, 3), chunk(0, 5, 3)),
    runs(fast=("momentum", "backstitch"), slow=("deriv-times",)),
)
BATCHNORM = Case(
    "batchnorm",
    networks.tdnn("BatchNorm"),
    frame_egs(chunk(7, 3, 6), size=13),
    runs(fast=("backstitch",), slow=("deriv-times",)),
)

# These have records in tests/data/parity, so they need no Kaldi.
STORED = [
    TDNN,
    LSTM,
    BATCHNORM,
    Case("legacy-lstm", networks.legacy_lstm(), frame_egs(chunk(5, 6, 1))),
    Case("blstm", networks.blstm(), frame_egs(chunk(4, 5, 4)), runs(slow=("deriv-times",))),
    Case("per-element", kinds.per_element(), frame_egs(chunk(1, 5, 1))),
    Case("convolutions", kinds.convolutions(), frame_egs(chunk(4, 3, 5))),
    Case("attention", kinds.attention(), frame_egs(chunk(5, 4, 2))),
    Case("pooling", kinds.pooling(), frame_egs(chunk(4, 7, 5), chunk(2, 6, 2))),
    Case("grus", kinds.grus(), frame_egs(chunk(4, 6, 1))),
    *chains.STORED,
    *map(random_case, (4, 6, 8)),
]

# These are recorded as the tests run. The wide ones reach natural gradient's full ranks.
LIVE = [
    Case(
        "wide-tdnn",
        networks.tdnn(dim=167),
        frame_egs(chunk(6, 2, 5), size=100, merge=False),
        rspecifier=ONE_FRAME,
    ),
    Case(
        "wide-lstm",
        networks.lstm(cell=45, kept=17),
        frame_egs(chunk(11, 13, 3), size=9, compress=False),
        runs(slow=("momentum", "deriv-times")),
    ),
    Case(
        "repaired-lstm",
        networks.lstm().replace("cell-dim=", "self-repair-scale=1e-3 cell-dim="),
        LSTM.make_egs,
        runs(fast=("momentum", "backstitch")),
    ),
    Case("wide-blstm", networks.blstm(cell=32, kept=16), frame_egs(chunk(7, 8, 7), size=16)),
    *chains.LIVE,
    *map(random_case, range(9, 9 + int(os.environ.get("HERD_TEST_GRAPHS", 16)))),
]
