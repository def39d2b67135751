"""`herd init` on copies of Kaldi's own recipe folders. These need KALDI_ROOT, and only read it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import HERD_BIN, KALDI_BIN, ROOT
from lans import PCS

KALDI_ROOT = os.environ.get("KALDI_ROOT")
CORPUS = os.environ.get("HERD_AN4")
pytestmark = pytest.mark.skipif(not KALDI_ROOT, reason="set KALDI_ROOT to a Kaldi checkout")

# Where each recipe expects what tests/recipes/make-recipe lays out.
TEDLIUM_DATA = {
    "data/train_cleaned": "data/train_hires",
    "data/train_cleaned_sp_hires_comb": "data/train_hires",
    "data/test_hires": "data/test_hires",
    "data/lang": "data/lang",
    "exp/tri3_cleaned": "exp/tri_ali",
    "exp/tri3_cleaned/graph": "exp/tri/graph",
    "exp/tri3_cleaned_ali_train_cleaned_sp_comb": "exp/tri_ali",
    "exp/nnet3_cleaned/ivectors_train_cleaned_sp_hires_comb": "exp/nnet3/ivectors_train",
    "exp/nnet3_cleaned/ivectors_test_hires": "exp/nnet3/ivectors_test",
}
LIBRISPEECH_DATA = {
    "data/train_clean_5": "data/train_hires",
    "data/train_clean_5_sp": "data/train_hires",
    "data/train_clean_5_sp_hires": "data/train_hires",
    "data/dev_clean_2_hires": "data/test_hires",
    "exp/tri3b": "exp/tri_ali",
    "exp/tri3b_ali_train_clean_5_sp": "exp/tri_ali",
    "exp/chain_online_cmn/tri3b_train_clean_5_sp_lats": "exp/tri_lats",
    "exp/chain_online_cmn/tree_sp": "exp/chain/tree",
    "exp/chain_online_cmn/tree_sp/graph_tgsmall": "exp/chain/graph",
    "exp/nnet3_online_cmn/ivectors_train_clean_5_sp_hires": "exp/nnet3/ivectors_train",
    "exp/nnet3_online_cmn/ivectors_dev_clean_2_hires": "exp/nnet3/ivectors_test",
}
EDITS = {
    "--use-gpu=true": "--use-gpu=false",
    "if ! cuda-compiled": "if false",
    "dim=100 name=ivector": "dim=30 name=ivector",
    "--num-threads 4": "--num-threads 1 --beam 12 --lattice-beam 2 --skip-diagnostics true",
    # The corpus comes with its graphs, and has no second language model.
    "steps/lmrescore_const_arpa.sh": "true",
}
TEDLIUM_EDITS = {
    **EDITS,
    "for dset in dev test": "for dset in test",
    "--egs.dir=": '--egs.opts="--nj 2 --num-utts-subset 20" --egs.dir=',
}
TEDLIUM_FLAGS = "--stage 12 --decode-nj 3 --reporting-email ''"
RECIPES = {
    "tedlium-tdnn": (
        "tedlium/s5_r2/local/nnet3/run_tdnn.sh",
        TEDLIUM_DATA,
        {
            **TEDLIUM_EDITS,
            "dim=850": "dim=64",
            "num-jobs-final=12": "num-jobs-final=6",
            "samples-per-iter=400000": "samples-per-iter=1800",
            "num-epochs=3": "num-epochs=1",
            "minibatch-size=256,128": "minibatch-size=64",
        },
        TEDLIUM_FLAGS,
    ),
    "tedlium-lstm": (
        "tedlium/s5_r2/local/nnet3/run_lstm.sh",
        TEDLIUM_DATA,
        TEDLIUM_EDITS,
        f"{TEDLIUM_FLAGS} --cell-dim 48 --recurrent-projection-dim 16 --chunk-left-context 10 "
        "--non-recurrent-projection-dim 16 --num-epochs 20 --num-jobs-final 3 "
        "--samples-per-iter 1500 --num-chunk-per-minibatch 16",
    ),
    "librispeech-chain": (
        "mini_librispeech/s5/local/chain/run_tdnn.sh",
        LIBRISPEECH_DATA,
        {
            **EDITS,
            "dim=768": "dim=48",
            "dim=192": "dim=24",
            "dim=96": "dim=16",
            "num-epochs=20": "num-epochs=3",
            "frames-per-iter=3000000": "frames-per-iter=15000",
            "num-chunk-per-minibatch=128,64": "num-chunk-per-minibatch=4",
            '--egs.opts="': '--egs.opts="--num-utts-subset 20 ',
            "utils/mkgraph.sh": "true",
        },
        "--stage 13 --test-online-decoding false",
    ),
}


def make_checkout(folder):
    """All of a Kaldi checkout that a stock path.sh needs, but for the recipe itself."""
    (folder / "egs").mkdir(parents=True)
    (folder / "src").mkdir()
    shutil.copytree(f"{KALDI_ROOT}/tools/config", folder / "tools/config")
    (folder / "tools/env.sh").touch()
    (folder / "src/bin").symlink_to(KALDI_BIN or f"{KALDI_ROOT}/src/bin")


def lay_out(lan, script, data, edits):
    """Copies a recipe to the share with a third of AN4 as its data. Returns the recipe's folder."""
    folder = "/".join(script.split("/")[:2])
    recipe = lan.files / "kaldi/egs" / folder
    make_checkout(lan.files / "kaldi")
    (lan.files / "kaldi/egs/wsj").symlink_to(f"{KALDI_ROOT}/egs/wsj")
    shutil.copytree(f"{KALDI_ROOT}/egs/{folder}", recipe, symlinks=True)
    lan.shell(f"'{ROOT}/tests/recipes/make-recipe' '{CORPUS}' '{lan.files}/an4' 3")
    for name, source in data.items():
        shutil.copytree(lan.files / "an4" / source, recipe / name)
    (recipe / "local/score.sh").unlink()
    (recipe / "local/score.sh").write_text(
        "#!/bin/sh\nsteps/score_kaldi.sh --min-lmwt 10 --max-lmwt 10 --word-ins-penalty 0.0 "
        '--stats false "$@"\n'
    )
    (recipe / "local/score.sh").chmod(0o755)
    path = lan.files / "kaldi/egs" / script
    text = path.read_text()
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return recipe


