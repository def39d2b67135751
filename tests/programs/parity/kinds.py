"""Small networks around the kinds of component that the plain TDNN and LSTM lack."""

from parity.networks import affine, dim_range, layer, lda, softmax_output, splice, truncation


def tdnnf_trunk(dim=14, narrow=5):
    """Needs 5 frames on each side. Its output is the node `f2`."""
    text = lda(dim) + affine("f0.affine", "lda", dim, dim, l2_regularize=0.2)
    text += layer("f0", "BatchNorm", "f0.affine", dim=dim)
    for i, stride in ((1, 1), (2, 3)):
        name, below = f"f{i}", f"f{i - 1}"
        usual = {"max_change": 0.75, "l2_regularize": 0.1}
        for part, source, sizes, offsets, bias in (
            ("linear", below, (dim, narrow), f"-{stride},0", "false"),
            ("affine", f"{name}.linear", (narrow, dim), f"0,{stride}", "true"),
        ):
            shape = dict(zip(("input_dim", "output_dim"), sizes, strict=True))
            text += layer(
                f"{name}.{part}",
                "Tdnn",
                source,
                **shape,
                time_offsets=offsets,
                use_bias=bias,
                **usual,
            )
        text += layer(f"{name}.relu", "RectifiedLinear", f"{name}.affine", dim=dim)
        text += layer(f"{name}.norm", "BatchNorm", f"{name}.relu", dim=dim)
        text += layer(
            f"{name}.drop", "GeneralDropout", f"{name}.norm", dim=dim, dropout_proportion=0
        )
        text += layer(name, "NoOp", f"Sum(Scale(0.66, {below}), {name}.drop)", dim=dim)
    return text


def chained(dim, *parts):
    """A component after another, each given as (kind, settings), between two learning layers."""
    text, source = lda(9) + affine("first", "lda", 9, dim), "first"
    for i, (kind, settings) in enumerate(parts):
        text += layer(name := f"{kind}{i}", kind, source, **settings)
        source, dim = name, settings.get("output_dim", dim)
    return text, source, dim


def per_element():
    text, source, dim = chained(
        12,
        ("Permute", {"column_map": "3,0,1,2,5,4,11,6,7,8,10,9"}),
        ("ScaleAndOffset", {"dim": 12, "block_dim": 6, "rank": 2}),
        ("SpecAugmentTimeMask", {"dim": 12, "zeroed_proportion": 0}),
        ("PerElementScale", {"dim": 12, "param_stddev": 0.2}),
        ("PerElementOffset", {"dim": 12, "block_dim": 4, "param_stddev": 0.2}),
        ("FixedBias", {"dim": 12}),
        ("ClipGradient", {"dim": 12, "norm_based_clipping": "true", "clipping_threshold": 0.5}),
        ("BlockAffine", {"input_dim": 12, "output_dim": 24, "num_blocks": 3}),
        ("Pnorm", {"input_dim": 24, "output_dim": 12}),
        ("SumBlock", {"input_dim": 12, "output_dim": 6, "scale": 0.7}),
        ("ClipGradient", {"dim": 6, "clipping_threshold": 0.2}),
        ("Linear", {"input_dim": 6, "output_dim": 10}),
        ("Softmax", {"dim": 10}),
    )
    text += layer("groups", "SumGroup", source, sizes="1,3,2,4")
    text += layer("constant", "Constant", "constant", output_dim=2, output_stddev=0.5)
    text += layer("function", "ConstantFunction", source, input_dim=dim, output_dim=3)
    return text + softmax_output("Append(groups, constant, function)", 9)


