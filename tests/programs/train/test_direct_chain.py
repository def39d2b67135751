"""`herd train chain` and `herd train e2e` in direct mode, on the corpus of tests/data/corpus."""

import os
import re
import signal

import numpy as np
import pytest
from lans import until

from .recipes import SPLICE, command, configure
from .runs import TUNING, next_stage
from .test_drivers import numbers, word_errors

FEATURES = "apply-cmvn --utt2spk=ark:data/utt2spk scp:data/cmvn.scp scp:data/feats.scp ark:-"
CONTEXT = "--left-context=2 --right-context=2 --frame-subsampling-factor=3 --compress=false"
RUN_PL = """#!/bin/bash
for word in "${@:2}"; do [[ $word == *' '* ]] && line+=" \\"$word\\"" || line+=" $word"; done
eval "$line"
"""
LENGTHS = range(30, 180, 6)
DERIV_WEIGHTS = """feat-to-len scp:data/feats.scp ark,t:- |
awk '{ printf "%s [", $1; for (t = 0; t < $2; t += 3) printf " %g", t % 5 / 4; print " ]" }' |
copy-vector ark:- ark,scp:weights.ark,weights.scp"""
# Root may write anywhere, unless it gives that right up.
AS_USER = "setpriv --bounding-set=-dac_override" if os.geteuid() == 0 else ""


def chain(options="", more=""):
    return command("chain", f"--egs.opts '--num-utts-subset 6 {options}' {more}")


def examples(text):
    """{key: (the input's indexes, its matrix, the output)} of an archive in text."""
    found = {}
    for eg in text.split("</Nnet3ChainEg>")[:-1]:
        indexes, matrix = re.search(r"<NnetIo> input (.*?)(\[.*?\])", eg, re.S).groups()
        output = re.sub(r"<AlignmentPdfs> \[.*?\]", "", eg.split("<NumOutputs>")[1], flags=re.S)
        assert eg.split()[0] not in found
        found[eg.split()[0]] = indexes.split(), numbers(matrix), output.split()
    return found


def all_examples(recipe):
    """One epoch's, and the held-out ones."""
    archives = int(recipe.read("exp/egs/info/num_archives"))
    cut = f"for n in $(seq {archives}) valid_diagnostic; do herd cut-egs exp/egs $n ark,t:-; done"
    return examples(recipe(cut).stdout)


def assert_same(herds, kaldis):
    """Kaldi's gaps between chunks differ from run to run, so this compares the utterances that were
    cut alike."""

    def chunks(egs, utterance):
        return {key: eg[0] for key, eg in egs.items() if key.startswith(utterance)}

    alike = [key for key in kaldis if chunks(kaldis, key[:5]) == chunks(herds, key[:5])]
    assert len(alike) > 30 and {key[:5] for key in herds} == {key[:5] for key in kaldis}
    for key in alike:
        _, matrix, output = kaldis[key]
        assert herds[key][2] == output, key
        assert np.abs(herds[key][1] - matrix).max() < 1e-3, key


