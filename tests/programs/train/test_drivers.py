"""`herd train dnn|rnn|chain` from a data folder to a model that Kaldi's programs can use."""

import re

import numpy as np
import pytest

from .recipes import command, configure
from .runs import valid_objective

IVECTORS = "--online-ivectors=scp:ivectors/ivector_online.scp --online-ivector-period=10"


def numbers(text):
    return np.array(re.sub(r"[][]", " ", text).split(), float)


def word_errors(recipe, kaldi, options=""):
    """The percentage when Kaldi decodes the corpus with a loop of all words."""
    result = kaldi(
        "{ seq 6 | awk '{ print 0, 0, $1, $1, 2 }'; echo 0; } | fstcompile >loop.fst;"
        "awk '{ print $1, \"loop.fst\" }' data/text >loops.scp;"
        "compile-train-graphs-fsts --transition-scale=1 --self-loop-scale=1 exp/tree exp/final.mdl "
        "$DATA/corpus/L.fst scp:loops.scp ark:graphs;"
        f"nnet3-latgen-faster {IVECTORS} {options} --acoustic-scale=1 --determinize-lattice=false "
        "--lattice-beam=0.1 exp/final.mdl "
        "ark:graphs scp:data/feats.scp ark:/dev/null ark,t:words;"
        "compute-wer --text ark:data/text ark:words"
    )
    return float(re.search(r"%WER (\S+)", result.stdout)[1])


@pytest.mark.parametrize("driver", ["dnn", "rnn"])
def test_kaldi_decodes_a_frame_level_model_with_its_priors(recipe, kaldi, driver):
    configure(recipe, driver)
    output = recipe(command(driver, "--cleanup.remove-egs false", epochs=3)).stdout
    assert "The model is exp/final.mdl" in output
    assert valid_objective(recipe.files / "exp", "combined") > -0.8  # Guessing gives -2.5.
    assert word_errors(recipe, kaldi) < 10
    sums = kaldi(
        "nnet3-merge-egs --minibatch-size=1:128 ark:exp/egs/egs.1.ark ark:- |"
        "nnet3-compute-from-egs --use-gpu=no --apply-exp=true exp/combined.mdl ark:- ark:- |"
        "matrix-sum-rows ark:- ark:- | vector-sum --binary=false ark:- -"
    ).stdout
    model = kaldi("nnet3-am-copy --binary=false exp/final.mdl -").stdout
    priors = numbers(model.split("<Priors>")[1])
    assert priors == pytest.approx(numbers(sums) / numbers(sums).sum(), rel=1e-3)


@pytest.mark.parametrize("constrained", ["true", "false"])
@pytest.mark.parametrize("mode", ["direct", "archives"])
def test_kaldi_decodes_a_chain_model(recipe, kaldi, constrained, mode):
    configure(recipe, "chain")
    options = f"--num-utts-subset 6 --constrained {constrained}"
    flags = f"--egs.mode {mode} --egs.opts '{options}' --feat.cmvn-opts=--norm-means=false"
    recipe(command("chain", flags, epochs=3))
    assert not list(recipe.files.glob("exp/egs/cegs.*.ark"))
    assert recipe.read("exp/frame_subsampling_factor") == "3\n"
    assert word_errors(recipe, kaldi, "--frame-subsampling-factor=3") < 10


@pytest.mark.parametrize(
    ("driver", "change", "cause"),
    [
        ("dnn", "sed -i s/dim=8/dim=9/ exp/configs/final.config", "data/feats.scp has dimension 8"),
        ("dnn", "sed -i s/dim=3/dim=4/ exp/configs/final.config", "online.scp has dimension 3"),
        ("dnn", "sed -i s/dim=12/dim=13/ exp/configs/final.config", "ali/tree has 12 pdfs"),
        ("dnn", "sed -i /name=ivector/d exp/configs/*.config", "no input node `ivector`"),
        ("dnn", "more=--feat.online-ivector-dir=", "takes i-vectors"),
        ("dnn", "sed -i 20q ivectors/ivector_online.scp", "only 20 of the 64 utterances"),
        ("dnn", "echo 100 >ivectors/ivector_period", "i-vectors of other features"),
        ("dnn", "cp $DATA/models/tree ali", "but ali/final.mdl has 12"),
        ("dnn", "cp tree/{tree,final.mdl} ali", "transition-id"),
        ("dnn", "cp tree/* ali", "alignments of other features"),
        ("dnn", "sed -i s/^/x/ data/feats.scp ivectors/*.scp", "no alignment for any utterance"),
        ("dnn", "rm ali/ali.2.gz", "ali/ali.2.gz is missing"),
        ("dnn", "rm data/feats.ark", "data/feats.ark"),
        ("dnn", "more='--trainer.input-model '$DATA/models/1.raw", "but the node `input` of"),
        ("raw-dnn", "sed -i s/=12/=11/ exp/configs/vars", "num_targets=11"),
        ("raw-dnn", "more='--use-dense-targets true --targets-scp data/feats.scp'", "`output`"),
        ("chain", "sed -i /name=chain/s/=12/=13/ exp/configs/final.config", "tree has 12 pdfs"),
        ("chain", "rm lats/lat.2.gz", "lats/lat.2.gz is missing"),
        ("dnn", 'mv data "ann\'s"; more="--feat-dir=ann\'s"', "--feat-dir cannot have '"),
        ("dnn", "more=--dir=JOBS", "--dir cannot have JOB"),
    ],
)
def test_what_does_not_fit_is_named_before_any_work(recipe, driver, change, cause):
    configure(recipe, driver)
    assert cause in recipe.fails(f"{change}; {command(driver, '$more')}")
    assert {log.name for log in recipe.files.glob("exp/log/*")} <= {"prepare.log"}  # No job ran.
    assert not (recipe.files / "exp/egs").exists()


def test_paths_that_only_herd_reads_may_have_any_character(recipe):
    configure(recipe, "dnn")
    recipe(command("dnn", "--cleanup.remove-egs false"))
    plain = (recipe.files / "exp/final.mdl").read_bytes()
    odd = recipe.files / 'ann\'s "$x" `y` *;#%d\\'
    odd.mkdir()
    recipe("mv exp/egs ali ann*; rm exp/herd.run exp/final.mdl")
    recipe(command("dnn", "--egs.dir ann*/egs --ali-dir ann*/ali"))
    assert (recipe.files / "exp/final.mdl").read_bytes() == plain
