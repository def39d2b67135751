"""`--outer-momentum` and `--moving-average`."""

import math
import re

import numpy as np
import pytest
from parity import models

from .runs import TUNING, make_egs, train


@pytest.fixture
def pc(local):
    local.machines("localhost cores=8 gpus=none")
    make_egs(local)
    return local


def flat(pc, name):
    return np.concatenate([v.ravel() for v in models.parameters(pc.files / name).values()])


def assert_close(found, right, start):
    assert np.linalg.norm(found - right) < 1e-3 * np.linalg.norm(right - start)


def test_outer_momentum_is_nesterovs_on_the_mean_of_slower_jobs(pc):
    more = f"--outer-momentum 0.4 --exit-stage 3 --cleanup false {TUNING}proportional-shrink 10"
    pc(train(jobs=(2, 2), epochs=1, more=more))
    velocity = 0
    for iteration, jobs in ((1, ((3, 1), (4, 0))), (2, ((1, 0), (2, 1)))):
        rate = 2 * 0.004 * 0.25 ** (2 * iteration / 8)
        for archive, frame in jobs:
            pc(
                f"nnet3-train --use-gpu=no --srand={iteration} --l2-regularize-factor=0.5 "
                f'"nnet3-copy --learning-rate={rate / math.sqrt(2)} --scale={1 - 10 * rate} '
                f'exp/{iteration}.raw - |" '
                f'"ark:nnet3-copy-egs --frame={frame} ark:egs/egs.{archive}.ark ark:- | '
                f"nnet3-shuffle-egs --buffer-size=5000 --srand={iteration} ark:- ark:- | "
                f'nnet3-merge-egs --minibatch-size=64 ark:- ark:- |" {frame}.raw'
            )
        start = (1 - 10 * rate) * flat(pc, f"exp/{iteration}.raw")
        change = math.sqrt(2) * (1 - 0.4) * ((flat(pc, "0.raw") + flat(pc, "1.raw")) / 2 - start)
        velocity = 0.4 * velocity + change
        assert_close(flat(pc, f"exp/{iteration + 1}.raw"), start + change + 0.4 * velocity, start)
    assert_close(flat(pc, "exp/outer_momentum.3.raw"), velocity, 0)


def test_the_moving_average_is_kept_and_is_taken_only_if_it_scores_best(pc):
    pc(train(epochs=2, more="--moving-average 0.5 --cleanup false"))
    weights = [1, 2, 4, 8, 16]
    right = sum(w * flat(pc, f"exp/{i + 1}.raw") for i, w in enumerate(weights)) / sum(weights)
    assert_close(flat(pc, "exp/moving_average.5.raw"), right, flat(pc, "exp/5.raw"))
    log = pc.read("exp/log/combine.log")
    others = re.findall(r"(?:last model|models, objective function) is (\S+)", log)
    own = float(re.search(r"moving average has the objective function (\S+),", log)[1])
    assert own < max(map(float, others)) and "so it is not used" in log

    # With the last models spoilt, it is the best.
    pc("for n in 4 5; do cp exp/1.raw exp/$n.raw; done; rm exp/herd.run")
    pc(train(epochs=2, more="--moving-average 0.5 --cleanup false --stage 5"))
    assert (flat(pc, "exp/final.raw") == flat(pc, "exp/moving_average.5.raw")).all()


def test_both_are_in_the_checkpoint(pc):
    more = "--outer-momentum 0.5 --moving-average 0.5"
    pc(train("whole", epochs=2, more=f"{more} --workers 1"))
    pc(train(epochs=2, more=f"{more} --workers 2 --exit-stage 3"))
    pc(train(epochs=2, more=f"{more} --workers 3"))
    for name in ("final.raw", "moving_average.5.raw"):
        assert (pc.files / "exp" / name).read_bytes() == (pc.files / "whole" / name).read_bytes()
    assert [path.name for path in pc.files.glob("exp/outer_*")] == ["outer_momentum.5.raw"]


def test_a_damaged_checkpoint_is_named_and_no_worker_is_blamed(pc):
    command = train(epochs=1, more="--outer-momentum 0.5 --workers 1")
    pc(f"{command} --exit-stage 1; cp exp/1.raw sound; truncate -s 999 exp/*1.raw")
    assert re.fullmatch(r"ERROR .* exp/1.raw: .*an earlier model\n", pc.fails(command))
    pc("cp sound exp/1.raw")
    assert re.fullmatch(r"ERROR .* exp/outer_momentum.1.raw: .*Remove it.*\n", pc.fails(command))
    pc("rm exp/outer_momentum.1.raw")
    assert "outer_momentum.1.raw is missing, so it starts afresh" in pc(command).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--outer-momentum 1",
        "--moving-average -0.1",
        f"--moving-average 0.9 {TUNING}do-final-combination false",
        "--exchange fp8",
        "--hand-overs yes",
    ],
)
def test_a_bad_value_is_refused_by_name(local, flags):
    assert flags.split()[0] in local.fails(train(more=flags))
