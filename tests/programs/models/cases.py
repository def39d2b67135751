"""Commands that must print the same with Herd's programs as with Kaldi's."""

import hashlib
import re
from dataclasses import dataclass

import pytest

PREAMBLE = "M=$DATA/models\n"
NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]\d+)?")


@dataclass
class Exact:
    """The same bytes."""

    command: str

    def result(self, shell):
        shell(f"{PREAMBLE}({self.command}) > result")
        data = (shell.cwd / "result").read_bytes()
        assert data
        return self.reduce(data)

    def reduce(self, data):
        return hashlib.sha256(data).hexdigest()

    def check(self, actual, expected):
        assert actual == expected


@dataclass
class Close(Exact):
    """The same text, but for the rounding of its numbers."""

    tolerance: float = 1e-4

    def reduce(self, data):
        return data.decode().splitlines()

    def check(self, actual, expected):
        for have, want in zip(actual, expected, strict=True):
            assert NUMBER.sub("#", have) == NUMBER.sub("#", want)
            numbers = [[float(x) for x in NUMBER.findall(line)] for line in (have, want)]
            close = pytest.approx(numbers[1], rel=self.tolerance, abs=self.tolerance / 10)
            assert numbers[0] == close, f"{have}\n{want}"


class Layout(Exact):
    """The same text model, but for the values of its weights."""

    def reduce(self, data):
        weights = r"(Params|<w_h>|<Scales|<Bias|<Offsets|<Output)>? +\[[^],]*]"
        blank = re.sub(weights, lambda array: NUMBER.sub("#", array[0]), data.decode())
        return super().reduce(blank.encode())


def edited(edits, kind=Exact, then=""):
    return kind(f"nnet3-copy --binary=false --edits='{edits}' $M/2.raw - {then}")


def logged(command, words):
    """The log lines that hold `words`, without their prefixes."""
    return f"{command} 2>&1 | grep -E '{words}' | cut -d' ' -f3-"


# Singular vectors have no fixed sign, so a split network is judged by its shape and its norms.
SPLIT = "| nnet3-info - | sed 's/, [a-z-]*-row-norms.*, rank-in/, rank-in/'"
SIDE = "remove-output-nodes name=*side"

CASES = {
    "init-kinds": Layout("nnet3-init --binary=false $M/kinds.config -"),
    "init-descriptors": Close("nnet3-init --binary=false $M/descriptors.config -", 0),
    "init-overlay": Exact("nnet3-init $M/hmm.mdl $M/overlay.config -"),
    "copy-binary": Exact("nnet3-copy $M/kinds.raw -"),
    "copy-to-text": Exact("nnet3-copy --binary=false $M/kinds.raw -"),
    "copy-from-text": Exact("nnet3-copy --binary=false $M/kinds.raw - | nnet3-copy - -"),
    "copy-old-layouts": Close("sed '1s/$/ /' $M/old.txt | nnet3-copy --binary=false - -", 0),
    "copy-from-mdl": Exact("nnet3-copy $M/chain.mdl -"),
    "copy-rate": Exact("nnet3-copy --learning-rate=0.02 $M/kinds.raw -"),
    "copy-scale": Exact("nnet3-copy --scale=0.9 $M/2.raw -"),
    "copy-config": Exact("nnet3-copy --nnet-config=$M/overlay.config $M/2.raw -"),
    "copy-test-mode": Exact("nnet3-copy --batchnorm-test-mode $M/2.raw -"),
    "copy-clears-test-mode": Exact("nnet3-copy --batchnorm-test-mode $M/2.raw - | nnet3-copy - -"),
    "copy-for-test": Close("nnet3-copy --binary=false --prepare-for-test $M/2.raw -"),
    "copy-kinds-for-test": Layout("nnet3-copy --binary=false --prepare-for-test $M/kinds.raw -"),
    "edit-rates": edited(
        "set-learning-rate-factor name=s*d learning-rate-factor=3;"
        "set-learning-rate name=*s* learning-rate=0.1"
    ),
    "edit-dropout": Exact(
        "nnet3-copy --edits='set-dropout-proportion proportion=0.3' $M/kinds.raw -"
    ),
    "edit-file": Exact(
        "echo 'rename-node old-name=first new-name=renamed # why' |"
        "nnet3-copy --edits-config=- $M/2.raw -"
    ),
    "edit-fix": edited("convert-to-fixed-affine name=*s*"),
    "edit-orphan-components": edited(f"{SIDE}; remove-orphan-components"),
    "edit-orphan-nodes": edited(f"{SIDE}; remove-orphan-nodes"),
    "edit-orphans": edited(f"{SIDE}; remove-orphans remove-orphan-inputs=true"),
    "edit-rank": edited("reduce-rank name=* rank=3", Close),
    "edit-svd": edited("apply-svd name=* bottleneck-dim=4 shrinkage-threshold=0.9", Close, SPLIT),
    "edit-svd-energy": edited(
        "apply-svd name=first energy-threshold=0.5 shrinkage-threshold=0.9", Close, SPLIT
    ),
    # The deviation of scales that are all but equal is rounding noise.
    "info": Close("nnet3-info $M/kinds.raw | sed 's/stddev}=1,[^,]*//'", 2e-3),
    "info-verbose": Close("nnet3-info --verbose=2 $M/hmm.mdl", 2e-3),
    "info-not-simple": Exact("nnet3-init $M/descriptors.config - | nnet3-info -"),
    "average": Close("nnet3-average --binary=false $M/1.raw $M/chain.mdl $M/3.raw -"),
    "average-weighted": Close("nnet3-average --binary=false --weights=1:3 $M/1.raw $M/2.raw -"),
    "progress": Close(logged("nnet3-show-progress --use-gpu=no $M/1.raw $M/hmm.mdl", "are \\[")),
    "am-init": Exact("nnet3-am-init $M/chain.mdl $M/kinds.raw -"),
    "am-init-hmm-tree": Exact("nnet3-am-init $M/tree $M/hmm.topo $M/1.raw -"),
    "am-init-chain-tree": Exact("nnet3-am-init $M/tree.txt $M/chain.topo $M/1.raw -"),
    "am-copy": Exact("for m in hmm chain; do nnet3-am-copy $M/$m.mdl -; done"),
    "am-copy-text": Exact(
        "for m in hmm chain; do nnet3-am-copy --binary=false $M/$m.mdl text;"
        "cat text; nnet3-am-copy text -; done"
    ),
    "am-copy-raw": Exact("nnet3-am-copy --raw --learning-rate=0.1 --scale=0.5 $M/hmm.mdl -"),
    "am-copy-net": Exact("nnet3-am-copy --set-raw-nnet=$M/1.raw $M/hmm.mdl -"),
    "am-copy-context": Exact("nnet3-am-copy --nnet-config=$M/overlay.config $M/hmm.mdl -"),
    "am-copy-drops-priors": Exact(
        "echo output-node name=output input=norm | nnet3-init $M/1.raw - - |"
        "nnet3-am-copy --set-raw-nnet=- $M/hmm.mdl -"
    ),
    "am-info": Close("nnet3-am-info $M/hmm.mdl; nnet3-am-info $M/chain.mdl | sed -n 1,9p", 2e-3),
    "am-priors": Close(
        "nnet3-am-adjust-priors --binary=false $M/hmm.mdl 'echo [ 3 1 4 1 5 ] |' - | tail -1"
    ),
}

