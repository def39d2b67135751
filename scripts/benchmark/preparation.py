"""The time and bytes before the first iteration, on the test LAN with pc1 as the file server."""

import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmark import corpus, lattices
from benchmark.experiment import (
    NARROW_LSTM,
    NARROW_TDNN,
    TUNING,
    Recipe,
    link_scripts,
    narrow_chain,
)

TEST_LAN = Path(__file__).resolve().parents[1] / "test-lan"
PCS = ("pc1", "pc2", "pc3")


@dataclass
class Cost:
    seconds: float
    received: list[int]  # Bytes, for each PC.
    stored: int  # Bytes left on the share.


def bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if not path.is_symlink())


class Lan:
    def __init__(self) -> None:
        self.command = [str(TEST_LAN), "--name", f"bench{os.getpid()}"]
        self.control("up", "--gpus", "0", "--share", "sshfs")
        self.store = Path(self.control("path", "store").strip())
        (self.store / ".queue/machines").write_text("".join(f"{pc} cores=2\n" for pc in PCS))

    def control(self, *words: str) -> str:
        return subprocess.check_output([*self.command, *words], text=True)

    def received(self) -> list[int]:
        return [int(self.control("bytes", pc).split()[0]) for pc in PCS]

    def measure(self, script: str, output: str, reached: Callable[[], bool] | None = None) -> Cost:
        """Runs a script on pc2, to its end or until `reached` says so."""
        before, began, log = self.received(), time.perf_counter(), self.store / "bench.log"
        with log.open("w") as out:
            words = [*self.command, *"on pc2 env -u HERD_CACHE_DIR bash -ec".split(), script]
            call = subprocess.Popen(words, stdout=out, stderr=out)
        while call.poll() is None and not (reached and reached()):
            time.sleep(0.1)
        seconds = time.perf_counter() - began
        received = [now - then for now, then in zip(self.received(), before, strict=True)]
        if call.returncode or (reached and call.returncode is not None):
            raise ChildProcessError(f"this failed: {script}\n{log.read_text()[-2000:]}")
        call.terminate()
        call.wait()
        self.control("on", "pc2", "herd", "stop")
        return Cost(seconds, received, bytes_under(self.store / output))


def run_herd(lan: Lan, recipe: Recipe, name: str) -> Cost:
    """Goes on until a job on each PC has trained on ten minibatches."""
    flags = f"{recipe.configure(lan.store, name)} --cmd='herd run --num-threads 2' --use-gpu=no"
    flags += f" --workers=3 {TUNING}num-jobs-initial=3 {TUNING}num-jobs-final=3"

    def training() -> bool:
        logs = (lan.store / "exp" / name).glob("log/train.0.*.log")
        return sum("Average objective" in log.read_text() for log in logs) == len(PCS)

    return lan.measure(f"exec herd train {recipe.driver} {flags}", f"exp/{name}/egs", training)


def add_kaldi(lan: Lan, kaldi_root: Path, kaldi_path: str) -> None:
    """Call it before any run, since a PC remembers for a while that a file was missing."""
    link_scripts(lan.store, kaldi_root)
    (lan.store / "path.sh").write_text(
        f"export PATH=$PWD/utils:{shlex.quote(kaldi_path)}:$PATH LC_ALL=C\n"
    )


def run_kaldi(lan: Lan) -> Cost:
    left, right = NARROW_TDNN.context
    script = (
        "steps/nnet3/get_egs.sh --cmd 'herd run' "
        "--cmvn-opts '--norm-means=false --norm-vars=false' "
        f"--online-ivector-dir ivectors --left-context {left} --right-context {right} "
        "data ali exp/kaldi/egs"
    )
    cost = lan.measure(script, "exp/kaldi/egs")
    shutil.rmtree(lan.store / "exp/kaldi")
    return cost


def print_heading(corpus_bytes: int) -> None:
    print(f"The features, i-vectors and alignments have {corpus_bytes / 1e6:.0f} MB.\n")
    heads = " | ".join(f"Received by {pc}, MB (corpora)" for pc in PCS)
    print(f"| Side | Seconds | {heads} | Stored, MB |\n" + "|---" * 6 + "|")


def print_row(name: str, cost: Cost, corpus_bytes: int) -> None:
    received = " | ".join(f"{size / 1e6:.1f} ({size / corpus_bytes:.2f})" for size in cost.received)
    print(f"| {name} | {cost.seconds:.1f} | {received} | {cost.stored / 1e6:.1f} |", flush=True)


def run(hours: float, kaldi_root: Path | None, kaldi_path: str) -> None:
    lan = Lan()
    try:
        size = corpus.make(lan.store, hours)
        if kaldi_root:
            add_kaldi(lan, kaldi_root, kaldi_path)
        print_heading(size)
        print_row("Herd, to the first steps", run_herd(lan, NARROW_TDNN, "tdnn"), size)
        print_row("Herd, a second network", run_herd(lan, NARROW_LSTM, "lstm"), size)
        if kaldi_root:
            print_row("Kaldi's get_egs.sh", run_kaldi(lan), size)
    finally:
        lan.control("down")


def run_chain(hours: float, kaldi_root: Path, kaldi_path: str) -> None:
    lan = Lan()
    try:
        size = corpus.make(lan.store, hours)
        lattices.make(lan.store, {**os.environ, "PATH": f"{kaldi_path}:{os.environ['PATH']}"})
        add_kaldi(lan, kaldi_root, kaldi_path)
        print_heading(size)
        first = run_herd(lan, narrow_chain(8), "first")
        first.stored += bytes_under(lan.store / "tree/supervision")
        print_row("Herd, to the first steps", first, size)
        print_row("Herd, a second network", run_herd(lan, narrow_chain(4), "second"), size)
        script = (
            "steps/nnet3/chain/get_egs.sh --cmd 'herd run' --online-ivector-dir ivectors "
            "--cmvn-opts '--norm-means=false --norm-vars=false' --frames-per-iter 1500000 "
            "--left-context 29 --right-context 29 --frames-per-eg 150,110,100 "
            "data exp/first lats exp/kaldi/egs"
        )
        print_row("Kaldi's get_egs.sh", lan.measure(script, "exp/kaldi/egs"), size)
        began, ended = (
            (lan.store / "exp/first" / name).stat().st_mtime
            for name in ("normalization.fst", "egs/corpus.index")
        )
        print(f"\nThe stage of Herd's that replaces get_egs.sh took {ended - began:.1f} seconds.")
    finally:
        lan.control("down")
