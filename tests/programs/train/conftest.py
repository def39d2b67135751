"""A recipe's folder around the made-up corpus of tests/data/corpus."""

import os

import pytest

from . import recipes


@pytest.fixture
def recipe(local, kaldi):
    """Herd's programs come before Kaldi's, as after herd.sh. Kaldi's scripts have stand-ins."""
    local.shell.env["PATH"] += os.pathsep + kaldi.env["PATH"]
    local.machines("localhost cores=8 gpus=none")
    local.shell.env["HERD_CACHE_DIR"] = str(local.files / "cache")
    recipes.lay_out(local)
    return local
