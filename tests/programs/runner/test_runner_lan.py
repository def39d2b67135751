"""Pulled cables and stale caches, on the namespaces of scripts/test-lan."""

import pytest
from lans import PCS, is_alive, until

BOTH_SHARES = pytest.mark.parametrize("lan", ["--share bindfs", "--share sshfs"], indirect=True)


def pcs_used(lan, count):
    return {lan.output(f"x.{job}.log")[0] for job in range(1, count + 1)}


def test_the_mount_is_stale_without_the_runner(lan):
    lan("[ ! -e out ]; ssh pc2 touch $PWD/out; [ ! -e out ]")


@BOTH_SHARES
def test_defect_11_what_a_job_wrote_is_seen_by_the_caller_and_the_next_job(lan):
    files = "exp/new/1.raw exp/grown exp/unnamed results/deep/found top"
    lan.write("exp/grown", "old\n")
    lan.write("exp/gone", "old\n")
    lan.write("results/deep/other", "")
    lan.write("look.sh", f"cat {files} exp/gone exp/log/w.1.log; true")
    lan.write("write.sh", f"mkdir exp/new; rm $1; for f in {files}; do echo new text >>$f; done")
    lan.write("read.sh", f"for f in {files}; do tail -n 1 $f; stat -c %s $f; done")
    look = "herd run --pc pc3 exp/log/l.log bash look.sh"
    write = "herd run --pc pc1 JOB=1 exp/log/w.JOB.log bash write.sh exp/gone exp/new/JOB.raw"
    read = "herd run --pc pc3 r.log bash read.sh"
    own = "[ ! -e exp/gone ]; grep -q Finished exp/log/w.1.log; bash read.sh"
    script = f"{look}; bash look.sh >/dev/null 2>&1; {write}; {own}; {read}"
    lan.caller = "pc2"
    seen = lan(script).stdout.splitlines()
    assert seen == lan.output("r.log")
    assert seen == [line for size in (9, 13, 9, 9, 9) for line in ("new text", str(size))]


def test_a_job_sees_what_the_caller_has_just_written(lan):
    job = "herd run --pc pc2 x.log cat 'my dir/0.mdl'"
    lan(f"! {job}; mkdir 'my dir'; echo model >'my dir/0.mdl'; {job}")
    assert lan.output("x.log") == ["model"]


def test_a_pc_without_the_folder_or_with_its_own_is_named(lan):
    call = "herd run --machines $OLDPWD/.queue/machines"
    errors = lan(f"mkdir /var/tmp/a; cd /var/tmp/a; {call} JOB=1:6 x.JOB.log true").stderr
    assert "going on without pc2, which lacks the working directory /var/tmp/a" in errors
    errors = lan.fails(f"cd /var/tmp; {call} --pc pc3 x.log true")
    assert "x.log on pc3: the log does not show here, so that PC does not share" in errors


@pytest.mark.parametrize("connected", [False, True])
def test_a_pc_unplugged_before_a_step_is_skipped_and_taken_back(lan, connected):
    if connected:
        lan.status()
    lan.control("unplug pc3")
    step = "herd run --gpu 1 JOB=1:6 x.JOB.log hostname"
    assert lan(step).stderr.count("going on without pc3") == 1
    assert pcs_used(lan, 6) == {"pc1", "pc2"}
    lan.control("plug pc3")
    until(lambda: lan.status()["pcs"][2]["up"])
    lan(step)
    assert pcs_used(lan, 6) == set(PCS)


@BOTH_SHARES
def test_a_step_completes_when_a_pc_is_unplugged_during_it(lan):
    lan.machines("pc1", "pc2", "pc3 silence=3")
    job = "hostname; if [ $HOSTNAME = pc3 ]; then echo $$ >pid.$1; exec sleep 99; fi\n"
    lan.write("job.sh", job + "! [ -e pid.$1 ] || ! grep -qs '(sleep) [^Z]' /proc/$(<pid.$1)/stat")
    call = lan.start("herd run --gpu 1 JOB=1:6 x.JOB.log bash job.sh JOB")
    until(lambda: sum(bool(path.read_text()) for path in lan.files.glob("pid.*")) == 2)
    lan.control("unplug pc3")
    assert lan.finish(call).count("pc3 was lost") == 2
    assert pcs_used(lan, 6) <= {"pc1", "pc2"}


def test_a_pc_that_returns_during_a_call_gets_jobs_again(lan):
    lan.machines("pc1 cores=1", "pc2 cores=1")
    lan.control("unplug pc2")
    lan.write("job.sh", "hostname; touch $HOSTNAME; until ls | grep -q pc2; do sleep 0.1; done")
    call = lan.start("herd run JOB=1:2 x.JOB.log bash job.sh")
    until(lambda: (lan.files / "pc1").exists())
    lan.control("plug pc2")
    lan.finish(call)
    assert pcs_used(lan, 2) == {"pc1", "pc2"}


@pytest.mark.parametrize("lan", ["--share sshfs"], indirect=True)
def test_a_hung_file_server_loses_no_pc(lan):
    """pc2 calls and pc3 runs the job, while the server's cable is out for longer than `silence`."""
    lan.machines("pc3 silence=2")
    lan.write("job.sh", "echo $$ >pid; for i in $(seq 40); do echo $i >>out; sleep 0.02; done")
    lan.caller = "pc2"
    call = lan.start("herd run x.log bash job.sh")
    until(lambda: lan.read("out"))
    lan.control("unplug pc1")
    lan.shell("sleep 4")
    assert is_alive(lan.read("pid"))
    lan.control("plug pc1")
    assert lan.finish(call) == ""
    assert lan.read("out").split() == [str(i) for i in range(1, 41)]


def test_a_jump_host_an_ipv6_address_and_a_pcs_own_names(lan):
    lan(
        "ssh pc3 ip address add fd77::3/64 dev eth0 nodad; ip address add fd77::1/64 dev eth0 nodad"
    )
    lan("sed -i 's/^pc3/pc3,fd77::3/' ~/.ssh/known_hosts")
    lan("printf 'Host far\\n HostName pc3\\n ProxyJump pc2\\n' >~/.ssh/config")
    lan.machines("far", "[fd77::3]:22", "PC1.example", "root@10.77.0.1")
    pcs = [(pc["name"], pc["local"], pc["problem"]) for pc in lan.status()["pcs"]]
    assert pcs == [("far", False, None), ("[fd77::3]:22", False, None), ("pc1", True, None)]
    assert "from 10.77.0.2" in lan.read(lan.control("path pc3") + "/sshd.log")


def test_an_sshd_restart_is_survived(lan):
    lan.machines("pc2 silence=2")
    call = lan.start("herd run x.log [ -e ran ] '||' '{' touch ran ';' sleep 99 ';' '}'")
    until(lambda: (lan.files / "ran").exists())
    lan.control("restart-sshd pc2")
    lan.finish(call)
    assert "# Run again because pc2 was lost" in lan.read("x.log")