RECURRENT = '"nnet3-init $M/2.raw $M/recurrent.config - |"'
ONLINE = "--online-ivectors=ark:$M/ivectors.ark --online-ivector-period=10"
COMBINE = "nnet3-combine --use-gpu=no --binary=false"
MODELS = "$M/1.raw $M/2.raw $M/hmm.mdl $M/3.raw ark:$M/egs.ark"
# Kaldi samples the statistics of nonlinearities at random.
SAMPLED = "| sed '/<RectifiedLinearComponent>/,/<.RectifiedLinearComponent>/d'"
SPLICE = (
    "printf 'input-node name=input dim=%d\\ninput-node name=ivector dim=%d\\n"
    "output-node name=output input=Append(Offset(input, -1), input, ReplaceIndex(ivector, t, 0))'"
    " {} | nnet3-init - - |"
)


def computed(options, model=RECURRENT):
    return Close(f"nnet3-compute --use-gpu=no {options} {model} ark:$M/feats.ark ark,t:-", 1e-3)


def lda(program, dims, egs):
    return Close(f"{SPLICE.format(dims)} {program} --binary=false - {egs} -")


CASES |= {
    "compute": computed(ONLINE),
    "compute-chunks": computed(
        f"{ONLINE} --frames-per-chunk=7 --frame-subsampling-factor=3 --extra-left-context=4"
        " --extra-right-context=3 --extra-left-context-initial=0 --extra-right-context-final=1"
    ),
    "compute-priors": computed(
        f"{ONLINE} --frame-subsampling-factor=4 --use-priors --acoustic-scale=0.5 --apply-exp",
        "$M/hmm.mdl",
    ),
    "compute-speakers": computed(
        "--frame-subsampling-factor=5 --ivectors='ark:echo anna [ 1 -2 ] |'"
        " --utt2spk='ark:echo long anna,medium bert,short anna | tr , \\\\n |'"
    ),
    "compute-from-egs": Close(
        f"nnet3-compute-from-egs --use-gpu=no --apply-exp {RECURRENT} ark:$M/egs.ark ark,t:-", 1e-3
    ),
    "combine": Close(f"{COMBINE} {MODELS} - {SAMPLED}"),
    "combine-log": Close(
        "for flag in max-objective-evaluations=2 batchnorm-test-mode; do "
        + logged(f"{COMBINE} --$flag {MODELS} combined", "objective function")
        + "; done"
    ),
    "progress-egs": Close(
        logged(
            "nnet3-show-progress --num-segments=2 $M/1.raw $M/2.raw ark:$M/egs.ark",
            "Overall|position|Total objf",
        ),
        1e-3,
    ),
    "lda": lda("nnet3-acc-lda-stats", "3 2", "ark:$M/egs.ark"),
    "lda-dense": lda("nnet3-acc-lda-stats", "11 3", "ark:$DATA/egs/dense.egs"),
    "lda-chain": lda("nnet3-chain-acc-lda-stats", "2 3", "ark:$DATA/egs/chain.cegs"),
    "lda-aligned": lda("nnet3-chain-acc-lda-stats", "2 3", "ark:$DATA/egs/generic.cegs"),
}
