"""Who owns a run's folder. The other PC is pretended here; tests/nfs has real ones."""

import os
import shutil
import time

import pytest
from lans import until

from .runs import make_egs, next_stage, train

OTHER = "exp/herd.owner/0123456789abcdef.4242.0badb007.pc9.lab"


@pytest.fixture
def pc(local):
    local.machines("localhost cores=2 gpus=none")
    make_egs(local, archives=2)
    return local


def test_an_owner_on_another_pc_holds_the_folder_while_it_shows_signs_of_life(pc):
    other = pc.files / OTHER
    other.mkdir(parents=True)
    command = train(jobs=(1, 1), more="--exit-stage 1")
    call = pc.start(command)
    until(lambda: os.utime(other, (time.time(),) * 2) or call.poll() is not None)
    assert "is at work in exp: process 4242 on pc9.lab" in pc.finish(call, 255)
    assert not (pc.files / "exp/herd.run").exists()
    assert "Taking exp over from process 4242 on pc9.lab" in pc(command).stdout
    assert next_stage(pc.files / "exp") == 1
    assert not list(pc.files.glob("exp/herd.owner*"))


def test_a_run_that_loses_its_folder_stops_and_names_the_new_owner(pc):
    call = pc.start(train(jobs=(1, 1), epochs=3000))
    until(lambda: next_stage(pc.files / "exp") > 1, 120)
    [own] = pc.files.glob("exp/herd.owner/*")
    (pc.files / OTHER).mkdir()
    own.rename(pc.files / "gone")
    state = (pc.files / "exp/herd.run").read_text()
    errors = pc.finish(call, 255)
    assert "no longer owns exp" in errors and "(process 4242 on pc9.lab) took it over" in errors
    assert (pc.files / "exp/herd.run").read_text() == state
    assert (pc.files / OTHER).exists()


def test_a_write_that_began_before_the_folder_was_lost_does_not_land(local):
    own = local.files / OTHER
    own.mkdir(parents=True)
    local.write("exp/egs", "the new owner's")
    os.mkfifo(local.files / "fifo")
    local.shell.env["HERD_STAGING_FOLDER"] = str(own)
    call = local.start('nnet3-copy-egs "ark:cat $DATA/egs/frame.egs fifo|" ark:exp/egs')
    until(lambda: list(own.iterdir()))
    shutil.rmtree(own)
    local.write("fifo", "")
    assert "exp/egs: cannot put the file in place" in local.finish(call, 255)
    assert local.read("exp/egs") == "the new owner's"
    local("nnet3-copy-egs ark:$DATA/egs/frame.egs ark:elsewhere")
