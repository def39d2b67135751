"""How preparation, a worker's memory and the loader's rate depend on the size of the corpus."""

import math
import os
import resource
import shutil
import subprocess
import time
from pathlib import Path

from benchmark import corpus, lattices
from benchmark.experiment import NARROW_TDNN, TUNING, Recipe, narrow_chain, timed, worker_bytes
from benchmark.workloads import shell

MOST_ARCHIVES, WATCHED_SECONDS = 8, 20


class Experiment:
    """A corpus in a folder of its own, and a narrow network that trains on it on the CPU."""

    def __init__(self, parent: Path, env: dict[str, str], hours: float, chain: bool) -> None:
        self.folder = parent / f"hours{hours:g}"
        self.env = {"HERD_CACHE": "always", **env, "HERD_CACHE_DIR": str(self.folder / "cache")}
        self.recipe: Recipe = narrow_chain(8) if chain else NARROW_TDNN
        self.run_dir = self.folder / "exp" / self.recipe.driver
        self.corpus_bytes = corpus.make(self.folder, hours)
        if chain:
            lattices.make(self.folder, env)

    def configure(self) -> str:
        """Starts the run's folder afresh, and returns the command that trains."""
        flags = self.recipe.configure(self.folder, self.recipe.driver)
        return (
            f"exec herd train {self.recipe.driver} {flags} --cmd='herd run' --use-gpu=no "
            f"--workers=1 {TUNING}num-jobs-final=1"
        )

    def peak_of_worker(self, train: str) -> int:
        """Watches the start of training, when a worker holds the first parts of two jobs."""
        words = ["bash", "-c", train]
        call = subprocess.Popen(words, cwd=self.folder, env=self.env, stdout=subprocess.DEVNULL)
        peak, end = 0, math.inf
        while call.poll() is None and time.monotonic() < end:
            peak = max(peak, worker_bytes(self.folder))
            log = self.run_dir / "log/train.0.1.log"
            if end == math.inf and log.exists() and "Average objective" in log.read_text():
                end = time.monotonic() + WATCHED_SECONDS
            time.sleep(0.1)
        failed = call.returncode or not peak
        call.terminate()
        call.wait()
        shell(self.folder, self.env, "herd stop")
        if failed:
            raise ChildProcessError(f"in {self.folder}, this failed: {train}")
        return peak

    def drop_from_memory(self) -> None:
        """A cap counts only the pages that were read under it."""
        for pattern in ("cache/*", "data/*.ark", "ivectors/*.ark", "tree/supervision/*/*/records"):
            for path in self.folder.glob(pattern):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def scaling(folder: Path, env: dict[str, str], hours: float, chain: bool) -> None:
    print("| Hours | MB | To the first model, s | A worker's own memory, MB |\n|---|---|---|---|")
    for size in (hours / 10, hours):
        e = Experiment(folder, env, size, chain)
        for made in ("cache", "tree/supervision"):
            shutil.rmtree(e.folder / made, ignore_errors=True)
        train = e.configure()
        seconds = timed(e.folder, e.env, f"{train} --exit-stage=0")
        memory = e.peak_of_worker(train) / 1e6
        print(
            f"| {size:g} | {e.corpus_bytes / 1e6:.0f} | {seconds:.1f} | {memory:.0f} |", flush=True
        )


def loader(folder: Path, env: dict[str, str], hours: float, chain: bool) -> None:
    """Cuts the same archives twice. The second time they come from memory, if there is enough."""
    e = Experiment(folder, env, hours, chain)
    egs = e.run_dir / "egs"
    if not (egs / "corpus.index").exists():
        timed(e.folder, e.env, f"{e.configure()} --exit-stage=0")
    archives = int((egs / "info/num_archives").read_text())
    jobs = min(archives, MOST_ARCHIVES)
    frames = int((egs / "info/num_frames").read_text()) / archives
    cut = f"for n in $(seq {jobs}); do herd cut-egs {egs} $n ark:/dev/null; done"
    print(f"The corpus has {e.corpus_bytes / 1e6:.0f} MB, in {archives} archives.\n")
    print(
        "| Pass | An archive, s | Million frames a second | From the disk, MB |\n|---|---|---|---|"
    )
    e.drop_from_memory()
    for name in ("First", "Second"):
        before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock
        seconds = timed(e.folder, e.env, cut) / jobs
        read = 512 * (resource.getrusage(resource.RUSAGE_CHILDREN).ru_inblock - before) / jobs
        print(f"| {name} | {seconds:.2f} | {frames / seconds / 1e6:.2f} | {read / 1e6:.0f} |")
