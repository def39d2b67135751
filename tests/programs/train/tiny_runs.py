"""Runs of the smallest network that learns, for tests that disturb the workers."""

import re

from lans import until
from parity import models

from .runs import TUNING, make_egs, next_stage, train

NETWORK = """input-node name=input dim=16
component name=a type=AffineComponent input-dim=16 output-dim=256
component name=s type=LogSoftmaxComponent dim=256
component-node name=a component=a input=input
component-node name=s component=s input=a
output-node name=output input=s
"""
JOBS_IN_AN_EPOCH = 12


def prepare(runner):
    """A job is then two minibatches."""
    make_egs(runner, archives=6)
    runner.write("tiny.config", NETWORK)
    runner.write("here.sh", 'log=$1; shift; exec "$@" >"$log" 2>&1\n').chmod(0o755)


def tiny(dir="exp", jobs=2, iterations=4, more=""):
    """The command line, for GPUs."""
    more = f"--config tiny.config {TUNING}minibatch-size 300 --use-gpu yes {more}"
    return train(dir, jobs=(jobs, jobs), epochs=iterations * jobs / JOBS_IN_AN_EPOCH, more=more)


def train_on_one_cpu(runner, **options):
    """The undisturbed run, in the folder `alone`."""
    command = tiny("alone", more="--use-gpu no --workers 1 --cmd ./here.sh", **options)
    runner.shell(f"cd {runner.files}; {command}", timeout=3600)


def assert_right_model(runner, **options):
    """NCCL adds in another order than one worker does, so the last bits may differ."""
    train_on_one_cpu(runner, **options)
    names = ("alone/0.raw", "alone/final.raw", "exp/final.raw")
    start, right, found = (models.parameters(runner.files / name) for name in names)
    for name in right:
        assert abs(found[name] - right[name]).max() <= 1e-4 * abs(right[name] - start[name]).max()


def groups(output):
    """The workers' names and the transport of each group that has trained."""
    found = re.findall(r"^Workers: (.*), averaging through (.*)\n(?:Iteration|Comb)", output, re.M)
    return [(names.split(), transport) for names, transport in found]


def await_group(runner, call, size, transport="NCCL", seconds=120):
    """Until the latest group in the file `out` has this size and transport, and has trained."""

    def arrived():
        assert call.poll() is None, runner.read("out") + call.stderr.read()
        latest = groups("Workers:" + runner.read("out").rpartition("Workers:")[2])
        return latest and len(latest[0][0]) == size and latest[0][1].startswith(transport)

    until(arrived, seconds)


def await_checkpoint_or_end(runner, call, seconds):
    stage = next_stage(runner.files / "exp")
    until(
        lambda: next_stage(runner.files / "exp") > max(stage, 0) or call.poll() is not None, seconds
    )


def await_checkpoint(runner, call, seconds=120):
    await_checkpoint_or_end(runner, call, seconds)
    assert call.poll() is None, call.stderr.read()


def finish_slowly(runner, call):
    """Like runner.finish, but the time limit is on each checkpoint and not on the whole run."""
    while call.poll() is None:
        await_checkpoint_or_end(runner, call, 180)
    return runner.finish(call)
