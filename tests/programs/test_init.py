"""`herd init`, the doctor's reading of cmd.sh, and the warning of `herd train` about --cmd."""

import os
import re

import pytest
from conftest import HERD_BIN

INIT = "herd init --doctor=false"
HERD_SH = HERD_BIN.resolve().parent / "herd.sh"
PATH_SH = "export PATH=$PWD/kaldi:$PATH\nexport LC_ALL=C\n"
CMD_SH = """# Change queue.pl to run.pl if you have no grid: train_cmd=run.pl
export train_cmd=queue.pl
export decode_cmd="retry.pl --num-tries 3 utils/queue.pl --mem 4M" # or train_cmd=run.pl
mkgraph_cmd='run.pl --mem 8M'; export cuda_cmd="queue.pl -l gpu=1"
filter_cmd="sed s/a/b/"
if [ "$site" = elsewhere ]; then
  export train_cmd="slurm.pl --time 4:00:00 "
fi
"""
NEW_CMD_SH = """# Change queue.pl to run.pl if you have no grid: train_cmd=run.pl
export train_cmd="herd run"
export decode_cmd="retry.pl --num-tries 3 herd run --mem 4M" # or train_cmd=run.pl
mkgraph_cmd='herd run --mem 8M'; export cuda_cmd="herd run -l gpu=1"
filter_cmd="sed s/a/b/"
if [ "$site" = elsewhere ]; then
  export train_cmd="herd run --time 4:00:00 "
fi
"""
SCRIPT = """#!/bin/bash
# See steps/nnet3/train_dnn.py for the flags.
[ -f steps/nnet3/train_dnn.py ] || echo "no steps/nnet3/train_dnn.py here"
  steps/nnet3/chain/train.py --stage=$stage \\
    --dir=$dir || exit 1
if ! python3 ./steps/nnet3/train_raw_rnn.py\\
  --dir=a; then steps/nnet3/train_raw_dnn.py --dir=b; fi
steps/nnet3/train_dnn.py --dir=c && steps/nnet3/train_rnn.py --dir=d
steps/nnet3/chain/e2e/train_e2e.py --dir=e
"""
NEW_SCRIPT = """#!/bin/bash
# See steps/nnet3/train_dnn.py for the flags.
[ -f steps/nnet3/train_dnn.py ] || echo "no steps/nnet3/train_dnn.py here"
  herd train chain --stage=$stage \\
    --dir=$dir || exit 1
if ! herd train raw-rnn\\
  --dir=a; then herd train raw-dnn --dir=b; fi
herd train dnn --dir=c && herd train rnn --dir=d
herd train e2e --dir=e
"""


@pytest.fixture
def recipe(local):
    local.write("kaldi/nnet3-train", "").chmod(0o755)
    local.write("path.sh", PATH_SH).chmod(0o755)
    local.write("cmd.sh", CMD_SH)
    local.write("local/run.sh", SCRIPT).chmod(0o755)
    return local


def snapshot(pc):
    """Every name, with each file's bytes, mode and time."""
    return {
        path: path.is_file() and (path.read_bytes(), path.lstat().st_mode, path.stat().st_mtime_ns)
        for path in pc.files.rglob("*")
    }


def runners(pc):
    output = pc("set +e; . ./cmd.sh; for v in ${!train*} ${!decode*}; do echo $v=${!v}; done")
    return dict(line.split("=", 1) for line in output.stdout.splitlines())


def doctor(pc):
    """The verdict on each topic of cmd.sh, and the whole output."""
    output = pc.shell.run("herd doctor --use-gpu=no").stdout
    section = re.match(r"cmd.sh\n(( .*\n)*)", output)[1]
    return {
        topic: verdict for verdict, topic in re.findall(r"(?m)^  (\w+) +(\w+):", section)
    }, output


def test_init_edits_each_file_and_shows_the_changes(recipe):
    output = recipe(f"{INIT} pc1 local/run.sh 'ann@pc2:22 gpus=0 herd=/opt/herd'").stdout
    assert recipe.read("path.sh") == f"{PATH_SH}. {HERD_SH}\n"
    assert recipe.read("cmd.sh") == NEW_CMD_SH
    assert recipe.read(".queue/machines") == "pc1\nann@pc2:22 gpus=0 herd=/opt/herd\n"
    assert (recipe.read("local/run.sh"), recipe.read("local/run_herd.sh")) == (SCRIPT, NEW_SCRIPT)
    assert (recipe.read("path.sh.before-herd"), recipe.read("cmd.sh.before-herd")) == (
        PATH_SH,
        CMD_SH,
    )
    assert all(os.access(recipe.files / name, os.X_OK) for name in ("path.sh", "local/run_herd.sh"))
    assert '  - export train_cmd=queue.pl\n  + export train_cmd="herd run"\n' in output
    assert len(re.findall(r"(?m)^  \+ ", output)) == 1 + 4 + 5 + 2


