"""What jobs leave behind: background processes, and the files of an attempt whose PC was lost."""

import os

from lans import is_alive, until


def test_background_writers_finish_or_fail_their_job(local):
    """The grace is 5 s, so the cases run side by side."""
    local.machines("localhost cores=8")
    scripts = {
        "fed": "echo data > >(sleep 6; cat >fed.out)",
        "later": "(sleep 99; echo data >later.out) &",
        "open": "sleep 99 >open.out &",
        "idle": "sleep 99 & echo $! >idle.pid",
        "daemon": "setsid sleep 99 >daemon.out &",
    }
    calls = {}
    for name, script in scripts.items():
        local.write(name, script)
        calls[name] = local.start(f"herd run {name}.log bash {name}")
    assert local.finish(calls["fed"]) == "" and local.read("fed.out") == "data\n"
    for name, program in [("later", "bash"), ("open", "sleep")]:
        errors = local.finish(calls[name], 1)
        assert f"left {program} in the background, which was killed before it had" in errors
        assert local.read(f"{name}.log").endswith(" with status 1\n")
    assert "warning: idle.log: killed sleep" in local.finish(calls["idle"])
    assert not is_alive(local.read("idle.pid"))
    assert local.finish(calls["daemon"]) == ""


def test_jobs_queue_when_descriptors_are_short(local):
    local.machines("localhost cores=64")
    local("ulimit -n 24; herd run JOB=1:40 x.JOB.log sleep 0.2 ';' echo JOB")
    assert [local.output(f"x.{job}.log") for job in (1, 40)] == [["1"], ["40"]]
    local(
        "ulimit -n 24; for i in {1..30}; do herd run y.$i.log sleep 0.1 & p[i]=$!; done; "
        "for i in ${p[*]}; do wait $i; done"
    )


def test_pipes_work_when_descriptors_are_short(herd):
    herd('ulimit -n 24; nnet3-copy-egs "ark:cat $DATA/egs/frame.egs|" "ark:|cat >copy"')
    herd("cmp copy $DATA/egs/frame.egs")


def test_a_reruns_outputs_get_new_inodes_and_links_and_shared_files_are_left_alone(loopback):
    """tests/nfs has the real late writes. Here the test holds the lost attempt's file open."""
    loopback.machines("pc1 silence=2 cores=1", "pc2 cores=1")
    loopback.write("input", "")
    loopback.write(
        "job.sh",
        """echo $XDG_PC >$1; echo >>$3
        [ $XDG_PC = pc2 ] || { echo $1 >started; sleep 99; }
        echo $XDG_PC >$2; echo >unnamed""",
    )
    call = loopback.start("herd run JOB=1:2 JOB.log bash job.sh early.JOB late.JOB shared input")
    early = loopback.files / until(lambda: loopback.read("started")).strip()
    late = early.with_stem("late")
    with open(early, "a") as lost:
        loopback.stop_sshd("pc1")
        warning = loopback.finish(call).splitlines()[-1]
        lost.write("late bytes")
    assert early.read_text() == late.read_text() == "pc2\n"
    links = {path.name for path in loopback.files.iterdir() if path.is_symlink()}
    assert links == {early.name, late.name}
    assert os.readlink(late).startswith(f".{late.name}.rerun-")
    protected, at_risk = warning.split("AT RISK")
    assert f"Protected: {early.name}, {late.name}," in protected
    assert "/shared," in at_risk and "/unnamed," in at_risk and "input" not in at_risk
