"""Installing, packaging and completion."""

import shutil

import pytest
from conftest import HERD_BIN, ROOT

INSTALL = f"'{ROOT}/scripts/install'"


def assert_usable(herd, prefix):
    """Kaldi's names are reached through herd.sh, and only through it."""
    herd.env["PATH"] = "/usr/bin:/bin"
    assert [path.name for path in (herd.cwd / prefix / "bin").iterdir()] == ["herd"]
    assert herd(f"'{prefix}/bin/herd' --version").stdout.startswith("herd ")
    home = f"'{prefix}/lib/herd'"
    info = herd(f". {home}/herd.sh; nnet3-init {home}/demo/tdnn.config - | nnet3-info -").stdout
    assert "num-parameters: 141952" in info


def test_install_twice_then_uninstall_leaves_only_what_was_there(herd, tmp_path):
    herd(f"mkdir -p 'my usr/lib'; touch 'my usr/lib/other'; {INSTALL} 'my usr'; {INSTALL} 'my usr'")
    assert_usable(herd, "my usr")
    herd(f"{INSTALL} --remove 'my usr'")
    assert herd("find . ! -type d").stdout == "./my usr/lib/other\n"


@pytest.mark.parametrize("files", ["notes", "herd.sh Makefile"])
def test_a_folder_that_was_not_installed_is_left_alone(herd, tmp_path, files):
    herd(f"mkdir -p usr/lib/herd; cd usr/lib/herd; touch {files}")
    assert "left alone" in herd.fails(f"{INSTALL} usr")
    assert len(list((tmp_path / "usr/lib/herd").iterdir())) == len(files.split())


@pytest.mark.skipif(not shutil.which("dpkg-shlibdeps"), reason="needs Debian's dpkg-dev")
def test_the_deb_holds_a_working_herd(herd):
    herd(f"'{ROOT}/scripts/package' deb .; dpkg-deb --extract herd_*.deb root")
    assert "libopenblas0" in herd("dpkg-deb --field herd_*.deb Depends").stdout
    assert_usable(herd, "root/usr")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_the_tarball_is_named_for_the_version(herd):
    version = herd("herd --version").stdout.split()[1]
    names = herd(f"'{ROOT}/scripts/package' tarball . >&2; tar tf herd-{version}.tar.gz").stdout
    assert {f"herd-{version}/Makefile", f"herd-{version}/demo/train.feats"} <= set(names.split())


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("herd nnet3-am-i", "nnet3-am-init nnet3-am-info"),
        ("herd --v", "--version"),
        ("herd nnet3-copy --ed", "--edits-config= --edits="),
        ("herd nnet3-copy --bi", "--binary"),
        ("herd nnet3-copy some", ""),
    ],
)
def test_completion(herd, line, offered):
    *_, before, word = words = line.split()
    result = herd(
        f". '{ROOT}/scripts/completion.bash'; COMP_WORDS=({line}); COMP_CWORD={len(words) - 1}; "
        f"_herd '{HERD_BIN}/herd' {word} {before}; echo ${{COMPREPLY[*]}}"
    )
    assert sorted(result.stdout.split()) == sorted(offered.split())