def test_a_second_init_changes_nothing_and_undo_restores_everything(recipe):
    before = snapshot(recipe)
    recipe(f"{INIT} pc1 pc2 local/run.sh")
    after = snapshot(recipe)
    assert recipe(f"{INIT} pc1 pc2 local/run.sh").stdout.count("nothing to change") == 4
    assert snapshot(recipe) == after
    recipe(f"{INIT} pc3; herd init --undo")
    assert snapshot(recipe) == before
    assert "changed nothing" in recipe("herd init --undo").stdout


def test_edits_made_after_init_are_never_lost(recipe):
    recipe(f"{INIT} local/run.sh; echo 'export egs_cmd=run.pl' | tee -a cmd.sh local/run_herd.sh")
    assert "left alone" in recipe(f"{INIT} local/run.sh").stdout
    recipe("herd init --undo")
    assert recipe.read("cmd.sh") == CMD_SH
    assert recipe.read("cmd.sh.with-herd") == NEW_CMD_SH + 'export egs_cmd="herd run"\n'
    assert recipe.read("local/run_herd.sh.with-herd") == NEW_SCRIPT + "export egs_cmd=run.pl\n"


def test_undo_keeps_a_file_whose_original_is_gone(recipe):
    recipe(f"{INIT}; rm cmd.sh.before-herd")
    assert "cmd.sh.before-herd is gone" in recipe.fails("herd init --undo")
    assert recipe.read("cmd.sh") == NEW_CMD_SH


def test_a_linked_file_of_another_recipe_stays_as_it_is(recipe):
    recipe(f"mv cmd.sh shared.sh; ln -s shared.sh cmd.sh; {INIT}")
    assert (recipe.read("shared.sh"), recipe.read("cmd.sh")) == (CMD_SH, NEW_CMD_SH)
    assert recipe("herd init --undo >&2; readlink cmd.sh").stdout == "shared.sh\n"


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: text.rstrip(),
    ],
    ids=["crlf", "cr", "bom", "no-last-newline"],
)
def test_files_as_editors_save_them_give_the_clean_result(recipe, saved):
    files = {"path.sh": PATH_SH, "cmd.sh": CMD_SH, ".queue/machines": "pc1 cores=2\n"}
    for name, text in files.items():
        recipe.write(name, saved(text))
    recipe(f"{INIT} pc1 pc2")
    expected = [f"{PATH_SH}. {HERD_SH}\n", NEW_CMD_SH, "pc1 cores=2\npc2\n"]
    assert [(recipe.files / name).read_bytes().decode() for name in files] == expected


def test_the_machines_file_keeps_settings_and_comments(recipe):
    recipe.write(".queue/machines", "# Upstairs\nPC1 gpus=1 # noisy\npc2 cores=4\npc3 mem=8G\n")
    recipe(f"{INIT} pc1 'pc3 mem=9G' pc4 pc4")
    expected = "# Upstairs\nPC1 gpus=1 # noisy\n# pc2 cores=4\npc3 mem=9G\npc4\n"
    assert recipe.read(".queue/machines") == expected
    recipe(INIT)
    assert recipe.read(".queue/machines") == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("source $HERE/herd.sh # mine\n\n# End\n", "source $HERE/herd.sh # mine\n\n# End\n"),
        ("  . /old/herd.sh # mine\n", f"  . {HERD_SH} # mine\n"),
        (". $HERE/herd.sh\nPATH=a:$PATH\n", f". $HERE/herd.sh\nPATH=a:$PATH\n. {HERD_SH}\n"),
        ("# . $HERE/herd.sh\n", f"# . $HERE/herd.sh\n. {HERD_SH}\n"),
    ],
)
def test_path_sh_ends_with_this_herd(recipe, text, expected):
    recipe.write("path.sh", text)
    recipe(f"HERE={HERD_SH.parent} {INIT}")
    assert recipe.read("path.sh") == expected


