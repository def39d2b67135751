"""A synthetic corpus in the form that a Kaldi recipe has before its nnet3 stage.

Its shapes are TED-LIUM's: 40 compressed MFCCs, a compressed i-vector of 100 for every 10 frames,
and alignments over 4187 pdfs. Making it needs no Kaldi program.
"""

import gzip
import struct
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark.networks import FEATURE_DIM, IVECTOR_DIM, PDFS

PARTS, UTTERANCES_PER_SPEAKER, IVECTOR_PERIOD = 12, 40, 10
LISTS = [
    *(f"data/{name}" for name in "feats.scp cmvn.scp utt2spk spk2utt utt2dur".split()),
    "data/utt2num_frames",
    "ivectors/ivector_online.scp",
]
QUARTILES = struct.pack("<4H", 8192, 26624, 38912, 57344)  # -6, -1.5, 1.5 and 6.


def compressed(codes: NDArray[Any]) -> bytes:
    rows, cols = map(int, codes.shape)
    header = b"\0BCM " + struct.pack("<ffii", -8, 16, rows, cols)
    return header + QUARTILES * cols + bytes(codes.clip(0, 255).astype(np.uint8).T.tobytes())


def alignment(pdfs: NDArray[Any], lengths: NDArray[Any]) -> bytes:
    """Pdf p has the transition-ids 2p + 1, which loops, and 2p + 2."""
    ids = np.zeros(lengths.sum(), [("width", "u1"), ("id", "<i4")])
    ids["width"], ids["id"] = 4, np.repeat(2 * pdfs + 1, lengths)
    ids["id"][lengths.cumsum() - 1] += 1
    return b"\0B\4" + struct.pack("<i", len(ids)) + bytes(ids.tobytes())


class Archive:
    def __init__(self, folder: Path, name: str, lines: list[str]) -> None:
        self.file, self.name, self.lines = (folder / name).open("wb"), name, lines

    def add(self, key: str, value: bytes) -> None:
        self.file.write(f"{key} ".encode())
        self.lines.append(f"{key} {self.name}:{self.file.tell()}")
        self.file.write(value)
        self.file.flush()


def write_part(folder: Path, frames: int, part: int) -> dict[str, list[str]]:
    """Returns this part's lines of each list."""
    rng = np.random.default_rng(part)
    means = np.random.default_rng(0).integers(80, 176, (PDFS, FEATURE_DIM), dtype=np.int16)
    lines: dict[str, list[str]] = {name: [] for name in LISTS}
    feats = Archive(folder, f"data/feats.{part}.ark", lines["data/feats.scp"])
    cmvn = Archive(folder, f"data/cmvn.{part}.ark", lines["data/cmvn.scp"])
    ivectors = Archive(folder, f"ivectors/{part}.ark", lines["ivectors/ivector_online.scp"])
    stats = np.array([[0.0] * FEATURE_DIM + [1], [4.0] * FEATURE_DIM + [0]], "<f8")
    with gzip.open(folder / f"ali/ali.{part}.gz", "wb", compresslevel=4) as ali:
        for number in range(frames):
            speaker = f"s{part:02d}{number // UTTERANCES_PER_SPEAKER:05d}"
            if number % UTTERANCES_PER_SPEAKER == 0:
                size = struct.pack("<bibi", 4, 2, 4, FEATURE_DIM + 1)
                cmvn.add(speaker, b"\0BDM " + size + stats.tobytes())
                lines["data/spk2utt"].append(speaker)
            lengths = rng.integers(1, 7, rng.integers(40, 300))
            pdfs, key = rng.integers(0, PDFS, len(lengths)), f"{speaker}-{number:07d}"
            rows = int(lengths.sum())
            noise = rng.integers(-70, 70, (rows, FEATURE_DIM), dtype=np.int16)
            feats.add(key, compressed(means[np.repeat(pdfs, lengths)] + noise))
            shape = (-(-rows // IVECTOR_PERIOD), IVECTOR_DIM)
            ivectors.add(key, compressed(rng.integers(64, 192, shape, dtype=np.int16)))
            ali.write(f"{key} ".encode() + alignment(pdfs, lengths))
            lines["data/spk2utt"][-1] += f" {key}"
            lines["data/utt2spk"].append(f"{key} {speaker}")
            lines["data/utt2num_frames"].append(f"{key} {rows}")
            lines["data/utt2dur"].append(f"{key} {rows / 100}")
            if (frames := frames - rows) <= 0:
                break
    return lines


def write_model(folder: Path) -> None:
    """A transition model and tree in which each phone has one state and a pdf of its own."""
    phones = range(1, PDFS + 1)
    (folder / "ali/final.mdl").write_text(
        "<TransitionModel> <Topology> <TopologyEntry> "
        f"<ForPhones> {' '.join(map(str, phones))} </ForPhones> "
        "<State> 0 <PdfClass> 0 <Transition> 0 0.5 <Transition> 1 0.5 </State> <State> 1 </State> "
        f"</TopologyEntry> </Topology> <Triples> {PDFS} "
        + "".join(f"{phone} 0 {phone - 1} " for phone in phones)
        + f"</Triples> <LogProbs> [ 0 {'-0.693147 ' * 2 * PDFS}] </LogProbs> </TransitionModel>\n"
    )
    leaves = "".join(f"CE {phone - 1} " for phone in phones)
    (folder / "ali/tree").write_text(
        f"ContextDependency 1 0 ToPdf TE 0 {PDFS + 1} ( NULL {leaves}) EndContextDependency\n"
    )
    (folder / "ali/phones.txt").write_text("<eps> 0\n" + "".join(f"p{p} {p}\n" for p in phones))


def make(folder: Path, hours: float) -> int:
    """Makes data/, ivectors/ and ali/ unless they exist. Returns the bytes of their archives."""
    if not (folder / "ali/num_jobs").exists():
        for name in ("data", "ivectors", "ali"):
            (folder / name).mkdir(parents=True, exist_ok=True)
        write = partial(write_part, folder, round(hours * 360_000 / PARTS))
        with ProcessPoolExecutor() as pool:
            parts = list(pool.map(write, range(1, PARTS + 1)))
        for name in LISTS:
            (folder / name).write_text("".join(f"{line}\n" for p in parts for line in p[name]))
        write_model(folder)
        (folder / "data/frame_shift").write_text("0.01\n")
        (folder / "ivectors/ivector_period").write_text(f"{IVECTOR_PERIOD}\n")
        (folder / "ivectors/final.ie.id").write_text("synthetic\n")
        (folder / "ali/num_jobs").write_text(f"{PARTS}\n")
    archives = [*folder.glob("data/feats.*.ark"), *folder.glob("ivectors/*.ark")]
    return sum(path.stat().st_size for path in [*archives, *folder.glob("ali/ali.*.gz")])
