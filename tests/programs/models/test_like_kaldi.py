"""The model programs against Kaldi's, stored and live."""

import json
import re

import pytest

from .cases import CASES


@pytest.mark.parametrize("name", CASES)
def test_stored(herd, data, name):
    expected = json.loads((data / "models/results.json").read_text())[name]
    CASES[name].check(CASES[name].result(herd), expected)


@pytest.mark.parametrize("name", CASES)
def test_live(herd, kaldi, name):
    CASES[name].check(CASES[name].result(herd), CASES[name].result(kaldi))


def test_the_stored_network_has_every_kind(data):
    table = (data.parents[1] / "nnet/model/components.def").read_text()
    config = (data / "models/kinds.config").read_text()
    assert set(re.findall(r"^X\((\w+)\)", table, re.M)) == set(
        re.findall(r"type=(\w+)Component", config)
    )


@pytest.mark.parametrize("binary", ["true", "false"])
def test_kaldi_reads_a_new_network(herd, kaldi, binary):
    herd(f"nnet3-init --binary={binary} $DATA/models/kinds.config new")
    kaldi(f"nnet3-copy --binary={binary} new copy; cmp new copy")


@pytest.mark.parametrize(
    "program",
    [
        *"init copy info average show-progress am-init am-copy am-info am-adjust-priors".split(),
        *"combine compute compute-from-egs acc-lda-stats chain-acc-lda-stats".split(),
    ],
)
def test_every_flag_of_kaldis_is_taken(herd, kaldi, program):
    usage = kaldi(f"nnet3-{program} --help").stderr
    flags = re.findall(r"^  (--\S+) +:.*\((\w+), default = \"?(.*?)\"?\)$", usage, re.M)
    assert flags
    given = " ".join(f"{flag}='{value}'" for flag, _, value in flags if flag != "--config")
    result = herd.run(f"nnet3-{program} {given}")
    assert result.returncode == 1 and "ERROR" not in result.stderr, result.stderr
