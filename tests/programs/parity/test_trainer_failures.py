"""Whatever goes wrong, the trainer gives one message with the cause, fails, and writes nothing."""

import math
import re
import struct

import pytest

from parity import cases, harness
from parity.examples import Io, frame_egs
from parity.networks import FEATURES, PDFS

TRAIN = f"nnet3-train {harness.HERD_DEVICE}"


@pytest.fixture
def folder(herd):
    return harness.restore(herd, cases.TDNN)


@pytest.fixture
def refusal(herd, folder):
    """Trains, and returns the message after checking that it is all that the trainer left."""

    def train(egs="ark:short.egs", model="0.raw", out="out.raw", before=""):
        files = {path: path.read_bytes() for path in folder.iterdir()}
        log = herd.fails(f'{before}{TRAIN} "{model}" "{egs}" {out}')
        assert {path: path.read_bytes() for path in folder.iterdir()} == files
        messages = re.findall(r"^ERROR \(nnet3-train\S+ (.*)", log, re.MULTILINE)
        assert len(messages) == 1, log
        return messages[0]

    return train


def has_numbers(message, *numbers):
    return {str(n) for n in numbers} <= set(re.findall(r"\b\d+\b", message))


@pytest.mark.parametrize(
    "egs",
    [
        "ark:cut.egs",
        "ark,bg:cut.egs",
        "ark:cat cut.egs |",
        "ark,bg:nnet3-copy-egs ark:cut.egs ark:- | nnet3-shuffle-egs --buffer-size=2 ark:- ark:- |",
        "ark:nnet3-copy-egs ark:cut.egs ark:- | cat |",
    ],
)
def test_a_cut_archive(herd, refusal, egs):
    herd("head -c -500 long.egs >cut.egs")
    assert "cut.egs" in refusal(egs)


def test_a_damaged_archive_gives_the_place(folder, refusal):
    data = (folder / "long.egs").read_bytes()
    at = data.index(b"<NumIo>", len(data) // 2)
    (folder / "bad.egs").write_bytes(data[:at] + b"<Nonsense" + data[at + 9 :])
    message = refusal("ark:bad.egs")
    assert "bad.egs" in message
    assert abs(int(re.search(r"byte (\d+)", message)[1]) - at) < 40


@pytest.mark.parametrize("model", ["cut.raw", "nnet3-copy cut.raw - |"])
def test_a_cut_model(herd, refusal, model):
    herd("head -c -900 0.raw >cut.raw")
    assert "cut.raw" in refusal(model=model)


@pytest.mark.parametrize("missing", [{"model": "absent"}, {"egs": "ark:absent"}])
def test_a_missing_file(refusal, missing):
    assert re.search("absent.*No such file", refusal(**missing))


@pytest.mark.parametrize(
    "egs",
    [
        "ark:cat short.egs absent | nnet3-copy-egs ark:- ark:- |",
        "ark:cat short.egs | cat - absent | cat |",
        "ark,bg:nnet3-copy-egs ark:short.egs ark:- | cat - absent |",
    ],
)
def test_a_failure_in_any_stage_of_a_pipe(refusal, egs):
    assert "absent" in refusal(egs)


@pytest.mark.parametrize(
    ("index", "io", "right"),
    [(0, Io("input", 23, range(-6, 9)), FEATURES), (2, Io("output", 23, range(4), True), PDFS)],
    ids=["input", "output"],
)
def test_a_dimension_mismatch_gives_both_dimensions(herd, refusal, index, io, right):
    shape = cases.chunk(6, 4, 5)
    shape[index] = io
    frame_egs(shape)(herd, "other.egs", 1)
    message = refusal("ark:other.egs")
    assert io.name in message and "other.egs" in message and has_numbers(message, 23, right)


@pytest.mark.parametrize(("left", "right"), [(5, 5), (6, 4)])
def test_too_little_context(herd, refusal, left, right):
    frame_egs(cases.chunk(left, 4, right))(herd, "narrow.egs", 1)
    message = refusal("ark:narrow.egs")
    assert "narrow.egs" in message and "context" in message


def test_examples_that_lack_an_input(herd, refusal):
    frame_egs(cases.chunk(6, 4, 5)[::2])(herd, "bare.egs", 1)
    assert "ivector" in refusal("ark:bare.egs")


def test_examples_for_an_output_that_the_model_lacks(herd, refusal):
    frame_egs([*cases.chunk(6, 4, 5), Io("output-b", 3, range(4), True)])(herd, "more.egs", 1)
    assert "output-b" in refusal("ark:more.egs")


def test_a_full_disk(refusal):
    assert re.search("/dev/full.*No space left", refusal(out="/dev/full"))


def test_a_failed_write_keeps_the_old_file(herd, refusal):
    herd("echo old >out.raw")
    assert re.search("out.raw.*too large", refusal(before="trap '' XFSZ; ulimit -f 2; "))


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_model_that_is_not_finite(folder, refusal, value):
    data = (folder / "0.raw").read_bytes()
    at = data.rindex(b"<BiasParams> FV ") + 21
    (folder / "bad.raw").write_bytes(data[:at] + struct.pack("<f", value) + data[at + 4 :])
    assert re.search("bad.raw.*final.*NaN or infinity", refusal(model="bad.raw"))


def test_an_objective_that_is_not_finite_names_the_minibatch(herd, folder, refusal):
    frame_egs(cases.chunk(6, 4, 5), compress=False)(herd, "bad.egs", 20)
    data = bytearray((folder / "bad.egs").read_bytes())
    features = [m.end() for m in re.finditer(re.escape(b"FM \4" + struct.pack("<i", 90)), data)]
    struct.pack_into("<f", data, features[13] + 5 + 4 * 7 * FEATURES, math.nan)
    (folder / "bad.egs").write_bytes(data)
    message = refusal("ark:bad.egs")
    assert "finite" in message and re.search(r"minibatch 13\b", message)


def test_no_examples_is_status_1(herd, folder):
    assert herd.run(f"{TRAIN} 0.raw ark:/dev/null out.raw").returncode == 1
