"""FP16 on a GPU, with inputs or derivatives that are planted far outside its range."""

import pytest

from parity import cases, harness, models, networks

pytestmark = pytest.mark.skipif(
    harness.HERD_DEVICE != harness.ON_GPU, reason="`make test-gpu` runs it"
)
LAYERS = (
    ("a", "Linear", f"input-dim={networks.FEATURES} output-dim=9 use-natural-gradient=false"),
    ("n", "Normalize", "dim=9"),
    ("b", "NaturalGradientAffine", "input-dim=9 output-dim=9"),
    ("t", "Tanh", "dim=9"),
    ("bn", "BatchNorm", "dim=9"),
    ("c", "Affine", f"input-dim=9 output-dim={networks.PDFS}"),
    ("s", "NoOp", f"dim={networks.PDFS} backprop-scale={{derivatives}}"),
    ("l", "LogSoftmax", f"dim={networks.PDFS}"),
)


def config(inputs, derivatives):
    text = f"input-node name=input dim={networks.FEATURES}\n"
    text += f"input-node name=ivector dim={networks.IVECTOR}\n"
    source = f"Scale({inputs}, input)"
    for name, kind, settings in LAYERS:
        text += f"component name={name} type={kind}Component {settings}\n"
        text += f"component-node name={name} component={name} input={source}\n"
        source = name
    return text.format(derivatives=derivatives) + f"output-node name=output input={source}\n"


@pytest.mark.parametrize(("inputs", "derivatives"), [(1e5, 1), (1e-4, 1), (1, 1e4), (1, 1e-4)])
def test_planted_values_train_as_in_fp32(herd, inputs, derivatives):
    harness.restore(herd, cases.BATCHNORM)
    (herd.cwd / "config").write_text(config(inputs, derivatives))
    herd(f"nnet3-init config - | nnet3-copy --learning-rate={2e-5 / derivatives} - start")
    logs = {
        precision: herd(
            f"nnet3-train --precision={precision} start ark:long.egs {precision}"
        ).stderr
        for precision in ("fp32", "fp16")
    }
    errors = models.change_errors(*(herd.cwd / name for name in ("start", "fp32", "fp16")))
    print(f"planted {inputs:g} {derivatives:g}: largest {max(errors.values()):.1e}")
    assert max(errors.values()) < 0.005
    exact, half = (harness.totals(log) for log in logs.values())
    assert all(half[what] == pytest.approx(exact[what], rel=2e-3) for what in exact)
    assert ("beyond FP16's range" in logs["fp16"]) == (inputs > 1)
    assert ("is run again" in logs["fp16"]) == (derivatives >= 1)  # Normalize divides by the input.
