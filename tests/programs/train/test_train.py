"""`herd train` on one PC."""

import os
import random
import signal
import time

import numpy as np
import pytest
from conftest import ROOT
from lans import descendants_of, is_alive, send, until
from parity import models

from .runs import DEMO, TUNING, make_egs, next_stage, plant, train, valid_objective
from .tiny_runs import finish_slowly

KILLS = int(os.environ.get("HERD_TEST_KILLS", "5"))


@pytest.fixture
def pc(local):
    """Room for more workers than there are cores."""
    local.machines("localhost cores=8 gpus=none")
    make_egs(local)
    return local


def test_the_schedule_is_the_one_on_paper(pc):
    more = "--dry-run true --trainer.dropout-schedule 0,0.4@0.5,0 --trainer.srand 10"
    more += f" {TUNING}proportional-shrink 10"
    rows = [r.split("\t") for r in pc(train(jobs=(1, 3), epochs=1, more=more)).stdout.splitlines()]
    columns = zip(*rows[1:], strict=True)
    iteration, job, seed, archive, frame, rate, scale, dropout, change, size = columns
    # 4 archives of 2 frames make 8 jobs, and so 2 * 8 / (1 + 3) iterations, of 1, 2, 2 and 3 jobs.
    assert "".join(iteration) == "01122333" and "".join(job) == "11212123"
    assert "".join(archive) == "12341234" and "".join(frame) == "10100101"
    assert seed[::7] == ("10", "13") and size[:2] == ("32", "64") and change[:2] == ("1.41421", "2")
    rates = [0.004, 2 * 0.004 * 0.25 ** (1 / 8), 2 * 0.004 * 0.25 ** (3 / 8), 3 * 0.001]
    firsts = [0, 1, 3, 5]
    assert [float(rate[i]) for i in firsts] == pytest.approx(rates)
    assert [float(scale[i]) for i in firsts] == pytest.approx([1 - 10 * r for r in rates])
    assert [float(dropout[i]) for i in firsts] == pytest.approx([0, 0.1, 0.3, 0.3])


def test_an_iteration_is_what_the_separate_programs_make_of_it(pc):
    more = f"--exit-stage 2 --cleanup false {TUNING}proportional-shrink 10"
    pc(train(jobs=(2, 2), epochs=1, more=more))
    rate = 2 * 0.004 * 0.25 ** (2 / 8)
    for job, archive, frame in ((1, 3, 1), (2, 4, 0)):
        pc(
            "nnet3-train --use-gpu=no --srand=1 --l2-regularize-factor=0.5 "
            f'"nnet3-copy --learning-rate={rate} --scale={1 - 10 * rate} exp/1.raw - |" '
            f'"ark:nnet3-copy-egs --frame={frame} ark:egs/egs.{archive}.ark ark:- | '
            "nnet3-shuffle-egs --buffer-size=5000 --srand=1 ark:- ark:- | "
            f'nnet3-merge-egs --minibatch-size=64 ark:- ark:- |" {job}.raw'
        )
    pc("nnet3-average 1.raw 2.raw mean.raw")
    models.assert_same_change(*(pc.files / name for name in ("exp/1.raw", "mean.raw", "exp/2.raw")))


def test_the_workers_make_no_difference(pc):
    for count in (1, 2, 3):
        output = pc(train(f"on{count}", more=f"--workers {count}")).stdout
        assert output.split("Workers:")[-1].split(",")[0].count("/") == count
    assert len({(pc.files / f"on{count}/final.raw").read_bytes() for count in (1, 2, 3)}) == 1
    assert valid_objective(pc.files / "on1") > valid_objective(pc.files / "on1", 0) + 2
    assert "\r" not in output and "\033" not in output
    assert len(pc.read("on1/accuracy.report").splitlines()) == 4 + 2


