"""The random choices have the right distributions, and follow --srand."""

import math
import re
from collections import Counter

import pytest

from .cases import SETUP

EG = (
    "{} <Nnet3Eg> <NumIo> 2 <NnetIo> input <I1V> 1 <I1> 0 0 0 [ 1 ] </NnetIo> "
    "<NnetIo> output <I1V> 4 <I1> 0 0 0 <I1> 0 1 0 <I1> 0 2 0 <I1> 0 3 0 "
    "[ 0 ; 1 ; 2 ; 3 ] </NnetIo> </Nnet3Eg>\n"
)
COUNT = 4000


def write_egs(herd, count):
    (herd.cwd / "in.egs").write_text("".join(EG.format(i) for i in range(count)))


def keys(text):
    return re.findall(r"(\S+) <Nnet3Eg>", text)


def numbers(herd, command):
    return [int(key) for key in keys(herd(f"{command} ark:in.egs ark,t:-").stdout)]


def assert_shares(draws, shares):
    """Each count is within four standard deviations of what its share leads one to expect."""
    counts, total = Counter(draws), len(draws)
    assert set(counts) <= set(shares)
    for value, p in shares.items():
        assert abs(counts[value] - total * p) <= 4 * math.sqrt(total * p * (1 - p)), (value, counts)


def uniform(values):
    return {value: 1 / len(values) for value in values}


def test_random_frames_are_uniform(herd):
    write_egs(herd, COUNT)
    text = herd("nnet3-copy-egs --frame=random ark:in.egs ark,t:-").stdout
    chosen = re.findall(r"output <I1V> 1 <I1> 0 (\d) 0\s+\[\s+(\d) \]", text)
    assert len(chosen) == COUNT
    assert_shares(chosen, uniform([(t, t) for t in "0123"]))


@pytest.mark.parametrize("mean", [0.3, 1.75])
def test_keep_proportion_is_the_mean_number_of_copies(herd, mean):
    write_egs(herd, COUNT)
    copies = Counter(numbers(herd, f"nnet3-copy-egs --keep-proportion={mean}"))
    assert_shares(
        [copies[i] for i in range(COUNT)], {int(mean): 1 - mean % 1, int(mean) + 1: mean % 1}
    )


def test_outputs_are_taken_in_turn_or_independently(herd):
    write_egs(herd, COUNT)

    def places(option):
        herd(f"nnet3-copy-egs {option} ark:in.egs ark,t:0 ark,t:1 ark,t:2")
        found = sorted(
            (int(key), i) for i in range(3) for key in keys((herd.cwd / str(i)).read_text())
        )
        assert [key for key, _ in found] == list(range(COUNT))
        return [i for _, i in found]

    assert places("") == [i % 3 for i in range(COUNT)]
    drawn = places("--random")
    assert_shares(
        list(zip(drawn[::2], drawn[1::2], strict=True)),
        uniform([(a, b) for a in range(3) for b in range(3)]),
    )


@pytest.mark.parametrize(
    ("command", "outcomes"),
    [
        ("nnet3-shuffle-egs", ["012", "021", "102", "120", "201", "210"]),
        ("nnet3-subset-egs --n=2", ["01", "02", "10", "12", "20", "21"]),
    ],
)
def test_all_orders_are_equally_likely(herd, command, outcomes):
    write_egs(herd, 3)
    text = herd(
        f"for seed in {{1..150}}; do {command} --srand=$seed ark:in.egs ark,t:-; done"
    ).stdout
    drawn = re.findall("." * len(outcomes[0]), "".join(keys(text)))
    assert len(drawn) == 150
    assert set(drawn) == set(outcomes)
    assert_shares(drawn, uniform(outcomes))


