"""One training job of each network: its command line, and the making of its input.

The features are synthetic but learnable. They measure speed, which depends on shapes alone.
"""

import struct
import subprocess
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmark import networks
from benchmark.networks import FEATURE_DIM, IVECTOR_DIM, PDFS, SPEAKER_FEATURE_DIM

PHONES, WORDS, IVECTOR_PERIOD, FRAMES_PER_SHARD = 42, 20_000, 10, 100_000
Shell = Callable[[str], None]


@dataclass(frozen=True)
class Workload:
    name: str
    network: Callable[[], networks.Network]
    frames: int  # In the archive, at scale 1.
    chunks: str  # Options of the get-egs program.
    rate: float
    minibatch: str
    copy: str = ""
    train: str = ""
    edits: str = ""
    supervision: str = ""  # Options of chain-get-supervision, for chain workloads alone.
    recurrent: bool = False
    speakers: bool = False  # Utterances have one label each, and no i-vectors.

    @property
    def prefix(self) -> str:
        return "nnet3-chain" if self.supervision else "nnet3"

    @property
    def model(self) -> str:
        return f"{self.network.__name__}.raw"

    @property
    def chunk_frames(self) -> int:
        return int(self.chunks.partition("--num-frames=")[2].split()[0].split(",")[0])

    def job(self, options: list[str], out: str) -> list[str]:
        """The command as Kaldi's drivers spell it."""
        stages = [
            f"copy-egs {self.copy} ark:{self.name}.ark",
            "shuffle-egs --buffer-size=5000 --srand=1 ark:-",
            f"merge-egs --minibatch-size={self.minibatch} ark:-",
        ]
        return [
            f"{self.prefix}-train",
            *f"--print-interval=10 --max-param-change=2.0 --srand=1 {self.train}".split(),
            *options,
            f"nnet3-copy --learning-rate={self.rate} {self.edits} {self.model} - |",
            *["den.fst"] * bool(self.supervision),
            "ark,bg:" + " ".join(f"{self.prefix}-{stage} ark:- |" for stage in stages),
            out,
        ]

    def get_egs(self, shard: str) -> str:
        ivectors = f"--online-ivectors=ark:{shard}.ivec --online-ivector-period={IVECTOR_PERIOD}"
        getter = f"{self.prefix}-get-egs {self.chunks} {'' if self.speakers else ivectors}"
        if not self.supervision:
            return f"{getter} --num-pdfs={PDFS} ark:{shard}.feats ark:{shard}.labels ark:-"
        return (
            f"chain-get-supervision {self.supervision} tree 0.trans_mdl ark:{shard}.labels ark:- | "
            f"{getter} normalization.fst ark:{shard}.feats ark,s,cs:- ark:-"
        )


TDNN = Workload(
    "tdnn",
    networks.tdnn,
    frames=3_200_000,
    chunks="--num-frames=8 --left-context=16 --right-context=12",
    rate=0.003,
    minibatch="256,128",
    copy="--frame=3",
)
LSTM = Workload(
    "lstm",
    networks.lstm,
    frames=400_000,
    chunks="--num-frames=20 --left-context=40 --right-context=7 --left-context-initial=0",
    rate=0.0009,
    minibatch="128,64",
    train="--momentum=0.5",
    recurrent=True,
)
TDNNF = Workload(
    "tdnnf",
    networks.tdnnf,
    frames=1_500_000,
    chunks="--num-frames=150,110,100 --left-context=29 --right-context=29 "
    "--frame-subsampling-factor=3",
    rate=0.00075,
    minibatch="64",
    copy="--frame-shift=1",
    train="--apply-deriv-weights=false --leaky-hmm-coefficient=0.1 --xent-regularize=0.1",
    edits="--edits='set-dropout-proportion name=* proportion=0.2'",
    supervision="--frame-subsampling-factor=3",
)
GENERIC = replace(
    TDNNF,
    name="generic",
    chunks=f"{TDNNF.chunks} --transition-model=0.trans_mdl",
    supervision=f"{TDNNF.supervision} --convert-to-pdfs=false",
)
TDNN_LSTM = replace(
    LSTM,
    name="tdnn_lstm",
    network=networks.tdnn_lstm,
    chunks="--num-frames=40,30,20 --left-context=50 --right-context=20 --left-context-initial=10",
    train="--momentum=0.5 --optimization.min-deriv-time=-20",
)
LIBRISPEECH = replace(
    TDNNF,
    name="librispeech",
    network=networks.librispeech,
    chunks=TDNNF.chunks.replace("=29", "=41"),
)
CNN = replace(
    TDNNF,
    name="cnn",
    network=networks.cnn,
    chunks=TDNNF.chunks.replace("150,110,100", "140,100,160").replace("=29", "=31"),
    minibatch="128,64",
    edits="",
)
XVECTOR = Workload(
    "xvector",
    networks.xvector,
    frames=20_000,  # Each starts a chunk of 300.
    chunks="--num-frames=1 --right-context=299",
    rate=0.003,
    minibatch="64",
    train="--momentum=0.5",
    speakers=True,
)
WORKLOADS = {w.name: w for w in (TDNN, LSTM, TDNNF, GENERIC, TDNN_LSTM, LIBRISPEECH, CNN, XVECTOR)}


def shell(folder: Path, env: dict[str, str], command: str) -> None:
    bash = ["bash", "-eo", "pipefail", "-c", command]
    result = subprocess.run(bash, cwd=folder, env=env, capture_output=True, text=True, check=False)
    if result.returncode:
        raise ChildProcessError(f"in {folder}, this failed: {command}\n{result.stderr[-2000:]}")


def matrix_bytes(m: NDArray[Any]) -> bytes:
    return b"\0BFM " + struct.pack("<bibi", 4, len(m), 4, m.shape[1]) + m.astype("<f4").tobytes()


