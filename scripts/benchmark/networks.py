"""The networks of three TED-LIUM recipes in Kaldi (s5_r2), as nnet3-init configs."""

FEATURE_DIM, IVECTOR_DIM, PDFS, CHAIN_PDFS = 40, 100, 4187, 3612


class Network:
    """Each layer reads the one before, unless it is given a source."""

    def __init__(self, name: str, context: int) -> None:
        self.lines = [
            f"input-node name=ivector dim={IVECTOR_DIM}",
            f"input-node name=input dim={FEATURE_DIM}",
        ]
        self.last = "input"
        self.dim = self.lda_dim = (2 * context + 1) * FEATURE_DIM + IVECTOR_DIM
        frames = self.splice(*range(-context, context + 1))
        source = f"Append({frames}, ReplaceIndex(ivector, t, 0))"
        self.add("lda", "FixedAffine", f"matrix={name}.lda.mat", source)

    def splice(self, *offsets: int) -> str:
        return ", ".join(f"Offset({self.last}, {t})" if t else self.last for t in offsets)

    def add(self, name: str, kind: str, settings: str, source: str = "") -> None:
        self.lines += [
            f"component name={name} type={kind}Component {settings}",
            f"component-node name={name} component={name} input={source or self.last}",
        ]
        self.last = name

    def apply(self, name: str, kind: str, settings: str = "", source: str = "") -> None:
        self.add(name, kind, f"dim={self.dim} {settings}", source)

    def project(self, name: str, kind: str, dim: int, settings: str, source: str = "") -> None:
        self.add(name, kind, f"input-dim={self.dim} output-dim={dim} {settings}", source)
        self.dim = dim

    def affine(self, name: str, dim: int, settings: str, source: str = "") -> None:
        self.project(name, "NaturalGradientAffine", dim, settings, source)

    def relu(self, name: str, norm: str) -> None:
        self.apply(f"{name}.relu", "RectifiedLinear", "self-repair-scale=1e-05")
        self.apply(f"{name}.norm", norm)

    def split(self, first: str, second: str, at: int, dim: int) -> None:
        for name, offset, width in ((first, 0, at), (second, at, dim - at)):
            where = f"input-node={self.last} dim-offset={offset} dim={width}"
            self.lines += [f"dim-range-node name={name} {where}"] * (width > 0)

    def output(
        self, name: str, dim: int, more: str = "", delay: int = 0, raw: bool = False
    ) -> None:
        self.affine(f"{name}.affine", dim, f"max-change=1.5 param-stddev=0 bias-stddev=0 {more}")
        if not raw:
            self.apply(f"{name}.log-softmax", "LogSoftmax")
        self.lines.append(f"output-node name={name} input={self.splice(delay)}")


def tdnn() -> Network:
    """local/nnet3/run_tdnn.sh"""
    net = Network("tdnn", 2)
    for i, offsets in enumerate([(0,), (-1, 2), (-3, 3), (-7, 2), (-3, 3), (0,)], 1):
        net.dim *= len(offsets)
        net.affine(f"tdnn{i}.affine", 850, "max-change=0.75", f"Append({net.splice(*offsets)})")
        net.relu(f"tdnn{i}", "Normalize")
    net.output("output", PDFS)
    return net


def lstm(cell: int = 1024, kept: int = 256) -> Network:
    """local/nnet3/run_lstm.sh"""
    net = Network("lstm", 2)
    for delay in (1, 2, 3):
        n = f"lstm{delay}"
        c, r = (f"IfDefined(Offset({n}.{part}_trunc, {-delay}))" for part in "cr")
        net.dim += kept
        net.affine(f"{n}.gates", 4 * cell, "max-change=1.5", f"Append({net.last}, {r})")
        settings = f"cell-dim={cell} max-change=0.75"
        net.add(f"{n}.cell", "LstmNonlinearity", settings, f"Append({net.last}, {c})")
        net.split(f"{n}.c", f"{n}.m", cell, 2 * cell)
        net.dim = cell
        net.affine(f"{n}.rp", 2 * kept, "max-change=1.5", f"{n}.m")
        net.split(f"{n}.r", "", kept, kept)
        settings = (
            f"dim={cell + kept} clipping-threshold=30 zeroing-threshold=15 zeroing-interval=20 "
            f"recurrence-interval={delay} scale={1 - delay / 20}"
        )
        net.add(f"{n}.trunc", "BackpropTruncation", settings, f"Append({n}.c, {n}.r)")
        net.split(f"{n}.c_trunc", f"{n}.r_trunc", cell, cell + kept)
        net.last = f"{n}.rp"
    net.output("output", PDFS, delay=5)
    return net


def tdnnf() -> Network:
    """local/chain/tuning/run_tdnn_1g.sh"""
    usual = "l2-regularize=0.008 max-change=0.75"
    constrained = f"{usual} orthonormal-constraint=-1"
    dropout = "dropout-proportion=0 continuous=true"
    net = Network("tdnnf", 1)
    net.affine("tdnn1.affine", 1024, usual)
    net.relu("tdnn1", "BatchNorm")
    net.apply("tdnn1.dropout", "GeneralDropout", dropout)
    for i, stride in enumerate([1, 1, 1, 0] + [3] * 8, 2):
        n, bypass = f"tdnnf{i}", net.last
        back, ahead = (f"{-stride},0", f"0,{stride}") if stride else ("0", "0")
        net.project(f"{n}.linear", "Tdnn", 128, f"{constrained} use-bias=false time-offsets={back}")
        net.project(f"{n}.affine", "Tdnn", 1024, f"{usual} time-offsets={ahead}")
        net.relu(n, "BatchNorm")
        net.apply(f"{n}.dropout", "GeneralDropout", dropout)
        net.apply(f"{n}.noop", "NoOp", source=f"Sum(Scale(0.66, {bypass}), {net.last})")
    net.project("prefinal-l", "Linear", 256, constrained)
    for branch, output, factor in (("chain", "output", 1), ("xent", "output-xent", 5)):
        n, net.dim = f"prefinal-{branch}", 256
        net.affine(f"{n}.affine", 1024, usual, "prefinal-l")
        net.relu(n, "BatchNorm")
        net.project(f"{n}.linear", "Linear", 256, constrained)
        net.apply(f"{n}.norm2", "BatchNorm")
        settings = f"l2-regularize=0.002 learning-rate-factor={factor}"
        net.output(output, CHAIN_PDFS, settings, raw=branch == "chain")
    return net
