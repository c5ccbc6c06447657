"""Seeded random definitions, and arguments to call them with.

A pattern's `{a}` is any formula that holds an array, and `{b}` and `{c}` may also be numbers.
"""

import re
from dataclasses import dataclass

import numpy as np
from strategies import any_axis, any_layout, any_shape, broadcast_from

ARITHMETIC = (
    *("{a} + {b}", "{b} - {a}", "{a} - {b}", "{a} * {b}", "{b} * {a}", "{a} * {b} + {c}"),
    *("-{a}", "square({a})", "{b} / (1.5 + abs({a}))", "{a} / 3", "{a} * stop_gradient({a})"),
)
COMPLEX = ("conj({a})", "real({a})", "imag({a}) * {b}", "{a} * 0.5j", "abs({a} + 0.3)")
SMOOTH = (
    *("tanh({a})", "sigmoid({a})", "sin({a})", "softplus({a})", "exp(-square({a}))", "erf({a})"),
    *("log1p(square({a}))", "sqrt(1 + {a} ** 2)", "rsqrt(2 + square({a}))", "softsign({a})"),
    *("fma({a}, {b}, {c})", "lerp({a}, {b}, {c})", "logaddexp({a}, {b})", "{a} ** 3"),
    "squared_difference({a}, {b})",
)
# Odd thresholds keep rounding from deciding a comparison of two equal formulas.
KINKED = (
    *("maximum({a}, {b})", "minimum({b}, {a})", "relu({a} - 0.113)", "clip({a}, -0.77, 0.91)"),
    *("{b} if {a} > 0.137 else {c}", "where({a} < {b} + 0.219, {c}, 0)", "floor({a} + 0.371)"),
    *("({a} > 0.137) * {b}", "{b} if -0.61 < {a} < 0.53 or not {a} < 0.93 else {c}"),
    # The branch that is not taken holds NaN.
    *("log({a}) * {b} if {a} > 0.137 else {c}", "{c} if {a} < 0.137 else {b} / sqrt({a})"),
)
SUMS = ("sum({a})", "mean({a})", "{a} - mean({a})", "mean({a} * {b})", "{a} / length()")
AXIS = (
    *("max({a})", "min({a})", "prod(1 + softsign({a}) / length())", "var({a})", "softmax({a})"),
    *("logsumexp({a})", "log_softmax({a})", "vector_norm({a} + 0.113)", "mean({a} > 0.137)"),
    *("{a} * (position() / length())", "{a} if position() == label else {b}"),
    "take_along_axis({a} + x, label)",
)
SCANS = (
    *("cumsum({a})", "cumsum({a}, reverse=true)", "cumsum({a}, reverse=back, exclusive=true)"),
    *("cumprod(softsign({a}), reverse=back)", "cumprod(softsign({a}), exclusive=true)"),
    *("linear_scan(softsign({a}), {b}, reverse=back)", "linear_scan(0.5, {a})"),
    "logcumsumexp({a}, reverse=back)",
)
# On matrices with a row for each node of a graph, or for each edge.
EDGES_TO_NODES = (
    *["unsorted_segment_sum({a}, target, count)"] * 4,
    *(f"unsorted_segment_{how}({{a}}, target, count)" for how in ("mean", "sqrt_n", "logsumexp")),
    *(f"segment_{how}({{a}}, ordered, count)" for how in ("sum", "mean", "max", "min")),
    "unsorted_segment_sum({a}, source, size(table, 0))",
    "maximum(unsorted_segment_max({a}, target, count), -9)",
    "unsorted_segment_prod(softsign({a}), target, count)",
)
NODES_TO_EDGES = (
    *["gather({a}, source)"] * 3,
    *("gather({a}, ordered)", "gather({a}, target, fill=0.5)"),
)
ON_MATRICES = (
    *("{a} - mean({a}, axis=-1, keepdims=true)", "{a} * mean({a}, axis=0)", "{a} @ mixer"),
    *("cumsum({a}, axis=1)", "softmax({a}, axis=-1)"),
)

