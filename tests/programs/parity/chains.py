"""Chain networks, with seeded examples and a denominator graph."""

import zlib
from dataclasses import replace

import numpy as np

from parity import kinds
from parity.examples import Io, io_text
from parity.harness import FAST, SLOW, Case
from parity.networks import FEATURES, IVECTOR, PDFS, affine, fast_lstmp, layer, lda

FACTOR = 3
OBJECTIVE = "--leaky-hmm-coefficient=0.1 --xent-regularize=0.2 --l2-regularize=0.05"


def outputs(source, dim, name="output"):
    return (
        affine(f"{name}.affine", source, dim, PDFS, max_change=1.5)
        + f"output-node name={name} input={name}.affine\n"
        + affine(f"{name}.xent", source, dim, PDFS, learning_rate_factor=2.5)
        + layer(f"{name}.softmax", "LogSoftmax", f"{name}.xent", dim=PDFS)
        + f"output-node name={name}-xent input={name}.softmax\n"
    )


def fst_text(rng, arcs, finals):
    """The first arc leaves the start."""
    labels = rng.randint(1, PDFS + 1, len(arcs))
    lines = [
        f"{a}\t{b}\t{n}\t{n}\t{rng.uniform(0, 2):.3f}\n"
        for (a, b), n in zip(arcs, labels, strict=True)
    ]
    return "".join(lines + [f"{state}\t{rng.uniform(0, 1):.3f}\n" for state in finals])


def lattice(rng, frames):
    levels = [[0]]
    for _ in range(frames):
        levels.append([levels[-1][-1] + 1 + i for i in range(rng.randint(1, 4))])
    arcs = [(a, b) for t in range(frames) for a in levels[t] for b in levels[t + 1]]
    return fst_text(rng, arcs, levels[-1])


def looping(rng, frames):
    last = rng.randint(1, frames)
    arcs = [(a, b) for a in range(last + 1) for b in range(max(a, 1), min(a + 2, last) + 1)]
    return fst_text(rng, arcs, [last])


def supervision_text(rng, name, frames, generic):
    indexes = "".join(f"<I1> 0 {FACTOR * t} 0 " for t in range(frames))
    fst = (
        f"T <Fsts> \n{looping(rng, frames)}\n</Fsts>"
        if generic
        else f"F \n{lattice(rng, frames)}\n"
    )
    weights = " ".join(f"{w:.2f}" for w in rng.uniform(0, 1, frames))
    return (
        f"<NnetChainSup> {name} <I1V> {frames} {indexes}<Supervision> <Weight> 0.8 "
        f"<NumSequences> 1 <FramesPerSeq> {frames} <LabelDim> {PDFS} <End2End> {fst} "
        f"</Supervision> <DW2> [ {weights} ] </NnetChainSup> "
    )


def chain_egs(generic, merge, size=5, names=("output",)):
    """A `make_egs` for a Case. It leaves den.fst too."""

    def make(kaldi, file, minibatches):
        rng = np.random.RandomState(7)
        arcs = [(a, b) for a in range(9) for b in rng.choice(9, 20 if a == 4 else 4)]
        (kaldi.cwd / "den.txt").write_text(fst_text(rng, arcs, range(9)))
        rng = np.random.RandomState(zlib.crc32(file.encode()))
        with open(kaldi.cwd / "egs.txt", "w") as text:
            for i in range(minibatches * size):
                frames, name = 4 + i // size % 2, names[i // size % len(names)]
                ios = (
                    Io("input", FEATURES, range(-6, FACTOR * frames + 4)),
                    Io("ivector", IVECTOR, range(1)),
                )
                text.write(
                    f"eg{i} <Nnet3ChainEg> <NumInputs> 2 {''.join(io_text(rng, io) for io in ios)}"
                    f"<NumOutputs> 1 {supervision_text(rng, name, frames, generic)}</Nnet3ChainEg> "
                )
        stage = f"merge-egs --minibatch-size={size} --compress" if merge else "copy-egs"
        kaldi(f"fstcompile den.txt den.fst; nnet3-chain-{stage} ark:egs.txt ark:{file}")
        kaldi("rm egs.txt den.txt")

    return make


def chain_case(name, config, generic, merge, size=5, names=("output",), extra=()):
    pipe = (
        "ark,bg:nnet3-chain-copy-egs --frame-shift=1 ark:{} ark:- | "
        f"nnet3-chain-merge-egs --minibatch-size={size} ark:- ark:- |"
    )
    return Case(
        name,
        config,
        chain_egs(generic, merge, size, names),
        (FAST, SLOW, *extra),
        "ark:{}" if merge else pipe,
        f"nnet3-chain-train {OBJECTIVE} --out-of-range-regularize=0",
        f"nnet3-chain-compute-prob {OBJECTIVE}",
        "den.fst",
    )


TDNNF = kinds.tdnnf_trunk() + outputs("f2", 14)
LSTM = lda(9) + fast_lstmp("lstm", "lda", 9, -3, 7, 3) + outputs("lstm", 7)
TWO_OUTPUTS = TDNNF + outputs("f1", 14, "second")
UNWEIGHTED = SLOW.using("unweighted", "--apply-deriv-weights=false")


def shifting_case(name, config):
    """Each minibatch comes twice, the second time three frames later."""
    copy = "nnet3-chain-copy-egs --frame-shift=%d ark:{0} ark:-"
    pipe = f"ark:({copy % -1}; {copy % 2}) |"
    return replace(chain_case(name, config, generic=False, merge=True), rspecifier=pipe)


STORED = [
    chain_case("chain-merged", TDNNF, generic=False, merge=True, extra=(UNWEIGHTED,)),
    chain_case("chain-generic", TDNNF, generic=True, merge=False, size=4),
]
LIVE = [
    chain_case("chain-piped", TDNNF, generic=False, merge=False, size=37),
    chain_case("chain-generic-merged", TDNNF, generic=True, merge=True, size=12),
    chain_case("chain-lstm", LSTM, generic=False, merge=False, size=9),
    shifting_case("chain-shifting", TDNNF),
    shifting_case("chain-lstm-shifting", LSTM),
    chain_case("chain-two", TWO_OUTPUTS, generic=True, merge=False, names=("output", "second")),
]
