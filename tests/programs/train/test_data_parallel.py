"""One job on several workers, with --num-gpus. On CPUs they average through files."""

import re
import signal

from lans import children_of, send, until
from parity import models

from .runs import DEMO, make_egs

EGS = '"ark:nnet3-merge-egs --minibatch-size=32 ark:egs/egs.1.ark ark:- |"'


def prepare(shell):
    make_egs(shell)
    shell(f"nnet3-init {DEMO}/tdnn.config - | nnet3-copy --learning-rate=0.002 - 0.raw")


def test_workers_take_turns_at_a_multiple_of_the_rate(herd):
    prepare(herd)
    log = herd(
        f"nnet3-copy-egs {EGS} ark:1.egs ark:2.egs;"
        "for n in 1 2; do nnet3-train --use-gpu=no --srand=$(((n - 1) << 20)) "
        '"nnet3-copy --learning-rate=0.004 0.raw - |" ark:$n.egs $n.raw; done;'
        "nnet3-average 1.raw 2.raw mean.raw;"
        f"nnet3-train --use-gpu=no --num-gpus=2 --average-period=1000 0.raw {EGS} out.raw"
    ).stderr
    models.assert_same_change(*(herd.cwd / name for name in ("0.raw", "mean.raw", "out.raw")))
    first, second, both = map(float, re.findall(r"Overall average obj.* over (\S+) frames", log))
    assert both == first + second
    assert "learning-rate=0.002," in herd("nnet3-info out.raw").stdout


def test_the_period_that_is_logged_gives_the_same_model_when_pinned(herd):
    prepare(herd)
    egs = '"ark:nnet3-merge-egs --minibatch-size=32 ark:all.egs ark:- |"'
    log = herd(f"nnet3-train --use-gpu=no --num-gpus=2 0.raw {egs} chosen.raw").stderr
    period = re.search(r"--average-period=\d+", log)[0]
    herd(f"nnet3-train --use-gpu=no --num-gpus=2 {period} 0.raw {egs} pinned.raw")
    herd("cmp chosen.raw pinned.raw")


def test_a_workers_death_ends_the_job(local):
    prepare(local)
    local("for i in $(seq 200); do cat all.egs; done >egs/egs.1.ark")
    call = local.start(f"nnet3-train --use-gpu=no --num-gpus=3 0.raw {EGS} out.raw")
    send(until(lambda: children_of(call.pid)[2:])[0], signal.SIGKILL)
    assert "worker" in local.finish(call, 255)
    assert not (local.files / "out.raw").exists()
