"""What the same command does after its inputs, its settings or its folder have changed."""

import os

import pytest

from .recipes import command, configure
from .runs import TUNING, next_stage

TRAIN = "bash train"
NEW_EGS = "cp egs/egs.1.ark egs/egs.2.ark"
TOUCH_ALL = "for f in egs/* net.config; do cp $f copy; mv copy $f; done"


@pytest.fixture
def pc(local):
    """The script `train` runs four iterations on a few examples."""
    local.machines("localhost cores=8 gpus=none")
    local("cp -r $DATA/runs/{egs,net.config,train} .")
    return local


def model(pc, name="final.raw"):
    return (pc.files / "exp" / name).read_bytes()


@pytest.mark.parametrize("folder", ["format1", "format2"])
def test_a_stored_folder_resumes(pc, folder):
    pc(f"cp -r $DATA/runs/{folder} exp")
    timeline, second = pc.read("exp/log/timeline.tsv"), model(pc, "2.raw")
    assert "the network (net.config)" in pc.fails(
        f"sed -i '2s/$/ bias-mean=1/' net.config; {TRAIN}"
    )
    assert "Going on from stage 2" in pc(f"cp $DATA/runs/net.config .; {TRAIN}").stdout
    assert model(pc, "2.raw") == second and model(pc) != second
    assert pc.read("exp/log/timeline.tsv").startswith(timeline)
    pc("herd report --output=report.html exp")
    assert "starts afresh" in pc(f"{NEW_EGS}; {TRAIN}").stdout


def test_copies_and_comments_are_no_change(pc):
    pc(f"{TRAIN} --exit-stage 2; {TOUCH_ALL}; echo '# A note' >>net.config")
    assert "Going on from stage 2" in pc(TRAIN).stdout
    assert pc(f"{TOUCH_ALL}; {TRAIN}").stdout == "The model is exp/final.raw\n"
    assert pc(f"rm -r egs; {TRAIN}").stdout == "The model is exp/final.raw\n"


def test_archives_too_large_to_read_are_known_by_size_and_time(pc):
    pc(f"mkdir egs/info; echo 2 >egs/info/num_archives; truncate -s 67G egs/egs.3.ark; {TRAIN}")
    assert pc(TRAIN).stdout == "The model is exp/final.raw\n"
    os.utime(pc.files / "egs/egs.3.ark", (1, 1))
    assert "going by sizes and times, so this run starts afresh" in pc(TRAIN).stdout


def test_a_run_in_mid_training_is_refused_and_the_remedy_works(pc):
    pc(f"{TRAIN} --exit-stage 2")
    state = pc.read("exp/herd.run")
    error = pc.fails(f"{NEW_EGS}; {TRAIN}")
    assert "the examples (an archive in egs)" in error and "give --stage=2" in error
    assert pc.read("exp/herd.run") == state
    assert "Going on from stage 2" in pc(f"{TRAIN} --stage=2").stdout


@pytest.mark.parametrize("combine", ["true", "false"])
def test_the_old_model_stays_until_there_is_a_new_one(pc, combine):
    train = f"{TRAIN} {TUNING}do-final-combination {combine}"
    pc(train)
    old = model(pc)
    output = pc(f"{NEW_EGS}; {train} --exit-stage 1").stdout
    assert "change in the examples" in output and "The model is" not in output
    assert model(pc) == old and not (pc.files / "exp/final.raw").is_symlink()
    for stage in (3, 100):
        assert "is from earlier ones" in pc.fails(f"{train} --stage {stage}")
    pc(f"{train}; {train} --dir other")
    assert old != model(pc) == (pc.files / "other/final.raw").read_bytes()


@pytest.mark.parametrize("change", ["rm exp/final.raw", "cp exp/1.raw exp/final.raw"])
def test_a_final_model_that_is_gone_or_replaced_is_trained_again(pc, change):
    pc(TRAIN)
    old = model(pc)
    assert "starts afresh" in pc(f"{change}; {TRAIN}").stdout
    assert model(pc) == old


def test_a_stage_without_a_model_is_refused(pc):
    assert "there is no exp/final.raw" in pc.fails(f"{TRAIN} --stage 100")
    pc(f"{TRAIN} --exit-stage 1")
    assert "exp/3.raw is missing" in pc.fails(f"{TRAIN} --stage 3")
    assert "Going on from stage 1" in pc(TRAIN).stdout
    assert "nothing would be trained" in pc.fails(f"{NEW_EGS}; {TRAIN} --stage 100")


