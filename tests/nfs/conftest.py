"""Fixtures for the tests on kernel NFS. Each test gets a new folder on a share that all use."""

import itertools
import os
import subprocess
from pathlib import Path

import pytest
from guests import ROOT, Guests

BIN = Path(os.environ.get("HERD_BUILD", ROOT)) / "bin"
VERSIONS = os.environ.get("NFS_VERSIONS", "4.2 3").split()
NUMBERS = itertools.count(1)

NETWORK = """input-node name=input dim=16
component name=a type=NaturalGradientAffineComponent input-dim=48 output-dim=16 rank-in=4 rank-out=4
component name=r type=RectifiedLinearComponent dim=16
component name=b type=AffineComponent input-dim=16 output-dim=256
component name=s type=LogSoftmaxComponent dim=256
component-node name=a component=a input=Append(Offset(input,-1), input, Offset(input,1))
component-node name=r component=r input=a
component-node name=b component=b input=r
component-node name=s component=s input=b
output-node name=output input=s objective=linear
"""
MAKE_EGS = """mkdir egs
nnet3-get-egs --num-pdfs=256 --num-frames=2 --left-context=2 --right-context=2 \
  "ark:$DEMO/valid.feats" "ark:gunzip -c '$DEMO/valid.post.gz' |" ark:all.egs
nnet3-subset-egs --n=2000 ark:all.egs ark:- | nnet3-copy-egs ark:- ark:egs/egs.{1,2,3,4}.ark
nnet3-subset-egs --n=100 ark:all.egs ark:egs/valid_diagnostic.egs
tar c egs tiny.config"""


def pytest_configure(config):
    config.addinivalue_line("markers", "quick: runs in `make check-nfs`")


@pytest.fixture(scope="session", params=VERSIONS)
def guests(request, tmp_path_factory):
    """The share has /share/egs and /share/tiny.config."""
    folder = tmp_path_factory.mktemp("egs")
    (folder / "tiny.config").write_text(NETWORK)
    env = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}", "DEMO": str(ROOT / "demo")}
    files = subprocess.run(
        ["bash", "-ec", MAKE_EGS], cwd=folder, env=env, capture_output=True, check=True
    )
    lan = Guests(f"test{os.getpid()}")
    lan.version = request.param
    try:
        lan.control("up", "--size", "256M", "--options", f"vers={lan.version}")
        lan("nas", "tar x", input=files.stdout)
        yield lan
    finally:
        lan.control("down")


@pytest.fixture
def nfs(guests):
    folder = f"t{next(NUMBERS)}"
    guests("pc1", f"mkdir -p {folder}/.queue; cp .queue/machines {folder}/.queue")
    guests.here = folder
    yield guests
    guests.restore()


class Training:
    """A run of 48 iterations with two jobs each, in the folder exp."""

    def __init__(self, lan):
        tuning = "--trainer.optimization."
        self.lan = lan
        self.command = (
            "herd train --config /share/tiny.config --egs.dir /share/egs --use-gpu no --dir exp "
            f"--cmd 'herd run' --trainer.num-epochs 12 {tuning}minibatch-size 128 "
            f"{tuning}num-jobs-initial 2 {tuning}num-jobs-final 2"
        )

    def start(self, pc, alone=False, more=""):
        """With `alone`, the workers stay on that PC."""
        before = f"echo {pc} cores=2 >{pc}.machines; export HERD_MACHINES={pc}.machines; "
        return self.lan.start(pc, f"{before if alone else ''}exec {self.command} {more}")

    def model(self):
        return self.lan("nas", "md5sum <exp/final.raw")


@pytest.fixture(scope="session")
def undisturbed(guests):
    """The checksum of the model of a run that nothing disturbs."""
    here, guests.here = guests.here, "undisturbed"
    guests.control("on", "pc1", "mkdir", guests.here)
    Training(guests).start("pc1", alone=True).finish()
    model = Training(guests).model()
    guests.here = here
    return model


@pytest.fixture
def training(undisturbed, nfs):
    return Training(nfs)
