"""Ranks that join late, leave and return, through NCCL. The ranks share one card, which is a real
one under `make test-gpu` and a pretend one otherwise."""

import ctypes
import os
import re
import signal
import time
from pathlib import Path

import pytest
from lans import children_of, descendants_of, send

from .tiny_runs import await_group, groups, prepare, tiny

ON_GPU = bool(os.environ.get("HERD_TEST_GPU"))
RANKS = int(os.environ.get("HERD_TEST_RANKS", "3"))
RETURNS = int(os.environ.get("HERD_TEST_RETURNS", "2"))
# A longer run looks for leaks, and needs the card to itself.
WATCHES_MEMORY = ON_GPU and RETURNS > 2

# A --cmd that starts no worker while the file `closed` holds its number.
GATE = """log=$1; shift
while [[ $(<closed) == "${@: -1}" ]]; do sleep 0.05; done
exec "$@" >"$log" 2>&1
"""


def resident_mb(pid):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def is_last_worker(pid):
    return Path(f"/proc/{pid}/cmdline").read_bytes().endswith(b"\0%d\0" % RANKS)


def usage(pc, call):
    """What a run holds: the MB of each kind of process and of the card, and descriptors."""
    calls = children_of(call.pid)
    card = "nvidia-smi --id=0 --query-gpu=memory.used --format=csv,noheader,nounits"
    return {
        "driver": resident_mb(call.pid),
        "calls": sum(map(resident_mb, calls)),
        "workers": sum(resident_mb(pid) for each in calls for pid in children_of(each)),
        "card": float(pc(card).stdout) if WATCHES_MEMORY else 0,
        "processes": len(descendants_of(call.pid)),
        "sockets": sum(
            "socket" in str(fd.resolve()) for fd in Path(f"/proc/{call.pid}/fd").iterdir()
        ),
    }


def has_nccl():
    try:
        return bool(ctypes.CDLL("libnccl.so.2"))
    except OSError:
        return False


@pytest.fixture
def pc(local, request):
    if not ON_GPU:
        request.getfixturevalue("cards").set("step-ms", 50)
    elif not has_nccl():
        pytest.skip("NCCL is not installed")
    local.shell.env["CUDA_VISIBLE_DEVICES"] = "0"
    prepare(local)
    local.write("gate.sh", "#!/bin/bash\n" + GATE).chmod(0o755)
    return local


def test_a_rank_joins_late_and_leaves_and_returns_without_fallback_or_growth(pc):
    more = f"--share-gpus true --workers {RANKS} --cmd ./gate.sh --patience 5"
    pc.write("closed", str(RANKS))
    call = pc.start(tiny(jobs=RANKS, iterations=20000, more=f"{more} >out 2>errors"))
    usages, began = [], time.monotonic()
    for count in range(RETURNS + 1):
        await_group(pc, call, RANKS - 1, "")
        pc.write("closed", "")
        await_group(pc, call, RANKS)
        usages.append(usage(pc, call))
        print(f"Return {count} at {time.monotonic() - began:.0f} s: {usages[-1]}", flush=True)
        if count < RETURNS:
            pc.write("closed", str(RANKS))
            send(next(filter(is_last_worker, children_of(call.pid))), signal.SIGKILL)
    assert "Falling back" not in pc.read("errors") and "without" not in pc.read("errors")
    assert all(how.startswith("NCCL") for names, how in groups(pc.read("out")) if names[1:])
    first, last = usages[1], usages[-1]
    assert (last["processes"], last["sockets"]) == (2 * RANKS, RANKS + 1)
    if WATCHES_MEMORY:  # A context on a card takes hundreds of MB.
        assert all(last[part] < 1.1 * first[part] + 1 for part in first), usages
