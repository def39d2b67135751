"""Averages that exchange changes in BF16."""

import numpy as np
import pytest
from parity import models

from .runs import make_egs, train
from .tiny_runs import prepare, tiny, train_on_one_cpu


def assert_rounded_change(runner, start, exact, found):
    """BF16 has 8 bits, and a change is rounded a few times on its way."""
    start, exact, found = (models.parameters(runner.files / name) for name in (start, exact, found))
    for name in exact:
        error = np.linalg.norm(found[name] - exact[name])
        assert 2**-12 < error / np.linalg.norm(exact[name] - start[name]) < 2**-7, name


def test_through_files_the_result_is_rounded_alike_on_any_workers(local):
    local.machines("localhost cores=8 gpus=none")
    make_egs(local)
    more = "--exit-stage 2 --cleanup false"
    local(train("exact", more=f"{more} --workers 1 --exit-stage 1"))
    for dir, workers in (("two", 2), ("three", 3)):
        local(
            f"cp -a exact {dir}; " + train(dir, more=f"{more} --workers {workers} --exchange bf16")
        )
    local(train("exact", more=f"{more} --workers 2"))
    assert_rounded_change(local, "exact/1.raw", "exact/2.raw", "two/2.raw")
    assert (local.files / "two/2.raw").read_bytes() == (local.files / "three/2.raw").read_bytes()


def test_through_nccl_the_result_is_rounded(local, cards):
    local.machines("localhost cores=4")
    prepare(local)
    assert "NCCL" in local(tiny(jobs=3, more="--exchange bf16")).stdout
    train_on_one_cpu(local, jobs=3)
    assert_rounded_change(local, "alone/0.raw", "alone/final.raw", "exp/final.raw")


WIDE = """input-node name=input dim=16
component name=a type=AffineComponent input-dim=16 output-dim=4096
component name=b type=AffineComponent input-dim=4096 output-dim=256
component name=s type=LogSoftmaxComponent dim=256
component-node name=a component=a input=input
component-node name=b component=b input=a
component-node name=s component=s input=b
output-node name=output input=s
"""
WIDE_BYTES = 4 * (17 * 4096 + 4097 * 256)


@pytest.mark.parametrize(("exchange", "least", "most"), [("auto", 0.66, 0.75), ("fp32", 1.33, 1.5)])
def test_a_pc_sends_two_thirds_of_a_model_in_an_iteration(gpu_lan, exchange, least, most):
    """A ring of three sends 4/3 of what it sums."""
    prepare(gpu_lan)
    gpu_lan.write("tiny.config", WIDE)
    for cards in gpu_lan.cards.values():
        cards.set("skip-ops", 1)

    def sent_by_pc3():
        return int(gpu_lan.control("bytes pc3").split()[1])

    sizes = []
    for iterations in (4, 24):
        before = sent_by_pc3()
        more = f"--exchange {exchange} --hand-overs never"
        output = gpu_lan(tiny(f"exp{iterations}", 6, iterations, more)).stdout
        sizes.append((sent_by_pc3() - before) / WIDE_BYTES)
        assert "6 ranks in 3 groups" in output and ("in BF16" in output) == (exchange == "auto")
    print(f"{(sizes[1] - sizes[0]) / 20:.3f} model sizes an iteration")
    assert least < (sizes[1] - sizes[0]) / 20 < most
