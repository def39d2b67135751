"""Small networks with the structure of the recipes' own, odd dimensions and no coin tosses."""

FEATURES, IVECTOR, PDFS = 7, 3, 11
INPUTS = f"input-node name=input dim={FEATURES}\ninput-node name=ivector dim={IVECTOR}\n"


def layer(name, kind, source, **settings):
    """A component and its node. Underscores in `settings` become hyphens."""
    words = "".join(f" {key.replace('_', '-')}={value}" for key, value in settings.items())
    return (
        f"component name={name} type={kind}Component{words}\n"
        f"component-node name={name} component={name} input={source}\n"
    )


def affine(name, source, dim_in, dim_out, kind="NaturalGradientAffine", **settings):
    usual = {"max_change": 0.75, "bias_stddev": 0.3}
    return layer(name, kind, source, input_dim=dim_in, output_dim=dim_out, **usual | settings)


def dim_range(name, source, offset, dim):
    return f"dim-range-node name={name} input-node={source} dim-offset={offset} dim={dim}\n"


def splice(source, *offsets):
    return "Append(" + ", ".join(f"Offset({source}, {t})" for t in offsets) + ")"


def lda(dim):
    source = f"Append({splice('input', -1, 0, 1)}, ReplaceIndex(ivector, t, 0))"
    spliced = 3 * FEATURES + IVECTOR
    return INPUTS + layer("lda", "FixedAffine", source, input_dim=spliced, output_dim=dim)


def softmax_output(source, dim, delay=0, **settings):
    return (
        affine("final", source, dim, PDFS, max_change=1.5, **settings)
        + layer("softmax", "LogSoftmax", "final", dim=PDFS)
        + f"output-node name=output input=Offset(softmax, {delay})\n"
    )


def tdnn(norm="Normalize", dim=13, **settings):
    """Needs 6 frames to the left and 5 to the right."""
    text, source = lda(dim), "lda"
    for i, offsets in enumerate([(0,), (-1, 2), (-4, 2)]):
        name = f"tdnn{i}"
        text += affine(name, splice(source, *offsets), dim * len(offsets), dim, **settings)
        text += layer(f"{name}.relu", "RectifiedLinear", name, dim=dim)
        text += layer(source := f"{name}.norm", norm, f"{name}.relu", dim=dim)
    return text + softmax_output(source, dim, **settings)


def truncation(name, source, dim, delay):
    """The thresholds are low enough to clip and to zero some rows of so small a network."""
    return layer(
        name,
        "BackpropTruncation",
        source,
        dim=dim,
        scale=1 - abs(delay) / 20,
        clipping_threshold=0.15,
        zeroing_threshold=0.1,
        zeroing_interval=5,
        recurrence_interval=abs(delay),
    )


def fast_lstmp(name, source, dim_in, delay, cell, kept):
    """Its output, the node `name`, has 2 * kept + 1 columns, of which `kept` recur."""
    c, r = (f"IfDefined(Offset({name}.{part}, {delay}))" for part in ("c_old", "r_old"))
    return (
        affine(f"{name}.gates", f"Append({source}, {r})", dim_in + kept, 4 * cell)
        + layer(
            f"{name}.cell",
            "LstmNonlinearity",
            f"Append({name}.gates, {c})",
            cell_dim=cell,
            max_change=0.75,
        )
        + dim_range(f"{name}.c", f"{name}.cell", 0, cell)
        + dim_range(f"{name}.m", f"{name}.cell", cell, cell)
        + affine(name, f"{name}.m", cell, 2 * kept + 1)
        + dim_range(f"{name}.r", name, 0, kept)
        + truncation(f"{name}.old", f"Append({name}.c, {name}.r)", cell + kept, delay)
        + dim_range(f"{name}.c_old", f"{name}.old", 0, cell)
        + dim_range(f"{name}.r_old", f"{name}.old", cell, kept)
    )


def lstm(cell=7, kept=3):
    """Needs 3 frames to the right."""
    out = 2 * kept + 1
    return (
        lda(9)
        + fast_lstmp("lstm1", "lda", 9, -1, cell, kept)
        + fast_lstmp("lstm2", "lstm1", out, -3, cell, kept)
        + softmax_output("lstm2", out, delay=2)
    )


def blstm(cell=5, kept=2):
    """Needs a frame on each side."""
    text, source, dim = lda(9), "lda", 9
    for delay in (1, 2):
        text += fast_lstmp(f"forward{delay}", source, dim, -delay, cell, kept)
        text += fast_lstmp(f"backward{delay}", source, dim, delay, cell, kept)
        source, dim = f"Append(forward{delay}, backward{delay})", 2 * (2 * kept + 1)
    return text + softmax_output(source, dim)


def legacy_lstm(cell=7, kept=3):
    """The projected LSTM spelt out gate by gate. Needs a frame on each side."""
    old_c = "IfDefined(Offset(c, -1))"

    def product(name, a, b):
        both = f"Append({a}, {b})"
        return layer(name, "ElementwiseProduct", both, input_dim=2 * cell, output_dim=cell)

    text = lda(9)
    for gate in "ifog":
        text += affine(f"{gate}.w", "Append(lda, IfDefined(Offset(r, -1)))", 9 + kept, cell)
    for gate, peeped in zip("ifo", (old_c, old_c, "c"), strict=True):
        text += layer(
            f"{gate}.peep",
            "NaturalGradientPerElementScale",
            peeped,
            dim=cell,
            param_mean=0,
            param_stddev=1,
            max_change=0.75,
        )
        text += layer(gate, "Sigmoid", f"Sum({gate}.w, {gate}.peep)", dim=cell)
    return (
        text
        + layer("g", "Tanh", "g.w", dim=cell)
        + product("remembered", "f", old_c)
        + product("added", "i", "g")
        + truncation("c", "Sum(remembered, added)", cell, -1)
        + layer("h", "Tanh", "c", dim=cell)
        + product("m", "o", "h")
        + affine("projection", "m", cell, 2 * kept + 1)
        + dim_range("recurring", "projection", 0, kept)
        + truncation("r", "recurring", kept, -1)
        + layer("scaled", "FixedScale", "projection", dim=2 * kept + 1)
        + softmax_output("scaled", 2 * kept + 1)
    )
