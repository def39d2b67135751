"""Runs of a recipe's driver on the synthetic corpus, and their timing on one PC."""

import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmark import corpus, networks
from benchmark.workloads import shell

TUNING = "--trainer.optimization."
DATA = (
    "--feat-dir=data --feat.online-ivector-dir=ivectors "
    "--feat.cmvn-opts='--norm-means=false --norm-vars=false'"
)


@dataclass(frozen=True)
class Recipe:
    driver: str
    network: Callable[[], networks.Network]
    context: tuple[int, int]
    flags: str

    def configure(self, folder: Path, name: str) -> str:
        """Writes what xconfig_to_configs.py would in a new exp/NAME, and returns the flags."""
        shutil.rmtree(folder / "exp" / name, ignore_errors=True)
        configs = folder / "exp" / name / "configs"
        configs.mkdir(parents=True)
        text = "\n".join(self.network().lines) + "\n"
        text = re.sub(r"matrix=lda\d+.mat", f"matrix=exp/{name}/configs/lda.mat", text)
        inputs = "".join(re.findall(r"input-node name.*\n", text))
        splice = re.findall(r"component=lda input=(.*)", text)[0]
        if self.driver == "rnn":
            splice = f"Offset({splice}, 5)"  # The label delay.
        (configs / "final.config").write_text(text)
        (configs / "init.config").write_text(f"{inputs}output-node name=output input={splice}\n")
        left, right = self.context
        (configs / "vars").write_text(f"model_left_context={left}\nmodel_right_context={right}\n")
        labels = "--tree-dir=tree --lat-dir=lats" if self.driver == "chain" else "--ali-dir=ali"
        return f"--stage=-10 --dir=exp/{name} {DATA} {labels} {self.flags}"


def narrow_tdnn() -> networks.Network:
    """The context and LDA layer of the TDNN, with layers that a CPU trains quickly."""
    net = networks.Network().lda(2)
    for i, offsets in enumerate([(-1, 2), (-3, 3), (-7, 2), (-3, 3)], 1):
        net.tdnn(f"tdnn{i}", 16, offsets)
    net.output("output", networks.PDFS)
    return net


def narrow_lstm() -> networks.Network:
    net = networks.Network().lda(2)
    net.lstm("lstm", 32, 8, 1)
    net.output("output", networks.PDFS, delay=5)
    return net


TDNN = Recipe("dnn", networks.tdnn, (16, 12), f"{TUNING}minibatch-size=256,128")
LSTM = Recipe(
    "rnn",
    networks.lstm,
    (0, 7),
    "--trainer.rnn.num-chunk-per-minibatch=128,64 --egs.chunk-left-context-initial=0",
)
NARROW_TDNN, NARROW_LSTM = replace(TDNN, network=narrow_tdnn), replace(LSTM, network=narrow_lstm)
TDNNF = Recipe(
    "chain",
    networks.tdnnf,
    (28, 28),
    "--egs.chunk-width=150,110,100 --trainer.frames-per-iter=1500000 "
    "--trainer.num-chunk-per-minibatch=64 --chain.lm-opts=--num-extra-lm-states=2000 "
    "--chain.xent-regularize=0.1 --chain.leaky-hmm-coefficient=0.1",
)
GENERIC = replace(TDNNF, flags=f"{TDNNF.flags} --egs.opts='--constrained false'")
FRAME_LEVEL, CHAIN = {"tdnn": TDNN, "lstm": LSTM}, {"tdnnf": TDNNF, "generic": GENERIC}


def narrow_chain(slow_layers: int) -> Recipe:
    """With 8 slow layers, it has the TDNN-F's context. A CPU trains it quickly."""
    network = partial(networks.tdnnf, (16, 8), slow_layers)
    flags = f"{TDNNF.flags} --trainer.num-chunk-per-minibatch=2"
    return Recipe("chain", network, (4 + 3 * slow_layers,) * 2, flags)


def link_scripts(folder: Path, kaldi_root: Path) -> None:
    for name in ("steps", "utils"):
        if not (folder / name).exists():
            (folder / name).symlink_to(kaldi_root / "egs/wsj/s5" / name)
    (folder / "path.sh").write_text("export PATH=$PWD/utils:$PATH LC_ALL=C\n")


def timed(folder: Path, env: dict[str, str], command: str) -> float:
    began = time.perf_counter()
    shell(folder, env, command)
    return time.perf_counter() - began


def iteration_seconds(run_dir: Path) -> float:
    """The median from the end of one iteration to the end of the next, after the second."""
    ends: dict[int, float] = {}
    for line in (run_dir / "log/timeline.tsv").read_text().splitlines():
        _, iteration, activity, start, seconds, _ = line.split("\t")
        if activity == "compute":
            ends[int(iteration)] = float(start) + float(seconds)
    return median(ends[i] - ends[i - 1] for i in range(2, len(ends)))


