"""One run through many seeded faults, which must end with the undisturbed run's bytes. `make soak`
runs it. The pretend cards compute as the CPU does, and files average to the bit."""

import os
import random
import signal
import time
from collections import Counter

import pytest
from lans import PCS, children_of, name_of, send, until

from .runs import next_stage
from .tiny_runs import await_checkpoint, prepare, tiny, train_on_one_cpu

FAULTS = int(os.environ.get("HERD_SOAK_FAULTS", "0"))
SEED = int(os.environ.get("HERD_SOAK_SEED", "1"))
RUN = {"jobs": 6, "iterations": 8 * FAULTS + 40}
PATIENCE = 2
# A fault that lasts is mended after a glitch, after the run has noticed, or after it has acted.
DURATIONS = (0.2 * PATIENCE, 1.5 * PATIENCE, 4 * PATIENCE)


class Soak:
    """Each method named fault_ makes one, and returns how to mend it or None."""

    def __init__(self, lan):
        self.lan = lan
        self.rng = random.Random(SEED)
        self.start()

    def start(self):
        more = f"--patience {PATIENCE} --averaging files --cleanup.preserve-model-interval 10000"
        command = tiny(more=f"{more} >>{self.lan.files}/out 2>&1", **RUN)
        self.call = self.lan.start(command)

    def restart(self):
        self.call.wait(120)
        self.start()

    def processes(self, pc, words):
        found = self.lan.shell.run(
            f"ip netns pids {self.lan.name}-{pc} | xargs ps -o pid=,args= -p"
        )
        return [
            int(line.split()[0]) for line in found.stdout.splitlines() if words(line.split()[1:])
        ]

    def workers(self, pc):
        """Pairs of a `herd work` and its child."""
        found = self.processes(pc, lambda words: words[1:2] == ["work"])
        return [(pid, child) for pid in found for child in children_of(pid) if child in found]

    def signal_worker(self, pc, which, number):
        """Takes a worker of another PC if this one has none. Between two groups no PC has one."""

        def any_workers():
            assert self.call.poll() is None, "the run has ended"
            return next(filter(None, map(self.workers, (pc, *PCS))), None)

        workers = until(any_workers, 60)
        pid = workers[self.draw % len(workers)][which]
        send(pid, number)
        return pid

    def pause(self, pids):
        for pid in pids:
            send(pid, signal.SIGSTOP)
        return lambda: [send(pid, signal.SIGCONT) for pid in pids]

    def break_card(self, pc, setting, value=1, sound=0):
        cards, card = self.lan.cards[pc], self.draw % 2
        cards.set(setting, value, card)
        return lambda: cards.set(setting, sound, card)

    def mounts(self, pcs):
        return [p for pc in pcs for p in self.processes(pc, bool) if name_of(p) == "bindfs"]

    def fault_worker_killed(self, pc):
        self.signal_worker(pc, 1, signal.SIGKILL)

    def fault_worker_call_killed(self, pc):
        self.signal_worker(pc, 0, signal.SIGKILL)

    def fault_worker_frozen(self, pc):
        pid = self.signal_worker(pc, 1, signal.SIGSTOP)
        return lambda: name_of(pid) == "herd" and send(pid, signal.SIGCONT)

    def fault_card_fails(self, pc):
        return self.break_card(pc, "fault")

    def fault_card_hangs(self, pc):
        return self.break_card(pc, "hang")

    def fault_card_full(self, pc):
        mend = self.break_card(pc, "memory", 0.01, 8192)
        self.fault_worker_killed(pc)
        return mend

    def fault_pc_unplugged(self, pc):
        self.lan.control(f"unplug {pc}")
        return lambda: self.lan.control(f"plug {pc}")

    def fault_link_slow(self, pc):
        self.lan.control(f"rate {pc} 64kbit")
        return lambda: self.lan.control(f"rate {pc} 1gbit")

    def fault_sshd_restarted(self, pc):
        self.lan.control(f"restart-sshd {'pc2' if pc == 'pc1' else pc}")

    def fault_mount_hangs(self, pc):
        return self.pause(self.mounts([pc]))

    def fault_share_hangs(self, _):
        return self.pause(self.mounts(PCS))

    def fault_driver_paused(self, _):
        return self.pause([self.call.pid])

    def fault_driver_killed(self, _):
        self.call.kill()
        time.sleep(PATIENCE)
        self.restart()

    def fault_herd_stop(self, _):
        self.lan("herd stop")
        self.restart()

    def fault_broker_killed(self, _):
        for pid in self.processes("pc1", lambda words: words[1:] == ["serve", "broker"]):
            send(pid, signal.SIGKILL)

    def disturb(self):
        """The seed fixes the faults. Where in an iteration each one falls depends on the clock."""
        name = self.rng.choice([name for name in dir(self) if name.startswith("fault_")])
        pc, seconds = self.rng.choice(PCS), self.rng.choices(DURATIONS, (2, 2, 1))[0]
        self.draw = self.rng.randrange(6)
        time.sleep(self.rng.random() / 2)
        with (self.lan.files / "out").open("a") as out:
            print(f"== {name} on {pc} at stage {next_stage(self.lan.files / 'exp')}", file=out)
        if mend := getattr(self, name)(pc):
            time.sleep(seconds)
            mend()
        return name


@pytest.mark.skipif(not FAULTS, reason="`make soak` runs it")
def test_a_run_through_mixed_faults_ends_with_the_undisturbed_bytes(gpu_lan):
    lan = gpu_lan
    lan.machines(*(f"{pc} cores=2 silence={PATIENCE}" for pc in PCS))
    prepare(lan)
    for cards in lan.cards.values():
        cards.set("step-ms", 200)
    soak, made = Soak(lan), Counter()
    try:
        for _ in range(FAULTS):
            await_checkpoint(lan, soak.call, 300)
            made[soak.disturb()] += 1
        await_checkpoint(lan, soak.call, 300)
        stage = next_stage(lan.files / "exp")
        for cards in lan.cards.values():
            cards.set("step-ms", 0)
        assert soak.call.wait(3600) == 0
    finally:
        (lan.shell.cwd / "soak.log").write_text(lan.read("out"))
        print(f"The run's output is in {lan.shell.cwd}/soak.log. The faults were {dict(made)}.")
    train_on_one_cpu(lan, **RUN)
    groups = lan.read("out").count("Workers:")
    print(f"{made.total()} faults in {stage} iterations, and {groups} groups.")
    disturbed, alone = ((lan.files / dir / "final.raw").read_bytes() for dir in ("exp", "alone"))
    assert disturbed == alone
