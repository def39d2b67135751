"""The interface of Kaldi's $cmd. A test named defect_N mends a fault of Kaldi's ssh.pl."""

import json
import re
import signal
import socket
import subprocess

import pytest
from lans import PCS, is_alive, until

DATE = r"\w{3} \w{3} [ \d]\d \d\d:\d\d:\d\d \S+ \d{4}"


def test_log_has_the_header_and_footer_of_queue_pl(local):
    local.write("a/b/x.log", "older and longer\n" * 100)
    local("herd run a/b/x.log echo out '&&' echo 'to stderr' '>&2'")
    assert re.fullmatch(
        f"# Running on {socket.gethostname()}\n# Started at {DATE}\n"
        '# echo out && echo "to stderr" >&2 \nout\nto stderr\n'
        rf"# Accounting: time=\d+ threads=1\n# Finished at {DATE} with status 0\n",
        local.read("a/b/x.log"),
    )


def test_failures_give_status_1_and_neither_stop_others_nor_rerun(local):
    errors = local.fails("herd run N=2:5 log/x.N.log echo N '>>ran;' exit '$[N%2*7]'")
    assert errors.endswith("herd run: 2 / 4 failed, log is in log/x.*.log\n")
    assert sorted(local.read("ran").split()) == ["2", "3", "4", "5"]
    assert local.read("log/x.3.log").endswith(" with status 7\n")
    errors = local.fails("ssh.pl JOB=3 y.JOB.log bash -c 'kill -9 \\$\\$'")
    assert errors.endswith("ssh.pl: job failed, log is in y.3.log\n")
    assert local.read("y.3.log").endswith(" with status 137\n")
    local("herd run z.log false '|' true")


def test_random_command_lines_arrive_as_through_run_pl(loopback, data):
    env = {**loopback.shell.env, "V": "x  y", "LC_ALL": "C"}
    env["HERD_MACHINES"] = str(loopback.files / ".queue/machines")
    for number, case in enumerate(json.loads((data / "runner/words.json").read_text())):
        script = "for word; do printf '%s\\0' \"$word\"; done >.words\n"
        folder = loopback.write(f"{number}/w.sh", script).parent
        call = ["herd", "run", "JOB=7", ".log", "bash", "w.sh", *case["typed"]]
        done = subprocess.run(call, cwd=folder, env=env, capture_output=True, check=False)
        made = folder / ".words"
        arrived = made.read_bytes().decode().split("\0")[:-1] if made.exists() else None
        assert {**case, "arrived": arrived, "status": done.returncode} == case


def test_a_command_may_be_longer_than_one_argument(loopback):
    loopback("herd run x.log echo $(seq 100000 130000) '|' wc -w")
    assert loopback.output("x.log") == ["30001"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("x.log", "expected a log file and a command"),
        ("--gpu", "--gpu lacks its value"),
        ("--gpu one x.log true", "--gpu takes a whole number from 0 up, not 'one'"),
        ("--mem lots x.log true", "--mem takes a size"),
        ("--max-jobs-run 0 x.log true", "--max-jobs-run takes a whole number from 1 up"),
        ("--pick some x.log true", "--pick takes all, failed or incomplete"),
        ("JOB=0:3 x.JOB.log true", "invalid job range JOB=0:3"),
        ("JOB=1: x.JOB.log true", "invalid job range JOB=1:"),
        ("JOB=1:99999999999 x.JOB.log true", "invalid job range"),
        ("JOB=1:100001 x.JOB.log true", "at most 100000 jobs"),
        ("JOB=1:2 x.log true", "all write to one log, x.log"),
        ("--config none.conf x.log true", "none.conf: No such file"),
        ("--machines none x.log true", "none: No such file"),
        ("--pc pc9 x.log true", "the PC pc9 is not in the machines file"),
        ("/dev/null/x.log true", "cannot create /dev/null/x.log: Not a directory"),
        ("/dev/full true", "cannot write /dev/full: No space left on device"),
    ],
)
def test_bad_calls_are_refused_with_the_cause(local, arguments, message):
    assert message in local.fails("herd run " + arguments)
    assert not list(local.files.glob("*.log"))


