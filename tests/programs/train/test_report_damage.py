"""Pauses and damaged logs, in `herd train` and `herd report`."""

import re

from .runs import make_egs, train

ONE_WORKER = {"jobs": (1, 1), "epochs": 0.5, "more": "--workers 1"}
JOB = (
    "# Running on pc\n# Started at Mon Jan  4 {} UTC 2021\n"
    "LOG (x) Overall average objective function for 'output' is -2 over 6000 frames.\n"
    "# Accounting: time=30 threads=1\n"
)


def time_and_idle(pc, dir="exp"):
    pc(f"herd report {dir}")
    page = pc.read("report.html")
    return re.search(r"<td>([\d.]+ \w+)<", page)[1], int(re.search(r"idle (\d+)%", page)[1])


def rows(worker, iteration, start):
    """Nine seconds of computing, and one of averaging."""
    return (
        f"{worker}\t{iteration}\tcompute\t{start}\t9\t100\n"
        f"{worker}\t{iteration}\taveraging\t{start + 9}\t1\t0\n"
    )


def test_a_pause_is_not_idle_time_but_a_wait_within_the_run_is(local):
    local.write("exp/log/train.0.1.log", "")
    local.write("exp/log/train.1.1.log", "")
    resumed = "-\t-1\tresumed\t1025\t0\t0\n"
    for between, worker, start, expected in (
        ("", "a", 1030, ("40 s", 50)),
        (resumed, "a", 1030, ("20 s", 0)),
        (resumed, "b", 1030, ("20 s", 0)),  # The run went on with another PC.
        (resumed, "a", 500, ("20 s", 0)),  # That PC's clock is behind.
        ("", "a", 5000, ("20 s", 0)),  # Herd 0.1.0 marked no pause.
    ):
        local.write("exp/log/timeline.tsv", rows("a", 0, 1000) + between + rows(worker, 1, start))
        assert time_and_idle(local) == expected


def test_a_night_between_kaldis_iterations_is_not_idle_time(local):
    local.write("exp/log/train.0.1.log", JOB.format("01:00:00"))
    local.write("exp/log/train.1.1.log", JOB.format("09:00:00"))
    assert time_and_idle(local) == ("60 s", 0)


def test_damaged_logs_fail_neither_the_run_nor_the_report(local):
    make_egs(local)
    local(train(**ONE_WORKER) + " --exit-stage 2")
    local(
        "for f in exp/log/*; do head -c 64 /dev/zero >>$f; done;"
        r"printf 'x\t1\tcompute\t1e400\t-1\t\377\nvm/1\t2\tcom' >>exp/log/timeline.tsv"
    )
    local(train(**ONE_WORKER))
    assert "\n-\t-1\tresumed\t" in (local.files / "exp/log/timeline.tsv").read_text("latin-1")
    scored = re.findall(r"^(\d+)\t", local.read("exp/accuracy.report"), re.M)
    assert scored == ["0", "1", "2", "3"]
    assert "% of the workers' time" in local("herd report exp").stdout


def test_a_run_goes_on_when_its_timeline_cannot_be_written(local):
    make_egs(local)
    result = local("mkdir -p exp/log/timeline.tsv;" + train(**ONE_WORKER))
    assert "without a timeline" in result.stderr and (local.files / "exp/final.raw").exists()
    assert "% of the workers' time" in local("herd report exp").stdout
