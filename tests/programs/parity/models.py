"""Reads the numbers in a binary model without the help of Herd or Kaldi, and compares them."""

import re
import struct

import numpy as np

TOLERANCE = 2e-2
PARAMETERS = {"LinearParams", "BiasParams", "Params", "Scales", "Offsets", "w_h"}
# The statistics that Kaldi gathers without tossing coins.
STATISTICS = {
    "BatchNormComponent": ("Count", "StatsMean", "StatsVar"),
    "LstmNonlinearityComponent": ("Count", "ValueAvg", "DerivAvg"),
    "BackpropTruncationComponent": ("NumElementsProcessed", "NumZeroingBoundaries"),
}
ITEM = re.compile(rb"<ComponentName> (\S+) <(\w+)> |<(\w+)> (?:([FD][MV]) |(?=[\x04\x08]))")


def read(path):
    """Returns {component: (type, {token: array})}. Scalars are taken to be reals."""
    data, components, fields, at = path.read_bytes(), {}, {}, 0
    assert data.startswith(b"\0B"), f"{path} is not binary"
    while item := ITEM.search(data, at):
        name, kind, token, array = (g and g.decode() for g in item.groups())
        at = item.end()
        if name:
            fields = {}
            components[name] = kind, fields
            continue
        if array:
            width, count = {"F": 4, "D": 8}[array[0]], 1
            for _ in range({"V": 1, "M": 2}[array[1]]):
                count *= struct.unpack_from("<xi", data, at)[0]
                at += 5
        else:
            width, count, at = data[at], 1, at + 1
        fields[token] = np.frombuffer(data, f"<f{width}", count, at)
        at += width * count
    return components


def parameters(path):
    """Returns {component: all its parameters in one vector}."""
    found = {
        name: [values for token, values in fields.items() if token in PARAMETERS]
        for name, (_, fields) in read(path).items()
    }
    return {name: np.concatenate(parts).astype(float) for name, parts in found.items() if parts}


def change_errors(start, expected, actual):
    """For each component, |actual - expected| / |expected - start|. The arguments are files."""
    before, wanted, got = map(parameters, (start, expected, actual))
    assert wanted and list(got) == list(wanted)
    norm = np.linalg.norm
    # The last term allows for the rounding of a component that hardly moves.
    return {
        name: norm(got[name] - w) / (norm(w - before[name]) + 1e-5 * norm(w) + 1e-30)
        for name, w in wanted.items()
    }


def assert_same_change(start, expected, actual):
    errors = change_errors(start, expected, actual)
    table = "".join(f"\n  {name:24} {error:.2e}" for name, error in errors.items())
    assert all(e <= TOLERANCE for e in errors.values()), f"{actual} is not {expected}:{table}"


def assert_same_statistics(expected, actual):
    got = read(actual)
    for name, (kind, fields) in read(expected).items():
        for token in STATISTICS.get(kind, ()):
            want, have = fields[token], got[name][1][token]
            close = np.linalg.norm(have - want) <= TOLERANCE * np.linalg.norm(want) + 1e-5
            assert close, f"{name} <{token}>: Kaldi has {want}, not {have}"
