"""Commands whose output has no random part. tests/data/egs/remake stores a digest of Kaldi's."""

import hashlib

SETUP = "E=$DATA/egs; "
GET = "nnet3-get-egs --num-pdfs=6"
DENSE = "nnet3-get-egs-dense-targets"
CONTEXT = "--left-context=4 --right-context=2"
IVECTORS = "--online-ivectors=ark:$E/ivectors.ark --online-ivector-period=20"
LABELLED = "ark:$E/feats.ark ark:$E/post.ark"
TASKS = "--weights=ark:$E/weights.txt --outputs=ark:$E/outputs.txt"

FRAME_LEVEL = [
    *[
        f"nnet3-copy-egs ark:$E/{name}"
        for name in ("frame.egs", "frame.txt", "dense.egs", "odd.txt")
    ],
    *[
        f"nnet3-copy-egs {options} ark:$E/{name}"
        for name in ("frame.egs", "dense.egs")
        for options in (
            "--frame=2",
            "--frame=1 --left-context=2 --right-context=0",
            "--left-context=9 --right-context=1 --frame-shift=-200",
            "--keep-proportion=3",
            TASKS,
            f"--frame=0 {TASKS}",
        )
    ],
    "nnet3-copy-egs --frame=3 --left-context=300 ark:$E/odd.txt",
    "nnet3-subset-egs --n=100 --randomize-order=false ark:$E/frame.egs",
    "nnet3-subset-egs --n=0 ark:$E/frame.egs",
    "nnet3-shuffle-egs --buffer-size=1 ark:$E/frame.egs",
    *[
        f"nnet3-merge-egs --minibatch-size={sizes} ark:$E/frame.egs"
        for sizes in ("1", "4", "5,3", "2,4:5", "1:64", "8=2/11=5,1:2/30=7", "9=3/11=4")
    ],
    "nnet3-merge-egs --minibatch-size=3 --compress ark:$E/frame.egs",
    "nnet3-merge-egs --minibatch-size=5 --discard-partial-minibatches=true ark:$E/frame.egs",
    "nnet3-merge-egs --minibatch-size=4 --measure-output-frames=false ark:$E/dense.egs",
    "nnet3-merge-egs --minibatch-size=1:2 ark:$E/merged.egs",
    "nnet3-merge-egs --minibatch-size=2 ark:$E/odd.txt",
    f"{GET} --num-frames=4 {CONTEXT} {IVECTORS} {LABELLED}",
    f"{GET} --num-frames=4 {CONTEXT} --compress=false {IVECTORS} {LABELLED}",
    f"{GET} --num-frames=4 {CONTEXT} --left-context-initial=0 --right-context-final=7 {LABELLED}",
    f"{GET} --num-frames=-1 {CONTEXT} --left-context-initial=1 {LABELLED}",
    f"{GET} --num-frames=4 --left-context=7 --targets-length-tolerance=0 {LABELLED}",
    f"{GET} --num-frames=4 --ivectors=ark,s,cs:$E/ivectors.ark --length-tolerance=10 {LABELLED}",
    *[
        f"{GET} --num-frames=4 {context} ark:$E/feats.{form} ark,t:$E/post.txt"
        for form in ("cm", "cm2", "cm3", "double", "txt")
        for context in (CONTEXT, "")
    ],
    f'{GET} --num-frames=-1 "scp:echo a $E/feats.cm:2[1:10,2:8] |" ark:$E/post.ark',
    f"{DENSE} --num-frames=4 {CONTEXT} {IVECTORS} ark:$E/feats.cm ark:$E/feats.ark",
    f"{DENSE} --num-targets=11 --num-frames=-1 --compress=false ark:$E/feats.ark ark:$E/feats.cm",
    f"{DENSE} --num-frames=3 --frame-subsampling-factor=2 ark:$E/feats.ark ark:$E/halves.ark",
]

CHAIN = [
    *[
        f"nnet3-chain-{program} ark:$E/{name}.cegs"
        for name in ("chain", "epsilons", "generic")
        for program in (
            "copy-egs",
            "copy-egs --frame-shift=1",
            "copy-egs --frame-shift=-2 --left-context=1 --right-context=2",
            f"copy-egs --keep-proportion=2 {TASKS}",
            "subset-egs --randomize-order=false",
            "shuffle-egs --buffer-size=1",
            "merge-egs --minibatch-size=1",
            "merge-egs --minibatch-size=4,2 --compress",
            "merge-egs --minibatch-size=1:64",
        )
    ],
    *[
        f"nnet3-chain-copy-egs ark:$E/{name}"
        for name in ("merged.cegs", "chain.txt", "generic.txt", "old.cegs")
    ],
    "nnet3-chain-merge-egs --multilingual-eg=true --minibatch-size=2 ark:$E/languages.cegs",
]

CASES = FRAME_LEVEL + CHAIN


def digests(shell, command):
    """Of what the command writes in binary and in text."""
    shell(f"{SETUP}{command} ark:binary; {command} ark,t:text")
    return [
        hashlib.sha256((shell.cwd / name).read_bytes()).hexdigest()[:16]
        for name in ("binary", "text")
    ]