def jobs(
    folder: Path, env: dict[str, str], recipes: dict[str, Recipe], use_gpu: str, iterations: int
) -> None:
    """Times jobs on two cores, cut directly and from archives of the same examples."""
    cores = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))
    one_job = f"--cmd='herd run' --use-gpu={use_gpu} --workers=1 {TUNING}num-jobs-final=1"
    env = {**env, "HERD_CACHE": "always"}
    print("| Network | Direct, s | Archives, s | Speed of direct mode |\n|---|---|---|---|")
    for name, recipe in recipes.items():
        word = "cegs" if recipe.driver == "chain" else "egs"
        flags = f"{recipe.configure(folder, name)} {one_job} --trainer.lda.max-lda-jobs=1"
        shell(folder, env, f"herd train {recipe.driver} {flags} --exit-stage=0; herd stop")
        egs, stored = f"exp/{name}/egs", f"exp/{name}/archives"
        shell(
            folder,
            env,
            f"cp -r {egs} {stored}; rm {stored}/corpus.*;"
            f"seq $(<{egs}/info/num_archives) | xargs -P8 -I@ herd cut-egs {egs} @ "
            f"ark:{stored}/{word}.@.ark; for set in {{train,valid}}_diagnostic combine; do "
            f"herd cut-egs {egs} $set ark:{stored}/$set.{word}; done",
        )
        seconds = []
        for side, source in (("direct", egs), ("stored", stored)):
            flags = (
                f"{recipe.configure(folder, f'{name}_{side}')} {one_job} --egs.dir={source} "
                f"--trainer.input-model=exp/{name}/0.raw --trainer.num-epochs={iterations + 1}"
            )
            side_env = env if side == "direct" else {**env, "HERD_CACHE": "off"}
            command = f"taskset -c {cores} herd train {recipe.driver} {flags}"
            shell(folder, side_env, f"{command} --exit-stage={iterations}; herd stop")
            seconds.append(iteration_seconds(folder / f"exp/{name}_{side}"))
        shutil.rmtree(folder / stored)
        direct, archives = seconds
        print(f"| {name} | {direct:.3f} | {archives:.3f} | {archives / direct:.0%} |", flush=True)


def whole(
    folder: Path, herd: dict[str, str], kaldi: dict[str, str] | None, use_gpu: str, more: str
) -> None:
    """Times one epoch of the TDNN from the data folder to final.mdl, with one job at a time."""
    print("| Side | To the first job, s | Iterations, s | After them, s | In all, s |")
    print("|---|---|---|---|---|")
    for side, env, driver, cmd in (
        ("Herd", herd, "herd train dnn", "'herd run'"),
        ("Kaldi", kaldi, "steps/nnet3/train_dnn.py", "run.pl"),
    ):
        if not env:
            continue
        flags = f"{TDNN.configure(folder, side)} --use-gpu={use_gpu} --cmd={cmd}"
        flags += f" --trainer.num-epochs=1 {TUNING}num-jobs-final=1 {more}"
        began = time.time()
        total = timed(folder, env, f"PATH=$PWD/utils:$PATH {driver} {flags} --cleanup=true")
        run_dir = folder / "exp" / side
        first = (run_dir / "0.mdl").stat().st_mtime - began
        last = max(log.stat().st_mtime for log in run_dir.glob("log/train.*.log")) - began
        row = f"| {side} | {first:.1f} | {last - first:.1f} | {total - last:.1f} | {total:.1f} |"
        print(row, flush=True)


def usage_of(folder: Path, env: dict[str, str], command: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak megabytes of the largest process."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    job = subprocess.Popen(["bash", "-c", command], cwd=folder, env=env, stdout=quiet, stderr=quiet)
    _, job.returncode, usage = os.wait4(job.pid, 0)
    if job.returncode:
        raise ChildProcessError(f"in {folder}, this failed: {command}")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 977


def drop_from_memory(cache: Path) -> None:
    for path in cache.iterdir():
        with path.open("rb") as shard:
            os.fsync(shard.fileno())
            os.posix_fadvise(shard.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def scaling(folder: Path, env: dict[str, str], hours: float) -> None:
    """Prepares a corpus and a tenth of it, and cuts one archive of the TDNN from each."""
    print(
        "| Hours | Reading the corpus, s | Its CPU s | An archive from memory, s | Its CPU s | "
        "From the disk, s | Examples | Memory, MB |\n" + "|---" * 8 + "|"
    )
    for size in (hours / 10, hours):
        place = folder / f"hours{size:g}"
        corpus.make(place, size)
        shutil.rmtree(place / "cache", ignore_errors=True)
        own = {**env, "HERD_CACHE": "always", "HERD_CACHE_DIR": str(place / "cache")}
        flags = f"{NARROW_TDNN.configure(place, 'tdnn')} --cmd='herd run' --use-gpu=no"
        flags += f" {TUNING}num-jobs-final=1 --trainer.input-model=exp/tdnn/first.raw"
        shell(
            place,
            own,
            "sed 's/matrix=.*/input-dim=300 output-dim=300/' exp/tdnn/configs/final.config |"
            "nnet3-init - exp/tdnn/first.raw",
        )
        reading = usage_of(place, own, f"herd train dnn {flags} --exit-stage=0")
        cut = "herd cut-egs exp/tdnn/egs 1 ark:/dev/null"
        warm = usage_of(place, own, cut)
        drop_from_memory(place / "cache")
        cold = usage_of(place, own, cut)
        examples = (place / "exp/tdnn/egs/info/egs_per_archive").read_text().strip()
        print(
            f"| {size:g} | {reading[0]:.1f} | {reading[1]:.1f} | {warm[0]:.2f} | {warm[1]:.2f} | "
            f"{cold[0]:.2f} | {examples} | {warm[2]:.0f} |",
            flush=True,
        )