@pytest.mark.parametrize(
    ("options", "pruning", "supervision", "cutting", "scale"),
    [
        (
            "--frames-overlap-per-eg 6 --lattice-prune-beam 0 --deriv-weights-scp weights.scp",
            "lattice-1best --acoustic-scale=0.1",
            "",
            "--num-frames-overlap=6 --deriv-weights-rspecifier=scp:weights.scp",
            1,
        ),
        (
            "--constrained false",
            "lattice-copy",
            "--convert-to-pdfs=false",
            "--transition-model=tree/final.mdl",
            1,
        ),
        (
            "--lattice-lm-scale 0.25 --lattice-prune-beam 0.5 --acwt 0.2",
            "lattice-prune --beam=0.5 --acoustic-scale=0.2",
            "--lm-scale=0.25",
            "",
            0.75,
        ),
    ],
    ids=["weights", "unconstrained", "pruned"],
)
def test_an_epoch_has_kaldis_examples_once_each(
    recipe, kaldi, options, pruning, supervision, cutting, scale
):
    configure(recipe, "chain")
    recipe(DERIV_WEIGHTS)
    recipe(chain(options, "--exit-stage 0 --trainer.frames-per-iter 2000 --egs.chunk-width 30,20"))
    kaldis = kaldi(
        f"{FEATURES.replace('ark:-', 'ark,scp:normal.ark,normal.scp')}; for n in 1 2; do "
        f"zcat lats/lat.$n.gz | {pruning} ark:- ark:- |"
        "lattice-align-phones --replace-output-symbols=true lats/final.mdl "
        "ark:- ark:- | chain-get-supervision --lattice-input=true --frame-subsampling-factor=3 "
        f"--left-tolerance=5 --right-tolerance=5 {supervision} tree/tree tree/final.mdl "
        "ark:- ark:- |"
        f"nnet3-chain-get-egs --srand=$n --num-frames=30,20 {CONTEXT} {cutting} scp:normal.scp "
        f"ark:- ark:- | nnet3-chain-normalize-egs --normalization-fst-scale={scale} "
        "exp/normalization.fst ark:- ark,t:-; done"
    )
    assert recipe.read("exp/egs/info/num_archives") == "4\n"
    herds, logs = all_examples(recipe), recipe("cat exp/log/make_supervision.*").stdout
    assert len(herds) == sum(map(int, re.findall(r"Added normalization to (\d+)", logs)))
    assert_same(herds, examples(kaldis.stdout))


def stores(recipe):
    return len(list(recipe.files.glob("tree/supervision/*")))


def test_supervision_is_made_once_for_all_contexts_and_seeds(recipe):
    configure(recipe, "chain")
    prepare = "--exit-stage 0 "
    assert "--lattice-prune-beam is 'x'" in recipe.fails(chain("--lattice-prune-beam x", prepare))
    assert "names none.scp" in recipe.fails(chain("--deriv-weights-scp none.scp", prepare))
    assert "Making supervision" in recipe(chain(more=prepare)).stdout
    other = prepare + "--egs.chunk-left-context 5 --trainer.srand 1"
    assert "Using the supervision in tree/" in recipe(chain(more=other)).stdout
    assert stores(recipe) == 1 and not list(recipe.files.glob("exp/egs/*.ark"))
    recipe(chain(more=prepare + "--chain.left-tolerance 2"))
    recipe("zcat lats/lat.1.gz | lattice-scale --lm-scale=2 ark:- ark:- | gzip >new")
    recipe("mv new lats/lat.1.gz")
    recipe(chain(more=prepare))
    assert stores(recipe) == 3


@pytest.mark.parametrize("folder", ["tree", "tree/supervision"])
def test_the_store_is_in_the_run_if_the_tree_cannot_take_it(recipe, folder):
    configure(recipe, "chain")
    train = f"{AS_USER} {chain(more='--exit-stage 0')}"
    recipe(f"mkdir -p {folder}; chmod a-w {folder}; trap 'chmod u+w {folder}' EXIT; {train}")
    assert stores(recipe) == 0 and len(list(recipe.files.glob("exp/egs/supervision/*/2"))) == 1


def test_two_runs_make_one_store_at_once(recipe):
    configure(recipe, "chain")
    # No job of either run goes on before all four have begun.
    recipe.write(
        "bin/chain-get-supervision",
        "#!/bin/bash\ntouch began.$$; until (($(ls began.* | wc -l) == 4)); do sleep 0.1; done\n"
        'PATH=${PATH#*:} exec chain-get-supervision "$@"\n',
    ).chmod(0o755)
    train = f"PATH=$PWD/bin:$PATH {chain(more='--exit-stage 0')}"
    recipe("cp -r exp other; sed -i s/=exp/=other/ other/configs/final.config")
    recipe(f"{train} --dir other & {train}; wait $!; cmp {{exp,other}}/egs/corpus.index")
    (store,) = recipe.files.glob("tree/supervision/*")
    assert sorted(path.name for path in store.iterdir()) == ["1", "2", "num_jobs", "settings"]


