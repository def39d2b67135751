"""Less memory costs time, and never changes a result."""

import re
from dataclasses import replace

import pytest

from parity import cases, harness, networks
from parity.examples import Io, frame_egs
from parity.harness import FAST, HERD_DEVICE, ON_CPU

# On a GPU the limit also covers a reserve for libraries, which is far larger than these networks.
pytestmark = pytest.mark.skipif(HERD_DEVICE != ON_CPU, reason="it plans for kilobytes")
ARENA = re.compile(r"arena of (\S+) MB, of which at most (\S+) MB")
BY_NAME = {case.name: case for case in cases.STORED}


def train(herd, case, megabytes, out, egs="short.egs"):
    return herd.run(
        f"{case.trainer} {ON_CPU} --verbose=1 --max-memory={megabytes} "
        f"'nnet3-copy --learning-rate=0.02 0.raw - |' {case.graph} ark:{egs} {out}"
    )


def least_memory(herd, case, egs="short.egs"):
    """To within a kilobyte."""
    fails, fits = 0.0, 1.0
    for _ in range(10):
        middle = (fails + fits) / 2
        if train(herd, case, middle, "trial.raw", egs).returncode:
            fails = middle
        else:
            fits = middle
    return fits


@pytest.mark.parametrize("name", ["batchnorm", "lstm", "convolutions", "chain-merged"])
def test_recomputation_saves_memory_and_gives_the_same_bytes(herd, name):
    case = BY_NAME[name]
    harness.restore(herd, case)
    free = train(herd, case, 0, "free.raw").stderr
    tight = train(herd, case, least_memory(herd, case), "tight.raw").stderr
    herd("cmp free.raw tight.raw")
    assert "recomputes" not in free and tight.count("recomputes activations") == 1
    sizes = [max((float(a), float(b)) for a, b in ARENA.findall(log)) for log in (free, tight)]
    assert sizes[1][0] < sizes[0][0] and all(arena <= 1.15 * live for arena, live in sizes)


@pytest.mark.parametrize(("limit", "programs"), [("", 2), ("--optimization.min-deriv-time=3", 4)])
def test_shifted_examples_share_a_program_unless_their_times_matter(herd, limit, programs):
    """The examples have two lengths, and a shift of 2 moves their outputs too."""
    case = BY_NAME["chain-merged"]
    harness.restore(herd, case)
    herd("for s in 0 1 2; do nnet3-chain-copy-egs --frame-shift=$s ark:short.egs ark:-; done >all")
    result = train(herd, replace(case, trainer=f"{case.trainer} {limit}"), 0, "1.raw", "all")
    assert not result.returncode and len(ARENA.findall(result.stderr)) == programs


def test_a_step_that_cannot_fit_gives_the_largest_minibatch_that_can(herd):
    case = BY_NAME["tdnn"]
    harness.restore(herd, case)
    times = range(-6, 9)
    example = (
        f"u <Nnet3Eg> <NumIo> 3 <NnetIo> input <I1V> {len(times)}"
        + "".join(f" <I1> 0 {t} 0" for t in times)
        + " ["
        + ("\n" + " 1" * networks.FEATURES) * len(times)
        + f" ] </NnetIo> <NnetIo> ivector <I1V> 1 <I1> 0 0 0 [{' 1' * networks.IVECTOR} ] </NnetIo>"
        f" <NnetIo> output <I1V> 1 <I1> 0 0 0 rows=1 dim={networks.PDFS} [ 0 1 ] </NnetIo>"
        " </Nnet3Eg>\n"
    )

    def attempt(size):
        (herd.cwd / "text").write_text(example * size)
        herd(f"nnet3-merge-egs --minibatch-size={size} ark:text ark:merged")
        return train(herd, case, 1, "out.raw", "merged")

    refusal = attempt(1000)
    largest = int(re.search(r"largest minibatch that fits has (\d+) examples", refusal.stderr)[1])
    assert refusal.returncode == 255 and not (herd.cwd / "out.raw").exists()
    assert attempt(largest + largest // 10).returncode == 255 and attempt(largest).returncode == 0


def test_a_convolution_in_several_pieces_follows_a_live_kaldi(herd, kaldi):
    """A piece holds 256 Ki elements on the CPU, so the first layer has two frames in each."""
    config = (
        "input-node name=input dim=640\n"
        "component name=a type=TimeHeightConvolutionComponent num-filters-in=16 "
        "num-filters-out=16 height-in=40 height-out=40 time-offsets=-3,0,1 height-offsets=-1,0,1\n"
        "component name=b type=TimeHeightConvolutionComponent num-filters-in=16 num-filters-out=2 "
        "height-in=40 height-out=20 height-subsample-out=2 time-offsets=-1,0,1 "
        "required-time-offsets=0 height-offsets=-1,0,1\n"
        "component name=s type=LogSoftmaxComponent dim=40\n"
        "component-node name=a component=a input=input\n"
        "component-node name=b component=b input=a\n"
        "component-node name=s component=s input=b\n"
        "output-node name=output input=s\n"
    )
    shape = [Io("input", 640, range(-3, 7)), Io("output", 40, range(6), labels=True)]
    case = harness.Case("pieces", config, frame_egs(shape, size=48), (replace(FAST, rate=1e-4),))
    case.make_egs(kaldi, "short.egs", 1)
    (herd.cwd / "nnet.config").write_text(config)
    kaldi("nnet3-init nnet.config 0.raw")
    case.train(kaldi, case.runs[0], ON_CPU, out="kaldi.raw")
    case.train(herd, case.runs[0], ON_CPU)
    harness.models.assert_same_change(*(herd.cwd / f"{n}.raw" for n in ("0", "kaldi", "out")))
