"""`herd train` on three PCs with two pretend cards each, through the stand-in for NCCL."""

import re
import signal

import pytest
from lans import PCS, name_of, send, until

from .runs import next_stage
from .tiny_runs import assert_right_model, await_checkpoint, await_group, groups, prepare, tiny

RUN = {"jobs": 6, "iterations": 40}


@pytest.fixture
def pcs(gpu_lan):
    gpu_lan.machines(*(f"{pc} cores=2 silence=4" for pc in PCS))
    prepare(gpu_lan)
    return gpu_lan


def set_pace(pcs, milliseconds):
    for cards in pcs.cards.values():
        cards.set("step-ms", milliseconds)


def start_slowly(pcs, more="", before=""):
    set_pace(pcs, 500)
    return pcs.start(f"env {before} " + tiny(more=f"--patience 4 {more} >out", **RUN))


def finish(pcs, call):
    """Returns the warnings."""
    set_pace(pcs, 0)
    warnings = pcs.finish(call)
    assert_right_model(pcs, **RUN)
    return warnings


def assert_nccl_throughout(output):
    assert all(
        transport.startswith("NCCL 2.0.0 (") for names, transport in groups(output) if names[1:]
    )


def share_daemons(pcs, pc):
    pids = pcs.shell(f"ip netns pids {pcs.name}-{pc}").stdout.split()
    return [pid for pid in pids if name_of(pid) == "bindfs"]


def test_a_late_pc_and_a_returning_one_average_through_nccl(pcs):
    pcs.control("unplug pc2")
    pcs.control("unplug pc3")
    call = start_slowly(pcs)
    await_group(pcs, call, 2)
    for change, size in [("plug pc2", 4), ("plug pc3", 6), ("unplug pc2", 4), ("plug pc2", 6)]:
        pcs.control(change)
        await_group(pcs, call, size)
    finish(pcs, call)
    assert_nccl_throughout(pcs.read("out"))


def test_pcs_may_differ_in_cards_and_interfaces_and_share_a_name(pcs):
    pcs.cards["pc2"].set("count", 1)
    pcs.cards["pc3"].set("count", 3)
    pcs.control("on pc3 sh -ec 'ip link set eth0 down; ip link set eth0 name enp5s0 up'")
    for pc in ("pc2", "pc3"):
        pcs.control(f"on {pc} hostname ubuntu")
    call = start_slowly(pcs, before="NCCL_SOCKET_IFNAME=eth0")
    await_group(pcs, call, 6, "NCCL 2.0.0 (6 ranks in 3 groups)")
    finish(pcs, call)
    assert len({name.split("/")[0] for name in groups(pcs.read("out"))[-1][0]}) == 3


def test_an_unusable_card_and_a_small_one_are_set_aside(pcs):
    pcs.cards["pc1"].set("capability", 61, card=0)
    pcs.cards["pc3"].set("memory", 0.5, card=1)  # The model fits, but not a minibatch.
    result = pcs(tiny(**RUN))
    assert re.search(r"pc1/\d+, on GPU 0: .* built without code", result.stderr)
    assert re.search(r"pc3/\d+, on GPU 1: .*not enough GPU memory", result.stderr)
    assert "without GPU 0 of pc1" in result.stderr and "without GPU 1 of pc3" in result.stderr
    assert groups(result.stdout)[-1][1] == "NCCL 2.0.0 (4 ranks in 3 groups)"
    assert_right_model(pcs, **RUN)


def test_a_stuck_card_is_named_and_left_behind(pcs):
    call = start_slowly(pcs, "2>errors")
    await_group(pcs, call, 6)
    pcs.cards["pc2"].set("hang", 1, card=1)
    await_group(pcs, call, 5)
    finish(pcs, call)
    errors = pcs.read("errors")
    assert re.search(r"Waiting for worker pc2/\d+: it has made no progress", errors)
    assert "Going on without GPU 1 of pc2" in errors


def test_a_pc_whose_mount_hangs_is_left_behind_but_a_share_that_hangs_is_waited_for(pcs):
    # The driver reads the store itself, as on the file server, so that it stays awake.
    pcs.machines("pc2 cores=2", "pc3 cores=2")
    pcs.control(f"on pc1 sh -c 'cd /; mount --bind {pcs.files} {pcs.files.parent}/share'")
    call = start_slowly(pcs, "--patience 2 2>errors")
    await_group(pcs, call, 4)
    daemons = {pc: share_daemons(pcs, pc)[0] for pc in ("pc2", "pc3")}
    for pid in daemons.values():
        send(pid, signal.SIGSTOP)
    until(lambda: "its shared folder does not answer" in pcs.read("errors"), 60)
    stage = next_stage(pcs.files / "exp")
    with pytest.raises(AssertionError):  # Twice the time after which one PC is left behind.
        until(lambda: re.search("Worker .* no progress", pcs.read("errors")), 8)
    assert call.poll() is None and next_stage(pcs.files / "exp") == stage
    send(daemons["pc2"], signal.SIGCONT)
    await_group(pcs, call, 2)
    await_checkpoint(pcs, call)
    send(daemons["pc3"], signal.SIGCONT)
    finish(pcs, call)


def test_a_worker_with_many_cached_archives_is_admitted_over_a_slow_link(lan):
    lan.machines("pc2 cores=1")
    prepare(lan)
    lan.shell(
        f"cd {lan.files}; nnet3-subset-egs --n=8 ark:all.egs ark:few; rm egs/egs.*;"
        "for n in $(seq 600); do ln few egs/egs.$n.ark; done"
    )
    more = "--use-gpu no --workers 1 --trainer.optimization.minibatch-size 8 --trainer.num-epochs 2"
    lan(tiny(jobs=100, more=f"{more} --exit-stage 6"))
    lan.shell(
        f"tc -n {lan.name}-pc2 qdisc replace dev eth0 root tbf rate 1mbit burst 2kb latency 200ms"
    )

    def connections():
        return int(lan("awk '/^Tcp: [0-9]/ { print $7 }' /proc/net/snmp").stdout)

    before = connections()
    lan(tiny(jobs=100, more=f"{more} --exit-stage 7"))
    assert connections() - before == 1
