"""The examples that direct mode cuts, against those of Kaldi's programs, and the corpus's cache."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from .recipes import command, configure

CONTEXTS = "--left-context=5 --right-context=3 --left-context-initial=1 --right-context-final=2"
CHUNKS = (
    "--egs.chunk-left-context 4 --egs.chunk-right-context 2 --egs.chunk-left-context-initial 0 "
    "--egs.chunk-right-context-final 1 --trainer.samples-per-iter 150"
)
IVECTORS = "--online-ivectors=scp:ivectors/ivector_online.scp --online-ivector-period=10"
LABELS = "'ark:ali-to-post scp:targets.scp ark:- |'"
BY_SPEAKER = "--utt2spk=ark:data/utt2spk scp:data/cmvn.scp"


def matrix(text):
    return np.array([row.split() for row in text.strip().splitlines()], float)


def parse(text):
    """For each key and name, the times and then a matrix or a list of (label, weight) pairs."""
    examples = {}
    for key, body in re.findall(r"(\S+) <Nnet3Eg>(.*?)</Nnet3Eg>", text, re.S):
        assert key not in examples
        examples[key] = {}
        for name, io in re.findall(r"<NnetIo> (\S+)(.*?)</NnetIo>", body, re.S):
            times = [int(t) for t in re.findall(r"<I1> 0 (\S+) 0", io)]
            rows = re.findall(r"\[(.*?)\]", io, re.S)
            values = (
                [tuple(map(float, r.split())) for r in rows] if "rows=" in io else matrix(rows[0])
            )
            examples[key][name] = times, values
    return examples


def prepare(recipe, more="", driver="rnn"):
    configure(recipe, "rnn")
    flags = command("raw-dnn" if driver == "raw-rnn" else driver).replace("raw-dnn", driver)
    flags = flags.replace("--egs.frames-per-eg 2", "--egs.chunk-width 10")
    recipe(f"{flags} {CHUNKS} --exit-stage 0 {more}")


def cut(recipe, epoch=0, env=""):
    """The examples of each archive."""
    count = int(recipe.read("exp/egs/info/num_archives"))
    call = f"{env} herd cut-egs --epoch={epoch} exp/egs {{}} ark,t:-"
    return [parse(recipe(call.format(n + 1)).stdout) for n in range(count)]


def by_kaldi(kaldi, features, getter=f"nnet3-get-egs --num-pdfs=12 {IVECTORS}", targets=LABELS):
    """Kaldi's example of each whole utterance, from which any chunk's rows can be read off."""
    text = kaldi(
        f"{features} | {getter} --compress=false --num-frames=-1 "
        "--left-context=20 --right-context=20 "
        f"ark:- {targets} ark,t:-"
    ).stdout
    return {key.rsplit("-", 1)[0]: eg for key, eg in parse(text).items()}


def assert_same_inputs(examples, whole, tolerance):
    assert len(examples) > 100
    for key, eg in examples.items():
        utterance, first = key.rsplit("-", 1)
        times, rows = eg["input"]
        expected = whole[utterance]["input"][1][np.array(times) + int(first) + 20]
        assert np.abs(rows - expected).max() < tolerance, key


def test_examples_are_kaldis(recipe, kaldi):
    """Utterances of 53 frames make three chunks of 20, which overlap by 7 frames in all."""
    recipe(
        "sed -i 's/$/[0:52]/' data/feats.scp; copy-int-vector scp:targets.scp ark,t:- |"
        "cut -d' ' -f1-54 | copy-int-vector ark:- ark,scp:t.ark,t.scp; mv t.scp targets.scp"
    )
    prepare(
        recipe,
        "--egs.chunk-width 20 --feat.cmvn-opts=--norm-means=false "
        "--egs.opts '--num-utts-subset 6 --length-tolerance 1000'",
        "raw-rnn",
    )
    found = {key: eg for archive in cut(recipe) for key, eg in archive.items()}
    getter = (
        f"nnet3-get-egs --num-pdfs=12 --num-frames=20 --length-tolerance=1000 {CONTEXTS} {IVECTORS}"
    )
    expected = parse(kaldi(f"{getter} scp:data/feats.scp {LABELS} ark,t:-").stdout)
    lengths = Counter(key.rsplit("-", 1)[0] for key in found)
    assert len(lengths) == 64 - 6 and set(lengths.values()) == {3}
    ivectors = kaldi("copy-feats scp:ivectors/ivector_online.scp ark,t:-").stdout
    ivectors = {key: matrix(rows) for key, rows in re.findall(r"(\S+)\s+\[(.*?)\]", ivectors, re.S)}
    same_place = [key for key in found if key in expected]
    assert len(same_place) >= 2 * len(lengths)  # Kaldi may give the odd frame to the other overlap.
    for key in same_place:
        eg, kaldis = found[key], expected[key]
        assert [(name, io[0]) for name, io in eg.items()] == [
            (name, io[0]) for name, io in kaldis.items()
        ]
        assert eg["input"][1] == pytest.approx(kaldis["input"][1], abs=0.1)
        assert [label for label, _ in eg["output"][1]] == [
            label for label, _ in kaldis["output"][1]
        ]
        assert {weight for _, weight in eg["output"][1]} == {1, 0.5}
        utterance, first = key.rsplit("-", 1)
        distances = np.abs(ivectors[utterance] - eg["ivector"][1]).max(axis=1)
        assert distances[max(int(first) - 5, 0) // 10 :].min() < 1e-3


@pytest.mark.parametrize(
    ("change", "options", "program", "tolerance"),
    [
        ("compress", "--norm-means=false", f"apply-cmvn {{}} {BY_SPEAKER}", 1e-5),
        ("compress", "--norm-vars=true --skip-dims=1:7", f"apply-cmvn {{}} {BY_SPEAKER}", 1e-3),
        ("true", "", f"apply-cmvn {{}} {BY_SPEAKER}", 0.1),
        ("pipes", "--norm-vars=true", f"apply-cmvn {{}} {BY_SPEAKER}", 0.1),
        (
            "true",
            "--norm-vars=true --cmn-window=60 --speaker-frames=40 --global-frames=10",
            "apply-cmvn-online {} --spk2utt=ark:data/spk2utt exp/global_cmvn.stats",
            0.1,
        ),
    ],
)
def test_features_are_normalised_as_by_kaldi(recipe, kaldi, change, options, program, tolerance):
    recipe(
        "compress() { copy-feats --compress scp:data/feats.scp ark,scp:c.ark,c.scp;"
        "mv c.scp data/feats.scp; };"
        f"pipes() {{ sed -i -E '1~16s/ (.*)/ copy-matrix --scale=2 \\1 - |/' data/feats.scp; }};"
        f"{change}"
    )
    online = str("online" in program).lower()
    prepare(
        recipe,
        f"--feat.cmvn-opts '{options}' --egs.opts '--num-utts-subset 6 --online-cmvn {online}'",
    )
    whole = by_kaldi(kaldi, f"{program.format(options)} scp:data/feats.scp ark:-")
    assert_same_inputs(cut(recipe)[0], whole, tolerance)
    if online == "true":
        total = kaldi("matrix-sum --binary=false scp:data/cmvn.scp -").stdout
        stored = recipe.read("exp/global_cmvn.stats")
        assert matrix(stored.strip(" []\n")) == pytest.approx(
            matrix(total.strip(" []\n")), rel=1e-5
        )
        assert (recipe.files / "exp/online_cmvn").exists()


def test_dense_targets_are_kaldis(recipe, kaldi):
    recipe(
        "paste-feats scp:data/feats.scp 'ark:select-feats 0-3 scp:data/feats.scp ark:- |' ark:- |"
        "  copy-matrix --apply-softmax-per-row ark:- ark,scp:d.ark,d.scp"
    )
    prepare(
        recipe,
        "--use-dense-targets true --targets-scp d.scp",
        "raw-rnn",
    )
    whole = by_kaldi(
        kaldi, "copy-feats scp:data/feats.scp ark:-", "nnet3-get-egs-dense-targets", "scp:d.scp"
    )
    for key, eg in cut(recipe)[0].items():
        utterance, first = key.rsplit("-", 1)
        expected = whole[utterance]["output"][1][int(first) : int(first) + 10]
        assert eg["output"][1] == pytest.approx(expected, abs=1e-3)


def test_each_frame_is_trained_on_once_an_epoch(recipe, kaldi):
    """It replays the pipe in each job's log. Chunks of 3 frames overlap, or leave out one."""
    configure(recipe, "dnn")
    recipe(command("dnn", "--egs.frames-per-eg 3 --trainer.samples-per-iter 1500", epochs=2))
    lengths = dict(
        line.split() for line in kaldi("feat-to-len scp:data/feats.scp ark,t:-").stdout.splitlines()
    )
    logs = sorted(
        recipe.files.glob("exp/log/train.*.log"),
        key=lambda log: [int(n) for n in log.name.split(".")[1:3]],
    )
    jobs = 3 * int(recipe.read("exp/egs/info/num_archives"))
    weights, chunks = Counter(), []
    for log in logs[: jobs + 1]:
        pipe = re.search(r'"ark:(.*) \| nnet3-merge', log.read_text())[1]
        examples = parse(recipe(f"{pipe} | nnet3-copy-egs ark:- ark,t:-").stdout)
        chunks.append(set(examples))
        assert len({key[:2] for key in examples}) == 4  # All speakers.
        for key, eg in examples.items() if len(chunks) <= jobs else ():
            utterance, first = key.rsplit("-", 1)
            [time], [(_, weight)] = eg["output"]
            weights[utterance, int(first) + time] += weight
    assert set(weights.values()) == {1}
    seen = Counter(utterance for utterance, _ in weights)
    assert set(lengths) - set(seen) == set(recipe.read("exp/egs/valid_uttlist").split())
    assert all(int(lengths[utterance]) - count in (0, 1) for utterance, count in seen.items())
    assert chunks[jobs] not in chunks[:jobs]