def test_defect_1_jobs_without_a_range_spread_over_pcs_and_cards(loopback):
    call = "herd run --gpu 1 train.$j.log echo '$XDG_PC:$CUDA_VISIBLE_DEVICES'"
    for _ in range(3):
        loopback(f"for j in 1 2 3 4 5 6; do {call} & done; wait")
        places = sorted(loopback.output(f"train.{j}.log")[0] for j in range(1, 7))
        assert places == [f"{pc}:{card}" for pc in PCS for card in (0, 1)]


def test_defect_2_options_may_follow_the_range(loopback):
    job = "x.JOB.log echo '$HERD_GRANTED_GPUS'"
    loopback(f"herd run -V -q all.q JOB=1:2 --gpu 1 -pe smp 2 --time 0:30 {job}")
    assert loopback.output("x.2.log") == ["1"]
    assert "threads=2" in loopback.read("x.2.log")


def test_defect_3_options_count_and_each_pc_has_one_login(loopback):
    loopback.write("queue.conf", "command qsub\ndefault gpu=2 # wide\r\noption gpu=* -l gpu=$0")
    call = "herd run --config queue.conf JOB=1:30 x.JOB.log echo '$CUDA_VISIBLE_DEVICES'"
    assert loopback(call).stderr == ""
    assert {loopback.output(f"x.{job}.log")[0] for job in range(1, 31)} == {"0,1"}
    assert [loopback.read(f"{pc}/sshd.log").count("Accepted") for pc in PCS] == [1, 1, 1]


def test_defect_4_a_job_may_read_its_input(loopback):
    loopback.fails("echo typed | herd run x.log cat ';' exit 3")
    assert loopback.output("x.log") == []
    assert loopback.read("x.log").endswith(" with status 3\n")


def test_defect_5_substitutions_run_once(loopback):
    loopback("herd run x.log : '$(echo' a '>>ran)' '`echo' b '>>ran`'")
    assert loopback.read("ran") == "a\nb\n"


def test_defect_6_paths_are_data(loopback):
    odd = "it's $(touch hit) ;\"*"
    loopback.shell.env.update(ODD=odd, HERD_MACHINES=str(loopback.files / ".queue/machines"))
    loopback('mkdir "$ODD"; cp "$(command -v herd)" "$ODD"; cd "$ODD"; ./herd run "$ODD/x" pwd')
    assert loopback.output(f"{odd}/{odd}/x") == [str(loopback.files / odd)]
    assert not list(loopback.files.rglob("hit"))


def test_defect_7_the_machines_file_is_read_as_people_write_it(loopback):
    user = loopback("id -un").stdout.strip()
    direct = f"{user}@127.0.0.1:{loopback.ports['pc3']}"
    config = loopback.read("home/.ssh/config")
    loopback.write("home/.ssh/config", config.replace("Host pc2", "Host big-pc"))
    text = f"\ufeff# Ours\r\npc1\tcores=3  # old \r\n\r\nBig-PC\r\npc1\r\n{direct} gpus=1 mem=2G"
    loopback.write(".queue/machines", text)
    pcs = loopback.status()["pcs"]
    assert [(pc["name"], pc["up"]) for pc in pcs] == [(n, True) for n in ("pc1", "Big-PC", direct)]
    assert (pcs[0]["cores"], pcs[2]["memory"]) == (3, 2 << 30)
    assert [card["uuid"] for card in pcs[2]["gpus"]] == ["GPU-pc3-1"]
    loopback.machines("pc1", "pc2;true")
    errors = loopback.fails("herd run x.log true")
    assert ".queue/machines: line 2: 'pc2;true' is not a host name" in errors