def test_a_subset_draws_evenly_from_its_input(herd):
    write_egs(herd, COUNT)
    chosen = numbers(herd, "nnet3-subset-egs --n=800")
    assert len(set(chosen)) == 800
    assert_shares([i * 8 // COUNT for i in chosen], uniform(range(8)))


def test_a_buffer_holds_an_example_for_a_geometric_time(herd):
    """Each newcomer pushes out a given one of 20 with chance 1/20."""
    write_egs(herd, COUNT)
    order = numbers(herd, "nnet3-shuffle-egs --buffer-size=20")
    assert sorted(order) == list(range(COUNT))
    waits = [place + 20 - i for place, i in enumerate(order)][200:-20]
    stay = 0.95**10
    shares = {0: 1 - stay, 1: stay - stay**2, 2: stay**2 - stay**3, 3: stay**3}
    assert_shares([min((wait - 1) // 10, 3) for wait in waits], shares)


@pytest.mark.parametrize(
    "command",
    [
        "nnet3-copy-egs --frame=random ark:$E/frame.egs",
        "nnet3-shuffle-egs --buffer-size=5 ark:$E/frame.egs",
        "nnet3-subset-egs --n=5 ark:$E/frame.egs",
        "nnet3-get-egs --num-pdfs=6 --num-frames=5,3 ark:$E/feats.ark ark:$E/post.ark",
        "nnet3-chain-shuffle-egs ark:$E/chain.cegs",
    ],
)
def test_the_seed_decides_the_result(herd, command):
    program, rest = command.split(" ", 1)
    sums = [
        herd(f"{SETUP}{program} --srand={seed} {rest} ark:- | cksum").stdout for seed in (1, 1, 2)
    ]
    assert sums[0] == sums[1] != sums[2]


def cut(shell, frames, options, utterances=600):
    """Each utterance's chunks, as (first frame, size); and each i-vector's frame."""
    rows = " ; ".join(map(str, range(frames)))
    (shell.cwd / "feats").write_text("".join(f"{u:04} [ {rows} ]\n" for u in range(utterances)))
    text = shell(
        f"nnet3-get-egs-dense-targets {options} --compress=false "
        "--ivectors=ark:feats ark:feats ark:feats ark,t:-"
    ).stdout
    chunks, sources = {}, []
    for u, first, source, size in re.findall(
        r"(\d+)-(\d+) <N.*?ivector.*?\[\s+(\d+).*?output <I1V> (\d+)", text, re.S
    ):
        chunks.setdefault(u, []).append((int(first), int(size)))
        sources.append(int(source))
    return [tuple(found) for found in chunks.values()], sources


def test_spare_frames_fall_anywhere_between_chunks(herd):
    """17 frames: two chunks of 8 lose 1 frame, at cost 2; three would repeat 7."""
    shares = uniform([((0, 8), (8, 8)), ((0, 8), (9, 8)), ((1, 8), (9, 8))])
    assert_shares(cut(herd, 17, "--num-frames=8")[0], shares)


def test_unusual_sizes_go_to_either_end(herd):
    """Only 10 + 10 + 3 is within 2 of fitting 23 frames."""
    shares = uniform([((0, 3), (3, 10), (13, 10)), ((0, 10), (10, 10), (20, 3))])
    assert_shares(cut(herd, 23, "--num-frames=10,3")[0], shares)


def test_ivectors_come_from_an_utterances_length_after_the_examples_start(herd):
    _, sources = cut(herd, 4, "--num-frames=4 --left-context=1")
    assert_shares(sources, {0: 0.5, 1: 0.25, 2: 0.25})


@pytest.mark.parametrize(
    ("frames", "options"),
    [
        (5, "1"),
        (19, "8"),
        (26, "10,7,4"),
        (11, "10,7,4"),
        (67, "12,9,8 --num-frames-overlap=3"),
        (41, "9,14"),
    ],
)
def test_chunks_are_distributed_as_kaldis(herd, kaldi, frames, options):
    ours, theirs = (
        Counter(cut(shell, frames, f"--num-frames={options}")[0]) for shell in (herd, kaldi)
    )
    for chunks in ours + theirs:
        assert abs(ours[chunks] - theirs[chunks]) <= 5.5 * math.sqrt(
            ours[chunks] + theirs[chunks]
        ), (ours, theirs)


def test_subsampled_labels_come_one_for_each_output_frame(herd):
    (herd.cwd / "feats").write_text("u [ 0 ; 1 ; 2 ; 3 ; 4 ; 5 ; 6 ; 7 ; 8 ]\n")
    (herd.cwd / "post").write_text("u [ 2 1 ] [ 0 1 ] [ 1 1 ]\n")
    text = herd(
        "nnet3-get-egs --num-pdfs=3 --num-frames=9 --frame-subsampling-factor=3 "
        "ark:feats ark:post ark,t:-"
    )
    assert "<I1> 0 3 0 <I1> 0 6 0 rows=3 dim=3 [ 2 1 ] dim=3 [ 0 1 ] dim=3 [ 1 1 ]" in text.stdout
