"""Times a workload's job within the iterations of `herd train`, on one worker."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmark.workloads import Workload, shell

TUNING = "--trainer.optimization."


@dataclass
class Result:
    seconds: float  # For each job: the median from the end of one iteration to the next's.
    computing: float  # The trainer's share of the time after the first iteration.


def make_egs(folder: Path, env: dict[str, str], w: Workload, jobs: int) -> str:
    """The diagnostic sets have the sizes that Kaldi's get_egs.sh scripts give them."""
    egs, word = f"{w.name}.egs{jobs}", "cegs" if w.supervision else "egs"
    count = 400 if w.supervision else 10_000 // w.chunk_frames
    if not (folder / egs).exists():
        shell(
            folder,
            env,
            f"mkdir {egs}; cd {egs}; ln -s ../den.fst;"
            f"for i in $(seq {jobs}); do ln -s ../{w.name}.ark {word}.$i.ark; done;"
            f"{w.prefix}-subset-egs --n={count} ark:{word}.1.ark ark:valid_diagnostic.{word};"
            f"cp valid_diagnostic.{word} train_diagnostic.{word}",
        )
    return egs


def run(
    folder: Path, env: dict[str, str], w: Workload, options: list[str], jobs: int, iterations: int
) -> Result:
    run_dir, rate = folder / f"{w.name}.run", w.rate / jobs
    shutil.rmtree(run_dir, ignore_errors=True)
    flags = [
        f"--trainer.input-model={w.model} --egs.dir={make_egs(folder, env, w, jobs)}",
        f"--dir={run_dir.name} --trainer.num-epochs={iterations + 1} --exit-stage={iterations}",
        f"{TUNING}num-jobs-initial={jobs} {TUNING}num-jobs-final={jobs} --workers=1",
        f"{TUNING}minibatch-size={w.minibatch} {TUNING}momentum=0",
        f"{TUNING}initial-effective-lrate={rate} {TUNING}final-effective-lrate={rate}",
        "--trainer.deriv-truncate-margin=1000" * w.recurrent,  # The default would save work.
        "--trainer.dropout-schedule=0.2,0.2" * bool(w.edits),
        w.train.replace("--", "--chain." if w.supervision else "--trainer.add-option=--"),
        *options,
    ]
    shell(folder, env, "herd train " + " ".join(flags))
    ends, computing = [0.0] * iterations, 0.0
    for line in (run_dir / "log/timeline.tsv").read_text().splitlines():
        _, iteration, activity, start, seconds, _ = line.split("\t")
        ends[int(iteration)] = max(ends[int(iteration)], float(start) + float(seconds))
        computing += float(seconds) * (activity == "compute" and iteration != "0")
    gaps = [later - earlier for earlier, later in zip(ends, ends[1:], strict=False)]
    return Result(median(gaps) / jobs, computing / sum(gaps))
