"""`herd report` on a whole experiment: phases, final scores, error rates, settings, and --json."""

import html
import json
import re
import shutil

import pytest

from .runs import make_egs, train

HOSTILE = "<img src=x onerror=alert(1)>&amp;\"'\\"
TABLES = """<iframe src=report.html width=1000 height=800></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = what => [...page.querySelectorAll(what)];
  document.querySelector("pre").textContent = JSON.stringify({
    rows: all("tr").map(row => [...row.cells].map(cell => cell.innerText)),
    foreign: all("img, script, link, [src], [href]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def job(pc, log, start, seconds, text=""):
    """A log in run.pl's form, of a job that began `start` seconds after ten o'clock."""
    pc.write(
        log,
        f"# {text}\n# Started at Mon Jan  4 {10 + start // 3600}:{start // 60 % 60:02}:"
        f"{start % 60:02} UTC 2021\n#\n# Accounting: time={seconds} threads=1\n",
    )


def scores(objective, accuracy):
    return (
        f"\nLOG (x) Overall log-likelihood for 'output' is {objective} per frame."
        f"\nLOG (x) Overall accuracy for 'output' is {accuracy} per frame."
    )


def write_run(pc, dir, rate=0.002, momentum="0.0", layers=""):
    """Preparation takes 10 + 45 s around an hour's pause, training 40 s and combination 25 s."""
    job(pc, f"{dir}/log/nnet_init.log", 0, 10)
    job(pc, f"{dir}/egs/log/get_egs.1.log", 3600, 30)
    job(pc, f"{dir}/egs/log/get_egs.2.log", 3605, 10)
    job(pc, f"{dir}/log/get_lda_stats.1.log", 3635, 10)
    for i in range(2):
        command = (
            f'nnet3-train --momentum={momentum} "nnet3-copy --learning-rate={rate / (i + 1)} -|" '
            '"ark:nnet3-merge-egs --minibatch-size=256,128 ark:- ark:- |"\nLOG (nnet3-train[5.5]) '
            "Overall average objective function for 'output' is -2 over 6000 frames."
        )
        job(pc, f"{dir}/log/train.{i}.1.log", 3650 + 20 * i, 20, command)
        job(pc, f"{dir}/log/compute_prob_valid.{i}.log", 3650 + 20 * i, 5, scores(-3 + i, 0.1))
    job(pc, f"{dir}/log/combine.log", 3700, 15)
    job(pc, f"{dir}/log/compute_prob_train.combined.log", 3715, 2, scores(-0.5, 0.8))
    job(pc, f"{dir}/log/compute_prob_valid.combined.log", 3715, 2, scores(-0.75, 0.7))
    job(pc, f"{dir}/log/adjust_priors.final.log", 3724, 1)
    pc.write(
        f"{dir}/configs/network.xconfig",
        f"input dim=40 name=input\nfixed-affine-layer name=lda file={dir}/lda.mat\n{layers}",
    )


def write_wer(pc, path, percent, remark=""):
    pc.write(path, f"compute-wer --text\n%WER {percent} [ 1 / 2 ]{remark}\n%SER 1.00 [ 1 / 2 ]\n")


def report(pc, dirs):
    return json.loads(pc(f"herd report --json {dirs}").stdout)


def test_phases_and_final_scores_come_from_kaldis_logs(local):
    write_run(local, "exp")
    (run,) = report(local, "exp")["runs"]
    assert run["seconds"] == {"preparation": 55, "training": 40, "combination": 25}
    assert run["final"] == {
        "train_objective": -0.5,
        "valid_objective": -0.75,
        "train_accuracy": 0.8,
        "valid_accuracy": 0.7,
    }
    assert (run["trainer"], run["iterations"], run["frames"]) == ("Kaldi", 2, 12000)
    assert [(x["valid_objective"], x["frames_per_second"]) for x in run["curve"]] == [
        (-3, 300),
        (-2, 300),
    ]
    assert not (local.files / "report.html").exists()


def test_an_unfinished_run_has_no_final_scores(local):
    write_run(local, "exp")
    local("rm exp/log/{*combine*,adjust*}; herd report --json --output=out.json exp")
    (run,) = json.loads(local.read("out.json"))["runs"]
    assert run["seconds"]["combination"] is None and set(run["final"].values()) == {None}


