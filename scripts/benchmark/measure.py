"""Runs one training job and measures it."""

import os
import re
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Result:
    seconds: float
    cpu_seconds: float
    host_mb: float  # Peak resident size of the job's largest process.
    gpu_mb: float
    objective: float
    frames: float
    minibatches: int


class GpuWatch:
    """Finds how far the memory in use rises on the cards, which must be otherwise idle."""

    QUERY = ["nvidia-smi", "--query-gpu=index,memory.used", "--format=csv,noheader,nounits"]

    def __init__(self, samples: Path) -> None:
        self.samples = samples
        self.before = self.peaks(subprocess.check_output(self.QUERY, text=True))
        with samples.open("w") as out:
            self.process = subprocess.Popen([*self.QUERY, "--loop-ms=50"], stdout=out)

    @staticmethod
    def peaks(text: str) -> dict[str, int]:
        rows = re.findall(r"^(\d+), (\d+)$", text, re.MULTILINE)
        return {card: int(used) for card, used in sorted(rows, key=lambda row: int(row[1]))}

    def stop(self) -> float:
        self.process.terminate()
        self.process.wait()
        peaks = self.peaks(self.samples.read_text())
        return sum(used - self.before[card] for card, used in peaks.items()) * 2**20 / 1e6


def run(command: list[str], env: dict[str, str], log: Path, watch_gpu: bool) -> Result:
    """Runs in the log's folder."""
    watch = GpuWatch(log.with_suffix(".gpu")) if watch_gpu else None
    try:
        with log.open("w") as stderr:
            start = time.perf_counter()
            job = subprocess.Popen(command, cwd=log.parent, env=env, stderr=stderr)
            _, job.returncode, usage = os.wait4(job.pid, 0)
            seconds = time.perf_counter() - start
    finally:
        gpu_mb = watch.stop() if watch else 0
    text = log.read_text(errors="replace")
    total = re.search(r"Overall average objective .* for 'output' is.* (\S+) over (\S+) fr", text)
    if job.returncode or not total:
        raise ChildProcessError(f"the job failed; {log} ends with:\n{text[-1500:]}")
    count = re.search(r"into (\d+) minibatches", text) or re.search(r" (\d+) minibatches", text)
    return Result(
        seconds=seconds,
        cpu_seconds=usage.ru_utime + usage.ru_stime,
        host_mb=usage.ru_maxrss * 1024 / 1e6,
        gpu_mb=gpu_mb,
        objective=float(total[1]),
        frames=float(total[2]),
        minibatches=int(count[1]) if count else 0,
    )
