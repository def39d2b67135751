"""How the build chooses among CUDA toolkits, with stand-ins for nvcc, and what it needs of a PC."""

import shutil
import subprocess

import pytest
from conftest import ROOT


@pytest.fixture
def toolkits(tmp_path):
    def add(folder, release, complaint=None):
        nvcc = tmp_path / folder / "bin/nvcc"
        nvcc.parent.mkdir(parents=True)
        refusal = f"echo '{complaint}' >&2; exit 1" if complaint else "true"
        version = f"echo 'Cuda compilation tools, release {release}, V{release}.119'"
        nvcc.write_text(f'#!/bin/sh\nif [ "$1" = --version ]; then {version}; else {refusal}; fi\n')
        nvcc.chmod(0o755)
        return str(nvcc)

    return add


def choose(tmp_path):
    """Returns whether make would build the GPU side and with which nvcc, and what it says."""
    tools = tmp_path / "tools"
    tools.mkdir(exist_ok=True)
    for name in "bash echo sed grep sort find make".split():
        (tools / name).symlink_to(shutil.which(name))
    env = {"PATH": f"{tmp_path}/usr/bin:{tools}", "HERD_CUDA_PREFIXES": str(tmp_path)}
    command = ["make", "-s", "--eval", "show: ; @echo $(CUDA) $(NVCC)", "show"]
    result = subprocess.run(command, cwd=ROOT, env=env, text=True, capture_output=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout.split(), result.stderr


def test_an_old_nvcc_on_path_gives_way_to_the_newest_that_works(tmp_path, toolkits):
    toolkits("usr", "11.5")
    toolkits("cuda-12.4", "12.4")
    best = toolkits("cuda-12.10", "12.10")
    toolkits("cuda-13.0", "13.0", "error: unsupported GNU version")
    assert choose(tmp_path) == (["1", best], "")


def test_a_usable_nvcc_on_path_is_taken(tmp_path, toolkits):
    on_path = toolkits("usr", "12.0")
    toolkits("cuda", "13.0")
    assert choose(tmp_path) == (["1", on_path], "")


def test_without_a_usable_nvcc_the_cpu_side_is_built_and_the_reasons_are_given(tmp_path, toolkits):
    old = toolkits("usr", "11.5")
    picky = toolkits("cuda", "12.0", "error: unsupported GNU version")
    choice, reasons = choose(tmp_path)
    assert choice == ["0"]
    assert reasons.count(f"{old} is CUDA 11.5, and Herd needs 12 or later") == 1
    assert f"{picky} cannot compile here: error: unsupported GNU version" in reasons


def test_the_doctor_checks_that_a_pc_can_load_openblas(local):
    assert "ok    build: it runs there" in local.shell.run("herd doctor --use-gpu=no").stdout
    local.write("lib/libopenblas.so.0", "")
    result = local.shell.run("LD_LIBRARY_PATH=$PWD/lib herd doctor --use-gpu=no")
    assert result.returncode == 1 and "FAULT build: cannot load OpenBLAS" in result.stdout
    assert "apt-get install libopenblas0" in result.stdout
