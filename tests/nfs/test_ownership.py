"""One run at a time in a folder, whatever becomes of NFS's locks."""

import re

import pytest

LONG = "--trainer.num-epochs 3000"


@pytest.fixture
def without_locks(guests):
    """Only version 3 has the option."""
    if guests.version != "3":
        pytest.skip("nolock is an option of NFS 3")
    guests.control("remount", f"vers={guests.version},nolock")
    yield
    guests.control("remount", f"vers={guests.version}")


def check_refusal(training):
    first = training.start("pc2", alone=True, more=LONG)
    first.reach("Iteration 2/")
    refusal = training.start("pc1", alone=True, more=LONG).finish(255)
    owner = re.search(r"another run.* is at work in exp: process (\d+) on pc2", refusal)
    assert owner and first.process.poll() is None, refusal + first.output
    training.lan("pc2", f"grep -q train /proc/{owner[1]}/cmdline; kill {owner[1]}")
    first.process.wait()


def test_a_second_run_is_refused_with_the_name_of_the_first(training):
    check_refusal(training)


def test_a_second_run_is_refused_on_a_mount_without_locks(without_locks, training):
    check_refusal(training)


def test_a_run_whose_pc_has_died_is_resumed_on_another(training, undisturbed):
    training.start("pc2", alone=True).reach("Iteration 3/")
    training.lan.crash("pc2")
    output = training.start("pc1", alone=True).finish()
    assert re.search(r"Taking exp over from process \d+ on pc2", output), output
    assert "Going on from" in output
    assert training.model() == undisturbed


def test_a_run_that_was_cut_off_stops_when_it_returns_and_changes_nothing(training, undisturbed):
    nfs = training.lan
    first = training.start("pc2", alone=True)
    first.reach("Iteration 3/")
    nfs.unplug("pc2")
    assert "Taking exp over" in training.start("pc1", alone=True).finish()
    listing = "ls -AF exp; md5sum exp/herd.run exp/*.raw"
    before = nfs("nas", listing)
    nfs.plug("pc2")
    output = first.finish(255)
    assert "this run no longer owns exp" in output and "Iteration 40/" not in output
    nfs("pc2", "sync")
    assert nfs("nas", listing) == before
    assert training.model() == undisturbed
