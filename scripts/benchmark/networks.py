"""The networks of some of Kaldi's recipes, as nnet3-init configs."""

from collections.abc import Sequence

FEATURE_DIM, IVECTOR_DIM, PDFS, CHAIN_PDFS = 40, 100, 4187, 3612
SPEAKER_FEATURE_DIM = 23
USUAL = "l2-regularize=0.008 max-change=0.75"
CONSTRAINED = f"{USUAL} orthonormal-constraint=-1"
DROPOUT = "dropout-proportion=0 continuous=true"


class Network:
    """Each layer reads the one before, unless it is given a source."""

    def __init__(self, dim: int = FEATURE_DIM, ivectors: bool = True) -> None:
        self.lines = [f"input-node name=ivector dim={IVECTOR_DIM}"] * ivectors
        self.lines.append(f"input-node name=input dim={dim}")
        self.last, self.dim = "input", dim
        self.matrices: dict[str, int] = {}  # The files that it needs, and their input dimensions.

    def rotate(self, name: str, source: str = "") -> None:
        self.matrices[file := f"{name}{self.dim}.mat"] = self.dim
        self.add(name, "FixedAffine", f"matrix={file}", source)

    def lda(self, context: int) -> "Network":
        self.dim = (2 * context + 1) * FEATURE_DIM + IVECTOR_DIM
        frames = self.splice(*range(-context, context + 1))
        self.rotate("lda", f"Append({frames}, ReplaceIndex(ivector, t, 0))")
        return self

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

    def relu(self, name: str, norm: str, both: str = "") -> None:
        self.apply(f"{name}.relu", "RectifiedLinear", f"self-repair-scale=1e-05 {both}")
        self.apply(f"{name}.norm", norm, both)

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

    def tdnn(self, name: str, dim: int, offsets: Sequence[int], norm: str = "Normalize") -> None:
        self.dim *= len(offsets)
        self.affine(f"{name}.affine", dim, "max-change=0.75", f"Append({self.splice(*offsets)})")
        self.relu(name, norm)

    def lstm(self, n: str, cell: int, kept: int, delay: int) -> None:
        c, r = (f"IfDefined(Offset({n}.{part}_trunc, {-delay}))" for part in "cr")
        self.dim += kept
        self.affine(f"{n}.gates", 4 * cell, "max-change=1.5", f"Append({self.last}, {r})")
        settings = f"cell-dim={cell} max-change=0.75"
        self.add(f"{n}.cell", "LstmNonlinearity", settings, f"Append({self.last}, {c})")
        self.split(f"{n}.c", f"{n}.m", cell, 2 * cell)
        self.dim = cell
        self.affine(f"{n}.rp", 2 * kept, "max-change=1.5", f"{n}.m")
        self.split(f"{n}.r", "", kept, kept)
        settings = (
            f"dim={cell + kept} clipping-threshold=30 zeroing-threshold=15 zeroing-interval=20 "
            f"recurrence-interval={delay} scale={1 - delay / 20}"
        )
        self.add(f"{n}.trunc", "BackpropTruncation", settings, f"Append({n}.c, {n}.r)")
        self.split(f"{n}.c_trunc", f"{n}.r_trunc", cell, cell + kept)
        self.last = f"{n}.rp"

    def factorised(
        self, n: str, sizes: tuple[int, int], stride: int, bypass: float, drop: bool
    ) -> None:
        below = self.last
        back, ahead = (f"{-stride},0", f"0,{stride}") if stride else ("0", "0")
        linear = f"{CONSTRAINED} use-bias=false time-offsets={back}"
        self.project(f"{n}.linear", "Tdnn", sizes[1], linear)
        self.project(f"{n}.affine", "Tdnn", sizes[0], f"{USUAL} time-offsets={ahead}")
        self.relu(n, "BatchNorm")
        if drop:
            self.apply(f"{n}.dropout", "GeneralDropout", DROPOUT)
        if bypass:
            self.apply(f"{n}.noop", "NoOp", source=f"Sum(Scale({bypass}, {below}), {self.last})")

    def chain_outputs(self, big: int, small: int) -> None:
        self.project("prefinal-l", "Linear", small, CONSTRAINED)
        for branch, output, factor in (("chain", "output", 1), ("xent", "output-xent", 5)):
            n, self.dim = f"prefinal-{branch}", small
            self.affine(f"{n}.affine", big, USUAL, "prefinal-l")
            self.relu(n, "BatchNorm")
            self.project(f"{n}.linear", "Linear", small, CONSTRAINED)
            self.apply(f"{n}.norm2", "BatchNorm")
            settings = f"l2-regularize=0.002 learning-rate-factor={factor}"
            self.output(output, CHAIN_PDFS, settings, raw=branch == "chain")