INPUTS = {
    **{name: {} for name in ("x", "y", "z")},
    "mask": {"dtype": "bool"},
    "row": {"per_row": True},
    "label": {"per_row": True, "dtype": "index"},
    "lane": {"along_axis": True},
    "table": {"shape": ["N", "D"]},
    "messages": {"shape": ["E", "D"]},
    "weight": {"shape": ["E"]},
    "bias": {"shape": ["D"]},
    "mixer": {"shape": ["D", "D"]},
    **{name: {"dtype": "index", "shape": ["E"]} for name in ("source", "target", "ordered")},
}
ATTRS = {"gain": 0.75, "back": False, "count": {"type": "int"}}
NUMBERS = ("0", "1", "2", "0.5", "(-1.25)", "gain", "(1 / gain)")
KINDS = ("elementwise", "axis", "scan", "segment")


@dataclass
class Case:
    kind: str
    lets: dict[str, str]
    outputs: dict[str, str]
    is_complex: bool = False

    @property
    def words(self):
        return set(re.findall(r"\w+", " ".join([*self.lets.values(), *self.outputs.values()])))

    @property
    def inputs(self):
        always = "table" if self.kind == "segment" else "x"
        return [name for name in INPUTS if name in self.words | {always}]

    @property
    def has_axis(self):
        return self.kind in ("axis", "scan")

    def definition(self):
        attrs = {name: value for name, value in ATTRS.items() if name in self.words}
        parts = {
            "inputs": {name: INPUTS[name] for name in self.inputs},
            "attrs": attrs | ({"axis": -1} if self.has_axis else {}),
            "dtypes": ["float", "complex"] if self.is_complex else None,
            "let": self.lets,
            "forward": self.outputs if len(self.outputs) > 1 else self.outputs["out0"],
        }
        return {"formula": {key: value for key, value in parts.items() if value}}


class Writer:
    def __init__(self, kind, random):
        self.kind, self.random, self.lets = kind, random, {}
        self.is_complex = kind != "segment" and random.random() < 0.12
        if self.is_complex:
            self.elementwise, self.along = ARITHMETIC + COMPLEX * 2, SUMS
        else:
            self.elementwise, self.along = ARITHMETIC * 3 + SMOOTH + KINKED * 2, SUMS * 3 + AXIS
        self.scans = SCANS[:3] if self.is_complex else SCANS
        self.arrays = {
            None: ["x", "x", "y", "z", *(["row", "lane"] if kind != "elementwise" else [])],
            "nodes": ["table"],
            "edges": ["messages"],
        }

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def fill(self, pattern, depth, crossings, rows):
        parts = {"a": self.formula(depth - 1, crossings, rows)}
        for name in "bc":
            if f"{{{name}}}" in pattern:
                parts[name] = self.operand(self.random.integers(depth), rows)
        return f"({pattern.format(**parts)})"

    def operand(self, depth, rows):
        chance = self.random.random()
        if chance < 0.25:
            return self.pick(NUMBERS)
        if rows and chance < 0.55:
            return self.pick(["bias", "weight[:, None]"] if rows == "edges" else ["bias"])
        return self.formula(depth, int(chance > 0.93), rows)

    def formula(self, depth, crossings, rows):
        """`crossings` says how many reductions, scans, gathers or scatters it must nest."""
        crossings = 0 if self.kind == "elementwise" else crossings
        if crossings and self.random.random() * depth < crossings:
            text = self.crossing(max(depth, 1), crossings - 1, rows)
        elif depth <= 0:
            return self.pick(self.arrays[rows])
        elif not rows and self.random.random() < 0.06:
            text = self.fill("{a} if mask else {b}", depth, crossings, rows)
        else:
            text = self.fill(self.pick(self.elementwise), depth, crossings, rows)
        if self.random.random() < 0.75:
            return text
        name = f"t{len(self.lets)}"
        self.lets[name] = text
        self.arrays[rows] += [name, name]
        return name

    def crossing(self, depth, crossings, rows):
        if not rows:
            scans = self.kind == "scan" and (not crossings or self.random.random() < 0.5)
            return self.fill(self.pick(self.scans if scans else self.along), depth, crossings, rows)
        if self.random.random() < 0.15:
            return self.fill(self.pick(ON_MATRICES), depth, crossings, rows)
        if rows == "nodes":
            return self.fill(self.pick(EDGES_TO_NODES), depth, crossings, "edges")
        return self.fill(self.pick(NODES_TO_EDGES), depth, crossings, "nodes")


