"""What a chain recipe adds to the synthetic corpus: lattices, and a tree with its alignments.

Each lattice has one path, of sentences from the workloads' lexicon. The tree has a leaf for each
biphone. This needs Kaldi's programs.
"""

import gzip
import re
from pathlib import Path

import numpy as np

from benchmark.corpus import PARTS
from benchmark.workloads import PHONES, Language, chain_topology, shell


def transition_ids(model: str) -> dict[int, tuple[int, int]]:
    """For each phone, the self-loop and the exit of its first state in a model's text."""
    tuples = re.findall(r"^(\d+) \d+ \d+ \d+ *$", model.partition("<Tuples>")[2], re.M)
    return {int(p): (2 * i + 1, 2 * i + 2) for i, p in reversed(list(enumerate(tuples)))}


def make(folder: Path, env: dict[str, str]) -> None:
    """Makes lats/ and tree/ unless they exist."""
    if (folder / "tree/num_jobs").exists():
        return
    (folder / "topo").write_text(chain_topology())
    shell(
        folder,
        env,
        "mkdir -p lats tree; gmm-init-biphone topo 10 tree/biphone.mdl tree/tree;"
        "copy-transition-model --binary=false tree/biphone.mdl tree/final.mdl;"
        f"cp tree/final.mdl lats; seq 0 {PHONES} | awk '{{ print \"p\" $1, $1 }}' >tree/phones.txt",
    )
    ids, language = transition_ids((folder / "tree/final.mdl").read_text()), Language()
    lengths = [line.split() for line in (folder / "data/utt2num_frames").read_text().splitlines()]
    rng = np.random.default_rng(1)

    def path(phones: list[int], frames: list[int]) -> list[str]:
        """A state's exit comes before its self-loops, as Kaldi orders them."""
        pairs = (([ids[p][1]], [ids[p][0]] * (n - 1)) for p, n in zip(phones, frames, strict=True))
        return [str(number) for leave, loops in pairs for number in leave + loops]

    for part, utterances in enumerate(np.array_split(np.arange(len(lengths)), PARTS), 1):
        lattices, alignments = [], []
        for key, length in (lengths[i] for i in utterances):
            ends = rng.integers(4, 13, int(length) // 4).cumsum()
            frames = np.diff([0, *ends[ends <= int(length) - 4], int(length)]).tolist()
            sentences = [language.sentence(rng) for _ in range(len(frames) // 44 + 1)]
            phones = np.concatenate(sentences)[: len(frames)].tolist()
            lattices.append(f"{key}\n0 1 0 0,0,{'_'.join(path(phones, frames))}\n1\n\n")
            alignments.append(f"{key} {' '.join(path(phones, [n // 3 for n in frames]))}\n")
        for name, lines in ((f"lats/lat.{part}.gz", lattices), (f"tree/ali.{part}.gz", alignments)):
            (folder / name).write_bytes(gzip.compress("".join(lines).encode(), 4))
    (folder / "lats/per_utt").touch()  # So that get_egs.sh splits the data as the lattices are.
    for name in ("lats", "tree"):
        (folder / name / "num_jobs").write_text(f"{PARTS}\n")
