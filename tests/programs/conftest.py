"""Fixtures that run a shell command in the test's own folder, with Herd's or Kaldi's programs."""

import os
import subprocess
from pathlib import Path

import pytest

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
    return Shell([HERD_BIN], tmp_path)


@pytest.fixture
def kaldi(tmp_path):
    if not KALDI_BIN:
        pytest.skip("set KALDI_BIN to the folder of Kaldi's programs for live comparisons")
    return Shell([KALDI_BIN], tmp_path)
