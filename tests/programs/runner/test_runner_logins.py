"""Herd logs in wherever `ssh PC` does, and still refuses keys that have changed or are revoked."""

import pytest


def configure(lan, settings, known, others=""):
    """`others` goes into a second file of known hosts, which only the settings can name."""
    lan.machines("pc1")
    home = {"ssh": lan.home / ".ssh"}
    lan.write("home/.ssh/config", settings.format(**home) + "\n" + lan.read("home/.ssh/config"))
    lan.write("home/.ssh/known_hosts", known)
    lan.write("home/.ssh/others", others)


def key(lan, pc="pc1"):
    return lan.read(f"{pc}/host_key.pub")


def runs_on_pc1(lan):
    lan("herd run JOB=1:2 x.JOB.log echo '$XDG_PC'; herd stop")
    return lan.output("x.2.log") == ["pc1"]


def refusal(lan):
    errors = lan.fails("herd run x.log touch ran")
    assert "Accepted" not in lan.read("pc1/sshd.log")
    return errors


TWO_FILES = "UserKnownHostsFile {ssh}/known_hosts {ssh}/others"


def test_a_host_key_alias_is_what_is_looked_up(loopback):
    stale = loopback.known_host("pc1", key_of="pc2")
    configure(loopback, "HostKeyAlias gpu1", stale + "gpu1 " + key(loopback))
    assert runs_on_pc1(loopback)


def test_a_second_file_of_known_hosts_is_read(loopback):
    configure(loopback, TWO_FILES, "", loopback.known_host("pc1"))
    assert runs_on_pc1(loopback)


def test_a_certificate_authority_vouches_for_a_pc(loopback):
    loopback.make_key(loopback.files / "authority")
    configure(loopback, "", "@cert-authority * " + loopback.read("authority.pub"))
    assert "pc1 has an unknown host key; run `ssh pc1` once" in refusal(loopback)
    loopback("herd stop; ssh-keygen -q -s authority -I pc1 -h -n 127.0.0.1 pc1/host_key.pub")
    certificate = f"HostCertificate {loopback.files}/pc1/host_key-cert.pub\n"
    loopback.write("pc1/sshd_config", loopback.read("pc1/sshd_config") + certificate)
    loopback.stop_sshd("pc1")
    loopback.start_sshd("pc1")
    assert runs_on_pc1(loopback)


@pytest.mark.parametrize("file", ["{ssh}/known_hosts", "/dev/null"])
def test_with_checking_off_a_new_key_is_taken_and_remembered(loopback, file):
    configure(loopback, f"StrictHostKeyChecking no\nUserKnownHostsFile {file}", "")
    assert runs_on_pc1(loopback)
    remembered = key(loopback).split()[1] in loopback.read("home/.ssh/known_hosts")
    assert remembered == (file != "/dev/null")


@pytest.mark.parametrize("alias", ["", "HostKeyAlias gpu1"])
def test_with_checking_off_a_changed_key_is_refused_and_the_remedy_works(loopback, alias):
    known = loopback.known_host("pc1", key_of="pc2") + "gpu1 " + key(loopback, "pc2")
    configure(loopback, f"StrictHostKeyChecking no\n{alias}", known)
    errors = refusal(loopback)
    assert "pc1 has a host key that has changed" in errors
    # ssh-keygen does not look in $HOME by itself.
    remedy = errors.split("`")[1].replace("keygen -R", "keygen -f home/.ssh/known_hosts -R")
    loopback(remedy + "; herd stop")
    assert runs_on_pc1(loopback)


def test_a_key_that_the_second_file_revokes_is_refused(loopback):
    settings = "StrictHostKeyChecking no\n" + TWO_FILES
    configure(loopback, settings, loopback.known_host("pc1"), "@revoked * " + key(loopback))
    assert "pc1 has a host key that is revoked" in refusal(loopback)


def test_through_openssh_a_pc_that_is_down_or_lacks_herd_is_named(loopback):
    configure(loopback, "HostKeyAlias gpu", "gpu " + key(loopback))
    loopback.machines(f"pc1 herd={loopback.files}/none", "pc2")
    loopback.stop_sshd("pc2")
    problems = [pc["problem"] for pc in loopback.status()["pcs"]]
    assert problems[0].startswith(f"cannot run {loopback.files}/none (")
    assert problems[1].startswith("cannot be reached") and "refused" in problems[1]


def test_a_pc_whose_system_is_older_than_the_build_is_told_so(loopback):
    loader = "herd: /lib/libc.so.6: version GLIBC_2.99 not found (required by herd)"
    loopback.write("new", f"#!/bin/sh\necho '{loader}' >&2; exit 1").chmod(0o755)
    loopback.machines(f"pc1 herd={loopback.files}/new")
    assert "build Herd on the PC with the oldest system" in loopback.status()["pcs"][0]["problem"]
