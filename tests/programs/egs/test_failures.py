"""Bad input and failing outputs give a clear message and leave no file."""

import os

import pytest

from .cases import LABELLED, SETUP

COPY = "nnet3-copy-egs ark:$E/frame.egs"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("nnet3-copy-egs ark:absent.egs", "absent.egs: cannot open"),
        ("nnet3-copy-egs $E/frame.egs", "must start with ark: or scp:"),
        ("nnet3-copy-egs ark:$E/feats.ark", "feats.ark: byte 4: expected <Nnet3Eg>"),
        ("nnet3-copy-egs ark:$E/chain.cegs", "a-0 is a chain example"),
        ("nnet3-chain-merge-egs ark:$E/frame.egs", "a-0 is a frame-level example"),
        ('nnet3-copy-egs "ark:head -c 1000 $E/frame.egs |"', "the last good key is a-4"),
        ('nnet3-copy-egs "ark:cat $E/frame.egs absent | cat |"', "stage 1 of the command"),
        (
            'nnet3-copy-egs "ark:nnet3-copy-egs --frame=9 ark:$E/frame.egs ark:- |"',
            "gave no examples",
        ),
        ('nnet3-copy-egs "ark:nnet3-copy-egs --fame=9 ark:$E/frame.egs ark:- |"', "--fame"),
        ('nnet3-copy-egs "scp:echo k $E/frame.egs:999999 |"', "past the end"),
        ("nnet3-copy-egs --frame=x ark:$E/frame.egs", "--frame must be"),
        ("nnet3-copy-egs --frame=1 ark:$E/merged.egs", "merged-0-4 is merged"),
        (
            "nnet3-copy-egs --weights=ark:$E/outputs.txt ark:$E/frame.egs",
            "line 1, byte 4: expected a number",
        ),
        (
            "nnet3-shuffle-egs --buffer-size=-1 ark:$E/frame.egs",
            "--buffer-size must not be negative",
        ),
        *[
            (
                f"nnet3-merge-egs --minibatch-size={sizes} ark:$E/frame.egs",
                f"--minibatch-size={sizes} is not",
            )
            for sizes in ("0", "4:2", "1,", "2/3", "5=1/5=2", "a=1", "1:2:3")
        ],
        ("nnet3-chain-merge-egs --minibatch-size=2 ark:$E/merged.cegs", "already merged"),
        ("nnet3-chain-merge-egs --multilingual-eg ark:$E/chain.cegs", "?lang="),
        (
            'nnet3-chain-merge-egs --minibatch-size=2 "ark:nnet3-chain-copy-egs '
            '--weights=ark:$E/weights.txt ark:$E/chain.cegs ark:- |"',
            "their weights differ",
        ),
        (f"nnet3-get-egs {LABELLED}", "--num-pdfs must be given"),
        (f"nnet3-get-egs --num-pdfs=5 {LABELLED}", "has the label 5, but --num-pdfs=5"),
        (f"nnet3-get-egs --num-pdfs=6 --num-frames=4,0 {LABELLED}", "--num-frames=4,0"),
        (f"nnet3-get-egs --num-pdfs=6 --num-frames-overlap=1 {LABELLED}", "--num-frames-overlap=1"),
        (
            "nnet3-get-egs-dense-targets --num-targets=2 ark:$E/feats.ark ark:$E/feats.ark",
            "dimension 11",
        ),
    ],
)
def test_failure_is_explained_and_leaves_no_output(herd, command, message):
    assert message in herd.fails(f"{SETUP}{command} ark:out")
    assert not os.listdir(herd.cwd)


@pytest.mark.parametrize(
    "command",
    [
        "nnet3-copy-egs --frame=9 ark:$E/frame.egs",
        "nnet3-merge-egs --minibatch-size=99 ark:$E/frame.egs",
        "nnet3-subset-egs ark:/dev/null",
        f"nnet3-get-egs --num-pdfs=6 --num-frames=99 {LABELLED}",
    ],
)
def test_having_nothing_to_write_is_status_1(herd, command):
    assert herd.run(f"{SETUP}{command} ark:out").returncode == 1


