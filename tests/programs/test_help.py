"""Each line of every program's --help can be read without the lines around it."""

import re

import pytest
from conftest import ROOT

TABLE = (ROOT / "tools/programs.def").read_text()
PROGRAMS = re.findall(r'^PROGRAM\("([^"]+)"', TABLE, re.M)
# The summaries of the commands that only Herd starts are in brackets.
COMMANDS = [f"herd {name}" for name in re.findall(r'^COMMAND\("([^"]+)", \w+,\s+"\w', TABLE, re.M)]
DRIVERS = [f"herd train {name}" for name in ("dnn", "rnn", "raw-dnn", "raw-rnn", "chain", "e2e")]
LEANS_ON_ANOTHER_LINE = re.compile(
    r"^(the same|the last$|then|or|and|its|their|they|such|beyond|at|in one|how many to)\b"
    r"|\b(them|those|too|that pruning)$|\bthe same (for|as)\b"
)


def test_no_help_shows_a_sentinel_or_leans_on_another_line(herd):
    faults, rows = [], 0
    for command in PROGRAMS + COMMANDS + DRIVERS:
        result = herd(f"{command} --help")
        for line in (result.stdout + result.stderr).splitlines():
            row = re.fullmatch(r"  \S+ +: (.*?)( \(\w+, default = .*\))?", line)
            rows += bool(row)
            sentinel = re.search(r"214748364\d|default = -1\)", line)
            if sentinel or (row and LEANS_ON_ANOTHER_LINE.search(row[1])):
                faults.append(f"{command}: {' '.join(line.split())}")
    assert not faults and rows > 500


@pytest.mark.parametrize("command", ["herd report", "herd train", "nnet3-info"])
def test_the_usage_is_what_one_types(herd, command):
    assert f"\nUsage: {command} [options]" in herd(f"{command} --help").stderr