def test_a_failed_part_is_named_and_only_that_part_is_made_again(recipe):
    configure(recipe, "chain")
    # A pipe that is cut short still gives its first examples.
    recipe.write(
        "bin/chain-get-supervision",
        '#!/bin/bash\nPATH=${PATH#*:} chain-get-supervision "$@" | tee seen.$$\n'
        "! grep -q s3- seen.$$\n",
    ).chmod(0o755)
    train = chain(more="--exit-stage 0")
    assert "part 2 of the supervision was not made" in recipe.fails(f"PATH=$PWD/bin:$PATH {train}")
    (store,) = recipe.files.glob("tree/supervision/*")
    assert sorted(path.name for path in store.iterdir()) == ["1", "settings"]
    recipe(train)
    assert "Stored" not in recipe.read("exp/log/make_supervision.1.log")
    assert "Stored the supervision of 32 of 32" in recipe.read("exp/log/make_supervision.2.log")
    assert "Making supervision" in recipe(f"rm -r {store}/1 exp/herd.run; {train}").stdout


def test_missing_mismatched_and_damaged_supervision_is_named(recipe):
    configure(recipe, "chain")
    recipe(
        "lattice-copy --exclude='echo s0-03 |' 'ark:zcat lats/lat.1.gz |' ark:- | gzip >new;"
        "mv new lats/lat.1.gz; sed -i '/^s1-05/s/$/[0:39]/' data/feats.scp"
    )
    train = chain(more="--exit-stage 0")
    recipe(train)
    skipped = recipe.read("exp/egs/skipped_uttlist").splitlines()
    assert len(skipped) == 2 and skipped[0].startswith("s0-03 it has no supervision")
    assert skipped[1].startswith("s1-05 it has 40 frames, but a lattice for")
    error = recipe.fails(f"truncate -s 1000 tree/supervision/*/2/records; rm exp/herd.run; {train}")
    assert "cannot be used" in error
    assert "Remove tree/supervision/" in recipe.read("exp/egs/skipped_uttlist")


def test_workers_and_a_kill_make_no_difference(recipe):
    configure(recipe, "chain")
    flags = f"--trainer.frames-per-iter 2000 {TUNING}num-jobs-final 3 "
    recipe(chain("--constrained false", flags) + "; mv exp/final.mdl one.mdl; rm exp/herd.run")
    train = chain("--constrained false", flags + "--workers 3")
    call = recipe.start(f"{train} >/dev/null")
    until(lambda: next_stage(recipe.files / "exp") > 0)
    os.killpg(call.pid, signal.SIGKILL)
    call.wait()
    recipe(f"{train}; cmp one.mdl exp/final.mdl")


def test_the_lda_transform_is_kaldis(recipe, kaldi):
    configure(recipe, "chain")
    recipe(chain(more="--exit-stage 0") + "; herd cut-egs exp/egs 1 ark:all.cegs")
    text = kaldi(
        "nnet3-chain-acc-lda-stats exp/init.raw ark:all.cegs acc;"
        "nnet-get-feature-transform k.mat acc;"
        "copy-matrix --binary=false k.mat -; copy-matrix --binary=false exp/lda.mat -"
    ).stdout
    # The sign of each row is arbitrary.
    kaldis, herds = (m.T @ m for m in numbers(text).reshape(2, 27, 28))
    assert np.linalg.norm(herds - kaldis) < 1e-3 * np.linalg.norm(kaldis)


def test_the_doctor_and_a_dry_run_need_nothing_prepared(recipe):
    configure(recipe, "chain")
    recipe.write("bin/run.pl", RUN_PL).chmod(0o755)
    train = chain(more="--trainer.frames-per-iter 4000")
    before = recipe(f"{train} --dry-run true").stdout
    output = recipe.shell.run(f"PATH=$PWD/bin:$PATH {train.replace('train', 'doctor', 1)}")
    assert "(the recipe's)" in output.stdout, output.stdout + output.stderr
    assert stores(recipe) == 0 and not (recipe.files / "exp/den.fst").exists()
    assert recipe(f"{train} --exit-stage 0 >/dev/null; {train} --dry-run true").stdout == before


