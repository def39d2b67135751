"""A long run beside other jobs, on pretend cards."""

import re

import pytest
from lans import until

from .runs import next_stage
from .tiny_runs import assert_right_model, await_checkpoint, await_group, prepare, tiny


@pytest.fixture
def pc(local, cards):
    local.machines("localhost cores=4")
    prepare(local)
    cards.set("step-ms", 250)
    return local


def logs(pc, state):
    return [row["log"].rpartition("/")[2] for row in pc.status()[state]]


def long_run(pc, dir="exp", more="", prefix=""):
    return pc.start(prefix + tiny(dir, iterations=5000, more=f"--patience 4 {more} >{dir}.out"))


def test_a_job_gets_a_card_within_three_iterations_and_the_run_takes_it_back(pc, cards):
    call = pc.start(tiny(iterations=40, more="--patience 4 >out"))
    await_group(pc, call, 2)
    job = pc.start("herd run --gpu 1 job.log grep -c ^Iteration out")
    until(lambda: "job.log" in logs(pc, "waiting") or pc.read("job.log"))
    asked = pc.read("out").count("Iteration")
    pc.finish(job)
    assert int(pc.output("job.log")[0]) - asked <= 3
    until(lambda: "Taking the GPUs back" in pc.read("out"))
    await_group(pc, call, 2)
    cards.set("step-ms", 0)
    assert "Going back" not in pc.finish(call)
    assert "keeps 1 of the 2 GPUs" in pc.read("out")
    assert_right_model(pc, iterations=40)


def test_a_run_lends_all_of_its_cards_to_a_job_that_needs_them_and_can_still_be_stopped(pc):
    call = long_run(pc)
    await_checkpoint(pc, call)
    job = pc.start("herd run --gpu 2 job.log sleep 60")
    until(lambda: logs(pc, "running") == ["job.log"])
    pc("herd stop")
    pc.finish(job, 2)
    assert "cancelled" in pc.finish(call, 255)


def test_a_flag_keeps_the_cards(pc):
    call = long_run(pc, more="--keep-gpus true")
    await_checkpoint(pc, call)
    pc.start("herd run --gpu 1 job.log true")
    for _ in range(5):
        await_checkpoint(pc, call)
    assert logs(pc, "waiting") == ["job.log"]


@pytest.mark.parametrize(
    "user", ["", "env HERD_RUN_DIR=other-user "], ids=["one user", "two users"]
)
def test_two_runs_split_the_cards_evenly(pc, user):
    user = user.replace("other-user", str(pc.files / "other-user"))
    first = long_run(pc)
    await_checkpoint(pc, first)
    second = long_run(pc, "second", prefix=user)

    def stages():
        assert first.poll() is None and second.poll() is None
        return [next_stage(pc.files / dir) for dir in ("exp", "second")]

    until(lambda: stages()[1] > 0, 90)
    before = stages()
    until(lambda: sum(stages()) >= sum(before) + 12, 90)
    done = [now - then for now, then in zip(stages(), before, strict=True)]
    assert 0.4 <= done[0] / sum(done) <= 0.6
    second.terminate()
    until(lambda: re.findall(r"Workers: (.*),", pc.read("exp.out"))[-1].count("/") == 2)