class Language:
    """A Zipfian lexicon over the phones, and a Gaussian for each pdf."""

    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        skew = 1 / np.arange(3, PHONES + 3)
        spellings = rng.choice(PHONES, (WORDS, 7), p=skew / skew.sum()) + 1
        self.words = [word[: rng.integers(2, 8)] for word in spellings]
        zipf = np.cumsum(1 / np.arange(1, WORDS + 1))
        self.word_cdf = zipf / zipf[-1]
        self.means = rng.standard_normal((PDFS, FEATURE_DIM), dtype=np.float32)

    def sentence(self, rng: np.random.Generator) -> NDArray[Any]:
        chosen = np.searchsorted(self.word_cdf, rng.random(22))
        return np.concatenate([self.words[word] for word in chosen])

    def write(self, stem: Path, frames: int, workload: Workload) -> None:
        """Writes features, i-vectors, and phone lengths or pdf posteriors."""
        rng = np.random.default_rng(zlib.crc32(stem.name.encode()))
        files: dict[str, list[bytes]] = {"feats": [], "ivec": [], "labels": []}
        dim = SPEAKER_FEATURE_DIM if workload.speakers else FEATURE_DIM
        while frames > 0:
            phones = self.sentence(rng)
            lengths = rng.integers(4, 13, len(phones))
            states = np.concatenate([np.arange(n) * 3 // n for n in lengths])
            pdfs = (np.repeat(phones * PHONES + np.roll(phones, 1), lengths) * 3 + states) % PDFS
            if workload.speakers:
                pdfs[:] = rng.integers(PDFS)
            noise = rng.standard_normal((len(pdfs), FEATURE_DIM), dtype=np.float32)
            ivectors = rng.standard_normal((-(-len(pdfs) // IVECTOR_PERIOD), IVECTOR_DIM))
            if workload.supervision:
                labels = " ; ".join(f"{p} {n}" for p, n in zip(phones, lengths, strict=True))
            else:
                labels = " ".join(f"[ {pdf} 1 ]" for pdf in pdfs.tolist())
            key = f"{stem.name}-{len(files['feats']):06d} ".encode()
            files["feats"].append(key + matrix_bytes((self.means[pdfs] + 2 * noise)[:, :dim]))
            files["ivec"].append(key + matrix_bytes(ivectors))
            files["labels"].append(key + f"{labels}\n".encode())
            frames -= len(pdfs)
        for suffix, records in files.items():
            stem.with_suffix(f".{suffix}").write_bytes(b"".join(records))


def words(phones: Any) -> str:
    return " ".join(map(str, phones))


def chain_topology() -> str:
    return (
        f"<Topology> <TopologyEntry> <ForPhones> {words(range(1, PHONES + 1))} </ForPhones> "
        "<State> 0 <ForwardPdfClass> 0 <SelfLoopPdfClass> 1 <Transition> 0 0.5 <Transition> 1 0.5 "
        "</State> <State> 1 </State> </TopologyEntry> </Topology>\n"
    )


def make_denominator(folder: Path, sh: Shell, language: Language) -> None:
    (folder / "topo").write_text(chain_topology())
    rng = np.random.default_rng(1)
    text = "".join(f"u{i} {words(language.sentence(rng).tolist())}\n" for i in range(20_000))
    (folder / "lm.txt").write_text(text)
    sh(
        "gmm-init-biphone topo 10 biphone.mdl tree; copy-transition-model biphone.mdl 0.trans_mdl; "
        "chain-est-phone-lm --num-extra-lm-states=2000 ark:lm.txt phone_lm.fst; "
        "chain-make-den-fst tree 0.trans_mdl phone_lm.fst den.part normalization.fst; "
        "mv den.part den.fst"
    )


def make_model(folder: Path, sh: Shell, workload: Workload) -> None:
    name, net = workload.network.__name__, workload.network()
    for file, dim in net.matrices.items():
        rotation = np.linalg.qr(np.random.default_rng(2).standard_normal((dim, dim)))[0]
        (folder / file).write_bytes(matrix_bytes(np.hstack([rotation / 2, np.zeros((dim, 1))])))
    (folder / f"{name}.config").write_text("\n".join(net.lines) + "\n")
    sh(f"nnet3-init --srand=0 {name}.config {name}.part; mv {name}.part {workload.model}")


def make_shard(sh: Shell, language: Language, workload: Workload, frames: int, stem: Path) -> None:
    language.write(stem, frames, workload)
    shuffle = f"{workload.prefix}-shuffle-egs ark:- ark:{stem.name}.egs"
    sh(f"{workload.get_egs(stem.name)} | {shuffle}; rm {stem.name}.{{feats,ivec,labels}}")


def make(folder: Path, env: dict[str, str], workload: Workload, scale: float) -> None:
    """Makes whatever `folder` lacks of the workload, with the programs on env's PATH."""
    sh, language = partial(shell, folder, env), Language()
    if not (folder / workload.model).exists():
        make_model(folder, sh, workload)
    if workload.supervision and not (folder / "den.fst").exists():
        make_denominator(folder, sh, language)
    # Chain chunks have three lengths, and it takes this many frames to fill a minibatch of one.
    frames = max(round(workload.frames * scale), 20_000 if workload.supervision else 3000)
    count = -(-frames // FRAMES_PER_SHARD)
    stems = [folder / f"{workload.name}{i}" for i in range(count)]
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(make_shard, sh, language, workload, frames // count), stems))
    parts = " ".join(f"{stem.name}.egs" for stem in stems)
    sh(f"cat {parts} >{workload.name}.part; rm {parts}; mv {workload.name}.{{part,ark}}")
