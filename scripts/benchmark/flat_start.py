"""What a flat-start recipe adds to the synthetic corpus: allowed lengths, and transcripts' graphs.

It uses the tree of `lattices`, and each word is one phone. This needs Kaldi's programs.
"""

from bisect import bisect_right
from pathlib import Path

import numpy as np

from benchmark.workloads import PHONES, Language, shell

# They are 12% apart, as in Kaldi's recipes, and span the corpus's utterances.
LENGTHS = [3 * round(33 * 1.12**step) for step in range(22)]
FRAMES_PER_PHONE = 12


def make(folder: Path, env: dict[str, str]) -> None:
    """Makes flat_data/ and flat_tree/ unless they exist."""
    if (folder / "flat_tree/num_jobs").exists():
        return
    shell(
        folder,
        env,
        "mkdir -p flat_data flat_tree; cp data/{cmvn.scp,utt2spk,spk2utt,frame_shift} flat_data;"
        "cp tree/{tree,final.mdl,phones.txt} flat_tree; cp tree/final.mdl flat_tree/0.trans_mdl",
    )
    places = dict(line.split() for line in (folder / "data/feats.scp").read_text().splitlines())
    language, rng = Language(), np.random.default_rng(2)
    lists: dict[str, list[str]] = {"feats.scp": [], "utt2num_frames": [], "utt2dur": [], "text": []}
    for key, rows in map(str.split, (folder / "data/utt2num_frames").read_text().splitlines()):
        length = LENGTHS[bisect_right(LENGTHS, int(rows)) - 1]
        phones = np.concatenate([language.sentence(rng) for _ in range(3)])
        lists["feats.scp"].append(f"{key} {places[key]}[0:{length - 1}]")
        lists["utt2num_frames"].append(f"{key} {length}")
        lists["utt2dur"].append(f"{key} {length / 100}")
        lists["text"].append(f"{key} {' '.join(map(str, phones[: length // FRAMES_PER_PHONE]))}")
    lists["allowed_lengths.txt"] = list(map(str, LENGTHS))
    for name, lines in lists.items():
        (folder / "flat_data" / name).write_text("".join(f"{line}\n" for line in lines))
    arcs = "".join(f"0 0 {phone} {phone}\n" for phone in range(1, PHONES + 1))
    (folder / "flat_tree/L.txt").write_text(f"{arcs}0\n")
    shell(
        folder,
        env,
        "t=flat_tree; fstcompile $t/L.txt $t/L.fst;"
        "chain-est-phone-lm --num-extra-lm-states=2000 ark:flat_data/text $t/phone_lm.fst;"
        "compile-train-graphs $t/tree $t/final.mdl $t/L.fst ark:flat_data/text "
        "ark,scp:$t/fst.1.ark,$t/fst.1.scp; echo 1 >$t/num_jobs",
    )
