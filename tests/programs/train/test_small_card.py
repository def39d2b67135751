"""A whole run on a pretend card that has room for a training step and little else."""

import re

from .runs import TUNING, make_egs, train

WIDE = 1 << 16  # A minibatch of 60 then has activations of 15 MB.
NETWORK = f"""input-node name=input dim=16
dim-range-node name=first input-node=input dim-offset=0 dim=1
component name=a type=LinearComponent input-dim=1 output-dim={WIDE} use-natural-gradient=false
component name=t type=TanhComponent dim={WIDE}
component name=b type=SumBlockComponent input-dim={WIDE} output-dim=256 scale=0.01
component name=s type=LogSoftmaxComponent dim=256
component-node name=a component=a input=first
component-node name=t component=t input=a
component-node name=b component=b input=t
component-node name=s component=s input=b
output-node name=output input=s
"""


def run(dir):
    more = (
        f"--config wide.config {TUNING}minibatch-size 60 --use-gpu yes --workers 1 "
        "--compute-average-posteriors true --trainer.num-jobs-compute-prior 1"
    )
    return train(dir, jobs=(1, 1), epochs=3, more=more)


def test_diagnostics_combination_and_priors_fit_where_training_does(local, cards):
    local.machines("localhost cores=4")
    local.write("wide.config", NETWORK)
    make_egs(local, archives=1, frames=1)
    refusal = local.fails(
        "cp egs/combine.egs egs/egs.1.ark; nnet3-train --max-memory=1 'nnet3-init wide.config - |' "
        "'ark:nnet3-copy-egs --frame=0 ark:egs/egs.1.ark ark:- | "
        "nnet3-merge-egs --minibatch-size=60 ark:- ark:- |' out"
    )
    local(run("free"))
    step = int(re.search(r"step needs (\d+) MB", refusal)[1])
    cards.set("memory", step + 32)  # The model's copies take 25 MB, and scoring would take 30.
    assert "not enough" not in local(run("small")).stderr
    local("cmp free/final.raw small/final.raw; cmp free/post.final.vec small/post.final.vec")
