"""Counting cards, cores and memory across calls, and the order in which jobs start."""

import fcntl
import json

import pytest
from lans import PCS, SCRIPTS, until

# Says that it has started, and runs until it is let go.
HOLD = "echo $1 >>started; until [ -e go.$1 -o -e go.all ]; do sleep 0.02; done"


class Queue:
    """Named jobs, each from a call of its own, that run until they are released."""

    def __init__(self, runner):
        self.runner = runner
        self.calls = {}
        runner.write("hold.sh", HOLD)

    def logs(self, state):
        return {job["log"].rpartition("/")[2] for job in self.runner.status()[state]}

    def add(self, name, options=""):
        self.calls[name] = self.runner.start(f"herd run {options} {name} bash hold.sh {name}")
        until(lambda: name in self.logs("waiting") | self.logs("running"))

    def release(self, name):
        self.runner.write(f"go.{name}", "")
        return self.runner.finish(self.calls[name])


@pytest.fixture
def queue(local):
    return Queue(local)


def test_cores_are_counted_across_calls_and_in_order(local, queue):
    local.machines("localhost cores=4")
    for name, threads in [("a", 2), ("b", 1), ("large", 3), ("small", 1)]:
        queue.add(name, f"--num-threads {threads}")
    assert queue.logs("running") == {"a", "b"}  # A core is free, but `large` is waiting for it.
    queue.release("a")
    assert queue.logs("running") == {"b", "large"}
    queue.release("b")
    assert queue.logs("running") == {"large", "small"}


def test_more_threads_than_cores_take_the_whole_pc(local, queue):
    local.machines("localhost cores=2")
    queue.add("whole", "--num-threads 16")
    queue.add("next")
    assert queue.logs("running") == {"whole"}


def test_memory_is_counted_across_experiments(local, queue):
    local.machines("localhost cores=8 mem=4G")
    queue.add("a", "--mem 2.5G")
    other = "mkdir other; cd other; herd run --machines ../.queue/machines -l ram_free=2G b true"
    call = local.start(f"bash -c '{other}'")
    until(lambda: queue.logs("waiting") == {"b"})
    queue.add("c")
    assert queue.logs("running") == {"a", "c"}
    queue.release("a")
    local.finish(call)


def test_diagnostics_and_training_cannot_starve_each_other(local, queue):
    local.machines("localhost cores=2 gpus=0,1")
    for name in ("prob1", "prob2", "prob3", "prob4"):
        queue.add(name)
    queue.add("train1", "--gpu 1")
    queue.add("train2", "--gpu 1")
    assert queue.logs("waiting") == {"prob3", "prob4"}
    queue.release("prob1")
    assert queue.logs("running") == {"prob2", "train1", "train2"}
    queue.release("prob2")
    assert queue.logs("running") == {"prob3", "train1", "train2"}


def test_small_gpu_jobs_cannot_starve_a_wide_one(local, queue):
    local.machines("localhost gpus=0,1")
    queue.add("first", "--gpu 1")
    queue.add("wide", "--gpus-per-job 2 --gpu 1")
    queue.add("later", "--gpu 1")
    queue.add("cpu", "--gpus-per-job 2")
    assert queue.logs("running") == {"first", "cpu"}
    queue.release("first")
    running = {job["log"].rpartition("/")[2]: job["gpus"] for job in local.status()["running"]}
    assert running == {"wide": ["0", "1"], "cpu": []}


def test_max_jobs_run_takes_the_smallest_value(local, queue):
    local.machines("localhost cores=8")
    local.start("herd run -tc 2 JOB=1:5 --max-jobs-run 3 JOB bash hold.sh JOB")
    until(lambda: queue.logs("running") == {"1", "2"})
    assert local.status()["waiting"][0]["count"] == 3


def test_sixteen_gpu_jobs_share_two_cards_one_at_a_time(local):
    card = "card.$CUDA_VISIBLE_DEVICES"
    local.write("job.sh", f"mkdir {card} && echo {card} && sleep 0.02 && rmdir {card}")
    local("CUDA_VISIBLE_DEVICES=2,5 herd run --gpu 1 JOB=1:16 x.JOB.log bash job.sh")
    assert {local.output(f"x.{job}.log")[0] for job in range(1, 17)} == {"card.2", "card.5"}
    local("CUDA_VISIBLE_DEVICES=2,5 herd run x.log echo '[${CUDA_VISIBLE_DEVICES-unset}]'")
    assert local.output("x.log") == ["[]"]


def test_an_impossible_request_fails_at_once_and_says_why(loopback):
    loopback.machines("pc1 mem=8G", "pc2 gpus=none", "pc3 gpus=0,1,2 mem=1G")
    assert loopback.fails("herd run --gpu 3 --mem 2G JOB=1:4 x.JOB.log true").splitlines() == [
        "herd run: no PC can run this job:",
        "  pc1 has 2 GPUs that nvidia-smi lists, and the job asks for 3",
        "  pc2 has 0 GPUs allowed, and the job asks for 3",
        "  pc3 has 1G of memory, and the job asks for 2G",
        "  Lower --mem, which a recipe sets in cmd.sh or in its scripts. Or declare more with mem= "
        "in the machines file: a declared size is trusted.",
        "herd run: 4 / 4 failed, log is in x.*.log",
    ]


def test_the_remedy_for_too_much_memory_works(local):
    assert "mem= in the machines file" in local.fails("herd run --mem 9000G x.log true")
    local.machines("localhost mem=9000G")
    local("herd run --mem 9000G x.log true")


