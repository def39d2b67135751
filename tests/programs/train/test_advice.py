"""`herd doctor` on one PC, and `herd report`, whose page is opened in Chromium."""

import html
import json
import re
import shutil

import pytest

from .runs import DEMO, flags, make_egs, train

HOSTILE = "<img src=x onerror=alert(1)>&amp;"
MEASURE = """<iframe src=report.html width=1000 height=800></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = what => [...page.querySelectorAll(what)];
  document.querySelector("pre").textContent = JSON.stringify({
    text: page.body.innerText,
    foreign: all("img, script, link, [src], [href]").length,
    curves: all("polyline").map(line => [line.points.length, line.getBBox().width]),
    lanes: all(".lane").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  });
};
</script>"""


def test_doctor_times_a_model_and_estimates_the_run(local):
    make_egs(local)
    local(f"nnet3-init {DEMO}/tdnn.config 0.raw")
    words = flags().replace(f"--config {DEMO}/tdnn.config", "--trainer.input-model 0.raw")
    output = local.shell.run(f"herd doctor {words}").stdout
    assert re.findall(r"minibatch +(\d+): +\d+ frames/s", output) == ["32", "64", "128", "256"]
    assert int(re.search(r"largest that fits is about (\d+)", output)[1]) > 256
    assert "Estimates" in output and "with more PCs like these" in output
    assert not list(local.files.glob(".herd-doctor*")) and not (local.files / "exp").exists()


def test_doctor_sees_when_path_sh_hides_herd(local):
    local.write("kaldi/nnet3-train", "").chmod(0o755)
    local.write("path.sh", "PATH=$PATH:kaldi\n")
    assert "Herd's programs come first" in local.shell.run("herd doctor --use-gpu=no").stdout
    local.write("path.sh", "PATH=kaldi:$PATH\n")
    result = local.shell.run("herd doctor --use-gpu=no")
    assert result.returncode == 1 and re.search("FAULT path.sh.*kaldi/nnet3-train", result.stdout)


def write_kaldi_run(pc):
    """Three iterations of 30 s. In each, one PC takes 10 s and the other 30, for 6000 frames."""
    for i in range(3):
        for job, (host, seconds) in enumerate((("quick", 10), (HOSTILE, 30)), 1):
            pc.write(
                f"kaldi/log/train.{i}.{job}.log",
                f"# Running on {host}\n# Started at Mon Jan  4 10:0{i // 2}:{i % 2 * 3}0 UTC 2021\n"
                "LOG (nnet3-train[5.5]:PrintTotalStats():nnet-training.cc:348) Overall average "
                "objective function for 'output' is -2 over 6000 frames.\n"
                f"# Accounting: time={seconds} threads=1\n",
            )
        for name in ("train", "valid"):
            pc.write(
                f"kaldi/log/compute_prob_{name}.{i}.log",
                f"LOG (x) Overall log-likelihood for 'output' is -{3 - i}.5 per frame.\n",
            )


def test_report_names_the_slow_worker_in_kaldis_logs(local):
    write_kaldi_run(local)
    assert f"Worker {HOSTILE}/1 takes 3.0 times as long" in local("herd report kaldi").stdout
    assert "<td>Kaldi<td>3<td>90 s<td>400<td>-1.5<td>-1.5" in local.read("report.html")


def test_report_refuses_a_folder_without_a_run(local):
    assert "nothing/log" in local.fails("herd report nothing")
    assert "no logs of training" in local.fails("mkdir -p empty/log; herd report empty")
    assert not (local.files / "report.html").exists()


@pytest.mark.skipif(
    not shutil.which("chromium"), reason="`scripts/setup browser` installs Chromium"
)
def test_the_page_shows_in_a_browser_and_names_stay_text(local):
    write_kaldi_run(local)
    make_egs(local)
    local(train(more="--workers 1") + "; mv exp '<b>herd'; herd report kaldi '<b>herd'")
    local.write("measure.html", MEASURE)
    dump = local(
        "chromium --headless --no-sandbox --disable-gpu --disable-background-networking "
        "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser "
        "--allow-file-access-from-files --dump-dom file://$PWD/measure.html"
    ).stdout
    page = json.loads(html.unescape(re.search(r"<pre>(.*?)</pre>", dump, re.S)[1]))
    assert HOSTILE in page["text"] and "<b>herd" in page["text"]
    assert page["foreign"] == page["overflow"] == 0 and page["lanes"] == 3
    assert sum(points > 1 and width > 100 for points, width in page["curves"]) == 8
