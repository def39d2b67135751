"""scripts/check-gpus passes only if NCCL did the averaging."""

from conftest import ROOT


def test_it_fails_when_the_average_goes_through_files(local):
    result = local.shell.run(
        f"'{ROOT}/scripts/check-gpus' 2 --use-gpu no --exit-stage 1 "
        "--trainer.optimization.num-jobs-initial 2"
    )
    assert "averaging through files" in result.stdout, result.stderr
    assert result.returncode == 1 and "did not average through NCCL" in result.stderr
    assert "Passed" not in result.stdout
