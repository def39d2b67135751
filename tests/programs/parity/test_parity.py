"""Each component's parameter change, and the logged totals, are Kaldi's."""

import pytest

from parity import cases, harness, models
from parity.harness import FAST, HERD_DEVICE, ON_CPU, SLOW


def each(*rows):
    """Parametrises a test over cases, or over pairs of a case and a run."""
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    ids = ["-".join(item.name for item in row) for row in rows]
    return pytest.mark.parametrize(("case", "run")[: len(rows[0])], rows, ids=ids)


@each(*[(case, run) for case in cases.STORED for run in case.runs])
def test_training_gives_kaldis_stored_model(herd, case, run):
    harness.restore(herd, case)
    harness.check_training(herd, case, run)


@each(*cases.STORED)
def test_compute_prob_gives_kaldis_stored_numbers(herd, case):
    harness.restore(herd, case)
    harness.check_score(herd, case)


@each(*[(case, run) for case in cases.STORED if FAST in case.runs for run in case.runs[2:]])
def test_ignoring_an_option_would_be_noticed(case, run):
    plain = run.name.split("-")[0]
    files = (harness.STORE / case.name / f"{name}.raw" for name in ("0", run.name, plain))
    assert max(models.change_errors(*files).values()) > 2 * models.TOLERANCE


@each(*cases.LIVE)
def test_training_and_compute_prob_follow_a_live_kaldi(herd, kaldi, case):
    harness.record(kaldi, case)
    harness.check_score(herd, case)
    for run in case.runs:
        harness.check_training(herd, case, run)


@each(cases.TDNN, cases.LSTM, cases.BATCHNORM, cases.STORED[-1])
def test_the_same_command_gives_the_same_bytes(herd, case):
    harness.restore(herd, case)
    for out in ("first.raw", "second.raw"):
        case.train(herd, SLOW.using("seed", "--srand=5"), HERD_DEVICE, out=out)
    herd("cmp first.raw second.raw; ! cmp -s first.raw 0.raw")


@each(cases.TDNN, cases.LSTM, cases.BATCHNORM)
def test_a_run_can_change_sides_between_iterations(herd, kaldi, case):
    folder = harness.restore(herd, case)
    sides = {"H": (herd, HERD_DEVICE), "K": (kaldi, ON_CPU)}
    for order in ("KKK", "HKH", "KHK"):
        model = "0.raw"
        for i, side in enumerate(order):
            shell, device = sides[side]
            case.train(shell, SLOW, device, start=model, out=(model := f"{order}{i}.raw"))
        models.assert_same_change(folder / "0.raw", folder / "KKK2.raw", folder / model)
        models.assert_same_statistics(folder / "KKK2.raw", folder / model)