def test_the_same_stage_trains_with_new_settings_or_a_new_model(pc):
    pc(TRAIN)
    models = {model(pc)}
    for change, rate in (("true", 0.1), ("true", 0.2), ("cp exp/0.raw exp/2.raw", 0.2)):
        pc(f"{change}; {TRAIN} --stage 2 {TUNING}final-effective-lrate {rate}")
        models.add(model(pc))
    assert len(models) == 4


def test_a_new_input_model_gives_a_new_model_unless_the_stage_skips_it(pc):
    train = f"{TRAIN} --config= --trainer.input-model input.raw"
    pc(f"nnet3-init --srand=1 net.config input.raw; {train}")
    old = model(pc)
    error = pc.fails(f"nnet3-init --srand=2 net.config input.raw; {train} --stage 2")
    assert "the input model (input.raw), which --stage=2 would not read" in error
    assert "the input model (input.raw), so this run starts afresh" in pc(train).stdout
    assert model(pc) != old


def test_examples_that_change_during_training_fail_the_run(pc):
    pc.write("cmd", f'shift; [ "$2" != work ] || {NEW_EGS}; exec "$@" 2>>log\n').chmod(0o755)
    assert "during training" in pc.fails(f"{TRAIN} --cmd ./cmd")
    assert "Training for" in pc(TRAIN).stdout


def test_a_matrix_that_the_config_names_is_an_input(pc):
    pc("sed -i '2s/AffineComponent.*/AffineComponent matrix=a.mat/' net.config")
    pc(f"echo [ $(seq 17) ] >a.mat; {TRAIN} --exit-stage 1")
    assert "a matrix or vector that" in pc.fails(f"echo [ $(seq 2 18) ] >a.mat; {TRAIN}")


CHANGES = {
    "dnn": [
        ("data/feats.scp", "the features (data/feats.scp)"),
        ("data/feats.ark", "the features (an archive that data/feats.scp names)"),
        ("data/utt2spk", "the speakers"),
        ("data/utt2uniq", "the held-out set"),
        ("data/cmvn.scp", "the CMVN statistics"),
        ("cmvn.conf", "the files that the options"),
        ("ivectors/all.ark", "the i-vectors (an archive"),
        ("ivectors/ivector_period", "the i-vectors (ivectors/ivector_period)"),
        ("ali/ali.2.gz", "the alignments"),
        ("ali/tree", "the tree"),
        ("ali/final.mdl", "the transition model"),
        ("exp/egs/egs.2.ark", "the examples (an"),
        ("exp/egs/combine.egs", "the examples for diagnostics"),
    ],
    "raw-dnn": [("targets.scp", "the targets"), ("targets.ark", "the targets (an archive")],
    "chain": [
        ("lats/lat.1.gz", "the lattices"),
        ("lats/final.mdl", "the model of the lattices"),
        ("tree/tree", "the tree"),
        ("tree/ali.1.gz", "the alignments"),
        ("exp/den.fst", "the denominator graph"),
    ],
}


@pytest.mark.parametrize("driver", CHANGES)
def test_each_input_of_a_recipe_is_identified(recipe, driver):
    configure(recipe, driver)
    recipe.write("cmvn.conf", "--norm-vars=false\n")
    train = command(driver, "--feat.cmvn-opts=--config=cmvn.conf --egs.mode archives")
    recipe(f"{train} --exit-stage 1")
    for name, what in CHANGES[driver]:
        path = recipe.files / name
        old = path.read_bytes() if path.exists() else None
        path.write_bytes((old or b"") + b"\n")
        assert f"mid-training, and there is a change in {what}" in recipe.fails(train)
        path.write_bytes(old) if old else path.unlink()
    assert "Going on from stage 1" in recipe(train).stdout
    assert recipe(train).stdout.startswith("The model is")  # Though it has removed its examples.


def test_new_features_of_the_same_size_give_a_new_model(recipe):
    configure(recipe, "dnn")
    recipe(command("dnn"))
    old = model(recipe, "final.mdl")
    recipe("copy-matrix --scale=-1 ark:$DATA/corpus/feats.ark ark:data/feats.ark")
    assert "change in the features" in recipe(command("dnn", "--exit-stage 0")).stdout
    assert next_stage(recipe.files / "exp") == 0
    recipe("sed -i 's/Tanh/Sigmoid/' exp/configs/final.config")
    assert "change in the network" in recipe(command("dnn")).stdout
    assert model(recipe, "final.mdl") != old
