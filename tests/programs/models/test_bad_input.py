"""Bad configs, edits and models get one message with the place and the cause, and no output."""

import pytest

from .cases import PREAMBLE

INPUT = "input-node name=input dim=2\n"
OUTPUT = "output-node name=output input=input\n"


def refusal(herd, command):
    stderr = herd.fails(PREAMBLE + command)
    errors = [line for line in stderr.splitlines() if line.startswith("ERROR")]
    assert len(errors) == 1 and not list(herd.cwd.glob("*out*")), stderr
    return errors[0]


def output(descriptor):
    return f"output-node name=output input={descriptor}"


def component(settings):
    return f"component name=c type={settings}\n{OUTPUT}"


CONV = "TimeHeightConvolutionComponent num-filters-in=1 num-filters-out=1 height-in=2 height-out=2"
CONFIGS = {
    "line 2: there is no input, component or dim-range node 'nope'": output("Offset(nope, 1)"),
    "line 2: the descriptor ends where ')' should be": output("Append(input, input"),
    "line 2: expected the end of the descriptor at ')'": output("input)"),
    "line 2: expected an integer from -100000 to 100000 at '1.5)'": output("Offset(input, 1.5)"),
    "line 2: expected an integer from 1 to 100000 at '0)'": output("Round(input, 0)"),
    "offsets add up to more than 100000": output("Offset(Offset(input, 60000), 60000)"),
    "nested more than 1000 deep": output("IfDefined(" * 5000 + "input" + ")" * 5000),
    "is nested more than 1000": output("Sum(" + "input, " * 5000 + "input)"),
    "descriptors have no function 'Apend'": output("Apend(input)"),
    "arguments of Sum append 2 and 1 parts": output("Sum(Append(input, input), input)"),
    "a Switch cannot hold a IfDefined": output("Switch(input, IfDefined(input))"),
    "node output: a Sum, Failover or Switch joins dimensions 2 and 3": output(
        "Sum(input, Const(1, 3))"
    ),
    "the network has no output-node": "",
    "line 2: the name input is used twice": INPUT + OUTPUT,
    "line 2: dim=99999999: expected a dimension from 1 to 16777216": (
        "input-node name=wide dim=99999999"
    ),
    "line 2: a line cannot start with 'relu-layer': convert an xconfig": "relu-layer name=a",
    "3 columns from offset 0 do not lie within the 2 of input": (
        f"dim-range-node name=r input-node=input dim-offset=0 dim=3\n{OUTPUT}"
    ),
    "node n: its input has dimension 2, but component c takes 3": component(
        "TanhComponent dim=3\ncomponent-node name=n component=c input=input"
    ),
    "line 2: there is no component 'c'": "component-node name=n component=c input=input",
    "no component type 'CompositeComponent'. Kaldi can do this": component("CompositeComponent"),
    "line 2: component c: dims=3 has no meaning here": component("TanhComponent dim=3 dims=3"),
    "line 2: component c: output-dim= is missing": component("AffineComponent input-dim=2"),
    "scale=0,5: expected a number": component("BackpropTruncationComponent dim=2 scale=0,5"),
    "has more than 2147483647 elements": component(
        "AffineComponent input-dim=1000000 output-dim=1000000"
    ),
    "lda.mat": component("FixedAffineComponent matrix=lda.mat"),
    "output height 1 reads no input": component(f"{CONV} offsets=0,1"),
    "the height offset -2 never meets the input": component(f"{CONV} offsets=0,0;0,-2"),
}


@pytest.mark.parametrize("message", CONFIGS)
def test_bad_config(herd, message):
    (herd.cwd / "bad.config").write_text(INPUT + CONFIGS[message])
    error = refusal(herd, "nnet3-init bad.config out")
    assert "bad.config: " in error and message in error


def edit(text):
    return f"nnet3-copy --edits='{text}' $M/1.raw out"


def damaged(script):
    return f"sed '{script}' $M/old.txt > bad.txt; nnet3-copy bad.txt out"