def test_a_run_that_is_killed_again_and_again_ends_with_the_same_bytes(pc):
    def command(dir):
        return train(dir, epochs=1.5 * KILLS, more="--workers 2")

    began = time.monotonic()
    pc(command("whole"))
    share, rng, stages = (time.monotonic() - began) / KILLS, random.Random(1), set()
    for kill in range(KILLS):
        call = pc.start(command("broken") + " >/dev/null")
        time.sleep(rng.uniform(0, 2 * share))
        (os.killpg if kill % 2 else os.kill)(call.pid, signal.SIGKILL)
        call.wait()
        stages.add(next_stage(pc.files / "broken"))
    pc(command("broken"))
    assert len(stages) > 1
    whole, broken = ((pc.files / dir / "final.raw").read_bytes() for dir in ("whole", "broken"))
    assert whole == broken


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_worker_that_dies_or_freezes_is_replaced(pc, number):
    command = train(epochs=6, more="--workers 2 --patience 2 --cmd ./local.sh")
    pc.write("local.sh", 'log=$1; shift; exec "$@" >"$log" 2>&1\n').chmod(0o755)
    call = pc.start(command + " >out")
    until(lambda: next_stage(pc.files / "exp") > 1)
    victim = descendants_of(call.pid)[1]
    send(victim, number)
    assert "Going back to the last checkpoint" in finish_slowly(pc, call)
    assert not is_alive(victim)
    pc(command.replace("--dir exp", "--dir calm"))
    assert (pc.files / "exp/final.raw").read_bytes() == (pc.files / "calm/final.raw").read_bytes()


@pytest.mark.parametrize(("value", "why"), [(None, "its objective is"), ("nan", "finite")])
def test_a_bad_job_is_left_out_and_named(pc, value, why):
    plant(pc, pc.files, 4, value)
    lines = [line for line in pc(train(epochs=3)).stderr.splitlines() if "is left out" in line]
    assert lines and all("on archive 4" in line and why in line for line in lines)
    assert valid_objective(pc.files / "exp") > -3


def test_a_run_whose_jobs_all_diverge_keeps_the_last_good_model(pc):
    plant(pc, pc.files, 3, "nan")
    assert "last good model is exp/2.raw" in pc.fails(train(jobs=(1, 1)))
    assert all(np.isfinite(v).all() for v in models.parameters(pc.files / "exp/2.raw").values())
    assert not (pc.files / "exp/final.raw").exists()


def test_other_settings_and_a_second_run_are_refused(pc):
    call = pc.start(train(epochs=3000, more="--workers 1 >/dev/null"))
    until(lambda: next_stage(pc.files / "exp") > 0)
    assert "another run" in pc.fails(train(epochs=3000))
    call.terminate()
    call.wait()
    error = pc.fails(train(epochs=2))
    assert "num-epochs=3000" in error and "num-epochs=2" in error
    stage = next_stage(pc.files / "exp")
    assert "Going on" in pc(train(epochs=3000, more=f"--exit-stage {stage + 1}")).stdout


@pytest.mark.parametrize(
    ("change", "more", "cause"),
    [
        ("rm egs/valid_diagnostic.egs", "", "egs/valid_diagnostic.egs is missing"),
        ("rm egs/egs.1.ark", "", "egs/egs.1.ark is missing"),
        ("truncate -s -100 egs/egs.2.ark", "", "egs/egs.2.ark"),
        ("true", f"{TUNING}num-jobs-final 9", "only enough archives for 8 jobs"),
        ("true", "--trainer.epochs 1", "--trainer.epochs"),
        ("true", "--trainer.add-option=--speed=9", "--speed"),
        ("true", "--dir 'a;b'", "--dir cannot have"),
        ("true", "--cmd false", "this command failed"),
    ],
)
def test_a_mistake_is_named(pc, change, more, cause):
    assert cause in pc.fails(f"{change}; {train(more=more)}")


