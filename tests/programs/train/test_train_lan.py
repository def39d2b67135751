"""`herd train`, `doctor` and `report` on a LAN of network namespaces."""

import signal
import threading
import time

import pytest
from lans import PCS, descendants_of, send, until

from .runs import DEMO, make_egs, next_stage, plant, train, valid_objective, workers_of
from .tiny_runs import finish_slowly

OVER_THE_LINKS = pytest.mark.parametrize("lan", ["--share sshfs"], indirect=True)
DOCTOR = "herd doctor --use-gpu=no"


def hosts(lan, dir="exp"):
    return {name.split("/")[0] for name in workers_of(lan.files / dir)}


def prepare(lan, cores=1, **options):
    lan.machines(*(f"{pc} cores={cores} silence=3" for pc in PCS))
    make_egs(lan, **options)


def worker_processes(lan, pc):
    pids = lan.shell(f"ip netns pids {lan.name}-{pc}").stdout.split()
    found = lan.shell.run("pgrep -f '^[^ ]*herd work '").stdout.split()
    return [p for pid in set(pids) & set(found) for p in descendants_of(pid)]


def slow_down(lan, pc, call):
    """Stops that PC's two workers for most of the time, until the call ends."""

    def stutter():
        pids = []
        while call.poll() is None:
            pids = pids if len(pids) == 2 else worker_processes(lan, pc)
            for number, seconds in ((signal.SIGSTOP, 0.2), (signal.SIGCONT, 0.02)):
                for pid in pids:
                    send(pid, number)
                time.sleep(seconds if pids else 0)

    threading.Thread(target=stutter).start()


def test_unequal_workers_and_a_bad_job_give_the_model_of_one_worker(lan):
    prepare(lan, cores=2, archives=7, speech="train")
    plant(lan, lan.files, 7)
    options = {"jobs": (3, 8), "epochs": 3}
    call = lan.start(train(more="--workers 6 >out", **options))
    slow_down(lan, "pc3", call)
    assert "on archive 7, is left out" in finish_slowly(lan, call)
    assert hosts(lan) == set(PCS)
    assert "Worker pc3/" in lan("herd report exp").stdout
    lan(train("alone", more="--workers 1", **options) + "; cmp exp/final.raw alone/final.raw")


def test_two_runs_at_once_finish_with_a_pc_down(lan):
    prepare(lan)
    lan.control("unplug pc3")
    calls = [lan.start(train(dir) + " >/dev/null") for dir in "ab"]
    assert all("pc3" in lan.finish(call) for call in calls)
    lan("cmp a/final.raw b/final.raw")
    assert valid_objective(lan.files / "a") > -3


def test_a_pc_that_is_unplugged_is_done_without_and_taken_back(lan):
    prepare(lan)
    call = lan.start(train(epochs=3000, more="--patience 3 >out"))
    until(lambda: next_stage(lan.files / "exp") > 1 and "pc3/" in lan.read("out"))
    lan.control("unplug pc3")

    def team():
        return lan.read("out").rpartition("Workers:")[2]

    until(lambda: "pc3/" not in team() and "Iteration" in team(), 60)
    lan.control("plug pc3")
    until(lambda: "pc3/" in team() and "Iteration" in team(), 90)
    assert call.poll() is None


@OVER_THE_LINKS
def test_an_archive_crosses_the_network_about_once(lan):
    """With five archives and two jobs, taking turns would send each archive to both PCs.

    The archives are mostly context that the network never reads. So a fetch costs far more than a
    job, and a job waits for its archive's PC even when load makes the PCs unequal.
    """
    lan.machines("pc2 cores=1", "pc3 cores=1")  # The files are pc1's.
    lan(
        "mkdir egs; nnet3-get-egs --num-pdfs=256 --num-frames=2 --left-context=1000 "
        f"--right-context=1000 --compress=false ark:{DEMO}/valid.feats "
        f"'ark:gunzip -c {DEMO}/valid.post.gz |' ark:- | nnet3-subset-egs --n=1000 ark:- ark:- |"
        "nnet3-copy-egs ark:- $(seq -f ark:egs/egs.%g.ark 5);"
        "nnet3-subset-egs --n=2 ark:egs/egs.1.ark ark:egs/valid_diagnostic.egs"
    )
    lan.write(
        "tiny.config",
        "input-node name=input dim=16\n"
        "component name=a type=AffineComponent input-dim=16 output-dim=256\n"
        "component name=s type=LogSoftmaxComponent dim=256\n"
        "component-node name=a component=a input=input\n"
        "component-node name=s component=s input=a\n"
        "output-node name=output input=s\n",
    )
    lan(train(jobs=(2, 2), epochs=3, more="--config tiny.config"))
    received = sum(int(lan.control(f"bytes {pc}").split()[0]) for pc in ("pc2", "pc3"))
    crossings = received / sum(path.stat().st_size for path in lan.files.glob("egs/egs.*.ark"))
    print(f"Each archive was read 6 times, and all traffic is {crossings:.2f} times their size.")
    assert 1 <= crossings <= 1.5


@OVER_THE_LINKS
def test_doctor_names_no_fault_and_then_each_planted_one(lan):
    lan.machines(*PCS)
    assert "No faults" in lan(DOCTOR).stdout
    lan.control("rate pc2 50mbit")
    lan.control("on pc3 sh -c 'cd /; umount -l \"$OLDPWD\"'")
    found = faults(lan)
    assert found == {"pc2": "slow link", "pc3": "unshared directory"}


def faults(lan):
    result = lan.shell.run(lan.wrap(DOCTOR))
    assert result.returncode == 1 and result.stdout.count("Fix: ") == result.stdout.count("FAULT")
    found, pc = {}, None
    for line in result.stdout.splitlines():
        pc = line if line in PCS else pc
        if line.startswith("  FAULT "):
            found[pc] = line.removeprefix("  FAULT ").split(":")[0]
    return found


def test_doctor_names_a_wrong_key(lan):
    (lan.files.parent / "pc2/home/.ssh/authorized_keys").write_text("")
    assert faults(lan) == {"pc2": "login"}


@OVER_THE_LINKS
def test_report_names_slow_input(lan):
    lan.machines("pc2 cores=1")
    make_egs(lan, archives=2, speech="train")
    lan.shell.env["HERD_CACHE"] = "off"
    lan.control("rate pc2 20mbit")
    lan(train(jobs=(1, 1), epochs=0.5))
    assert "The examples come too slowly" in lan("herd report exp").stdout