def convolutions():
    """Needs 4 frames on each side."""

    def conv(filters, heights, **settings):
        names = ("num_filters_in", "num_filters_out", "height_in", "height_out")
        shape = dict(zip(names, filters + heights, strict=True))
        return "TimeHeightConvolution", shape | {
            "max_change": 0.75,
            "rank_in": 3,
            "rank_out": 2,
        } | settings

    square = {"time_offsets": "-1,0,1", "height_offsets": "-1,0,1"}
    text, source, _ = chained(
        18,
        conv((3, 5), (6, 6), **square, l2_regularize=0.1),
        ("RectifiedLinear", {"dim": 30, "block_dim": 5}),
        ("BatchNorm", {"dim": 30, "block_dim": 5}),
        conv((5, 8), (6, 3), **square, height_subsample_out=2, required_time_offsets=0),
        conv((8, 4), (3, 3), offsets="-2,0;0,-1;0,0;2,1", use_natural_gradient="false"),
    )
    image = {"input_x_dim": 3, "input_y_dim": 2, "input_z_dim": 2}
    steps = {f"{part}_step": 1 for part in ("filt_x", "filt_y")}
    text += layer(
        "old", "Convolution", source, **image, **steps, filt_x_dim=2, filt_y_dim=1, num_filters=3
    )
    sizes = {"pool_x_size": 2, "pool_y_size": 1, "pool_z_size": 1}
    steps = {f"pool_{axis}_step": 1 for axis in "xyz"}
    image = {"input_x_dim": 2, "input_y_dim": 2, "input_z_dim": 3}
    return (
        text
        + layer("pool", "Maxpooling", "old", **image, **sizes, **steps)
        + softmax_output("pool", 6)
    )


def attention():
    """Needs 5 frames to the left and 1 to the right, and uses 2 more there if it has them."""
    heads, key, value, positions = 2, 3, 2, 4
    width = heads * (2 * key + value + positions)
    return (
        lda(9)
        + affine("first", "lda", 9, width)
        + layer(
            "attention",
            "RestrictedAttention",
            "first",
            num_heads=heads,
            key_dim=key,
            value_dim=value,
            time_stride=2,
            num_left_inputs=2,
            num_right_inputs=1,
            num_right_inputs_required=0,
        )
        + softmax_output("attention", heads * (value + positions))
    )


def pooling():
    return (
        lda(9)
        + affine("first", splice("lda", -1, 1), 18, 6)
        + layer("sums", "StatisticsExtraction", "first", input_dim=6, output_period=3)
        + layer(
            "pooled",
            "StatisticsPooling",
            "sums",
            input_dim=13,
            input_period=3,
            left_context=6,
            right_context=99,
            num_log_count_features=1,
            output_stddevs="true",
        )
        + softmax_output("Append(first, Round(pooled, 3))", 19)
    )


def grus(cell=6, kept=3):
    """A projected GRU, and then an output-gated one with a dropout mask of ones."""
    old_c, old_s = (f"IfDefined(Offset({name}, -1))" for name in ("c", "s"))
    other_c = "IfDefined(Offset(other.c, -2))"
    return (
        lda(9)
        + affine("gates", f"Append(lda, {old_s})", 9 + kept, cell + kept)
        + layer("squashed", "Sigmoid", "gates", dim=cell + kept)
        + affine("drive", "lda", 9, cell)
        + layer(
            "gru",
            "GruNonlinearity",
            f"Append(squashed, drive, {old_c}, {old_s})",
            cell_dim=cell,
            recurrent_dim=kept,
            self_repair_scale=0,
        )
        + dim_range("c", "gru", cell, cell)
        + affine("projection", "c", cell, kept)
        + truncation("s", "projection", kept, -1)
        + affine("other.z", "c", cell, cell)
        + layer("other.gate", "Sigmoid", "other.z", dim=cell)
        + affine("other.drive", "c", cell, cell)
        + layer(
            "other",
            "OutputGruNonlinearity",
            f"Append(other.gate, other.drive, {other_c})",
            cell_dim=cell,
            self_repair_scale=0,
        )
        + dim_range("other.c", "other", cell, cell)
        + layer("mask", "DropoutMask", "mask", output_dim=3, dropout_proportion=0)
        + softmax_output("Append(other.c, mask)", cell + 3)
    )
