"""`herd train` and its --cmd: being stopped, waiting for workers, and getting none."""

import os
import signal

import pytest
from lans import send, until

from .runs import make_egs, next_stage, train


@pytest.fixture
def pc(local):
    local.machines("localhost cores=2 gpus=none")
    make_egs(local)
    return local


def test_herd_stop_ends_the_run_and_the_same_command_resumes_it(pc):
    call = pc.start(train(epochs=3000, more=">/dev/null"))
    until(lambda: next_stage(pc.files / "exp") > 0, 90)
    pc("herd stop")
    assert "herd stop. The same command resumes" in pc.finish(call, 255)
    assert pc.status()["running"] == pc.status()["waiting"] == []
    stage = next_stage(pc.files / "exp")
    output = pc(train(epochs=3000, more=f"--exit-stage {stage + 1}")).stdout
    assert f"Going on from stage {stage} " in output and next_stage(pc.files / "exp") == stage + 1


def brokers(pc):
    """The test's own, which write to its broker.log."""
    pids = pc.shell.run("pgrep -x herd-broker").stdout.split()
    log = os.path.realpath(pc.files / ".broker/broker.log")
    errors = {pid: pc.shell.run(f"readlink /proc/{pid}/fd/2").stdout.strip() for pid in pids}
    return {pid for pid in pids if errors[pid] == log}


@pytest.mark.parametrize("broker_dies", [False, True])
def test_herd_stop_ends_a_run_that_has_no_job_just_then(pc, broker_dies):
    pc("rm egs/egs.1.ark; mkfifo egs/egs.1.ark")  # The run waits here, as for a slow disk.
    call = pc.start(train(more=">/dev/null"))
    until((pc.files / "exp/log").exists)
    if broker_dies:
        (first,) = until(lambda: brokers(pc))
        send(first, signal.SIGKILL)
        until(lambda: brokers(pc) - {first})
    pc("herd stop")
    assert "herd stop. The same command resumes" in pc.finish(call, 255)


def test_a_run_without_workers_says_what_they_wait_for(pc):
    pc(train(more="--exit-stage 0"))
    other = pc.start("herd run --num-threads 2 decode.log sleep 1000")
    until(lambda: pc.status()["running"])
    call = pc.start(train(more="--exit-stage 1 >out"))
    until(lambda: "to start a worker: it needs 1 core, held by decode.log" in pc.read("out"))
    other.terminate()
    pc.finish(call)


@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("--cmd 'herd run --mem 9000G'", "and the job asks for 9000G"),
        ("--cmd ./queue.sh", "\n  qsub: not found\n"),
        ("--cmd ./elsewhere.sh", "No such file or directory"),
    ],
)
def test_when_no_worker_starts_the_reason_is_given(pc, more, reason):
    pc.write("queue.sh", "echo qsub: not found >&2; exit 1").chmod(0o755)
    pc.write("elsewhere.sh", 'exec >"$1" 2>&1; shift; cd /; "$@"').chmod(0o755)
    pc(train(more="--exit-stage 0"))
    error = pc.fails(train(more=more))
    assert "no worker starts" in error and error.count(reason) == 1
