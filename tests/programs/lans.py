"""Three PCs for the runner to use: sshds on loopback, or the namespaces of scripts/test-lan."""

import json
import os
import shlex
import signal
import socket
import subprocess
import time
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
PCS = ("pc1", "pc2", "pc3")


def until(condition, seconds=30):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children_of(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return [int(word) for word in found.stdout.split()]


def descendants_of(pid):
    return [p for child in children_of(pid) for p in (child, *descendants_of(child))]


class Runner:
    """Calls of `herd run` from one shell, in the background or not. `files` is their folder."""

    def __init__(self, shell, files):
        self.shell = shell
        self.files = files
        self.calls = []

    def wrap(self, command):
        return command

    def __call__(self, command):
        return self.shell(self.wrap(command))

    def fails(self, command):
        return self.shell.fails(self.wrap(command))

    def start(self, command):
        """In a process group of its own, as from a terminal."""
        call = subprocess.Popen(
            ["bash", "-c", "exec " + self.wrap("exec " + command).removeprefix("exec ")],
            cwd=self.shell.cwd,
            env=self.shell.env,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.calls.append(call)
        return call

    def finish(self, call, status=0):
        """Returns the call's standard error."""
        errors = call.communicate(timeout=90)[1]
        assert call.returncode == status, errors
        return errors

    def write(self, name, text):
        path = self.files / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    def read(self, name):
        path = self.files / name
        return path.read_text() if path.exists() else ""

    def machines(self, *lines):
        self.write(".queue/machines", "".join(line + "\n" for line in lines))

    def output(self, log):
        """What the job printed."""
        return [line for line in self.read(log).splitlines() if not line.startswith("# ")]

    def status(self):
        return json.loads(self("herd status --json").stdout)

    def close(self):
        for call in self.calls:
            call.kill()
            call.wait()
            call.stderr.close()


class Loopback(Runner):
    """The aliases pc1, pc2 and pc3 in a ~/.ssh/config lead to an sshd each. A job finds the name of
    its PC in $XDG_PC, since variables of that family stay with their PC."""

    def __init__(self, shell):
        super().__init__(shell, shell.cwd)
        self.home = shell.cwd / "home"
        self.ports, self.daemons = {}, {}
        (self.home / ".ssh").mkdir(parents=True)
        self.make_key(self.home / ".ssh/id_ed25519")
        shell.env["HOME"] = str(self.home)
        shell.env.pop("SSH_AUTH_SOCK", None)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        for pc in PCS:
            self.boot(pc)
        config = [f"Host {pc}\n HostName 127.0.0.1\n Port {self.ports[pc]}\n" for pc in PCS]
        self.write("home/.ssh/config", "".join(config))
        self.write("home/.ssh/known_hosts", "".join(self.known_host(pc) for pc in PCS))
        self.machines(*PCS)

    def make_key(self, path, passphrase=""):
        subprocess.run(["ssh-keygen", "-qted25519", "-N", passphrase, "-f", path], check=True)

    def known_host(self, pc, key_of=None):
        return f"[127.0.0.1]:{self.ports[pc]} " + self.read(f"{key_of or pc}/host_key.pub")

    def boot(self, pc):
        own = self.files / pc
        self.write(f"{pc}/count", "2\n")
        self.write(f"{pc}/name", pc + "\n")
        self.write(f"{pc}/authorized_keys", self.read("home/.ssh/id_ed25519.pub"))
        (own / "nvidia-smi").symlink_to(SCRIPTS / "pretend-nvidia-smi")
        self.make_key(own / "host_key")
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.ports[pc] = probe.getsockname()[1]
        settings = [
            f"ListenAddress 127.0.0.1:{self.ports[pc]}",
            f"HostKey {own}/host_key",
            f"AuthorizedKeysFile {own}/authorized_keys",
            f"UsePAM {'yes' if os.geteuid() == 0 else 'no'}",  # Root's password may be locked.
            "PasswordAuthentication no\nKbdInteractiveAuthentication no",
            "StrictModes no\nPidFile none",
            f"SetEnv HOME={own} PATH={own}:/usr/bin:/bin PRETEND_GPUS={own} "
            f"HERD_LOCK_DIR={own} XDG_PC={pc}",
        ]
        self.write(f"{pc}/sshd_config", "\n".join(settings) + "\n")
        self.start_sshd(pc)

    def start_sshd(self, pc):
        log = self.write(f"{pc}/sshd.log", "")
        command = ["/usr/sbin/sshd", "-D", "-f", self.files / pc / "sshd_config", "-E", log]
        self.daemons[pc] = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        until(lambda: "listening" in log.read_text() or self.daemons[pc].poll() is not None)
        assert self.daemons[pc].poll() is None, log.read_text()

    def logins(self, pc):
        """The sshd processes that serve connections."""
        below = descendants_of(self.daemons[pc].pid)
        return [pid for pid in below if name_of(pid).startswith("sshd")]

    def stop_sshd(self, pc):
        for pid in self.logins(pc):
            send(pid, signal.SIGKILL)
        self.daemons[pc].kill()
        self.daemons[pc].wait()

    def close(self):
        super().close()
        self.shell.run("herd stop")
        for pc, daemon in self.daemons.items():
            if daemon.poll() is None:
                self.stop_sshd(pc)


def name_of(pid):
    try:
        return Path(f"/proc/{pid}/comm").read_text().strip()
    except OSError:
        return ""


def send(pid, number):
    try:
        os.kill(int(pid), number)
    except ProcessLookupError:
        pass


class Lan(Runner):
    """Commands run on `caller`, in the shared folder. `control` takes the verbs of test-lan."""

    count = 0
    caller = "pc1"

    def __init__(self, shell):
        Lan.count += 1
        self.name = f"test-{os.getpid()}-{Lan.count}"
        self.script = f"{shlex.quote(str(SCRIPTS))}/test-lan --name {self.name}"
        self.shell = shell
        super().__init__(shell, Path(self.control("path store")))

    def control(self, words):
        return self.shell(f"{self.script} {words}").stdout.strip()

    def wrap(self, command):
        return f"{self.script} on {self.caller} bash -eo pipefail -c {shlex.quote(command)}"

    def close(self):
        super().close()
        self.control("down")


def why_no_lan():
    """What keeps this machine from making a test LAN, or None."""
    probe = "ip netns add $0 && ip netns delete $0 && unshare -mu true && : <>/dev/fuse"
    probe += " && command -v bindfs && command -v sshfs"
    command = ["sh", "-c", probe, f"herd-probe-{os.getpid()}"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return None
    return (
        f"a test LAN needs root, namespaces, FUSE and `scripts/setup lan` {result.stderr.strip()}"
    )
