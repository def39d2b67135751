"""`herd train` on both PCs gives the undisturbed run's bytes through faults of the share."""

import time


def started(training):
    run = training.start("pc1")
    run.reach("Iteration 4/")
    return run


def check_result(training, run, undisturbed):
    run.finish()
    assert training.model() == undisturbed
    assert training.lan("nas", "find exp -name '.herd-*' -o -name 'herd.owner*'") == ""


def test_a_server_that_is_unplugged_for_a_minute_is_waited_for(training, undisturbed):
    run = started(training)
    training.lan.unplug("nas")
    time.sleep(60)
    assert run.process.poll() is None, run.output
    training.lan.plug("nas")
    check_result(training, run, undisturbed)


def test_a_server_that_loses_power_is_waited_for(training, undisturbed):
    run = started(training)
    training.lan.crash("nas")
    assert run.process.poll() is None, run.output
    training.lan.boot("nas")
    check_result(training, run, undisturbed)


def test_a_workers_pc_crashes_and_returns(training, undisturbed):
    nfs = training.lan
    run = started(training)
    assert "Running on pc2" in nfs("nas", "cat exp/log/worker.*.log")
    nfs.crash("pc2")
    # The run is held, so that it cannot end before pc2 is back.
    driver = nfs("nas", "ls exp/herd.owner").split(".")[1]
    nfs("pc1", f"kill -STOP {driver}")
    nfs.boot("pc2")
    nfs("pc1", f"kill -CONT {driver}")
    check_result(training, run, undisturbed)
    assert nfs("nas", "cat exp/log/worker.*.log").count("Running on pc2") > 1


def test_a_workers_pc_that_returns_after_the_run_spoils_nothing(training, undisturbed):
    nfs = training.lan
    run = started(training)
    assert "Running on pc2" in nfs("nas", "cat exp/log/worker.*.log")
    nfs.unplug("pc2")
    run.finish()
    nfs.plug("pc2")
    nfs("pc2", "touch back; sync")
    check_result(training, run, undisturbed)


def test_a_full_export_fails_the_run_by_name_and_it_resumes(training, undisturbed):
    nfs = training.lan
    run = started(training)
    filling = nfs.start(
        "nas", "until [ -e /var/tmp/enough ]; do ! cat /dev/zero >>filler; sleep 0.1; done"
    )
    try:
        assert "No space left on device" in run.finish(255)
    finally:
        nfs("nas", ": >/var/tmp/enough")
        filling.process.wait()
        nfs("nas", "rm filler /var/tmp/enough")
    check_result(training, training.start("pc1"), undisturbed)