def test_the_held_out_utterances_are_those_of_kaldis_script(recipe):
    """The numbers are what `seq 64 | utils/shuffle_list.pl | head -6` prints."""
    keys = [line.split()[0] for line in recipe.read("data/utt2spk").splitlines()]
    drawn = {keys[number - 1] for number in (37, 35, 20, 3, 47, 22)}
    prepare(recipe)
    assert set(recipe.read("exp/egs/valid_uttlist").split()) == drawn
    recipe.write("data/utt2uniq", "".join(f"{key} {key[3:]}\n" for key in keys))
    prepare(recipe)
    versions = {key for key in keys if key[3:] in {held[3:] for held in drawn}}
    assert set(recipe.read("exp/egs/valid_uttlist").split()) == versions
    for name, inside in (("valid_diagnostic", True), ("combine", False), ("1", False)):
        examples = parse(recipe(f"herd cut-egs exp/egs {name} ark,t:-").stdout)
        assert {key.rsplit("-", 1)[0] in versions for key in examples} == {inside}


def test_the_cache_is_shared_capped_and_checked(recipe):
    recipe.shell.env["HERD_CACHE"] = "always"
    cache = Path(recipe.shell.env["HERD_CACHE_DIR"])
    prepare(recipe)
    call = "herd cut-egs exp/egs 1 ark:- | md5sum"
    expected = recipe(f"HERD_CACHE=off {call}").stdout
    shards = {shard: shard.stat().st_ino for shard in cache.iterdir()}
    recipe(
        "touch -r data/feats.ark then; cp data/feats.ark good; tr 0 1 <good >data/feats.ark;"
        "touch -r then data/feats.ark"
    )
    assert recipe(call).stdout == expected  # So the features came from the cache.
    assert "has changed since exp/egs was made" in recipe.fails(f"HERD_CACHE=off {call}")
    assert "data/feats.scp: the utterance" in recipe.fails(f"touch data/feats.ark; {call}")
    recipe("cp good data/feats.ark; touch -r then data/feats.ark")
    assert all(shard.stat().st_ino == inode for shard, inode in shards.items())

    for shard in shards:
        with shard.open("r+b") as file:
            file.seek(shard.stat().st_size * 3 // 4)
            file.write(b"damage")
    result = recipe(call)
    assert result.stdout == expected and "is damaged" in result.stderr
    assert "is damaged" not in recipe(f"({call}) 2>&1").stdout

    assert recipe(f"rm -r {cache}; HERD_CACHE_GB=2e-5 {call}").stdout == expected
    assert 0 < sum(shard.stat().st_size for shard in cache.iterdir()) <= 20_000