def random_case(kind, random):
    writer, outputs = Writer(kind, random), {}
    for number in range(writer.pick([1, 1, 1, 1, 2, 2, 3])):
        rows = writer.pick(["nodes", "nodes", "edges"]) if kind == "segment" else None
        depth, crossings = (1, writer.pick([0, 0, 1])) if number else (3, writer.pick([1, 1, 2]))
        outputs[f"out{number}"] = writer.formula(depth, crossings, rows)
    return Case(kind, writer.lets, outputs, writer.is_complex)


def random_arguments(case, random):
    """The inputs and the attrs, by name."""
    attrs = {"gain": float(random.uniform(0.5, 2)), "back": bool(random.integers(2))}
    draw = _graph if case.kind == "segment" else _broadcast
    shapes, exact, more_attrs = draw(case, random)
    attrs = {name: value for name, value in attrs.items() if name in case.words} | more_attrs
    # Among many values, float32 would put some on the wrong side of a kink.
    small = max(np.prod(shape) for shape in shapes.values()) < 1000
    has_kinks = re.search(r"[<>]|max|min|relu|clip|floor", str([case.lets, case.outputs]))
    single = (small or not has_kinks) and random.random() < 0.5
    inputs = {}
    for name in case.inputs:
        dtype = np.float32 if single else np.float64
        if case.is_complex and (name == "x" or random.random() < 0.6):
            dtype = np.result_type(dtype, 1j)
        values = exact[name] if name in exact else random_values(shapes[name], dtype, random)
        inputs[name] = any_layout(values, random) if random.random() < 0.4 else values
    return inputs, attrs


def random_values(shape, dtype, random):
    real, imaginary = random.uniform(-1.5, 1.5, (2, *shape))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def _broadcast(case, random):
    shape = any_shape(random, min_rank=int(case.has_axis), allow_empty=not case.has_axis)
    shapes = {"x": shape, **{name: broadcast_from(shape, random) for name in ("y", "z", "mask")}}
    if "y" in case.inputs and random.random() < 0.3:
        shapes["x"], shapes["y"] = shapes["y"], shapes["x"]
    exact = {"mask": np.array(random.random(shapes["mask"]) < 0.5)}
    if not case.has_axis:
        return shapes, exact, {}
    rank = len(shape)
    axis = int(random.integers(-rank, rank)) if case.kind == "scan" else any_axis(rank, random)
    axes = axes_of(axis, rank)
    rest = tuple(size for dim, size in enumerate(shape) if dim not in axes)
    shapes |= {"row": broadcast_from(rest, random), "lane": tuple(shape[dim] for dim in axes)}
    exact["label"] = np.array(random.integers(np.prod(shapes["lane"], dtype=int), size=rest))
    return shapes, exact, {"axis": axis}


def axes_of(axis, rank):
    return list(range(rank)) if axis is None else sorted(int(d) % rank for d in np.ravel(axis))


def _graph(case, random):
    width = int(random.choice([1, 2, 3, 8, 17, 70]))
    edges = int(random.integers(6e4, 2e5) // width if random.random() < 0.25 else 23)
    nodes = int(random.choice([1, 4, edges // 3, 2 * edges]))
    sizes = {"N": nodes, "E": edges, "D": width}
    shapes = {
        name: tuple(sizes[size] for size in options["shape"])
        for name, options in INPUTS.items()
        if "shape" in options
    }
    dtype = random.choice(["int32", "int64"])
    ids = {
        "source": random.integers(nodes, size=edges, dtype=dtype),
        "target": random.integers(-1, nodes, size=edges, dtype=dtype),
        "ordered": np.sort(random.integers(nodes, size=edges, dtype=dtype)),
    }
    return shapes, ids, {"count": nodes} if "count" in case.words else {}