@pytest.mark.parametrize(
    ("text", "train", "decode"),
    [
        (None, "herd run", "herd run"),
        (". ./site.sh\n", "herd run --mem 2G", "herd run -pe smp 2 -V"),
        (
            'q=run.pl\ntrain_cmd="$q --mem 1G"\ndecode_cmd=${x:-pbs.pl}',
            "herd run --mem 1G",
            "herd run",
        ),
        (
            'train_cmd="queue --gpu 1"\ndecode_cmd="slurm.pl gpu -tc 2"',
            "herd run --gpu 1",
            "herd run -tc 2",
        ),
        (
            'train_cmd="queue.pl --config gone --mem 1G"\ndecode_cmd=',
            "herd run --mem 1G",
            "herd run",
        ),
    ],
)
def test_runners_that_no_line_spells_out_are_set_too(recipe, text, train, decode):
    recipe.write("site.sh", 'train_cmd="queue.pl --mem 2G"\ndecode_cmd="run.pl -pe smp 2 -V"\n')
    recipe.write("cmd.sh", text) if text else recipe("rm cmd.sh")
    recipe(f"cuda_cmd=queue.pl {INIT}")
    assert runners(recipe) == {"train_cmd": train, "decode_cmd": decode}
    assert "cuda_cmd" not in recipe.read("cmd.sh")
    assert "cmd.sh: nothing to change" in recipe(INIT).stdout


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{INIT} pc1,pc2", "'pc1,pc2' is neither a PC nor a script"),
        (f"{INIT} pc1 gpus=0", "'gpus=0' is neither a PC nor a script"),
        (f"{INIT} pc1 local/gone.sh", "there is no script local/gone.sh"),
        (f"{INIT} pc1 path.sh", "path.sh: it calls none of the drivers"),
        (f"{INIT} pc1 --force", "unknown option --force"),
        (f"cd local; {INIT} pc1", "there is no path.sh here"),
        ("herd init --undo pc1", "takes no PCs"),
    ],
)
def test_a_mistake_is_named_before_anything_changes(recipe, command, message):
    before = snapshot(recipe)
    assert message in recipe.fails(command)
    assert snapshot(recipe) == before


def test_init_ends_with_the_doctor_and_the_recipe_then_runs_on_herd(recipe):
    output = recipe.shell.run("herd init localhost --use-gpu=no").stdout
    assert "ok    mkgraph_cmd: herd run --mem 8M" in output and "programs come first" in output
    recipe("PATH=/usr/bin:/bin; . ./cmd.sh; . ./path.sh; $mkgraph_cmd a.log command -v nnet3-train")
    assert recipe.output("a.log") == [str(HERD_BIN.resolve() / "nnet3-train")]


def test_init_checks_the_pcs_that_it_lists(loopback):
    loopback.write("path.sh", "")
    output = loopback.shell.run("herd init pc2 --use-gpu=no").stdout
    assert re.search(r"(?m)^pc2\n  ok +login", output) and "programs come first" in output
    assert not re.search(r"(?m)^pc[13]$", output)


def test_doctor_judges_each_runner_variable(local):
    local.write("path.sh", f"PATH=/no/qsub:{HERD_BIN}\n")
    local.write(
        "cmd.sh",
        'train_cmd="herd run --mem 1M"\ndecode_cmd="queue.pl --mem 4G"\nmkgraph_cmd=run.pl\n'
        'big_cmd="herd run --mem 900T"\nbad_cmd="herd run --mem"\nfilter_cmd=cat\n',
    )
    verdicts, output = doctor(local)
    faults = dict.fromkeys(("decode_cmd", "big_cmd", "bad_cmd"), "FAULT")
    assert verdicts == {"train_cmd": "ok", "mkgraph_cmd": "note", **faults}
    assert "needs qsub" in output and "more memory than" in output and "No faults" not in output


def test_doctor_sees_that_run_pl_leaves_the_listed_pcs_idle(loopback):
    loopback.machines("pc1")
    loopback.write("cmd.sh", 'train_cmd="herd run"\ndecode_cmd=run.pl\nmkgraph_cmd=run.pl\n')
    verdicts, output = doctor(loopback)
    assert verdicts == {"train_cmd": "ok", "decode_cmd": "FAULT", "mkgraph_cmd": "note"}
    assert "'run.pl' will not use the listed PCs" in output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train_cmd='herd run'\r\n", "Windows line ends"),
        ("train_cmd='herd run\n", "line 1: unexpected EOF"),
        ("exit 0\n", "exits before its end"),
    ],
)
def test_doctor_says_why_cmd_sh_cannot_be_read(local, text, cause):
    local.write("cmd.sh", text)
    verdicts, output = doctor(local)
    assert verdicts == {"reading": "FAULT"} and cause in output


def test_train_warns_when_its_cmd_will_not_use_the_machines_file(local):
    def warns(cmd):
        errors = local.fails(
            f"herd train dnn --cmd '{cmd}' --dir exp --feat-dir a --ali-dir b --lang c"
        )
        return "will not use the PCs of .queue/machines" in errors

    assert not warns("run.pl")
    local.machines("localhost")
    assert warns("run.pl") and warns("queue.pl --mem 4G")
    assert not warns("herd run --mem 4G") and not warns("retry.pl herd run")
