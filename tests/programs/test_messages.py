"""A common mix-up is refused in the user's terms, and advice to use Kaldi is true."""

import struct

import pytest

INPUT = "input-node name=input dim=2\n"
AFFINE = "AffineComponent input-dim=2 output-dim=2"
CONVOLUTION = (
    "TimeHeightConvolutionComponent num-filters-in=1 num-filters-out=1 height-in=2 height-out=2 "
    "height-offsets=0 time-offsets=-1,0"
)
TRAIN = "nnet3-init config 0.raw; nnet3-train --use-gpu=no 0.raw ark:egs 1.raw"
FRAMES = [(0, t, 0) for t in range(-2, 3)]


def network(descriptor="input", component=AFFINE, before=""):
    return (
        f"{INPUT}component name=a type={component}\n{before}\n"
        f"component-node name=a component=a input={descriptor}\n"
        "output-node name=output input=a objective=quadratic\n"
    )


def example(inputs=FRAMES, outputs=((0, 0, 0),)):
    """In text. The indexes are (n, t, x)."""
    text = "u <Nnet3Eg> <NumIo> 2"
    for name, indexes in (("input", inputs), ("output", outputs)):
        text += f" <NnetIo> {name} <I1V> {len(indexes)}"
        text += "".join(f" <I1> {n} {t} {x}" for n, t, x in indexes)
        text += " [" + "\n 1 2" * len(indexes) + " ] </NnetIo>"
    return text + " </Nnet3Eg>\n"


def write(shell, config, egs):
    (shell.cwd / "config").write_text(config)
    (shell.cwd / "egs").write_text(egs)


def error_of(herd, command):
    return herd.fails(command).splitlines()[-1]


TRANSITIONS = (
    "nnet3-am-copy --binary=false $DATA/models/hmm.mdl text; sed '/<.TransitionModel>/q' text"
)
NOT_NNET3 = {
    "m: it is empty": ":",
    "m: it is a GMM model": f"{TRANSITIONS}; echo '<DIMENSION> 2 <NUMPDFS> 1'",
    "m: it is a transition model alone": TRANSITIONS,
    "m: it is an nnet1 model": "echo '<Nnet> <Softmax> 2 2 </Nnet>'",
    "m: it is an nnet2 model": "echo '<Nnet> <NumComponents> 1'",
    "m: it is a decision tree": "cat $DATA/models/tree",
    "m: it is a config for nnet3-init": "echo input-node name=input dim=2",
}


@pytest.mark.parametrize("program", ["nnet3-info", "nnet3-am-info"])
@pytest.mark.parametrize("message", NOT_NNET3)
def test_a_file_that_is_no_nnet3_model_is_named_for_what_it_is(herd, program, message):
    herd(f"({NOT_NNET3[message]}) >m")
    assert message in error_of(herd, f"{program} m")


def test_a_pipe_that_fails_is_not_called_an_empty_model(herd):
    assert "is empty" not in error_of(herd, "nnet3-info 'cat absent |'")


def test_kaldis_own_older_models_are_recognised(herd, kaldi):
    kaldi(
        "gmm-init-mono $DATA/models/hmm.topo 2 gmm.mdl tree;"
        "echo SoftmaxComponent dim=2 | nnet-init - nnet2.raw;"
        "echo '<Softmax> <InputDim> 2 <OutputDim> 2' >proto; nnet-initialize proto nnet1.raw"
    )
    for name, kind in (("gmm.mdl", "a GMM"), ("nnet2.raw", "an nnet2"), ("nnet1.raw", "an nnet1")):
        assert f"{name}: it is {kind} model" in error_of(herd, f"nnet3-info {name}")


def binary(key, *numbers):
    packed = (struct.pack("<bf" if isinstance(n, float) else "<bi", 4, n) for n in numbers)
    return key + b" \0B" + b"".join(packed)


GET_EGS = "nnet3-get-egs --num-pdfs=3 'ark:echo u [ 1 2 ] |' ark:labels ark,t:-"


