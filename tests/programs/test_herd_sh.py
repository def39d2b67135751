"""herd.sh, the file that a recipe's path.sh sources."""

import shlex
import shutil

import pytest
from conftest import ROOT


@pytest.fixture(params=["bash", "dash"])
def recipe(herd, tmp_path, request):
    """Runs a command beside a path.sh. Each side's nnet3-train prints the side's name.
    Kaldi's Perl scripts source path.sh with /bin/sh, which is dash on Debian and Ubuntu."""
    for side, folder in (("herd", "my herd[1]/bin"), ("kaldi", "kaldi")):
        (tmp_path / folder).mkdir(parents=True)
        for name in ("nnet3-train", side):
            (tmp_path / folder / name).write_text(f"#!/bin/sh\necho {side}\n")
            (tmp_path / folder / name).chmod(0o755)
    shutil.copy(ROOT / "herd.sh", tmp_path / "my herd[1]")
    (tmp_path / "path.sh").write_text("export PATH=$PWD/kaldi:$PATH\n. './my herd[1]/herd.sh'\n")
    herd.env["PATH"] = "/usr/bin:/bin"
    herd.env.pop("HERD", None)
    return lambda command: herd(f"{request.param} -euc {shlex.quote(command)}")


def test_herd_hides_kaldi_quietly(recipe):
    result = recipe(". ./path.sh; cd /; nnet3-train")
    assert (result.stdout, result.stderr) == ("herd\n", "")


def test_herd_0_gives_kaldi_back_and_keeps_the_herd_command(recipe):
    assert recipe(". ./path.sh; HERD=0; . ./path.sh; nnet3-train; herd").stdout == "kaldi\nherd\n"


def test_sourcing_again_adds_nothing_to_the_path(recipe, tmp_path):
    source = ". './my herd[1]/herd.sh'"
    folder = tmp_path.resolve() / "my herd[1]/bin"
    assert recipe(f"{source}; {source}; echo $PATH").stdout == f"{folder}:/usr/bin:/bin\n"
    off = recipe(f"{source}; HERD=0; {source}; {source}; echo $PATH")
    assert off.stdout == f"/usr/bin:/bin:{folder}\n"


def test_an_unbuilt_herd_says_so(recipe):
    result = recipe("rm -r my*/bin; . ./path.sh; nnet3-train")
    assert result.stdout == "kaldi\n"
    assert "run make" in result.stderr


def test_a_subshell_and_a_pipe_find_herd_too(recipe):
    result = recipe('(. ./path.sh; nnet3-train); echo "$(. ./path.sh; nnet3-train)" | cat')
    assert (result.stdout, result.stderr) == ("herd\nherd\n", "")