def tdnn() -> Network:
    """tedlium/s5_r2/local/nnet3/run_tdnn.sh"""
    net = Network().lda(2)
    for i, offsets in enumerate([(0,), (-1, 2), (-3, 3), (-7, 2), (-3, 3), (0,)], 1):
        net.tdnn(f"tdnn{i}", 850, offsets)
    net.output("output", PDFS)
    return net


def lstm() -> Network:
    """tedlium/s5_r2/local/nnet3/run_lstm.sh"""
    net = Network().lda(2)
    for delay in (1, 2, 3):
        net.lstm(f"lstm{delay}", 1024, 256, delay)
    net.output("output", PDFS, delay=5)
    return net


def tdnn_lstm() -> Network:
    """tedlium/s5_r2/local/nnet3/run_tdnn_lstm.sh"""
    net = Network().lda(2)
    for i, offsets in enumerate([(0,), (-1, 0, 1)] + [(-3, 0, 3)] * 4, 1):
        net.tdnn(f"tdnn{i}", 768, offsets)
        if i % 2 == 0:
            net.lstm(f"lstm{i // 2}", 768, 192, 3)
    net.output("output", PDFS, delay=5)
    return net


def tdnnf(
    sizes: tuple[int, int] = (1024, 128), slow: int = 8, bypass: float = 0.66, lda: bool = True
) -> Network:
    """tedlium/s5_r2/local/chain/tuning/run_tdnn_1g.sh. A flat start has no LDA or i-vectors."""
    net = Network().lda(1) if lda else Network(ivectors=False)
    net.dim *= 1 if lda else 3
    net.affine("tdnn1.affine", sizes[0], USUAL, "" if lda else f"Append({net.splice(-1, 0, 1)})")
    net.relu("tdnn1", "BatchNorm")
    net.apply("tdnn1.dropout", "GeneralDropout", DROPOUT)
    for i, stride in enumerate([1, 1, 1, 0] + [3] * slow, 2):
        net.factorised(f"tdnnf{i}", sizes, stride, bypass, drop=True)
    net.chain_outputs(sizes[0], min(sizes[0], 256))
    return net


def librispeech() -> Network:
    """librispeech/s5/local/chain/run_tdnn.sh"""
    return tdnnf((1536, 160), 12, 0.75)


def cnn() -> Network:
    """mini_librispeech/s5/local/chain/run_cnn_tdnn.sh"""
    net, height, filters = Network(), FEATURE_DIM, 6
    net.dim = IVECTOR_DIM
    net.project("ivector-linear", "Linear", 5 * height, USUAL, "ReplaceIndex(ivector, t, 0)")
    net.apply("ivector-norm", "BatchNorm", "target-rms=0.025")
    net.dim = height
    net.rotate("idct", "input")
    net.apply("idct-norm", "BatchNorm")
    net.apply("freq-mask", "GeneralDropout", "specaugment-max-proportion=0.5")
    net.apply("time-mask", "SpecAugmentTimeMask", "zeroed-proportion=0.2 time-mask-max-frames=20")
    columns = (c for h in range(height) for c in (h, *range(height + 5 * h, height + 5 * h + 5)))
    order = ",".join(map(str, columns))
    net.add("combine", "Permute", f"column-map={order}", "Append(time-mask, ivector-norm)")
    for i, (step, count) in enumerate([(1, 48), (1, 48), (2, 64), (1, 64), (2, 64), (2, 128)], 1):
        settings = (
            f"{USUAL} time-offsets=-1,0,1 height-offsets=-1,0,1 height-subsample-out={step} "
            f"height-in={height} height-out={height // step} num-filters-in={filters} "
            f"num-filters-out={count}"
        )
        net.add(f"cnn{i}.conv", "TimeHeightConvolution", settings)
        height, filters = height // step, count
        net.dim = height * filters
        net.relu(f"cnn{i}", "BatchNorm", f"block-dim={filters}")
    net.factorised("tdnnf7", (768, 192), 0, 0, drop=False)
    for i in range(8, 16):
        net.factorised(f"tdnnf{i}", (768, 96), 3, 0.66, drop=False)
    net.chain_outputs(768, 192)
    return net


def xvector() -> Network:
    """sre16/v2/local/nnet3/xvector/run_xvector.sh"""
    net = Network(SPEAKER_FEATURE_DIM, ivectors=False)
    for i, offsets in enumerate([range(-2, 3), (-2, 0, 2), (-3, 0, 3), (0,), (0,)], 1):
        net.tdnn(f"tdnn{i}", 1500 if i == 5 else 512, offsets, "BatchNorm")
    net.add("sums", "StatisticsExtraction", "input-dim=1500 include-variance=true")
    net.add("stats", "StatisticsPooling", "input-dim=3001 left-context=0 right-context=10000")
    net.dim = 3000
    for i in (6, 7):
        net.tdnn(f"tdnn{i}", 512, (0,), "BatchNorm")
    net.output("output", PDFS)
    return net