def test_each_decoding_folder_gives_its_best_error_rate(local):
    write_run(local, "exp")
    for name, percent in (
        ("wer_9_0.0", 10.5),
        ("wer_10_0.5", 9.75),
        ("wer_11_0.0", 9.8),
        ("cer_7", 4),
    ):
        write_wer(local, f"exp/decode_dev/{name}", percent)
    write_wer(local, "exp/decode_dev/wer_12_0.0", 2.5, " [PARTIAL]")
    local.write("exp/decode_dev/wer_13_0.0", "")
    job(local, "exp/decode_dev/log/decode.1.log", 4000, 70)
    for weight, percent in ((9, 12.4), (10, 12.1)):
        row = f"| Sum/Avg | 507 17783 | 89.1  7.9  3.0  1.5  {percent}  80.0 | -0.1 |\n"
        local.write(f"exp/decode_test/score_{weight}_0.0/ctm.filt.sys", f"| SPKR | # Snt |\n{row}")
    write_wer(local, "exp_online/decode_dev/wer_8_0.0", 11)
    local("mkdir exp/decode_later; touch exp/decode.log")
    assert [list(row.values()) for row in report(local, "exp/")["runs"][0]["decodes"]] == [
        ["exp/decode_dev", "CER", 4, "cer_7", 70],
        ["exp/decode_dev", "WER", 9.75, "wer_10_0.5", 70],
        ["exp/decode_later", None, None, None, None],
        ["exp/decode_test", "ctm.filt.sys", 12.1, "score_10_0.0/ctm.filt.sys", None],
        ["exp_online/decode_dev", "WER", 11, "wer_8_0.0", None],
    ]


def test_only_the_settings_that_differ_are_listed(local):
    write_run(local, "a", layers="relu-layer name=one dim=8  # Narrow\n")
    write_run(local, "b", 0.004, "0.5", "relu-layer   dim=8 name=one\nrelu-layer name=two dim=9\n")
    assert report(local, "a a")["differences"] == {}
    assert report(local, "a b")["differences"] == {
        "learning rate of the first iteration": ["0.002", "0.004"],
        "learning rate of the last iteration": ["0.001", "0.002"],
        "--trainer.optimization.momentum": ["0", "0.5"],
        "layer two": ["", "relu-layer dim=9"],
    }


def test_runs_of_herd_train_are_compared_by_their_flags(local):
    make_egs(local, archives=2)
    write_run(local, "kaldi")
    options = {"jobs": (1, 1), "epochs": 0.5}
    local(train("a", **options))
    local(
        train(
            "b",
            **options,
            more="--trainer.srand 7 --trainer.optimization.do-final-combination false",
        )
    )
    found = report(local, "a b")
    assert found["differences"] == {
        "--trainer.srand": ["0", "7"],
        "--trainer.optimization.do-final-combination": ["true", "false"],
    }
    for run in found["runs"]:
        log = local.read(f"{run['dir']}/log/compute_prob_valid.final.log")
        assert f"for 'output' is {run['final']['valid_objective']:g} per frame" in log
        assert run["seconds"]["preparation"] >= 0 and run["seconds"]["training"] > 0
    differences = report(local, "a b kaldi")["differences"]
    assert differences["--trainer.srand"] == ["0", "7", None]
    assert differences["learning rate of the first iteration"] == ["0.004", "0.004", "0.002"]
    assert "--trainer.optimization.momentum" not in differences


def write_hostile_runs(pc):
    write_run(pc, "a")
    write_run(pc, "<b>b", layers=f"relu-layer name=<i>x {HOSTILE} {'long' * 90}\n")
    write_wer(pc, f"a/decode{HOSTILE}/wer_<u>", 7.5)


def test_any_name_gives_valid_json(local):
    write_hostile_runs(local)
    local("mkdir a/decode_$'\\xff\\n\\xc3\\xa9'")
    folders = [row["folder"] for row in report(local, "a '<b>b'")["runs"][0]["decodes"]]
    assert folders == [f"a/decode{HOSTILE}", "a/decode_\ufffd\né"]


@pytest.mark.skipif(
    not shutil.which("chromium"), reason="`scripts/setup browser` installs Chromium"
)
def test_a_browser_shows_the_tables_and_names_stay_text(local):
    write_hostile_runs(local)
    local.write("tables.html", TABLES)
    dump = local(
        "herd report a '<b>b' >&2; chromium --headless --no-sandbox --disable-gpu "
        "--disable-background-networking --host-resolver-rules='MAP * ~NOTFOUND' "
        "--user-data-dir=browser --allow-file-access-from-files --dump-dom file://$PWD/tables.html"
    ).stdout
    page = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dump, re.S)[1]))
    assert page["foreign"] == page["overflow"] == 0
    for row in (
        ["<b>b", "55 s", "40 s", "25 s", "2 min"],
        ["<b>b", "-0.5", "-0.75", "0.8", "0.7"],
        [f"a/decode{HOSTILE}", "WER", "7.5", "wer_<u>", "none"],
        ["Setting", "a", "<b>b"],
        ["layer <i>x", "none", f"relu-layer {HOSTILE} {'long' * 90}"],
    ):
        assert row in page["rows"]
