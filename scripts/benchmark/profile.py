"""Reads the work of an average step, and the least time that it could take, from `--profile`."""

import re
from dataclasses import dataclass
from pathlib import Path

HEADINGS = [
    "Ops",
    "Kernels",
    "MB of operands",
    "GFLOP",
    "Floor of the job's products, s",
    "Floor of all its ops, s",
]


@dataclass
class Step:
    ops: int
    kernels: int  # 0 on a CPU.
    megabytes: float
    gigaflops: float
    products_floor: float  # Both floors are seconds for the whole job.
    ops_floor: float

    def cells(self) -> list[str]:
        work = [self.ops, self.kernels or "-", f"{self.megabytes:.0f}", f"{self.gigaflops:.1f}"]
        return [*map(str, work), f"{self.products_floor:.2f}", f"{self.ops_floor:.2f}"]


def read(log: Path, minibatches: int) -> Step:
    text = log.read_text(errors="replace")
    peak = re.search(r"reaches (\S+) TFLOP/s", text)
    work = re.search(r"It has (\d+) ops(?: in (\d+) kernels)?, with (\S+) MB .* (\S+) GFLOP", text)
    floor = re.search(r"\(all\) +\S+ +\S+ +(\S+)", text)
    if not (peak and work and floor):
        raise ChildProcessError(f"{log} has no profile; a job on a GPU needs several minibatches")
    return Step(
        ops=int(work[1]),
        kernels=int(work[2] or 0),
        megabytes=float(work[3]),
        gigaflops=float(work[4]),
        products_floor=minibatches * float(work[4]) / float(peak[1]) / 1e3,
        ops_floor=minibatches * float(floor[1]) / 1e6,
    )