def test_defect_8_a_dead_pc_is_named_once_and_skipped(loopback):
    loopback.stop_sshd("pc2")
    errors = loopback("for i in 1 2 3; do herd run JOB=1:6 x.JOB.log true; done").stderr
    assert re.fullmatch("herd run: warning: going on without pc2, which cannot be .*\n", errors)
    assert "pc2 cannot be reached" in loopback.fails("herd run --pc pc2 x.log true")


def test_defect_8_path_sh_may_fail_and_what_it_says_is_logged(loopback):
    loopback.write("path.sh", "false\nexport A=set CUDA_VISIBLE_DEVICES=7\n[ -f none ] && . none")
    loopback("herd run --gpu 1 x.log echo '$A' '$CUDA_VISIBLE_DEVICES'")
    assert loopback.output("x.log") == ["set 0"]
    loopback.write("path.sh", "echo no Kaldi here; exit 1")
    assert "x.log on pc3: status 1" in loopback.fails("herd run --pc pc3 x.log true")
    assert loopback.output("x.log") == ["no Kaldi here"]


def test_defect_9_a_hung_pc_blocks_nothing(loopback):
    config = loopback.read("home/.ssh/config")
    loopback.write("home/.ssh/config", "Host 127.0.0.1\n ConnectTimeout 1\n" + config)
    with socket.create_server(("127.0.0.1", 0)) as mute:
        hung = f"127.0.0.1:{mute.getsockname()[1]}"
        loopback.machines(hung, "pc1")
        assert f"going on without {hung}" in loopback("herd run x.log true").stderr
        assert "Timeout" in loopback.fails(f"herd run --pc {hung} x.log true")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_defect_10_a_signal_ends_the_jobs(loopback, number):
    stubborn = "setsid sleep 99 & echo $! >>pids; trap '' TERM; sleep 99 & echo $! $$ >>pids; wait"
    loopback.write("job.sh", stubborn)
    call = loopback.start("herd run --gpu 2 JOB=1:4 x.JOB.log bash job.sh")
    until(lambda: len(loopback.read("pids").split()) == 9)
    call.send_signal(number)
    loopback.finish(call, -number if number == signal.SIGKILL else 2)
    until(lambda: not any(map(is_alive, loopback.read("pids").split())))
    until(lambda: loopback.read("x.1.log").endswith(" with status 143\n"))
    assert not (loopback.files / "x.4.log").exists()


def test_defect_12_the_callers_environment_travels_but_not_its_login(loopback):
    loopback.write("tools/mine", 'echo "$LINES2" $HOME $(umask) $(nice)').chmod(0o755)
    nice = min(int(loopback("herd status >/dev/null; nice").stdout) + 1, 19)
    loopback(
        "umask 027; PATH=$PWD/tools:$PATH LINES2=$'a\\nb' nice -1 herd run --pc pc2 x.log mine"
    )
    assert loopback.output("x.log") == ["a", f"b {loopback.files}/pc2 0027 {nice}"]


def test_defect_13_threads_pick_and_messages(local):
    assert "ssh.pl: invalid job range JOB=5:4" in local.fails("ssh.pl JOB=5:4 x.JOB.log true")
    footers = ["# Ended (code 0) at Friday", "# Ended (code 0; signal 9) at Friday", "cut"]
    footers += ["# Finished at Friday with status 0", "# Finished at Friday with status 2"]
    for job, footer in enumerate(footers, 1):
        local.write(f"x.{job}.log", f"text\n{footer}\n")
    call = "--num-threads 3 JOB=1:6 x.JOB.log echo JOB '>>ran'"
    assert "2 / 6 failed" in local.fails(f"ssh.pl --pick incomplete {call}")
    assert sorted(local.read("ran").split()) == ["3", "6"]
    local(f"rm ran; ssh.pl --pick failed {call}; ssh.pl --pick failed {call}")
    assert sorted(local.read("ran").split()) == ["2", "5"]
    assert "threads=3\n" in local.read("x.5.log")