@pytest.fixture
def flat(recipe):
    """What prepare_e2e.sh leaves. Most utterances are up to 3 frames from an allowed length."""
    configure(recipe, "chain")
    config = recipe.read("exp/configs/final.config")
    config = re.sub(r"component.* name=lda .*\n", "", config).replace("=lda", f"={SPLICE}")
    recipe.write("exp/configs/final.config", config)
    recipe.write("data/allowed_lengths.txt", "".join(f"{n}\r\n" for n in LENGTHS))
    recipe(
        "rm tree/ali.*; chain-est-phone-lm --num-extra-lm-states=10 ark:data/text "
        "tree/phone_lm.fst;"
        "for n in 1 2; do sed -n $((32 * n - 31)),$((32 * n))p data/text | compile-train-graphs "
        "tree/tree tree/final.mdl $DATA/corpus/L.fst ark:- "
        "ark,scp:tree/fst.$n.ark,tree/fst.$n.scp; done"
    )
    return recipe


def e2e(more="", epochs=1):
    train = command("chain", f"--trainer.num-chunk-per-minibatch 1:4 {more}", epochs)
    return train.replace("train chain", "train e2e").replace("--lat-dir lats", "")


@pytest.mark.parametrize(
    ("options", "last"),
    [
        ("--lattice-lm-scale 0.5", "nnet3-chain-normalize-egs exp/normalization.fst"),
        ("--normalize-egs false", "nnet3-chain-copy-egs"),
    ],
    ids=["normalized", "bare"],
)
def test_a_flat_start_has_kaldis_examples(flat, kaldi, options, last):
    flat(e2e(f"--exit-stage 0 --egs.opts '--num-utts-subset 6 {options}'"))
    kaldis = kaldi(
        f"nnet3-chain-e2e-get-egs {CONTEXT} --num-frames={','.join(map(str, LENGTHS))} "
        f"'ark:{FEATURES} |' 'scp:cat tree/fst.*.scp |' tree/final.mdl ark:- |"
        f"{last} ark:- ark,t:-"
    )
    herds = {key.removesuffix("-0"): eg for key, eg in all_examples(flat).items()}
    assert_same(herds, examples(kaldis.stdout))


def test_the_doctor_needs_nothing_prepared_for_a_flat_start(flat):
    flat.write("bin/run.pl", RUN_PL).chmod(0o755)
    output = flat.shell.run(f"PATH=$PWD/bin:$PATH {e2e().replace('train', 'doctor', 1)}")
    assert "(the recipe's)" in output.stdout, output.stdout + output.stderr
    assert stores(flat) == 0 and not (flat.files / "exp/den.fst").exists()


def test_kaldi_decodes_a_model_from_a_flat_start(flat, kaldi):
    raw = "--feat.cmvn-opts=--norm-means=false"
    flat(e2e(raw, epochs=4))
    assert word_errors(flat, kaldi, "--frame-subsampling-factor=3") < 10
    for name, what in (("tree/fst.2.ark", "graphs"), ("tree/phone_lm.fst", "phone language model")):
        error = flat.fails(f"cp {name} old; echo >>{name}; {e2e(f'{raw} --stage 2', 4)}")
        assert f"{what} (" in error
        flat(f"mv old {name}")


def test_utterances_that_no_allowed_length_suits_are_named(flat):
    flat("sed -i -e '/^s0-01/s/$/[0:9]/' -e '/^s0-02/s/$/[0:2]/' data/feats.scp")
    tolerant = "--egs.opts '--num-utts-subset 6 --length-tolerance 999'"
    flat(f"echo 3 >>data/allowed_lengths.txt; {e2e(f'--exit-stage 0 {tolerant}')}")
    first, second = flat.read("exp/egs/skipped_uttlist").splitlines()
    assert first == "s0-01 it has 10 frames, and the nearest in allowed_lengths.txt is 3"
    phones = len(flat.read("data/text").splitlines()[2].split()) - 1
    assert second == f"s0-02 its transcript needs {phones} output frames, and it has 1"
    assert "allowed_lengths.txt is missing" in flat.fails(f"rm data/allowed_lengths.txt; {e2e()}")
