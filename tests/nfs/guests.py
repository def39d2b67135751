"""The guests of scripts/nfs-lan: the server nas, and the PCs pc1 and pc2."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PATIENCE = 900  # Seconds. A guest starts processes 20 times more slowly than its host.


def until(condition, seconds=PATIENCE):
    """Waits for a true value, and returns it."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.25)
    return value


class Command:
    """A command that runs in the background. Its output and errors go to one file of the host."""

    def __init__(self, words):
        self.file = tempfile.TemporaryFile()
        self.process = subprocess.Popen(
            words, stdin=subprocess.DEVNULL, stdout=self.file, stderr=self.file
        )

    @property
    def output(self):
        return os.pread(self.file.fileno(), 1 << 24, 0).decode(errors="replace")

    def reach(self, pattern):
        """Waits until it has printed something that matches."""
        until(lambda: self.process.poll() is not None or re.search(pattern, self.output))
        assert re.search(pattern, self.output), self.output

    def finish(self, status=0):
        assert self.process.wait(PATIENCE) == status, self.output
        return self.output


class Guests:
    """Commands run as the user ann, in the folder `here` of the share."""

    def __init__(self, name):
        self.script = [ROOT / "scripts/nfs-lan", "--name", name]
        self.here = "."
        self.commands = []
        self.unplugged, self.crashed = set(), set()

    def control(self, *words, input=b""):
        result = subprocess.run(
            [*self.script, *words], input=input, capture_output=True, timeout=PATIENCE, check=False
        )
        assert result.returncode == 0, (words, result.stdout, result.stderr.decode())
        return result.stdout.decode()

    def words(self, guest, text):
        return ["on", guest, "bash", "-ec", f"cd {self.here}\n{text}"]

    def __call__(self, guest, text, input=b""):
        """The command must succeed. Returns its output."""
        return self.control(*self.words(guest, text), input=input)

    def start(self, guest, text):
        self.commands.append(Command([*self.script, *self.words(guest, text)]))
        return self.commands[-1]

    def wait_for(self, guest, test):
        self(guest, f"until {test}; do sleep 0.3; done")

    def unplug(self, guest):
        self.control("unplug", guest)
        self.unplugged.add(guest)

    def plug(self, guest):
        self.control("plug", guest)
        self.unplugged.remove(guest)

    def crash(self, guest):
        self.control("crash", guest)
        self.crashed.add(guest)

    def boot(self, guest):
        self.control("boot", guest)
        self.crashed.remove(guest)

    def traffic(self, guest):
        return sum(map(int, self.control("bytes", guest).split()))

    def restore(self):
        """Leaves the guests as the next test expects them."""
        for guest in list(self.unplugged):
            self.plug(guest)
        for guest in list(self.crashed):
            self.boot(guest)
        while self.commands:
            command = self.commands.pop()
            command.process.kill()
            command.process.wait()
            command.file.close()
        self.here = "."
        self("pc1", "herd stop")
