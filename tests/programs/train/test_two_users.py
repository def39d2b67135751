"""Runs of two real users on one PC's pretend cards. Only root can act as them."""

import os
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import lans
import pytest
import stand_ins
from conftest import HERD_BIN, Shell
from lans import until

from .runs import next_stage
from .tiny_runs import prepare, tiny

USERS = {"first": 61001, "second": 61002}

pytestmark = pytest.mark.skipif(
    not os.environ.get("HERD_TWO_USERS"), reason="HERD_TWO_USERS=1 runs it, as root, in two minutes"
)


class User(lans.Runner):
    def __init__(self, shell, name):
        super().__init__(shell, shell.cwd)
        self.name = name

    def wrap(self, command):
        uid, home = USERS[self.name], self.files / f"{self.name}.home"
        return (
            f"setpriv --reuid {uid} --regid {uid} --clear-groups env HOME={home} "
            f"HERD_RUN_DIR={home} bash -c {shlex.quote(command)}"
        )


@pytest.fixture
def users():
    """All that they use is in one folder like /tmp, since pytest's and the build may be private."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o1777)
        shutil.copytree(HERD_BIN.parent / "build/stand-ins", folder / "herd", symlinks=True)
        shell = Shell([folder / "herd/bin"], folder)
        shell.env["HERD_LOCK_DIR"] = name
        cards = stand_ins.give_cards(shell, 3)
        cards.set("step-ms", 100)
        (cards.folder / "nvidia-smi").unlink()
        shutil.copy(lans.SCRIPTS / "pretend-nvidia-smi", cards.folder / "nvidia-smi")
        shell("touch gpus/{usage,events}; chmod a+w gpus/{usage,events}")
        both = [User(shell, user) for user in USERS]
        prepare(lans.Runner(shell, folder))
        both[0].machines("localhost cores=4")
        shell("chmod -R a+rX .")
        yield both
        for user in both:
            user.close()
            shell.run(user.wrap("herd stop"))


def test_two_users_take_turns_with_the_third_card(users):
    """Six jobs take three rounds on two cards, and six on one."""
    for user in users:
        more = f"--patience 3 >{user.name}.out"
        user.start(tiny(user.name, jobs=6, iterations=5000, more=more))
        until(lambda user=user: next_stage(user.files / user.name) > 0, 120)

    def iterations_after_turns(count):
        """Waits until the second user's run has been left with one card so many times."""

        def turns():
            assert all(user.calls[0].poll() is None for user in users)
            lists = re.findall(r"^Workers: (.*),", users[1].read("second.out"), re.M)
            return "".join(str(names.count("/")) for names in lists).count("21")

        until(lambda: turns() >= count, 180)
        return [user.read(f"{user.name}.out").count("Iteration") for user in users]

    before, after = iterations_after_turns(1), iterations_after_turns(3)
    first, second = (late - early for early, late in zip(before, after, strict=True))
    print(f"{first} and {second} iterations")
    assert 0.4 <= first / (first + second) <= 0.6
    assert [(users[0].files / name).stat().st_uid for name in USERS] == list(USERS.values())
