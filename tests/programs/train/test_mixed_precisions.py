"""One run on cards that train in different precisions."""

import re

from parity import models

from .runs import TUNING
from .tiny_runs import prepare, tiny


def precisions(log):
    return re.findall(r"Training in (\w+) on the", log.read_text())


def test_workers_in_fp16_and_fp32_average_and_hand_jobs_over(local, cards):
    local.machines("localhost cores=4")
    prepare(local)
    more = f"{TUNING}minibatch-size 60 {TUNING}momentum 0.5 --hand-overs always"
    local(tiny("exact", jobs=3, more=f"{more} --workers 1"))
    cards.set("fp16", 1, card=1)
    local(tiny(jobs=3, more=more))
    used = [precisions(log) for log in local.files.glob("exp/log/train.*.log")]
    assert ["FP16"] in used and ["FP32"] in used and ["FP16", "FP32"] in map(sorted, used)
    names = ("exact/0.raw", "exact/final.raw", "exp/final.raw")
    errors = models.change_errors(*(local.files / name for name in names))
    assert 0 < max(errors.values()) < 0.001
