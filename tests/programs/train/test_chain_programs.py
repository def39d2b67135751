"""nnet3-chain-train2 and -combine against Kaldi's, and the trainer's --profile."""

import math
import re

import pytest
from parity import chains, models
from parity.harness import totals

CASE = "$DATA/parity/chain-merged"


def test_train2_gives_each_language_its_output_and_graph_as_kaldi_does(herd, kaldi):
    config = chains.TDNNF + chains.outputs("f2", 14, "output-a")
    (kaldi.cwd / "config").write_text(config + chains.outputs("f1", 14, "output-b"))
    kaldi(
        "nnet3-init config - | nnet3-copy --learning-rate=0.02 - 0.raw;"
        f"cp {CASE}/den.fst a.den.fst;"
        "fstprint a.den.fst | awk 'NF > 2 { $3 = $4 = $3 % 3 + 1 } 1' | fstcompile >b.den.fst;"
        f"nnet3-chain-copy-egs ark:{CASE}/short.egs ark,scp:all.egs,all.scp;"
        """awk '{ print $1 "?lang=" (NR % 2 ? "a" : "b"), $2 }' all.scp >languages.scp"""
    )
    train = f"nnet3-chain-train2 --use-gpu=no {chains.OBJECTIVE} --out-of-range-regularize=0 0.raw"
    expected = totals(kaldi(f"{train} . scp:languages.scp kaldi.raw").stderr)
    actual = totals(herd(f"{train} . scp:languages.scp herd.raw").stderr)
    assert len(expected) == 4 and sorted(actual) == sorted(expected)
    for what, values in expected.items():
        assert actual[what] == pytest.approx(values, rel=1e-3, abs=1e-3), what
    models.assert_same_change(*(herd.cwd / f"{name}.raw" for name in ("0", "kaldi", "herd")))


def test_combine_keeps_the_mean_that_kaldi_keeps(herd, kaldi):
    # The second model is better than the first, and the third would spoil their mean.
    kaldi(f"nnet3-copy --scale=-1 {CASE}/0.raw bad.raw; nnet3-copy {CASE}/0.raw 0.raw")
    inputs = f"{CASE}/den.fst 0.raw {CASE}/fast.raw bad.raw ark:{CASE}/short.egs"
    pattern = r"Combining (\d+) nnets, objective function changed from (\S+) to (\S+)"
    expected, actual = (
        re.search(pattern, side(f"nnet3-chain-combine --use-gpu=no {inputs} {name}.raw").stderr)
        for side, name in ((kaldi, "kaldi"), (herd, "herd"))
    )
    assert actual[1] == expected[1] == "2"
    assert [float(actual[i]) for i in (2, 3)] == pytest.approx(
        [float(expected[i]) for i in (2, 3)], rel=1e-3
    )
    models.assert_same_change(*(herd.cwd / f"{name}.raw" for name in ("0", "kaldi", "herd")))
    models.assert_same_statistics(herd.cwd / "kaldi.raw", herd.cwd / "herd.raw")


def test_a_profile_accounts_for_the_ops_and_changes_no_result(herd):
    train = f"nnet3-chain-train --use-gpu=no {CASE}/0.raw {CASE}/den.fst ark:{CASE}/short.egs"
    log = herd(f"{train} plain.raw; {train.replace(' ', ' --profile ', 1)} profiled.raw").stderr
    assert (herd.cwd / "plain.raw").read_bytes() == (herd.cwd / "profiled.raw").read_bytes()
    ops, layers, products = (
        {name: float(calls) for name, calls in re.findall(r"\) (\S+) +(\S+) +\S+ +\S+$", t, re.M)}
        for t in log.split("floor/us")[1:]
    )
    rounding = 0.05 * (len(ops) + len(layers))
    assert layers.pop("(all)") == pytest.approx(sum(ops.values()), abs=rounding)
    assert sum(layers.values()) == pytest.approx(sum(ops.values()), abs=rounding)
    assert sum(products.values()) == pytest.approx(ops["gemm"], abs=0.05 * len(products))
    total = re.search(r"It has (\d+) ops, with \S+ MB of operands and (\S+) GFLOP", log)
    assert int(total[1]) == pytest.approx(sum(ops.values()), abs=rounding + 0.5)
    flops = sum(2 * math.prod(map(int, shape.split("x"))) * n for shape, n in products.items())
    assert float(total[2]) == pytest.approx(flops / 1e9, rel=0.05)
    assert "output.affine" in layers and any("denominator" in name for name in ops)
