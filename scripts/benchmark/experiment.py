"""Runs of a recipe's driver on the synthetic corpus, and their timing on one PC."""

import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmark import networks
from benchmark.workloads import shell

TUNING = "--trainer.optimization."
NO_CMVN = "--feat.cmvn-opts='--norm-means=false --norm-vars=false'"
DATA = f"--feat-dir=data --feat.online-ivector-dir=ivectors {NO_CMVN}"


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
        (configs / "final.config").write_text(text)
        left, right = self.context
        (configs / "vars").write_text(f"model_left_context={left}\nmodel_right_context={right}\n")
        common = f"--stage=-10 --dir=exp/{name}"
        if self.driver == "e2e":
            return f"{common} --feat-dir=flat_data {NO_CMVN} --tree-dir=flat_tree {self.flags}"
        inputs = "".join(re.findall(r"input-node name.*\n", text))
        splice = re.findall(r"component=lda input=(.*)", text)[0]
        if self.driver == "rnn":
            splice = f"Offset({splice}, 5)"  # The label delay.
        (configs / "init.config").write_text(f"{inputs}output-node name=output input={splice}\n")
        labels = "--tree-dir=tree --lat-dir=lats" if self.driver == "chain" else "--ali-dir=ali"
        return f"{common} {DATA} {labels} {self.flags}"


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
FLAT_START = Recipe(  # The sizes are those of wsj/s5/local/chain/e2e/run_tdnnf_flatstart_char.sh.
    "e2e",
    partial(networks.tdnnf, lda=False),
    (28, 28),
    "--trainer.num-chunk-per-minibatch=150=128,64/300=64,32/600=32,16/1200=8 "
    "--trainer.frames-per-iter=3000000 --chain.leaky-hmm-coefficient=0.1",
)
FRAME_LEVEL = {"tdnn": TDNN, "lstm": LSTM}
CHAIN = {"tdnnf": TDNNF, "generic": GENERIC, "flat_start": FLAT_START}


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


def worker_bytes(folder: Path) -> int:
    """The anonymous memory of the folder's worker, which is two processes; 0 if it has none."""
    total = 0
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):  # The process may end meanwhile.
            is_worker = (process / "cmdline").read_bytes().split(b"\0")[1] == b"work"
            if is_worker and (process / "cwd").readlink() == folder:
                status = (process / "status").read_text()
                total += 1024 * int(re.findall(r"RssAnon:\s*(\d+)", status)[0])
    return total


def peak_worker_bytes(folder: Path, env: dict[str, str], command: str) -> int:
    with ThreadPoolExecutor(1) as thread:
        run, peak = thread.submit(shell, folder, env, command), 0
        while not run.done():
            peak = max(peak, worker_bytes(folder))
            time.sleep(0.05)
    run.result()
    return peak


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
    print(
        "| Network | Direct, s | Archives, s | Speed of direct mode | Memory in direct mode, MB | "
        "With archives, MB |\n" + "|---" * 6 + "|"
    )
    for name, recipe in recipes.items():
        word = "cegs" if recipe.driver in ("chain", "e2e") else "egs"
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
        seconds, megabytes = [], []
        for side, source in (("direct", egs), ("stored", stored)):
            flags = (
                f"{recipe.configure(folder, f'{name}_{side}')} {one_job} --egs.dir={source} "
                f"--trainer.input-model=exp/{name}/0.raw --trainer.num-epochs={iterations + 1}"
            )
            side_env = env if side == "direct" else {**env, "HERD_CACHE": "off"}
            command = f"taskset -c {cores} herd train {recipe.driver} {flags}"
            command += f" --exit-stage={iterations}; herd stop"
            megabytes.append(peak_worker_bytes(folder, side_env, command) / 1e6)
            seconds.append(iteration_seconds(folder / f"exp/{name}_{side}"))
        shutil.rmtree(folder / stored)
        direct, archives = seconds
        print(
            f"| {name} | {direct:.3f} | {archives:.3f} | {archives / direct:.0%} | "
            f"{megabytes[0]:.0f} | {megabytes[1]:.0f} |",
            flush=True,
        )


def validation_objective(run_dir: Path) -> float:
    """That of the combined model, whose log has one of two names."""
    (log,) = run_dir.glob("log/compute_prob_valid.[a-z]*.log")
    return float(re.findall(r"Overall log-\w+ for 'output' is (\S+)", log.read_text())[0])


def whole(
    folder: Path, sides: dict[str, dict[str, str]], recipe: Recipe, use_gpu: str, more: str
) -> None:
    """Times an epoch from the data folder to final.mdl, with one job at a time. `sides` has the
    environment of "Herd", and perhaps of "Kaldi"."""
    script = "chain/train.py" if recipe.driver == "chain" else f"train_{recipe.driver}.py"
    drivers = {
        "Herd": f"herd train {recipe.driver} --cmd='herd run'",
        "Kaldi": f"steps/nnet3/{script} --cmd=run.pl",
    }
    shutil.rmtree(folder / "tree/supervision", ignore_errors=True)
    shutil.rmtree(folder / "cache", ignore_errors=True)
    print(
        "| Side | To the first job, s | Iterations, s | After them, s | In all, s | Jobs | "
        "Validation objective |\n" + "|---" * 7 + "|"
    )
    for side, env in sides.items():
        flags = f"{recipe.configure(folder, side)} --use-gpu={use_gpu} --cleanup=true"
        flags += f" --trainer.num-epochs=1 {TUNING}num-jobs-final=1 {more}"
        began = time.time()
        total = timed(folder, env, f"PATH=$PWD/utils:$PATH {drivers[side]} {flags}")
        run_dir = folder / "exp" / side
        first = (run_dir / "0.mdl").stat().st_mtime - began
        ends = [log.stat().st_mtime - began for log in run_dir.glob("log/train.*.log")]
        print(
            f"| {side} | {first:.1f} | {max(ends) - first:.1f} | {total - max(ends):.1f} | "
            f"{total:.1f} | {len(ends)} | {validation_objective(run_dir):.3f} |",
            flush=True,
        )
