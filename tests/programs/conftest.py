"""Fixtures that run a shell command in the test's own folder, with Herd's or Kaldi's programs."""

import os
import subprocess
from contextlib import closing
from pathlib import Path

import lans
import pytest
import stand_ins

ROOT = Path(__file__).resolve().parents[2]
HERD_BIN = Path(os.environ.get("HERD_BUILD", ROOT)) / "bin"
KALDI_BIN = os.environ.get("KALDI_BIN")


class Shell:
    """Runs bash with `folders` first on PATH. $DATA is the folder of stored files."""

    def __init__(self, folders, cwd):
        self.cwd = cwd
        path = os.pathsep.join([*map(str, folders), os.environ["PATH"]])
        self.env = {**os.environ, "PATH": path, "DATA": str(ROOT / "tests/data")}

    def run(self, command, timeout=300):
        return subprocess.run(
            ["bash", "-eo", "pipefail", "-c", command],
            cwd=self.cwd,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )

    def __call__(self, command, **options):
        """The command must succeed."""
        result = self.run(command, **options)
        assert result.returncode == 0, f"{command}\n{result.stderr[-3000:]}"
        return result

    def fails(self, command, **options):
        """The command must fail without crashing. Returns its standard error."""
        result = self.run(command, **options)
        assert result.returncode in (1, 255), f"{command}: {result.returncode}\n{result.stderr}"
        assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
        return result.stderr


@pytest.fixture
def data():
    return ROOT / "tests/data"


@pytest.fixture
def herd(tmp_path):
    """Any use of the runner gets a broker and card locks of its own."""
    shell = Shell([HERD_BIN], tmp_path)
    broker = tmp_path / ".broker"
    shell.env.update(HERD_RUN_DIR=str(broker), HERD_LOCK_DIR=str(tmp_path))
    yield shell
    if (broker / "broker.log").exists():
        shell("herd stop")
        log = (broker / "broker.log").read_text()
        assert "Sanitizer" not in log and "runtime error" not in log, log


@pytest.fixture
def local(herd):
    """The runner on this PC alone."""
    for name in ("CUDA_VISIBLE_DEVICES", "HERD_MACHINES", "HERD_JOB_LOG"):
        herd.env.pop(name, None)
    with closing(lans.Runner(herd, herd.cwd)) as runner:
        yield runner


@pytest.fixture
def loopback(local):
    with closing(lans.Loopback(local.shell)) as runner:
        yield runner


@pytest.fixture
def lan(local, request):
    """A test LAN. Parametrise it indirectly with options of `test-lan up`."""
    if reason := lans.why_no_lan():
        pytest.skip(reason)
    with closing(lans.Lan(local.shell)) as runner:
        runner.control("up " + getattr(request, "param", ""))
        yield runner


@pytest.fixture
def cards(local):
    """Gives `local` two pretend cards, and the Herd that runs on them."""
    stand_ins.use_stand_ins(local.shell, HERD_BIN)
    return stand_ins.give_cards(local.shell)


@pytest.fixture
def gpu_lan(lan):
    """A test LAN whose Herd runs on the pretend cards, which are `cards[pc]`."""
    stand_ins.use_stand_ins(lan.shell, HERD_BIN)
    lan.cards = {
        pc: stand_ins.Cards(lan.files.parent / pc / "var-tmp/pretend-gpus") for pc in lans.PCS
    }
    return lan


def pytest_collection_modifyitems(items):
    """`make check-lan` runs the tests that use `lan`, and only those."""
    if os.environ.get("HERD_TEST_LAN"):
        items[:] = [item for item in items if "lan" in item.fixturenames]
        return
    for item in items:
        if "lan" in item.fixturenames:
            item.add_marker(pytest.mark.skip("`make check-lan` runs the tests on a LAN"))


@pytest.fixture
def kaldi(tmp_path):
    if not KALDI_BIN:
        pytest.skip("set KALDI_BIN to the folder of Kaldi's programs for live comparisons")
    return Shell([KALDI_BIN], tmp_path)