def test_a_full_disk_keeps_the_old_files(herd):
    herd("echo old >first; echo old >second")
    assert "second: byte 1024: cannot write" in herd.fails(
        f"{SETUP}ulimit -f 1; {COPY} ark:/dev/null ark:second"
    )
    assert "No space left" in herd.fails(f"{SETUP}{COPY} ark:first ark:/dev/full")
    assert herd("ls -A; cat first second").stdout.split() == ["first", "second", "old", "old"]


def test_a_failing_command_to_write_to_is_reported(herd):
    assert "stage 1 of the command" in herd.fails(
        f"{SETUP}{COPY} 'ark:| (cat; exit 3) | cat >/dev/null'"
    )


def test_outputs_follow_links_and_fill_fifos(herd):
    herd(
        f"{SETUP}mkdir disk; ln -s disk/far link; {COPY} ark:link; "
        "test -L link; cmp disk/far $E/frame.egs"
    )
    herd(f"{SETUP}mkfifo fifo; cmp fifo $E/frame.egs & {COPY} ark:fifo; wait $!; test -p fifo")


def test_a_terminated_program_leaves_no_file(herd):
    herd(
        "mkfifo in; mkdir out; exec 3<>in; nnet3-copy-egs ark:in ark:out/egs & "
        'until [ -n "$(ls -A out)" ]; do sleep 0.01; done; kill $!; wait $! || true',
        timeout=20,
    )
    assert not os.listdir(herd.cwd / "out")


def test_info_summarises_both_kinds(herd):
    assert herd(f"{SETUP}nnet3-egs-info $E/merged.egs").stdout.splitlines() == [
        "examples: 3",
        "kind: frame-level",
        "sequences: 12",
        "sequences-per-example: 4",
        "io name=input dim=11 form=plain examples=3 rows=120 frames=10 t=-4:5",
        "io name=ivector dim=3 form=plain examples=3 rows=12 frames=1 t=0",
        "io name=output dim=6 form=sparse examples=3 rows=48 frames=4 t=0:3",
    ]
    chain = herd(f"{SETUP}nnet3-egs-info ark:$E/generic.cegs").stdout
    assert "kind: chain" in chain
    assert (
        "io name=output dim=6 form=unconstrained-chain examples=6 rows=24 frames=4 t=0:9" in chain
    )


def test_info_says_how_much_of_a_damaged_archive_is_good(herd, data):
    whole = (data / "egs/frame.egs").read_bytes()
    start = whole.index(b"b-0 \0B")
    (herd.cwd / "cut.egs").write_bytes(whole[: start + 100])
    result = herd.run("nnet3-egs-info cut.egs")
    assert result.returncode == 255
    assert result.stdout.startswith("examples: 3\n")
    assert f"the last good key is a-8; what follows it starts at byte {start}" in result.stderr
    assert "Read 3 examples" in herd("nnet3-copy-egs ark,p:cut.egs ark:saved.egs").stderr


def test_info_finds_numbers_that_are_not_finite(herd):
    error = herd.fails(f"{SETUP}sed s/8e-20/nan/ $E/odd.txt | nnet3-egs-info -")
    assert "the example p has NaN or infinity in 'input'" in error


def test_text_egs_may_be_saved_by_any_editor(herd, data):
    for program, name in (("nnet3-copy-egs", "frame.txt"), ("nnet3-chain-copy-egs", "generic.txt")):
        text = (data / "egs" / name).read_text()
        (herd.cwd / "saved").write_bytes(
            ("\ufeff" + text.rstrip().replace("\n", " \t\r\n")).encode()
        )
        herd(f"{SETUP}{program} ark:saved ark:1; {program} ark:$E/{name} ark:2; cmp 1 2")
