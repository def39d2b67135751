"""Jobs that move between workers part-way."""

import re

import pytest
from conftest import ROOT
from lans import until

from .runs import TUNING, make_egs, plant, train
from .tiny_runs import assert_right_model, prepare, tiny

MOVED = "The job has moved here"
CHAIN = ROOT / "tests/data/parity/chain-generic"


@pytest.fixture
def pc(local):
    local.machines("localhost cores=8 gpus=none")
    return local


def moved(runner, dir="exp"):
    """The logs of the jobs that moved."""
    logs = sorted(runner.files.glob(f"{dir}/log/train.*.log"))
    return [log for log in logs if MOVED in log.read_text()]


def objectives(log):
    return re.findall(
        r"(?:Average|Overall average) objective.*|.*max-change was.*", log.read_text()
    )


def assert_same_as_on_one_worker(pc, command):
    """Returns the standard error of the run on two."""
    errors = pc(f"{command} --dir exp --workers 2 --hand-overs always").stderr
    pc(f"{command} --dir one --workers 1")
    assert (pc.files / "exp/final.raw").read_bytes() == (pc.files / "one/final.raw").read_bytes()
    assert moved(pc) and not moved(pc, "one")
    for log in moved(pc):
        assert objectives(log) == objectives(pc.files / "one/log" / log.name)
    return errors


@pytest.mark.parametrize(
    ("network", "frames", "more"),
    [
        ("tdnn", 2, f"{TUNING}minibatch-size 40 {TUNING}backstitch-training-scale 0.3"),
        ("tdnn", 2, "--trainer.add-option=--accumulate=4"),
        ("lstm", 20, f"{TUNING}minibatch-size 3 --trainer.num-epochs 2"),
    ],
    ids=["backstitch", "accumulation", "momentum"],
)
def test_a_job_that_moves_ends_with_the_same_bytes_and_log(pc, network, frames, more):
    make_egs(pc, archives=6, frames=frames)
    more = f"--trainer.num-epochs 1 {more}"
    assert_same_as_on_one_worker(pc, train(network=network, more=more))


def test_a_chain_job_moves(pc):
    pc(
        f"mkdir egs; cp {CHAIN}/den.fst egs; cp {CHAIN}/short.egs egs/valid_diagnostic.cegs;"
        f"for n in 1 2 3; do cp {CHAIN}/long.egs egs/cegs.$n.ark; done"
    )
    more = f"--config {CHAIN}/nnet.config --chain.frame-subsampling-factor 1"
    assert_same_as_on_one_worker(pc, train(epochs=4, more=f"{more} {TUNING}minibatch-size 1"))


def test_a_job_that_diverges_before_it_moves_is_left_out(pc):
    prepare(pc)
    pc("rm egs/egs.[456].ark")
    for archive in (1, 2, 3):  # One of them is the archive of the job that moves.
        pc(f"cp egs/egs.{archive}.ark sound; rm -rf exp one")
        plant(pc, pc.files, archive, "nan")
        errors = assert_same_as_on_one_worker(pc, train(epochs=2, more="--config tiny.config"))
        pc(f"cp sound egs/egs.{archive}.ark")
        if any("not finite" in log.read_text() for log in moved(pc)):
            assert errors.count(f"on archive {archive}, is left out") == 4
            return
    pytest.fail("no job that diverged has moved")


@pytest.mark.parametrize(("choice", "moves"), [("auto", True), ("never", False)])
def test_three_jobs_on_two_cards_are_split_unless_that_is_forbidden(local, cards, choice, moves):
    local.machines("localhost cores=4")
    prepare(local)
    cards.set("step-ms", 25)
    small = f"{TUNING}minibatch-size 40"
    local(tiny(jobs=3, more=f"{small} --hand-overs {choice}"))
    assert bool(moved(local)) == moves


def test_a_pc_that_is_lost_during_a_hand_over_changes_nothing(gpu_lan):
    prepare(gpu_lan)
    for cards in gpu_lan.cards.values():
        cards.set("step-ms", 400)
    more = "--hand-overs always --averaging files --patience 4 >out"
    call = gpu_lan.start(tiny(jobs=7, iterations=8, more=more))
    # In the ring of seven jobs on six workers, each PC has a job under way to or from another.
    until(lambda: len(moved(gpu_lan)) >= 4, 120)
    gpu_lan.control("unplug pc3")
    assert "Going back to the last checkpoint" in gpu_lan.finish(call)
    assert_right_model(gpu_lan, jobs=7, iterations=8)
    final, alone = (gpu_lan.files / dir / "final.raw" for dir in ("exp", "alone"))
    assert final.read_bytes() == alone.read_bytes()
