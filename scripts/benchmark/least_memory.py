"""Finds by trial the least free memory on a GPU in which a trainer does a workload's job."""

import subprocess
from collections.abc import Callable
from pathlib import Path

from benchmark import gpu_filler
from benchmark.workloads import Workload, shell

HEADINGS = ["Fails in, MB", "Trains in, MB"]
# Enough for natural gradient to settle, and for Herd to record its graphs.
MINIBATCHES = 16
# In MB. CUDA's context alone may need the first, and Kaldi sleeps and retries if it cannot start.
FEWEST, MOST = 600, 16_000


def short_job(folder: Path, env: dict[str, str], w: Workload, options: list[str]) -> list[str]:
    """The workload's job, on a sample of its minibatches."""
    *start, egs, out = w.job(["--use-gpu=yes", *options], "/dev/null")
    sample = f"{w.name}.sample"
    if not (folder / sample).exists():
        subset = f"{w.prefix}-subset-egs --n={MINIBATCHES} '{egs}' ark:{sample}.part"
        shell(folder, env, f"{subset}; mv {sample}.part {sample}")
    return [*start, f"ark:{sample}", out]


def bracket(trains: Callable[[int], bool], guess: int, ratio: float) -> tuple[int, int]:
    """Returns a size that fails and one that trains, which is at most `ratio` times as large."""
    fails, fits, size, stride = 0, 0, guess, ratio
    while not (fails and fits and fits <= ratio * fails + 1):
        if not FEWEST <= size <= MOST:
            raise ChildProcessError(f"the job {'trains' if fits else 'fails'} in any memory")
        if trains(size):
            fits = size
        else:
            fails = size
        if fails and fits:
            size = round((fails * fits) ** 0.5)
        elif fits:
            size = max(round(fits / stride), min(FEWEST, fits - 1))
        else:
            size = round(fails * stride)
        stride *= stride
    return fails, fits


def search(
    command: list[str], env: dict[str, str], log: Path, guess: int = 2000, ratio: float = 1.03
) -> tuple[int, int]:
    """As `bracket`, in MB of 2^20 bytes. Runs in the folder of `log`, which gets every trial."""

    def trains(megabytes: int) -> bool:
        with gpu_filler.leave_free(megabytes), log.open("a") as out:
            print(f"With {megabytes} MB free:", file=out, flush=True)
            job = subprocess.run(command, cwd=log.parent, env=env, stderr=out, check=False)
        return job.returncode == 0

    log.write_text("")
    return bracket(trains, guess, ratio)


def cells(folder: Path, env: dict[str, str], w: Workload, options: list[str]) -> list[str]:
    """One side's cells of the table whose headings are HEADINGS."""
    command = short_job(folder, env, w, options)
    return [str(size) for size in search(command, env, folder / f"{w.name}.memory.log")]