@pytest.mark.skipif(not (CORPUS and KALDI_BIN), reason="set HERD_AN4 and KALDI_BIN too")
@pytest.mark.parametrize("driver", ["kaldi", "herd"])
@pytest.mark.parametrize("name", RECIPES)
def test_a_stock_recipe_trains_on_every_pc_after_init(lan, name, driver):
    script, data, edits, flags = RECIPES[name]
    recipe = lay_out(lan, script, data, edits)
    script = script.split("/", 2)[2]
    enter = f"cd {recipe.relative_to(lan.files)}; export PYTHONDONTWRITEBYTECODE=1"
    # On a loaded machine the doctor may call a link slow, so its exit status is not asked for.
    init = lan(f"{enter}; herd init --use-gpu=no {' '.join(PCS)} {script} || true").stdout
    assert init.count("Herd's programs come first") == 3, init
    assert "ok    decode_cmd: herd run --mem 4G" in init, init
    if driver == "herd":
        script = script.replace(".sh", "_herd.sh")
    # Only path.sh leads the recipe to Herd.
    forget = f"PATH=${{PATH//{HERD_BIN}:}}".replace(str(HERD_BIN), f"'{HERD_BIN}'")
    lan.shell(lan.wrap(f"{enter}; {forget}; {script} {flags}"), timeout=3600)

    (model,) = recipe.glob(
        "exp/*/*_sp/num_iters" if driver == "herd" else "exp/*/*/accuracy.report"
    )
    run = model.parent
    assert (run / "herd.run").exists() == (run / "egs/corpus.index").exists() == (driver == "herd")
    logs = [path.read_text() for path in run.glob("log/train.*.log")]
    assert all("[herd-" in log for log in logs)
    hosts = [re.search(r"Running on (pc\d)", log)[1] for log in logs]
    (scores,) = run.glob("decode_*/wer_10_0.0")
    wer = float(re.search(r"%WER (\S+)", scores.read_text())[1])
    print(f"{name}, {driver}'s driver: jobs", {pc: hosts.count(pc) for pc in PCS}, f"WER {wer}")
    assert set(hosts) == set(PCS) and wer < 60