COMMANDS = {
    "--edits: line 2: there is no directive 'frob', only apply-svd,": edit("remove-orphans;frob"),
    "set-learning-rate: learning-rate= is missing": edit("set-learning-rate name=*"),
    "proportion is 2, but must be from 0 to 1": edit("set-dropout-proportion proportion=2"),
    "there is a node 'relu' already": edit("rename-node old-name=norm new-name=relu"),
    "the network has no output-node": edit("remove-output-nodes name=*"),
    "give a positive bottleneck-dim": edit("apply-svd name=*"),
    "bad.txt: component affine: <BiasParams> holds NaN or infinity": damaged("s/5 6/5 nan/"),
    "bad.txt: component affine: the length of the bias is 1, but should be 2": damaged("s/5 6/5/"),
    "bad.txt: component relu: Herd has no component type 'RepeatedAffineComponent'": damaged(
        "s/RectifiedLinear/RepeatedAffine/g"
    ),
    "bad.txt: nodes: line 1: a line cannot start with 'component'": damaged(
        "2i component name=c type=TanhComponent dim=2"
    ),
    "two components have the name relu": damaged("s/<ComponentName> clip/<ComponentName> relu/"),
    "out: component first: <LinearParams> holds NaN": "nnet3-copy --scale=inf $M/1.raw out",
    "cut.raw: component first: byte ": "head -c 1500 $M/1.raw > cut.raw; nnet3-copy cut.raw out",
    "expected text, found binary data": "nnet3-init $M/1.raw out",
    "1.raw is a raw network": "nnet3-am-copy $M/1.raw out",
    "kinds.raw does not match ": "nnet3-average $M/1.raw $M/kinds.raw out",
    "--weights has 1 values for 2 models": "nnet3-average --weights=1 $M/1.raw $M/2.raw out",
    "--weights add up to 0": "nnet3-average --weights=1:-1 $M/1.raw $M/2.raw out",
    "there are 2 priors, but the network's output has dimension 5": (
        "nnet3-am-adjust-priors $M/hmm.mdl 'echo [ 1 2 ] |' out"
    ),
    "the priors add up to 0": "nnet3-am-adjust-priors $M/hmm.mdl 'echo [ 0 0 0 0 0 ] |' out",
    "out: the network needs an output node `output`": (
        "nnet3-am-copy --edits='rename-node old-name=output new-name=o' $M/hmm.mdl out"
    ),
}


@pytest.mark.parametrize("message", COMMANDS)
def test_bad_command(herd, message):
    assert message in refusal(herd, COMMANDS[message])


def test_a_config_is_read_as_people_save_it(herd, data):
    clean = (data / "models/small.config").read_text()
    untidy = "\ufeff" + clean.replace(" name", "\tname").replace("\n", "  \r\n").rstrip()
    (herd.cwd / "untidy.config").write_bytes(untidy.encode())
    herd("nnet3-init untidy.config a; nnet3-init $DATA/models/small.config b; cmp a b")


def test_a_text_model_is_read_with_windows_line_ends(herd):
    herd(
        "nnet3-am-copy --binary=false $DATA/models/hmm.mdl text;"
        r"sed 's/ *$/\r/' text | nnet3-am-copy - a; nnet3-am-copy text b; cmp a b"
    )


def test_the_seed_alone_decides_the_weights(herd):
    herd(
        "for run in 1a 1b 2a; do nnet3-init --srand=${run%?} $DATA/models/kinds.config $run; done;"
        "cmp 1a 1b; ! cmp 1a 2a"
    )


COMPUTE = "nnet3-compute --use-gpu=no"
ONLINE = "--online-ivectors=ark:$M/ivectors.ark --online-ivector-period"
FEATURES = "$M/2.raw ark:$M/feats.ark ark:out"
COMPUTATIONS = {
    "2.raw takes i-vectors of dimension 2: give --online-ivectors": f"{COMPUTE} {FEATURES}",
    "utterance long: the features have dimension 2, but the network takes 3": (
        f"{COMPUTE} {ONLINE}=10 $M/2.raw ark:$M/ivectors.ark ark:out"
    ),
    "7 i-vectors at --online-ivector-period=1 do not reach frame 58": (
        f"{COMPUTE} {ONLINE}=1 {FEATURES}"
    ),
    "needs a positive --online-ivector-period": f"{COMPUTE} {ONLINE}=0 {FEATURES}",
    "no utterance could be computed": f"{COMPUTE} --ivectors='ark:echo x [ 1 2 ] |' {FEATURES}",
    "2.raw: the network has no output named 'nope'": (
        "nnet3-compute-from-egs --use-gpu=no --output-name=nope $M/2.raw ark:$M/egs.ark ark:out"
    ),
    "kinds.raw does not match": (
        "nnet3-combine --use-gpu=no $M/1.raw $M/kinds.raw ark:$M/egs.ark out"
    ),
    "there are no examples": "nnet3-combine --use-gpu=no $M/1.raw ark:/dev/null out",
    "there are no labelled frames": "nnet3-acc-lda-stats $M/1.raw ark:/dev/null out",
}


@pytest.mark.parametrize("message", COMPUTATIONS)
def test_bad_computation(herd, message):
    assert message in refusal(herd, COMPUTATIONS[message])