@pytest.mark.parametrize(
    "labels", [b"u 2\n", binary(b"u", 1, 2), binary(b"u", 1, 2) + binary(b"v", 2, 1, 1)]
)
def test_alignments_are_not_taken_for_posteriors(herd, labels):
    (herd.cwd / "labels").write_bytes(labels)
    assert "found an alignment. ali-to-post" in error_of(herd, GET_EGS)


def test_binary_posteriors_are_not_taken_for_alignments(herd):
    (herd.cwd / "labels").write_bytes(binary(b"u", 1, 1, 2, 0.5))
    assert "dim=3 [ 2 0." in herd(GET_EGS).stdout


def test_too_few_examples_for_a_minibatch(herd):
    write(herd, network(), example() * 3)
    error = error_of(herd, "nnet3-merge-egs --minibatch-size=8,4 ark:egs ark:merged")
    assert "ark:egs: too few examples" in error and "as small as 3" in error and "1:8" in error
    herd("nnet3-merge-egs --minibatch-size=1:8 ark:egs ark:merged")


def test_chunks_that_are_too_short_for_the_network(herd):
    write(herd, network("Sum(Offset(input, -4), Offset(input, 1))"), example())
    assert "with at least --left-context=4 --right-context=1" in error_of(herd, TRAIN)
    (herd.cwd / "egs").write_text(example([(0, t, 0) for t in range(-4, 2)]))
    herd(TRAIN)


def test_examples_without_the_networks_ivectors(herd):
    ivector = "input-node name=ivector dim=2"
    write(herd, network("Sum(input, ReplaceIndex(ivector, t, 0))", before=ivector), example())
    assert "takes i-vectors: make the examples with --online-ivectors" in error_of(herd, TRAIN)


def test_an_utterance_that_is_shorter_than_a_chunk(herd):
    (herd.cwd / "labels").write_text("u [ 2 1 ]\n")
    said = herd.fails(GET_EGS.replace("egs ", "egs --num-frames=8 "))
    assert "too short, with 1 frames, for --num-frames=8" in said


CONSTANT = (
    "component name=k type=ConstantComponent output-dim=2 is-updatable=false\n"
    "component-node name=k component=k input=input"
)
RAGGED = [(0, 0, 0), (1, 1, 0)]
REPEATED = "RepeatedAffineComponent input-dim=2 output-dim=2 num-repeats=2"
ONLY_KALDI_CAN = {
    "x in the examples": (network(), example([(0, 0, 1)], [(0, 0, 1)])),
    "x in a descriptor": (network("Sum(input, IfDefined(Offset(input, 0, 1)))"), example()),
    "sequences with different times": (network(), example(RAGGED, RAGGED)),
    "an index twice": (network(), example([(0, 0, 0)] * 2)),
    "a type of component": (network(component=REPEATED), example()),
    "a constant that does not learn": (network("Sum(input, k)", before=CONSTANT), example()),
    "a convolution in two nodes": (
        network("b", CONVOLUTION, "component-node name=b component=a input=input"),
        example(),
    ),
    "a convolution in a recurrence": (
        network("Sum(input, IfDefined(Offset(a, -1)))", CONVOLUTION),
        example(),
    ),
}


@pytest.mark.parametrize("case", ONLY_KALDI_CAN)
def test_kaldi_can_do_what_herd_says_it_can(herd, kaldi, case):
    write(herd, *ONLY_KALDI_CAN[case])
    assert "Kaldi can do this" in error_of(herd, TRAIN)
    kaldi(TRAIN)


def test_kaldi_has_learning_without_forgetting(herd, kaldi):
    command = "nnet3-chain-train --use-gpu=no --lwf-scale=1 $C/0.raw $C/den.fst ark:$C/short.egs m"
    command = "C=$DATA/parity/chain-generic; " + command
    assert "Kaldi can do this" in error_of(herd, command)
    kaldi(command)


@pytest.mark.parametrize("component", ["SpliceComponent", "TanComponent"])
def test_no_advice_to_use_kaldi_for_a_type_that_it_lacks(herd, component):
    write(herd, network(component=f"{component} dim=2"), example())
    assert error_of(herd, TRAIN).endswith(f"nnet3 has no component type '{component}'")
