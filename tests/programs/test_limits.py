"""Herd under a limit on its address space, as GridEngine's h_vmem sets."""

import pytest
from conftest import HERD_BIN

NETWORK = """input-node name=input dim=300
component name=a type=AffineComponent input-dim=300 output-dim=300
component-node name=a component=a input=input
output-node name=output input=a
"""
SVD = "nnet3-copy --edits='reduce-rank name=a rank=20' 0.raw"


@pytest.mark.skipif("sanitize" in HERD_BIN.parts, reason="ASan needs terabytes of address space")
@pytest.mark.parametrize("threads", [1, 2])
def test_arithmetic_works_or_fails_under_ulimit_v_and_never_spins(herd, threads):
    herd.env["OPENBLAS_NUM_THREADS"] = str(threads)
    (herd.cwd / "config").write_text(NETWORK)
    herd(f"nnet3-init config 0.raw; {SVD} free.raw")
    assert "ulimit -v" in herd.fails(f"ulimit -t 10 -v 150000; {SVD} 1.raw")
    assert not (herd.cwd / "1.raw").exists()
    herd(f"ulimit -t 10 -v {threads * 250000}; {SVD} 1.raw; cmp 1.raw free.raw")
