"""`herd train --fit-jobs`."""

import collections
import math
import re

import pytest

from .runs import TUNING, make_egs, train


def schedule(shell, archives, epochs, jobs, more=""):
    """The jobs of each iteration, and the archive and frame of every job in order."""
    shell(f"mkdir -p e/info; echo {archives} >e/info/num_archives")
    shell(f"touch e/egs.{{1..{archives}}}.ark e/valid_diagnostic.egs")
    text = shell(
        f"herd train dnn --dry-run=true --egs.dir=e --ali-dir=x --dir=d {more} "
        f"--trainer.num-epochs={epochs} {TUNING}num-jobs-initial={jobs[0]} "
        f"{TUNING}num-jobs-final={jobs[1]}"
    ).stdout
    rows = [line.split("\t") for line in text.splitlines()[1:]]
    return list(collections.Counter(row[0] for row in rows).values()), [row[3:5] for row in rows]


def rounds(counts, workers):
    return sum(math.ceil(count / workers) for count in counts)


def test_tedliums_schedule_fills_six_gpus_from_its_third_iteration(local):
    counts, _ = schedule(local, 70, 3, (2, 12), "--fit-jobs --workers 6")
    assert counts[:3] == [2, 4, 6] and set(counts[3:-1]) == {6}
    # The recipe's 1675 or so jobs take 372 rounds, and 280 is the least possible.
    assert rounds(counts, 6) == 281


@pytest.mark.parametrize("jobs", [(2, 12), (1, 2), (3, 16), (8, 8), (8, 3)])
def test_fitting_keeps_the_jobs_and_never_makes_the_run_longer(local, jobs):
    own, data = schedule(local, 5, 4, jobs)
    for workers in (1, 2, 5, 6, 16, 64):
        fitted, same = schedule(local, 5, 4, jobs, f"--fit-jobs --workers {workers}")
        assert same == data
        assert rounds(fitted, workers) <= rounds(own, workers)
        for average in (0, 0.7):  # In jobs, which may now move between workers.
            new, old = (sum(max(n / workers, 1) + average for n in c) for c in (fitted, own))
            assert new <= old + 1  # The last iteration has what is left, and may not be full.


def jobs_run(folder):
    logs = collections.Counter(int(log.name.split(".")[1]) for log in folder.glob("log/train.*"))
    return [logs[iteration] for iteration in sorted(logs)]


@pytest.fixture
def pc(local):
    local.machines("localhost cores=8 gpus=none")
    make_egs(local)
    return local


def test_a_run_keeps_its_fit_when_it_resumes_on_other_workers(pc):
    plain = pc(train("plain", jobs=(1, 2), more="--workers 3 --exit-stage 0")).stdout
    # 12 jobs in 8 iterations, or in 5 when fitted.
    assert "keep 3 equal workers 50% busy; --fit-jobs would make that 80%" in plain
    pc(train(jobs=(1, 2), more="--fit-jobs --workers 3 --exit-stage 2"))
    pc(train(jobs=(1, 2), more="--fit-jobs --workers 1"))
    assert jobs_run(pc.files / "exp") == [1, 2, 3, 3, 3]


def test_a_run_that_began_with_the_first_rule_resumes_with_it(pc):
    command = train(jobs=(1, 2), more="--fit-jobs --workers 3")
    pc(command + " --exit-stage 0")
    state = re.sub("fitted-workers=.*\n", "", pc.read("exp/herd.run"))
    pc.write("exp/herd.run", state.replace("fitted-jobs=0", "fitted-jobs=3"))
    assert pc(command + " --dry-run true").stdout.splitlines()[-1].startswith("5\t3\t")
    pc(command)
    # That rule made it 1 to 3 jobs, and so 2 * 12 / (1 + 3) iterations.
    assert jobs_run(pc.files / "exp") == [1, 1, 2, 2, 2, 3]
