"""Training on one PC with two pretend cards."""

import re
import socket

import pytest

from .runs import DEMO
from .tiny_runs import assert_right_model, await_group, groups, prepare, tiny

EGS = '"ark:nnet3-merge-egs --minibatch-size=300 ark:egs/egs.1.ark ark:- |"'


@pytest.fixture
def pc(local, cards):
    local.machines("localhost cores=4")
    prepare(local)
    return local


def cards_of_processes(cards):
    opened = {}
    for pid, card in cards.events("context"):
        opened.setdefault(pid, []).append(card)
    return sorted(opened.values())


@pytest.mark.parametrize("more", ["--cmd 'herd run --gpus-per-job 2'", "--share-gpus true"])
def test_each_worker_keeps_to_a_card_of_its_own(pc, cards, more):
    output = pc(tiny(more=more)).stdout
    assert groups(output)[-1][1].endswith("(2 ranks in 1 group)")
    assert cards_of_processes(cards) == [["0"], ["1"]]
    assert_right_model(pc)


@pytest.mark.parametrize("use", ["yes", "optional"])
def test_the_only_worker_moves_off_a_card_that_herd_has_no_code_for(pc, cards, use):
    cards.set("capability", 61, card=0)
    result = pc(tiny(jobs=1, more=f"--use-gpu {use} --patience 120"))
    assert re.search(
        r"on GPU 0: .* built without code for the Pretend GPU.* CUDA 12", result.stderr
    )
    assert re.search(r"Going on without GPU 0 of .* leave that card out of gpus=", result.stderr)
    assert cards.events("context")[-1][1] == "1"
    assert_right_model(pc, jobs=1)


def test_without_a_usable_card_the_run_fails_or_takes_the_cpu(pc, cards):
    cards.set("capability", 61)
    assert "built without code" in pc.fails(tiny()).splitlines()[-1]
    assert groups(pc(tiny(more="--use-gpu optional")).stdout)[-1][1] == "files (on CPUs)"


def test_a_card_that_is_mended_is_taken_back(pc, cards):
    cards.set("fault", 1, card=1)
    cards.set("step-ms", 500)
    call = pc.start(tiny(iterations=60, more="--patience 2 >out"))
    await_group(pc, call, 1, "its own memory")
    cards.set("fault", 0, card=1)
    await_group(pc, call, 2)
    cards.set("step-ms", 0)
    assert "on GPU 1: GPU: running a step" in pc.finish(call)
    assert_right_model(pc, iterations=60)


def test_a_fallback_ends_when_its_cause_does(pc, cards):
    cards.set("nccl-fails", 1)
    cards.set("step-ms", 500)
    call = pc.start(tiny(iterations=100, more="--patience 1.5 >out"))
    await_group(pc, call, 2, "files")
    cards.set("nccl-fails", 0)
    await_group(pc, call, 2, "NCCL 2.0.0 (")
    assert call.poll() is None


def test_nccl_that_hangs_with_p2p_is_tried_without(pc, cards):
    cards.set("p2p-hangs", 1)
    result = pc(tiny(more="--patience 2"))
    assert "did not finish its self-test in time" in result.stderr
    assert "without P2P" in groups(result.stdout)[0][1]


def test_the_ports_can_be_fixed(pc, cards):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in pc.fails(tiny(more=f"--ports {port}"))
    assert "--ports is '9-1'" in pc.fails(tiny(more="--ports 9-1"))
    assert "NCCL" in pc(tiny(more="--ports 21100-21199")).stdout
    ports = [int(port) for _, _, port in cards.events("nccl-listens")]
    assert ports and all(21100 < port <= 21199 for port in ports)


def test_one_job_on_two_cards_averages_through_nccl(pc, cards):
    job = f"--num-gpus=2 --average-period=1 0.raw {EGS}"
    pc(f"nnet3-init tiny.config 0.raw; nnet3-train --use-gpu=no {job} files.raw")
    assert "through NCCL" in pc(f"nnet3-train --use-gpu=yes {job} nccl.raw").stderr
    assert cards_of_processes(cards) == [["0"], ["1"]]
    pc("cmp files.raw nccl.raw")  # A sum of two has no order.


def test_jobs_that_wait_for_a_card_take_one_each_and_then_take_turns(pc, cards):
    """As Kaldi's drivers start them under run.pl. A card has room for one."""
    for name, value in {
        "memory": 500,
        "context-mb": 300,
        "context-ms": 300,
        "step-ms": 100,
    }.items():
        cards.set(name, value)
    pc(f"nnet3-init {DEMO}/tdnn.config 0.raw")
    calls = [pc.start(f"nnet3-train --use-gpu=wait 0.raw {EGS} {n}.raw") for n in range(3)]
    logs = [pc.finish(call) for call in calls]
    assert {card for _, card in cards.events("context")[:2]} == {"0", "1"}
    assert all(len(opened) == 1 for opened in cards_of_processes(cards))
    assert not any("out of memory" in log for log in logs)


def test_a_job_passes_over_a_card_that_it_cannot_use(pc, cards):
    cards.set("capability", 61, card=0)
    pc(f"nnet3-init tiny.config 0.raw; nnet3-train --use-gpu=yes 0.raw {EGS} 1.raw")
    assert cards.events("context")[-1][1] == "1"


def test_the_doctor_trains_on_each_card_and_names_those_that_fail_or_do_not_exist(pc, cards):
    cards.set("count", 4)
    assert "No faults" in pc("herd doctor").stdout
    cards.set("capability", 61, card=1)
    cards.set("fault", 1, card=2)
    pc.machines("localhost cores=4 gpus=0,1,2,3,7")
    result = pc.shell.run("herd doctor")
    faults = dict(re.findall(r"FAULT (GPU \d+): (.*)", result.stdout))
    assert result.returncode == 1 and sorted(faults) == ["GPU 1", "GPU 2", "GPU 7"]
    assert "without code" in faults["GPU 1"] and "launch failure" in faults["GPU 2"]
    assert "gpus=" in faults["GPU 7"] and "(2 ranks in 1 group)" in result.stdout
