"""Checkpoints and logs on a share that does not take them."""

import os

from lans import until

from .runs import next_stage
from .tiny_runs import assert_right_model, prepare, tiny


def test_training_goes_on_while_a_model_and_a_log_wait_to_be_written(local, cards):
    local.machines("localhost cores=4")
    prepare(local)
    local(tiny(iterations=24, more="--exit-stage 1"))
    stalled = [local.files / name for name in ("exp/2.raw", "exp/log/train.1.1.log")]
    for path in stalled:  # Opening a pipe waits until someone reads it.
        os.mkfifo(path)
    call = local.start(tiny(iterations=24, more="--patience 60 >out"))
    until(lambda: "Iteration 8/" in local.read("out"))
    assert next_stage(local.files / "exp") == 1
    assert all(path.read_bytes() for path in stalled)
    stalled[1].unlink()
    local.finish(call)
    assert len(list(local.files.glob("exp/log/compute_prob_valid.*"))) == 24 + 1
    assert "Overall average objective" in local.read("exp/log/train.23.2.log")
    assert_right_model(local, iterations=24)
