"""Seeded random graphs that mix every descriptor, with the examples and options to train them."""

import random
from dataclasses import dataclass

from parity.examples import Io, frame_egs
from parity.harness import FAST, SLOW, Case
from parity.networks import affine, dim_range, layer

OPTIONS = {
    "momentum": "--momentum=0.6",
    "l2": "--l2-regularize-factor=0.5",
    "backstitch": "--backstitch-training-scale=0.3 --backstitch-training-interval=1",
    "max-change": "--max-param-change=0.1",
    "deriv-times": "--optimization.min-deriv-time=-1 --optimization.max-deriv-time-relative=1",
}


@dataclass(frozen=True)
class Value:
    """A node or a descriptor. `reach` bounds the frames of context that it needs on either side."""

    text: str
    dim: int
    reach: int = 0


def combine(form, *values, dim=None, reach=0):
    text = form.format(*(v.text for v in values))
    return Value(text, dim or values[0].dim, reach + max(v.reach for v in values))


class Graph:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        names = ["input", "second"][: rng.randint(1, 2)]
        self.inputs = [Value(name, rng.randint(5, 9)) for name in names]
        self.ivector = Value("ivector", rng.randint(1, 4))
        self.nodes = list(self.inputs)
        self.config = "".join(
            f"input-node name={v.text} dim={v.dim}\n" for v in [*self.inputs, self.ivector]
        )
        self.names = (f"n{i}" for i in range(1000))
        self.outputs = {}
        for _ in range(rng.randint(2, 4)):
            self.add_block()
        self.add_output("output", self.nodes[-1])
        for name in ["output-b", "output-c"][: rng.randint(0, 2)]:
            self.add_output(name, rng.choice(self.nodes))

    def node(self, dim):
        """Any earlier node, or a new dim-range node where that is too wide."""
        node = self.rng.choice([n for n in self.nodes if n.dim >= dim])
        if node.dim == dim:
            return node
        name = next(self.names)
        self.config += dim_range(name, node.text, self.rng.randint(0, node.dim - dim), dim)
        return Value(name, dim, node.reach)

    def moved(self, value):
        """`value` at other times, and computable on a bounded set of frames."""
        rng = self.rng
        t, k = rng.randint(-2, 2), rng.randint(2, 3)
        offset = combine(f"Offset({{}}, {t})", value, reach=abs(t))
        form = rng.choice(["same", "offset", "offset", "round", "switch"])
        if form == "round":
            return combine(f"Round({{}}, {k})", offset, reach=k - 1)
        if form == "switch":
            return combine("Switch({}, {})", value, offset)
        return offset if form == "offset" else value

    def term(self, dim, depth=0):
        rng = self.rng
        forms = ["moved", "scale", "replace", "if", "failover", "const"]
        form = rng.choice(forms + ["sum"] * (3 - 2 * depth) + ["mix"] * (depth == 0))
        if form == "sum":
            return combine("Sum({}, {})", self.term(dim, depth + 1), self.term(dim, depth + 1))
        if form == "mix":
            both = (self.moved(self.node(dim)), self.moved(self.node(dim)))
            return combine("Offset(Sum({}, {}), -1)", *both, reach=1)
        if form == "const":
            return combine(f"Sum({{}}, Const({rng.uniform(-1, 1):.2f}, {dim}))", self.node(dim))
        if form == "scale":
            # Kaldi allows a node one scale in a sum, so this gets a node of its own.
            own = self.add("NoOp", self.node(dim), dim=dim)
            return self.moved(combine(f"Scale({rng.uniform(-2, 2):.2f}, {{}})", own))
        if form == "replace":
            return combine("ReplaceIndex({}, t, 0)", self.node(dim))
        if form == "moved":
            return self.moved(self.node(dim))
        far = f"Offset({self.node(dim).text}, {rng.choice([-1, 1]) * rng.randint(3, 8)})"
        if form == "if":
            return Value(f"IfDefined({far})", dim)
        if rng.random() < 0.5:
            return Value(f"Failover({far}, Const(0, {dim}))", dim)
        # Kaldi loses derivative where both choices reach one row of a node, so one gets its own.
        spare = self.add("NoOp", self.node(dim), dim=dim)
        return combine(f"Failover({far}, {{}})", spare)

    def mixture(self, first, *more):
        """`first` keeps a recurrence from running for ever, and the graph in one piece."""
        parts = [self.moved(first), *more]
        parts += [self.term(self.rng.randint(1, 5)) for _ in range(self.rng.randint(0, 3))]
        if first is self.nodes[-1] and first in self.inputs:
            parts += [combine("ReplaceIndex({}, t, 0)", self.ivector), *self.inputs[:-1]]
        self.rng.shuffle(parts)
        form = "Append(" + ", ".join(["{}"] * len(parts)) + ")"
        return combine(form, *parts, dim=sum(p.dim for p in parts))

    def add(self, kind, source, name=None, width=None, **settings):
        name = name or next(self.names)
        self.config += layer(name, kind, source.text, **settings)
        return Value(name, width or source.dim, source.reach)

    def add_affine(self, source, dim):
        rng, name = self.rng, next(self.names)
        self.config += affine(
            name,
            source.text,
            source.dim,
            dim,
            kind=rng.choice(["Affine"] + ["NaturalGradientAffine"] * 3),
            max_change=rng.choice([0, 0.1, 0.75]),
            l2_regularize=rng.choice([0, 0, 0.05]),
            learning_rate_factor=rng.choice([1, 1, 0.5]),
        )
        return Value(name, dim, source.reach)

    def add_block(self):
        """An affine layer and a nonlinearity, perhaps recurrent, perhaps normalised."""
        rng, name = self.rng, next(self.names)
        dim = rng.choice([5, 7, 9, 15, 16, 17, 33])
        past = f"Offset({name}, {rng.choice([-3, -2, -1, -1, 1, 2])})"
        loop = rng.choice(["", "", f"IfDefined({past})", f"Failover({past}, Const(0, {dim}))"])
        value = self.mixture(self.nodes[-1], *[Value(loop, dim)] * bool(loop))
        kind = rng.choice(["Tanh", "Sigmoid", "RectifiedLinear"])
        value = self.add(kind, self.add_affine(value, dim), name, dim=dim)
        kind = rng.choice(["", "Normalize", "BatchNorm", "Dropout", "PerElementScale"])
        if kind:
            settings = {
                "Normalize": {"add_log_stddev": (logged := rng.random() < 0.3), "target_rms": 0.7},
                "Dropout": {"dropout_proportion": 0},
            }.get(kind, {})
            width = dim + (kind == "Normalize" and logged)
            value = self.add(kind, value, width=width, dim=dim, **settings)
        self.nodes.append(value)

    def add_output(self, name, source):
        dim = self.rng.choice([3, 7, 11, 19])
        value = self.add_affine(self.mixture(source), dim)
        objective = self.rng.choice(["linear", "linear", "quadratic"])
        if objective == "linear":
            value = self.add("LogSoftmax", value, dim=dim)
        elif self.rng.random() < 0.5:
            value = combine("Append({}, {})", value, self.term(2), dim=dim + 2)
        value = self.moved(value) if value.text.isalnum() else value
        self.config += f"output-node name={name} input={value.text} objective={objective}\n"
        self.outputs[name] = value, objective

    def shape(self, names):
        """An example with the named outputs, and sometimes more context than they need."""
        rng = self.rng
        frames = rng.randint(4, 9)
        reach = max(value.reach for value, _ in self.outputs.values())
        times = range(-reach - rng.randint(0, 2), frames + reach + rng.randint(0, 2))
        ios = [Io(v.text, v.dim, times) for v in self.inputs]
        ios.append(Io("ivector", self.ivector.dim, range(1)))
        for name in names:
            value, objective = self.outputs[name]
            labels = objective == "linear" or rng.random() < 0.2
            ios.append(Io(name, value.dim, range(0, frames, rng.choice([1, 1, 3])), labels))
        return ios


def random_case(seed):
    graph = Graph(seed)
    rng, names = graph.rng, list(graph.outputs)
    shapes = graph.shape(names), graph.shape([rng.choice(names)])
    egs = frame_egs(*shapes, size=rng.randint(5, 9), compress=seed % 2 == 0)
    options = rng.sample(list(OPTIONS.items()), 2)
    runs = FAST.using(*options[0]), SLOW.using(*options[1])
    return Case(f"graph{seed}", graph.config, egs, runs)
