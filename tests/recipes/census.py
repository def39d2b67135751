#!/usr/bin/env python3
"""Tries one network for each distinct set of layer types among the xconfigs in Kaldi's egs/.

usage: KALDI_ROOT=... KALDI_BIN=... tests/recipes/census.py DIR [SCRIPT...]

Herd initialises the network and takes a training step. Then both sides compute the result's output.
With SCRIPTs, their networks are tried instead. The exit status is 1 if any fails.
"""

import os
import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

KALDI = Path(os.environ["KALDI_ROOT"])
KALDI_BIN = os.environ["KALDI_BIN"]
HERD_BIN = Path(__file__).resolve().parents[2] / "bin"
HEREDOC = re.compile(r"cat <<\s*EOF\s*>[^\n]*xconfig[^\n]*\n(.*?)^\s*EOF", re.S | re.M)
ASSIGNMENT = re.compile(r"""^\s*(\w+=(?:"[^"`(]*"|[\w.,+-]+))\s*(?:#.*)?$""", re.M)
# What the scripts compute from their data.
GUESSES = (
    f"num_targets={os.environ.get('NUM_TARGETS', 50)} feat_dim=40 ivector_dim=100 dir=. "
    "learning_rate_factor=5 num_pdfs=50 max_chunk_size=10000 min_chunk_size=25"
)


class Failed(Exception):
    pass


def run(side, folder, command):
    env = {**os.environ, "PATH": f"{side}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        ["bash", "-c", command], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise Failed(done.stderr.strip()[-300:])
    return done.stdout


def xconfig_of(script):
    """Only plain assignments of the script are run."""
    text = script.read_text(errors="replace")
    found = HEREDOC.search(text)
    if not found or re.search(r"`|\$\((?!\()", found[1]):
        return None
    settings = "\n".join(ASSIGNMENT.findall(text[: found.start()]))
    command = f"{GUESSES}\n{settings}\n{GUESSES}\ncat <<EOF\n{found[1]}EOF"
    try:
        return run(KALDI_BIN, "/", command)
    except Failed:
        return None


def layer_types(xconfig):
    return frozenset(re.findall(r"^\s*([a-z][\w-]*)\s.*name=", xconfig, re.M))


def configure(folder, xconfig):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    (folder / "steps").symlink_to(KALDI / "egs/wsj/s5/steps")
    (folder / "network.xconfig").write_text(xconfig)
    tool = "python3 steps/nnet3/xconfig_to_configs.py"
    run(KALDI_BIN, folder, f"{tool} --xconfig-file network.xconfig --config-dir configs")


def write_egs(folder, info, frames=5):
    """Four sequences of noise, each with some labelled frames."""
    rng = np.random.default_rng(1)
    left, right, modulus = (
        int(re.search(rf"^{key}: (\d+)", info, re.M)[1])
        for key in ("left-context", "right-context", "modulus")
    )
    labelled = range(0, frames * 3 * modulus, 3 * modulus)

    def io(name, times, matrix):
        indexes = " ".join(f"<I1> 0 {t} 0" for t in times)
        rows = "\n".join(" ".join(f"{x:.3f}" for x in row) for row in matrix)
        return f"<NnetIo> {name} <I1V> {len(times)} {indexes} [\n{rows} ]\n</NnetIo>"

    with (folder / "egs").open("w") as out:
        for key in range(4):
            ios = []
            for kind, name, dim in re.findall(
                r"^(in|out)put-node name=(\S+).* dim=(\d+)", info, re.M
            ):
                if kind == "out":
                    ios.append(io(name, labelled, rng.dirichlet([0.1] * int(dim), len(labelled))))
                    continue
                times = [0] if name == "ivector" else range(-left, labelled[-1] + right + modulus)
                ios.append(io(name, times, rng.normal(size=(len(times), int(dim)))))
            print(key, "<Nnet3Eg> <NumIo>", len(ios), *ios, "</Nnet3Eg>", file=out)


def error_of(folder):
    info = run(HERD_BIN, folder, "nnet3-init configs/ref.config 0.raw && nnet3-info 0.raw")
    write_egs(folder, info)
    merged = "'ark:nnet3-merge-egs --minibatch-size=4 ark:egs ark:- |'"
    run(HERD_BIN, folder, f"nnet3-train --use-gpu=no 0.raw {merged} 1.raw && ! cmp -s 0.raw 1.raw")
    if re.search("type=(Dropout|SpecAugment)", info):  # Both sides would draw masks.
        run(KALDI_BIN, folder, "nnet3-copy --prepare-for-test=true 1.raw 1.raw")
    name = re.search(r"^output-node name=(\S+)", info, re.M)[1]
    command = f"nnet3-compute-from-egs --use-gpu=no --output-name={name} 1.raw {merged} ark,t:-"
    kaldis, herds = (
        np.array(run(side, folder, command).partition("[")[2].strip("] \n").split(), float)
        for side in (KALDI_BIN, HERD_BIN)
    )
    return np.linalg.norm(herds - kaldis) / np.linalg.norm(kaldis - kaldis.mean())


def try_one_of(folder, networks):
    """The first that Kaldi can initialise. Returns a verdict and its details."""
    for script, xconfig in networks:
        try:
            configure(folder, xconfig)
        except Failed as failure:
            why = str(failure).splitlines()[-1]
            continue
        try:
            error = error_of(folder)
        except Failed as failure:
            return "FAILED", f"{script}: {failure}"
        return "passed" if error < 2e-3 else "FAILED", f"{script}: {error:.1e}"
    return "refused by Kaldi", f"{script}: {why}"


def find_networks(named):
    """Lists of (script, xconfig), for each named script or else for each set of layer types."""
    groups = defaultdict(list)
    for script in named or sorted((KALDI / "egs").rglob("*.sh")):
        wanted = named or not (script.is_symlink() or "rnnlm" in str(script))
        if wanted and (xconfig := xconfig_of(script)):
            groups[script if named else layer_types(xconfig)].append((script, xconfig))
    return groups


def main():
    top, named = Path(sys.argv[1]), [Path(name) for name in sys.argv[2:]]
    groups, counts = find_networks(named), defaultdict(int)
    for number, networks in enumerate(groups.values()):
        verdict, details = try_one_of(top / str(number), networks)
        counts[verdict] += 1
        print(number, verdict, details, flush=True)
        if verdict != "FAILED" and not named:
            shutil.rmtree(top / str(number))
    print(sum(map(len, groups.values())), "networks in", len(groups), "sets:", dict(counts))
    sys.exit("FAILED" in counts)


if __name__ == "__main__":
    main()
