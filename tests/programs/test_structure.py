"""The shape of the source tree: its headers, and the rules that `make lint` holds."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("backwards", [False, True])
def test_one_file_can_include_every_host_header(backwards):
    headers = sorted(
        str(path.relative_to(ROOT))
        for top in ["nnet", "cmd", "steps", "egs-tools", "tools"]
        for path in (ROOT / top).rglob("*.h")
        if "cuda" not in path.relative_to(ROOT).parts
    )
    assert len(headers) > 100
    flags = (
        "-std=c11 -D_GNU_SOURCE -Innet -I. -Wall -Werror -fopenmp-simd -fsyntax-only -xc -".split()
    )
    result = subprocess.run(
        [*shlex.split(os.environ.get("CC", "cc")), *flags],
        input="".join(f'#include "{name}"\n' for name in sorted(headers, reverse=backwards)),
        cwd=ROOT,
        text=True,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr


def calling(function, call):
    return f"void {function}(void) {{\n    {call};\n}}\n"


@pytest.mark.parametrize(
    ("path", "text", "complaint"),
    [
        ("nnet/io/a.c", '#include "os/file.h"\n#include "egs/eg.h"\n', ":2: nnet/io may not"),
        ("nnet/ops/cuda/a.cu", '#include "program/mix.h"\n', "nnet/program comes later"),
        ("cmd/a.h", '#include "steps/config/shell_utils.h"\n', "steps comes later"),
        ("steps/a.c", '#include "tools/programs.h"\n', "tools comes later"),
        ("nnet/io/a.c", '#include "../egs/eg.h"\n', "outside the order"),
        ("egs-tools/a.c", '#include "tools/programs.h"\n#include "io/in.h"\n', None),
        ("nnet/io/a.c", calling("load", "abort()"), ":2: abort ends the process"),
        ("nnet/io/a.c", calling("load", "log_and_exit(1)"), "load needs 'exit'"),
        ("nnet/io/a.c", calling("log_and_exit", "_exit(1)"), None),
        ("nnet/io/a.c", calling("load", 'unsetenv("A")'), "changes the environment"),
        ("nnet/io/a.c", calling("load", "sigaction(1, a, b)"), "changes signal handlers"),
        ("nnet/io/a.c", calling("load", 'puts("exit(1)") /* abort() */'), None),
        ("tools/a.c", calling("load", 'setenv("A", "", 1)'), None),
        ("tools/a.c", calling("load", 'popen("ls", "r")'), "use herd_spawn"),
    ],
)
def test_lint_holds_the_rules_of_the_folders(tmp_path, path, text, complaint):
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(text)
    result = subprocess.run(
        [ROOT / "scripts/check-structure", path], cwd=tmp_path, text=True, capture_output=True
    )
    assert result.returncode == bool(complaint), result
    assert (complaint or "") in result.stdout


def test_openblas_runs_one_thread_and_the_environment_stays_as_it_was(herd):
    herd.env.pop("OPENBLAS_NUM_THREADS", None)
    herd.env.pop("OMP_NUM_THREADS", None)
    (herd.cwd / "config").write_text(
        "input-node name=input dim=4\n"
        "component name=a type=AffineComponent input-dim=4 output-dim=4\n"
        "component-node name=a component=a input=input\n"
        "output-node name=output input=a\n"
    )
    look = "cat >/dev/null; ls /proc/$PPID/task | wc -l; echo ${OPENBLAS_NUM_THREADS-unset}"
    look += "; grep -q openblas /proc/$PPID/maps; echo $?"
    edit = "reduce-rank name=a rank=2"
    result = herd(f"nnet3-init config 0.raw; nnet3-copy --edits='{edit}' 0.raw '|{look}'")
    assert result.stdout.split() == ["1", "unset", "0"]