def test_a_recurrent_network_trains_on_whole_chunks(pc):
    make_egs(pc, frames=20)
    pc(train(network="lstm", jobs=(1, 2), epochs=3, more=f"{TUNING}minibatch-size 8"))
    assert "--frame" not in pc.read("exp/log/train.1.1.log")
    assert valid_objective(pc.files / "exp") > valid_objective(pc.files / "exp", 0) + 1


def test_multitask_examples_are_read_with_their_weights(pc):
    pc(
        "mkdir tasks; cd tasks; list() { nnet3-copy-egs ark:../egs/$1 ark,scp:$2.all,$2.scp; };"
        "list valid_diagnostic.egs valid_diagnostic; for n in 1 2; do list egs.$n.ark egs.$n;"
        "awk '{ print $1, 0.5 }' egs.$n.scp >egs.weight.$n.ark;"
        "awk '{ print $1, \"output\" }' egs.$n.scp >egs.output.$n.ark; done;"
        "sed -i 's| | tasks/|' *.scp"
    )
    pc(train("whole", jobs=(1, 1)) + "; " + train(jobs=(1, 1), more="--egs.dir tasks"))
    whole, halved = (
        float(pc.read(f"{dir}/log/train.1.1.log").split("Overall average")[1].split()[7])
        for dir in ("whole", "exp")
    )
    assert halved == whole / 2


def test_images_are_augmented_by_kaldis_program(pc, kaldi):
    pc.shell.env["PATH"] += os.pathsep + kaldi.env["PATH"]
    pc(train("plain") + "; " + train(more="--image.augmentation-opts=--horizontal-flip-prob=1"))
    assert (pc.files / "exp/final.raw").read_bytes() != (pc.files / "plain/final.raw").read_bytes()


def test_a_chain_network_needs_no_kaldi(pc):
    case = ROOT / "tests/data/parity/chain-generic"
    pc(
        f"mkdir cegs; cp {case}/den.fst cegs; cp {case}/short.egs cegs/valid_diagnostic.cegs;"
        f"nnet3-chain-copy-egs ark:{case}/long.egs ark:cegs/cegs.{{1,2}}.ark;"
        f"herd train --config {case}/nnet.config --egs.dir cegs --dir exp --use-gpu no "
        f"--chain.frame-subsampling-factor 1 --trainer.num-epochs 6 {TUNING}num-jobs-final 2 "
        f"{TUNING}initial-effective-lrate 0.01 --trainer.num-chunk-per-minibatch 1:4"
    )
    assert valid_objective(pc.files / "exp") > valid_objective(pc.files / "exp", 0)


SPLICE = "Append(Offset(input, -2), Offset(input, -1), input, Offset(input, 1), Offset(input, 2))"


def train_with_lda(pc):
    pc.write("init.config", f"input-node name=input dim=16\noutput-node name=output input={SPLICE}")
    lda = "component name=lda type=FixedAffineComponent matrix=lda.mat\n"
    lda += f"component-node name=lda component=lda input={SPLICE}\n"
    pc.write("lda.config", lda + (DEMO / "tdnn.config").read_text().replace(SPLICE, "lda"))
    more = "--config lda.config --init-config init.config --trainer.lda.rand-prune 0"
    pc(train("'e x'", more=more))


def test_the_lda_transform_is_estimated(pc):
    train_with_lda(pc)
    assert valid_objective(pc.files / "e x") > -3


def test_the_lda_transform_is_kaldis(pc, kaldi):
    train_with_lda(pc)
    text = kaldi(
        "nnet3-acc-lda-stats 'e x/init.raw' ark:all.egs acc; nnet-get-feature-transform k.mat acc;"
        "copy-matrix --binary=false k.mat -; copy-matrix --binary=false 'e x/lda.mat' -"
    ).stdout
    kaldis, herds = np.array(text.replace("[", "").replace("]", "").split(), float).reshape(
        2, 80, 81
    )
    # The sign of each row is arbitrary.
    assert np.linalg.norm(herds.T @ herds - kaldis.T @ kaldis) < 1e-3 * np.linalg.norm(
        kaldis.T @ kaldis
    )