def test_a_job_that_a_signal_ends_is_told_from_one_that_fails(local):
    local.write("job.sh", "kill -$1 $$")
    killed = local.fails("herd run x.log sh job.sh KILL")
    assert "killed by signal 9" in killed and "memory" in killed
    crashed = local.fails("herd run x.log sh job.sh USR1")
    assert "killed by signal 10" in crashed and "memory" not in crashed
    assert "signal" not in local.fails("herd run x.log exit 255")


def test_a_job_that_waits_says_what_for(local, queue):
    local.machines("localhost cores=4 gpus=0 mem=4G")
    queue.add("first", "--gpu 1 --mem 3G --num-threads 2")
    wants = {
        "card": ("--gpu 1", "1 GPU, held by first"),
        "memory": ("--mem 2G", "2G of memory, held by first"),
        "cores": ("--num-threads 3", "3 cores, held by first"),
        "late": ("--mem 1G", "its turn, after calls that came earlier"),
    }
    for name, (options, _) in wants.items():
        queue.add(name, options)
    assert [job["waits_for"] for job in local.status()["waiting"]] == [w for _, w in wants.values()]
    assert "--mem 2G) for 2G of memory, held by first\n" in local("herd status").stdout
    for name, (_, words) in wants.items():
        assert queue.calls[name].stderr.readline() == f"herd run: warning: waiting for {words}\n"


def test_a_script_is_warned_of_a_wait_once(local, queue):
    local.machines("localhost cores=1")
    queue.add("first")
    script = local.start("bash -c 'for n in 1 2 3; do herd run log/$n true & done; wait'")
    until(lambda: sum(job["seconds"] > 5.5 for job in local.status()["waiting"]) == 3)
    queue.release("first")
    assert local.finish(script) == "herd run: warning: waiting for 1 core, held by first\n"


def pretend_cards(runner, programs):
    runner.write("count", "2\n")
    runner.write("name", "here\n")
    runner.write("programs", programs)
    (runner.files / "nvidia-smi").symlink_to(SCRIPTS / "pretend-nvidia-smi")
    env = runner.shell.env
    env.update(PRETEND_GPUS=str(runner.files), PATH=f"{runner.files}:{env['PATH']}")


def test_cards_busy_with_other_work_are_avoided_but_a_desktop_is_no_work(local):
    pretend_cards(local, "0 /usr/bin/python3\n1 /usr/bin/gnome-shell\n")
    local("herd run --gpu 1 JOB=1:3 x.JOB.log echo '$CUDA_VISIBLE_DEVICES'")
    assert [local.output(f"x.{job}.log") for job in (1, 2, 3)] == [["1"]] * 3
    local.write("sharing", "localhost busy=use")
    local("herd run --machines sharing --gpu 2 x.log true")
    call = local.start("herd run --gpu 2 x.log true")
    assert "waiting for GPUs that other programs are using" in call.stderr.readline()
    local.write("programs", "")
    local.finish(call)


def test_a_card_is_locked_for_as_long_as_its_job_lives(local, queue):
    pretend_cards(local, "")
    queue.add("ours", "--gpu 1")
    with open(local.files / "herd-GPU-here-0.lock") as lock:
        until(lambda: local.read("started"))
        with pytest.raises(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        other_broker = "HERD_RUN_DIR=$PWD/other HERD_IDLE_SECONDS=0"
        local(f"{other_broker} herd run --gpu 1 JOB=1:2 x.JOB.log echo '$CUDA_VISIBLE_DEVICES'")
        assert local.output("x.1.log") == local.output("x.2.log") == ["1"]
        queue.release("ours")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_job_goes_where_its_archive_was_last_read(loopback):
    def home(archive):
        egs = f"'ark,bg:nnet3-copy-egs --frame=$RANDOM ark:egs/cegs.{archive}.ark ark:- |'"
        loopback(f"herd run --gpu 1 x.log echo '$XDG_PC' ';' : {egs}")
        return loopback.output("x.log")[0]

    homes = {archive: home(archive) for archive in (1, 2, 11)}
    assert sorted(homes.values()) == list(PCS)
    assert all(home(archive) == homes[archive] for archive in (2, 2, 11, 1, 11))


def test_a_job_may_call_the_runner_on_a_full_pc(local):
    local.machines("localhost cores=1")
    local("herd run outer.log herd run N=1:2 inner.N.log echo N")
    assert local.output("inner.2.log") == ["2"]


def test_many_jobs_and_many_calls_each_run_once(loopback):
    loopback("herd run JOB=1:200 log/JOB echo JOB '>>ran'")
    loopback("seq 201 260 | xargs -P 60 -I N herd run log/N echo N '>>ran'")
    assert sorted(map(int, loopback.read("ran").split())) == list(range(1, 261))


def test_status_shows_the_jobs_and_stop_ends_them(local, queue):
    pretend_cards(local, "1 /opt/miner\n")
    local.machines("localhost cores=3 mem=8G")
    queue.add("one", "--gpu 1 --mem 1G")
    odd = local.start("herd run --gpu 1 JOB=1:4 $'\"\\xff\\n'é.JOB true")
    until(lambda: local.status()["waiting"])
    text = local("herd status").stdout
    assert "up     1 of 3 cores, 1G of 8G in use" in text
    assert "GPU 0  running Pretend GPU, 8G" in text and "GPU 1  busy" in text
    assert "1 running, 4 waiting" in text and f"GPU 0    {local.files}/one\n" in text
    status = json.loads(local("herd status --json").stdout)
    assert status["waiting"][0]["log"] == f'{local.files}/"\ufffd\né.1'
    local("herd stop")
    assert "cancelled the jobs (herd stop)" in local.finish(queue.calls["one"], 2)
    local.finish(odd, 2)
    assert local.read("one").endswith(" with status 143\n")
    assert local("herd stop").stderr == ""
    assert local.status()["running"] == []
