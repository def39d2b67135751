"""Jobs that move between workers part-way."""

import re

import pytest
from conftest import ROOT
from lans import PCS, until

from .runs import TUNING, make_egs, plant, train
from .tiny_runs import NETWORK, finish_slowly, prepare, tiny, train_on_one_cpu

MOVED = "The job has moved here"
CHAIN = ROOT / "tests/data/parity/chain-generic"
# No node uses it, so it adds 4 MB to a job's state and little to its work.
BALLAST = "component name=ballast type=AffineComponent input-dim=1000 output-dim=1000\n"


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


def test_always_moves_a_job_whatever_the_workers_speeds(local, cards):
    """Otherwise the checks that use it would depend on the machine's load."""
    local.machines("localhost cores=4")
    prepare(local)
    cards.set("step-ms", 300, card=1)
    local(tiny(jobs=3, more="--hand-overs always"))
    assert [log.name.split(".")[1] for log in moved(local)] == ["2", "3"]


def transfers(lan):
    """The sending and the receiving PC of each connection that has much still to send."""
    found = []
    for pc in PCS:
        for line in lan.shell(f"ss -N {lan.name}-{pc} -tnH").stdout.splitlines():
            _, _, unsent, _, peer = line.split()[:5]
            other = re.match(r"10\.77\.0\.(\d):", peer)
            if other and f"pc{other[1]}" != pc and int(unsent) > 50_000:
                found.append({"sender": pc, "receiver": f"pc{other[1]}"})
    return found


@pytest.mark.parametrize("lost", ["sender", "receiver"])
def test_a_pc_that_is_lost_during_a_hand_over_changes_nothing(gpu_lan, lost):
    """Averages go through the shared folder, so only jobs cross the links, in 8 s each. Seven jobs
    on six workers make a chain through all PCs. pc1 has the driver, and is not the one to lose."""
    prepare(gpu_lan)
    gpu_lan.write("tiny.config", NETWORK + BALLAST)
    for pc, cards in gpu_lan.cards.items():
        cards.set("step-ms", 400)
        gpu_lan.control(f"rate {pc} 4mbit")
    more = "--hand-overs always --averaging files --exchange fp32 --patience 8 >out"
    call = gpu_lan.start(tiny(jobs=7, iterations=4, more=more))
    transfer = until(lambda: [t for t in transfers(gpu_lan) if t[lost] != "pc1"], 180)[0]
    gpu_lan.control(f"unplug {transfer[lost]}")
    assert transfer in transfers(gpu_lan)
    for pc in PCS:
        gpu_lan.control(f"rate {pc} 1gbit")
    assert "Going back to the last checkpoint" in finish_slowly(gpu_lan, call)
    train_on_one_cpu(gpu_lan, jobs=7, iterations=4)
    gpu_lan("cmp exp/final.raw alone/final.raw")
