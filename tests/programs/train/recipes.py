"""Runs of Kaldi's five drivers' flags on the corpus of tests/data/corpus."""

from pathlib import Path

from .runs import TUNING

STAND_INS = Path(__file__).parent / "stand_ins"
SPLICE = "Append(Offset(input, -1), input, Offset(input, 1), ReplaceIndex(ivector, t, 0))"
INPUTS = "input-node name=ivector dim=3\ninput-node name=input dim=8\n"
DATA_FLAGS = {
    "dnn": "--ali-dir ali --egs.frames-per-eg 2 --trainer.optimization.minibatch-size 32",
    "rnn": "--ali-dir ali --egs.chunk-width 10 --egs.chunk-left-context 4 "
    "--trainer.rnn.num-chunk-per-minibatch 4",
    "raw-dnn": "--targets-scp targets.scp --use-dense-targets false --egs.frames-per-eg 2 "
    "--trainer.optimization.minibatch-size 32",
    "chain": "--tree-dir tree --lat-dir lats --egs.chunk-width 30 --chain.xent-regularize 0.1 "
    "--trainer.num-chunk-per-minibatch 4 --chain.lm-opts=--num-extra-lm-states=10",
}


def layer(name, kind, source, settings):
    return (
        f"component name={name} type={kind}Component {settings}\n"
        f"component-node name={name} component={name} input={source}\n"
    )


def network(driver):
    """One hidden layer over the LDA transform; for rnn, it also reads its own last frame."""
    source, dim = ("lda", 27)
    if driver == "rnn":
        source, dim = ("Append(lda, IfDefined(Offset(hidden, -1)))", 43)
    text = INPUTS + layer("lda", "FixedAffine", SPLICE, "matrix=exp/configs/lda.mat")
    text += layer("affine", "NaturalGradientAffine", source, f"input-dim={dim} output-dim=16")
    text += layer("hidden", "Tanh", "affine", "dim=16")
    last = "input-dim=16 output-dim=12 param-stddev=0 bias-stddev=0"
    text += layer("last", "NaturalGradientAffine", "hidden", last)
    text += layer("softmax", "LogSoftmax", "last", "dim=12")
    if driver != "chain":
        return text + "output-node name=output input=softmax\n"
    text += layer("chain", "NaturalGradientAffine", "hidden", last)
    return (
        text + "output-node name=output input=chain\noutput-node name=output-xent input=softmax\n"
    )


def lay_out(pc):
    pc(
        "corpus=$DATA/corpus; mkdir -p data ivectors utils steps/nnet2 steps/nnet3/chain;"
        "cp $corpus/{utt2spk,text} data; echo 10 >ivectors/ivector_period;"
        "cp -r $corpus/gmm ali; cp -r $corpus/gmm lats; cp -r $corpus/chain tree;"
        "copy-feats ark:$corpus/feats.ark ark,scp:data/feats.ark,data/feats.scp;"
        "copy-feats ark:$corpus/ivectors.ark ark,scp:ivectors/all.ark,ivectors/ivector_online.scp;"
        "ali-to-pdf ali/final.mdl 'ark:gunzip -c ali/ali.*.gz |' ark,scp:targets.ark,targets.scp;"
        "awk '{ all[$2] = all[$2] FS $1 } END { for (s in all) print s all[s] }' data/utt2spk |"
        " sort >data/spk2utt; compute-cmvn-stats --spk2utt=ark:data/spk2utt scp:data/feats.scp"
        " ark,scp:data/cmvn.ark,data/cmvn.scp;"
        "ln -s $(type -P true) utils/split_data.sh;"
        "for name in get_egs get_egs_targets chain/get_egs; do"
        f" ln -s '{STAND_INS}/get_egs.sh' steps/nnet3/$name.sh; done"
    )
    pc.write("steps/nnet2/remove_egs.sh", '#!/bin/sh\nrm "$1"/*egs.*.ark\n').chmod(0o755)


def configure(pc, driver):
    """Writes what xconfig_to_configs.py would."""
    pc.write("exp/configs/init.config", INPUTS + f"output-node name=output input={SPLICE}\n")
    pc.write("exp/configs/final.config", network(driver))
    pc.write("exp/configs/vars", "model_left_context=1\nmodel_right_context=1\nnum_targets=12\n")


def command(driver, more="", epochs=1):
    return (
        f"herd train {driver} --stage=-10 --cmd 'herd run' --use-gpu false --dir exp --workers 1 "
        f"--feat-dir data --feat.online-ivector-dir ivectors {DATA_FLAGS[driver]} "
        "--egs.opts '--num-utts-subset 6' "
        f"--trainer.num-epochs {epochs} {TUNING}num-jobs-final 2 --trainer.lda.rand-prune 0 "
        f"{TUNING}initial-effective-lrate 0.01 {TUNING}final-effective-lrate 0.002 {more}"
    )
