"""Small runs of `herd train` on the demo's held-out speech."""

import random
import re

from conftest import ROOT

DEMO = ROOT / "demo"
TUNING = "--trainer.optimization."


def make_egs(shell, archives=4, frames=2, speech="valid"):
    """Fills the folder egs. `shell` is a Shell or a Runner."""
    shell(
        f"mkdir -p egs; nnet3-get-egs --num-pdfs=256 --num-frames={frames} --left-context=12 "
        f"--right-context=8 'ark:{DEMO}/{speech}.feats' "
        f"\"ark:gunzip -c '{DEMO}/{speech}.post.gz' |\" ark:- | "
        "nnet3-shuffle-egs ark:- ark:all.egs;"
        f"nnet3-copy-egs ark:all.egs $(seq -f ark:egs/egs.%g.ark {archives});"
        "nnet3-subset-egs --n=60 ark:all.egs ark:egs/valid_diagnostic.egs;"
        "nnet3-subset-egs --n=60 --srand=1 ark:all.egs ark:egs/train_diagnostic.egs;"
        "cp egs/train_diagnostic.egs egs/combine.egs"
    )


def plant(shell, folder, archive, value=None):
    """Replaces an archive by one of noise with random labels, or of `value` throughout."""
    rng, frames = random.Random(1), 1200
    rows = [" ".join(value or f"{rng.gauss(0, 1):.2f}" for _ in range(16)) for _ in range(frames)]
    (folder / "bad.feats").write_text("bad [\n" + "\n".join(rows) + " ]\n")
    labels = " ".join(f"[ {rng.randrange(256)} 1 ]" for _ in range(frames))
    (folder / "bad.post").write_text(f"bad {labels}\n")
    shell(
        "nnet3-get-egs --compress=false --num-pdfs=256 --num-frames=2 --left-context=12 "
        f"--right-context=8 ark:bad.feats ark:bad.post ark:egs/egs.{archive}.ark"
    )


def flags(dir="exp", network="tdnn", jobs=(3, 3), epochs=1.5, more=""):
    return (
        f"--config {DEMO}/{network}.config --egs.dir egs --dir {dir} --use-gpu no "
        f"--trainer.num-epochs {epochs} {TUNING}minibatch-size 64 "
        f"{TUNING}num-jobs-initial {jobs[0]} {TUNING}num-jobs-final {jobs[1]} "
        f"{TUNING}initial-effective-lrate 0.004 {TUNING}final-effective-lrate 0.001 {more}"
    )


def train(*args, **options):
    """The command line."""
    return "herd train " + flags(*args, **options)


def next_stage(folder):
    state = folder / "herd.run"
    return int(re.search(r"^next=(.*)", state.read_text(), re.M)[1]) if state.exists() else -99


def valid_objective(folder, model="final"):
    log = (folder / f"log/compute_prob_valid.{model}.log").read_text()
    return float(re.search(r"Overall log-\w+ for 'output' is (\S+)", log)[1])


def workers_of(folder):
    """How many jobs each worker ran."""
    rows = [line.split("\t") for line in (folder / "log/timeline.tsv").read_text().splitlines()]
    names = [row[0] for row in rows if row[2] == "compute"]
    return {name: names.count(name) for name in names}
