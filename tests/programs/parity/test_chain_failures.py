"""Chain examples, graphs and networks that do not fit, and minibatches that cannot be scored."""

import re
import struct

import pytest

from parity import chains, harness, models

TRAIN = f"nnet3-chain-train {harness.HERD_DEVICE}"


@pytest.fixture
def folder(herd):
    return harness.restore(herd, chains.STORED[0])


def pdfs_of(herd):
    return int(re.search(r"name=output .*dim=(\d+)", herd("nnet3-info 0.raw").stdout)[1])


def write_loop(path, label):
    """OpenFst's binary form of one state with one arc."""
    header = struct.pack(
        "<ii6si8siiQqqq", 2125659606, 6, b"vector", 8, b"standard", 2, 0, 3, 0, 1, 1
    )
    path.write_bytes(header + struct.pack("<fqiifi", 0, 1, label, label, 0, 0))


def test_a_graph_with_more_pdfs_gives_both_dimensions(herd, folder):
    write_loop(folder / "other.fst", 777)
    error = herd.fails(f"{TRAIN} 0.raw other.fst ark:short.egs out.raw")
    assert re.search(rf"other.fst has 777 pdfs.* dimension {pdfs_of(herd)}\b", error)
    assert not (folder / "out.raw").exists()


def test_a_network_with_other_outputs_gives_both_dimensions(herd, folder):
    config = "output-node name=output input=Append(output.affine, output.affine)"
    herd(f"echo '{config}' | nnet3-init 0.raw - wide.raw")
    error = herd.fails(f"{TRAIN} wide.raw den.fst ark:short.egs out.raw").splitlines()[-1]
    assert {pdfs_of(herd), 2 * pdfs_of(herd)} <= set(map(int, re.findall(r"\b\d+\b", error)))


def test_a_minibatch_whose_forward_backward_fails_is_skipped_and_counted(herd, folder):
    huge = f"Const(3e38, {pdfs_of(herd)})"
    config = f"output-node name=output input=Sum(Sum(output.affine, {huge}), {huge})"
    herd(f"echo '{config}' | nnet3-init fast.raw - wild.raw")
    log = herd(f"{TRAIN} --out-of-range-regularize=0 wild.raw den.fst ark:short.egs out.raw").stderr
    assert "3 of 3 minibatches were skipped" in log
    assert harness.totals(log)["average objective function for 'output'"][0] == -10
    assert models.parameters(folder / "out.raw")