def copy_set_up(source, target):
    """Copies a recipe folder's top-level files and conf, and links the rest."""
    target.mkdir(parents=True, exist_ok=True)
    for entry in source.iterdir():
        if entry.is_file():
            shutil.copy(entry, target)
        elif entry.name in ("conf", "steps", "utils"):
            (target / entry.name).symlink_to(entry)
        elif entry.name == "local":
            (target / entry.name).mkdir()


# In the order of Kaldi's scripts. Each runner variable then runs a job, which names its trainer.
TRY_RUNNERS = r"""set +e; . ./cmd.sh; . ./path.sh
for name in $(compgen -v | grep -E '(^|_)cmd$'); do
  ${!name} $name.log command -v nnet3-train && grep -v '^#' $name.log | tail -n 1 || echo failed
done"""


def test_init_gives_working_files_in_every_recipe_folder(local):
    egs = Path(KALDI_ROOT) / "egs"
    make_checkout(local.files / "kaldi")
    local.write("machines", "localhost gpus=0,1 mem=64G busy=use\n")
    local.shell.env.update(HERD_MACHINES=str(local.files / "machines"), HOME=str(local.files))
    folders = sorted(path.parent.relative_to(egs) for path in egs.glob("*/*/path.sh"))
    broken_as_shipped, failed, jobs = [], {}, 0
    for folder in folders:
        copy_set_up(egs / folder, local.files / "kaldi/egs" / folder)
        enter = f"cd kaldi/egs/{folder}"
        if "END" not in local.shell.run(f"{enter}; set +e; . ./path.sh; echo END").stdout:
            broken_as_shipped.append(str(folder))
            local(f"{enter}; sed -i 's/exit 1/true/' path.sh")
        local(f"{enter}; herd init --doctor=false")
        assert local(f"{enter}; herd init --doctor=false").stdout.count("nothing to change") == 2
        result = local.shell.run(f"{enter}; PATH=/usr/bin:/bin; {TRY_RUNNERS}")
        trainers = re.findall(r"(?m)^(?:/.*/nnet3-train|failed)$", result.stdout)
        jobs += len(trainers)
        if set(trainers) != {str(HERD_BIN.resolve() / "nnet3-train")}:
            failed[str(folder)] = result.stdout + result.stderr
    print(f"{len(folders) - len(failed)} of {len(folders)} folders work, with {jobs} runners.")
    print("Their own path.sh exits, for want of a site's files, in:", *broken_as_shipped)
    assert not failed and len(folders) > 100


def test_init_copies_every_script_that_calls_a_driver(local):
    driver = re.compile(
        r"(?m)^[^#\n]*steps/nnet3/(chain/(e2e/)?train(_e2e)?|train_(raw_)?[dr]nn)\.py"
    )
    scripts = [p for p in Path(KALDI_ROOT).glob("egs/*/*/**/*.sh") if not p.is_symlink()]
    texts = {text for p in scripts if driver.search(text := p.read_text(errors="replace"))}
    local.write("path.sh", "")
    for i, text in enumerate(texts):
        local.write(f"local/{i}.sh", text)
    local("herd init --doctor=false local/*.sh")
    for i, text in enumerate(texts):
        copy = local.read(f"local/{i}_herd.sh")
        assert not driver.search(copy) and copy.count("herd train ") == len(driver.findall(text))
    print(f"{len(texts)} different scripts were copied.")
    assert len(texts) > 300
