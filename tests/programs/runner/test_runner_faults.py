"""Logins that are refused, and processes that die or freeze, with real sshds on loopback."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from lans import descendants_of, is_alive, name_of, send, until

# The first run stays until it is killed. A later one fails if the first is still alive.
ONCE = """if [ -e first ]; then ! grep -qs '(sleep) [^Z]' /proc/$(cat first)/stat && echo $XDG_PC
else sleep 99 & echo $! >first; wait; fi"""


def ancestor(pid, name):
    while name_of(pid) != name:
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[1])
    return pid


def start_first_run(runner, options=""):
    runner.write("once.sh", ONCE)
    call = runner.start(f"herd run {options} x.log bash once.sh")
    return call, int(until(lambda: runner.read("first")))


def broker_of(runner):
    runner("herd run --machines <(echo localhost) tree.log echo '$PPID' '$(ps' -o ppid= '$PPID)'")
    return ancestor(int(runner.output("tree.log")[0].split()[1]), "herd-broker")


def test_unknown_changed_and_revoked_host_keys_are_refused_with_the_remedy(loopback):
    revoked = "@revoked * " + loopback.read("pc3/host_key.pub")
    known = loopback.known_host("pc2", key_of="pc1") + loopback.known_host("pc3") + revoked
    loopback.write("home/.ssh/known_hosts", known)
    errors = loopback.fails("herd run x.log touch ran")
    assert "pc1 has an unknown host key; run `ssh pc1` once" in errors
    assert "pc2 has a host key that has changed" in errors
    assert f"`ssh-keygen -R '[127.0.0.1]:{loopback.ports['pc2']}'`" in errors
    assert f"pc3 has a host key that is revoked in {loopback.home}/.ssh/known_hosts" in errors
    assert loopback.read("home/.ssh/known_hosts") == known
    assert not any("Accepted" in loopback.read(f"{pc}/sshd.log") for pc in loopback.ports)
    loopback.write("home/.ssh/known_hosts", loopback.known_host("pc1"))
    loopback("ssh-keygen -q -H -f home/.ssh/known_hosts; herd run x.log touch ran")


def test_a_locked_key_is_never_asked_about_and_the_newest_agent_is_used(loopback):
    loopback.machines("pc1")
    loopback(
        "cp home/.ssh/id_ed25519 open_key; ssh-keygen -qp -a1 -N secret -f home/.ssh/id_ed25519"
    )
    errors = loopback.fails("herd run x.log true")
    assert "pc1 accepts none of your keys; run `ssh-copy-id pc1`, or `ssh-add`" in errors
    loopback("ssh-agent bash -c 'ssh-add -q open_key && herd run x.log true'")


def test_the_config_gives_keys_aliases_and_proxies(loopback):
    loopback("mv home/.ssh/id_ed25519 other_key")
    sshd = f"/usr/sbin/sshd -i -f {loopback.files}/pc2/sshd_config"
    config = f"Host far_pc\n HostName 127.0.0.1\n Port {loopback.ports['pc2']}\n"
    config += f" IdentityFile {loopback.files}/other_key\n ProxyCommand {sshd}\n"
    config += f" UserKnownHostsFile {loopback.home}/.ssh/known_hosts\n"
    loopback.stop_sshd("pc2")
    loopback.write("home/.ssh/config", config)
    loopback.machines("far_pc")
    loopback("herd run x.log echo '$XDG_PC'")
    assert loopback.output("x.log") == ["pc2"]


def test_a_pc_with_another_herd_or_none_is_named_and_login_chatter_is_harmless(loopback):
    loopback.write("old", "#!/bin/sh\necho; echo herd-agent-version 0.0.9-1; cat").chmod(0o755)
    loopback.write("pc3/.bashrc", "printf 'Welcome\\0 to pc3'; echo Maintenance on Friday >&2")
    loopback.machines(f"pc1 herd={loopback.files}/old", f"pc2 herd={loopback.files}/none", "pc3")
    problems = [pc["problem"] for pc in loopback.status()["pcs"]]
    assert problems[0].startswith("has another version of Herd, 0.0.9-1, than this PC's")
    assert problems[1].startswith(f"cannot run {loopback.files}/none (")
    assert "herd: not found" in problems[1]
    assert problems[2] is None


def test_the_broker_is_private_opens_no_port_frees_pipes_and_leaves_when_idle(local):
    local("HERD_IDLE_SECONDS=2 herd run x.log true 2>&1 3>&1 | cat")
    broker = broker_of(local)
    links = [os.readlink(fd) for fd in Path(f"/proc/{broker}/fd").iterdir()]
    sockets = {link[8:-1] for link in links if link.startswith("socket:")}
    assert sockets and sockets <= set(Path("/proc/net/unix").read_text().split())
    assert (local.files / ".broker").stat().st_mode & 0o777 == 0o700
    assert os.getsid(broker) != os.getsid(0)
    until(lambda: not is_alive(broker))
    local("herd run x.log true")
    errors = local.fails("mkdir -m 755 open; HERD_RUN_DIR=open herd run x.log true")
    assert "open must be yours and closed to others" in errors


def test_killing_the_broker_ends_its_jobs_and_the_next_call_recovers(loopback):
    call, job = start_first_run(loopback, "--gpu 2")
    broker = broker_of(loopback)
    family = descendants_of(broker)
    send(broker, signal.SIGKILL)
    assert "the broker has died" in loopback.finish(call, 1)
    until(lambda: not any(map(is_alive, [job, *family])))
    loopback("herd run --gpu 2 JOB=1:3 x.JOB.log true")


def test_killing_a_keeper_fails_its_job_and_leaves_nothing(local):
    call, job = start_first_run(local)
    send(ancestor(job, "job-keeper"), signal.SIGKILL)
    assert "keeper process was killed" in local.finish(call, 1)
    assert not is_alive(job)


@pytest.mark.parametrize("fault", ["agent killed", "agent frozen", "connection frozen"])
def test_a_lost_job_is_rerun_only_once_it_is_dead(loopback, fault):
    loopback.machines("pc1 silence=2", "pc2")
    call, job = start_first_run(loopback)
    agent = ancestor(job, "herd-agent")
    victims = loopback.logins("pc1") if fault == "connection frozen" else [agent]
    loopback.daemons["pc1"].send_signal(signal.SIGSTOP)
    for pid in victims:
        send(pid, signal.SIGKILL if fault == "agent killed" else signal.SIGSTOP)
    try:
        assert "pc1 was lost; running x.log again" in loopback.finish(call)
    finally:
        for pid in victims:
            send(pid, signal.SIGCONT)
    until(lambda: not is_alive(agent))
    assert loopback.output("x.log") == ["pc2"]
    assert loopback.read("x.log").count("# Finished at") == 1


def test_rerun_false_fails_a_lost_job(loopback):
    loopback.machines("pc1 silence=2", "pc2")
    call, job = start_first_run(loopback, "--rerun false")
    loopback.stop_sshd("pc1")
    assert "x.log on pc1: the PC was lost" in loopback.finish(call, 1)
    assert not is_alive(job)


def test_an_sshd_restart_on_the_only_pc_is_survived(loopback):
    loopback.machines("pc1 silence=2")
    call, job = start_first_run(loopback)
    loopback.stop_sshd("pc1")
    until(lambda: not is_alive(job))
    loopback.start_sshd("pc1")
    loopback.finish(call)
    assert loopback.output("x.log") == ["pc1"]


def test_a_call_waits_for_what_its_job_still_writes_in_the_background(local):
    local("herd run x.log echo late '>' '>(sleep' 0.2 ';' cat '>out)'")
    assert local.read("out") == "late\n"


def test_other_programs_do_not_load_libssh(herd):
    program = herd("command -v herd").stdout.strip()
    assert b"libssh" not in subprocess.run(["ldd", program], capture_output=True, check=True).stdout
