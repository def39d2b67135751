"""Where there is no random choice, the egs programs write Kaldi's bytes."""

import json
import re

import pytest

from . import cases

PROGRAMS = [
    "nnet3-get-egs",
    "nnet3-get-egs-dense-targets",
    *[
        f"nnet3-{kind}{verb}-egs"
        for kind in ("", "chain-")
        for verb in ("copy", "merge", "shuffle", "subset")
    ],
]


@pytest.mark.parametrize("command", cases.CASES)
def test_output_has_kaldis_bytes(herd, data, command):
    assert (
        cases.digests(herd, command) == json.loads((data / "egs/results.json").read_text())[command]
    )


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_flag_of_kaldis_is_taken(herd, kaldi, program):
    flags = re.findall(
        r"^  --(\S+) .*default = \"?([^\")]*)", kaldi(f"{program} --help").stderr, re.M
    )
    given = " ".join(f"--{name}={value}" for name, value in flags if name not in ("config", "help"))
    assert len(flags) > 5
    assert "Usage" in herd(f"{program} {given} --help").stderr


def test_several_outputs_and_their_lists_are_kaldis(herd, kaldi):
    command = (
        cases.SETUP
        + "nnet3-copy-egs ark:$E/frame.egs ark,scp:1.ark,1.scp ark,t:2.txt 'ark:| cat >3.ark'"
    )
    show = "; nnet3-copy-egs 'scp:tac 1.scp |' ark:4.ark; sha256sum [1-4].*"
    assert herd(command + show).stdout == kaldi(command + show).stdout


def test_last_minibatches_of_several_structures_are_kaldis_as_a_set(herd, kaldi):
    herd(cases.SETUP + "nnet3-copy-egs --frame=random ark:$E/frame.egs ark:mixed.egs")

    def minibatches(shell):
        text = shell("nnet3-merge-egs --minibatch-size=4,2 ark:mixed.egs ark,t:-").stdout
        return sorted(re.split(r"merged-\d+", text))

    assert len(minibatches(herd)) > 3
    assert minibatches(herd) == minibatches(kaldi)
