"""Calls that an op might accept, made up from its inputs, attrs and examples."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from opsmith.codegen import graph
from opsmith.codegen.function import Function
from opsmith.codegen.interpreter import MAX_ELEMENTS
from opsmith.signature import Attr, Input, Shape
from opsmith.testing.cases import Case, Flags, Indices, Uniform

Attrs = Mapping[str, Any]
Range = tuple[float, float]

DEFAULT_DOMAIN = (-3, 3)
# Indices are below this, and so is no size or count of segments that is made up here.
_INDEX_LIMIT = 3
_NAMED_SIZES = (5, 4, 7, 6, 3)
# The integers are even and odd, and crop and pad the shapes below.
_GUESSES = {
    "float": (0.7, 2.0, -0.7),
    "int": (4, 7, 1, 0),
    "ints": ((6, 7), 0, (4, 4)),
    "dtype": ("float64",),
    "bool": (False, True),
}
_MAX_GUESSES = 64

# A layout is the shapes that the numbers take in turn, and the shape of the indices.
Layout = tuple[tuple[Shape, ...], Shape]
_BROADCAST: Layout = (((5, 11), (11,), (5, 1)), (5, 11))
_STRETCHED: Layout = (((5, 1), (5, 11), ()), (11,))
_ROWS: Layout = (((9, 3),), (9,))
_GRID: Layout = (((3, 4, 2),), (3, 4))
_BATCH: Layout = (((2, 4, 6), (6, 3), (3,)), (2, 4, 3))
_PLAIN: tuple[Layout, ...] = (
    (((4, 4),), (4,)),
    (((4, 4),), (4, 4)),
    (((4,),), (4,)),
    (((2, 3, 4, 5),), (2, 3)),
    (((),), ()),
)


def is_elementwise(function: Function) -> bool:
    return function.kind == "elementwise" and not (function.composite or function.has_axis)


def thresholds(roots: Iterable[graph.Node]) -> list[float]:
    """The numbers that formulas compare something with, to six digits."""
    tests = (node for node in graph.walk(roots) if node.families == graph.BOOL)
    values = (arg.payload for node in tests for arg in node.args if arg.is_constant)
    return sorted({float(f"{v:g}") for v in values if type(v) in (int, float) and abs(v) < 1e15})


class Proposer:
    def __init__(self, function: Function) -> None:
        self.function, self.definition = function, function.definition
        self.inputs = function.definition.inputs
        self.has_indices = any(entry.kind == "index" for entry in self.inputs)
        fixed = (n for e in self.inputs for n in e.shape or () if isinstance(n, int) and n > 1)
        self.index_limit = min([_INDEX_LIMIT, *fixed])
        self.reduces = function.has_axis and function.kind in ("elementwise", "reduce", "scan")

    def proposals(self) -> Iterator[Iterator[Case]]:
        """Groups of alternatives, of which the first that works is kept."""
        first = [_ROWS if self.has_indices else _BROADCAST, *_PLAIN]
        # A reference may have another default, so the axis is always named.
        axis = {"axis": self.function.defaults.get("axis", -1)} if self.function.has_axis else {}
        yield self._shaped(axis, first)
        yield from (self._shaped({**axis, **change}, first) for change in self._changes())
        if is_elementwise(self.function):
            yield self._shaped(axis, [_STRETCHED] if self.inputs[1:] else [])
        elif not self.reduces:
            yield self._shaped(axis, [_GRID, _BATCH] if self.has_indices else [_BATCH])
        if self.has_indices:  # Some ops drop the rows of negative ids.
            yield self._shaped(axis, first[:1], lowest=-1)
        for example in self.definition.examples:
            if is_elementwise(self.function) and not self.has_indices:
                yield self._shaped(example.attrs, first)
            else:
                yield self._like_example(example.inputs, axis | dict(example.attrs))

    def _changes(self) -> Iterator[Attrs]:
        defaults, attrs = self.function.defaults, self.function.signature.attrs
        # A default of 0 or 1 would hide a factor that a gradient has lost.
        numbers = {
            attr.name: _another(defaults[attr.name])
            for attr in attrs
            if attr.type == "float" and attr.name in defaults
        }
        if numbers:
            yield numbers
        if self.reduces:
            yield {"axis": 1 if defaults.get("axis") is None else 0}
            yield {"axis": (0, 2), **({"keepdims": True} if "keepdims" in defaults else {})}
        for attr in attrs:
            if attr.name not in ("axis", "keepdims", "check") and attr.type not in (
                "float",
                "dtype",
            ):
                others = _guesses(attr)[: 2 if attr.type in ("int", "ints") else None]
                yield from ({attr.name: v} for v in others if v != defaults.get(attr.name))

    def _bases(self, given: Attrs) -> Iterator[Attrs]:
        """Values for the attrs that have no default: the examples', and then guesses."""
        required = [
            a for a in self.function.attrs if a.name not in {*self.function.defaults, *given}
        ]
        for example in self.definition.examples if required else ():
            yield {attr.name: example.attrs[attr.name] for attr in required}
        bounds = thresholds(condition for condition, _ in self.function.requirements)
        guesses = [_guesses(attr, bounds) for attr in required]
        for guess in itertools.islice(itertools.product(*guesses), _MAX_GUESSES):
            yield {attr.name: value for attr, value in zip(required, guess, strict=True)}

    def _shaped(self, given: Attrs, layouts: Sequence[Layout], lowest: int = 0) -> Iterator[Case]:
        indexed = [entry.name for entry in self.inputs if entry.kind == "index"]
        # Which indices are sorted: as few as the op allows.
        orders = dict.fromkeys([(), *((name,) for name in indexed), tuple(indexed)])
        for shapes, base, ascending in itertools.product(
            self._shapes(given.get("axis"), layouts), self._bases(given), orders
        ):
            sources: dict[str, Any] = {}
            for entry, shape in zip(self.inputs, shapes, strict=True):
                source = (
                    Indices(shape, self.index_limit, entry.name in ascending, lowest)
                    if entry.kind == "index"
                    else self._source(entry, shape)
                )
                sources[entry.name] = [source] * 3 if entry.variadic else source
            yield Case(sources, {**base, **given})

    def _shapes(self, axis: Any, layouts: Sequence[Layout]) -> Iterator[list[Shape]]:
        """A shape for each input, as it declares it or else as a layout suggests."""
        suggestions = [self._along_axis(axis)] if self.reduces else []
        for numbers, indices in layouts:
            turns = itertools.cycle(numbers)
            suggestions.append([indices if e.kind == "index" else next(turns) for e in self.inputs])
        patterns = (entry.shape or () for entry in self.inputs)
        names = dict.fromkeys(n for pattern in patterns for n in pattern if isinstance(n, str))
        # Different sizes show an axis mistaken for another, but a requirement may tie them.
        for choice in (_NAMED_SIZES, (4,), (2,)) if names else ((),):
            sizes = dict(zip(names, itertools.cycle(choice))) | {"...": _INDEX_LIMIT}
            for suggestion in suggestions:
                shapes = [
                    shape if entry.shape is None else tuple(_size(n, sizes) for n in entry.shape)
                    for entry, shape in zip(self.inputs, suggestion, strict=True)
                ]
                if max(map(math.prod, shapes)) <= MAX_ELEMENTS:
                    yield shapes

    def _along_axis(self, axis: Any) -> list[Shape]:
        space = (3, 4, 5)
        given = range(3) if axis is None else axis if isinstance(axis, tuple) else [axis]
        axes = {dim % 3 for dim in given}
        shapes = {
            "along_axis": tuple(space[dim] for dim in sorted(axes)),
            "per_row": tuple(size for dim, size in enumerate(space) if dim not in axes),
        }
        broadcast = itertools.chain([space], itertools.cycle([(4, 5), (3, 1, 5)]))
        return [
            next(broadcast) if e.layout == "broadcast" else shapes[e.layout] for e in self.inputs
        ]

    def _source(self, entry: Input, shape: Shape) -> Flags | Uniform:
        if entry.kind == "bool":
            return Flags(shape)
        return Uniform(shape, *_finite(self.definition.domains.get(entry.name, DEFAULT_DOMAIN)))

    def _like_example(self, given: Mapping[str, Any], attrs: Attrs) -> Iterator[Case]:
        """The example's shapes and indices, with numbers that lie on no kink."""
        sources: dict[str, Any] = {}
        for entry in self.inputs:
            value = given.get(entry.name, entry.default)
            if entry.kind == "index":
                sources[entry.name] = value
            elif entry.variadic:
                sources[entry.name] = [self._source(entry, np.shape(item)) for item in value]
            else:
                sources[entry.name] = self._source(entry, np.shape(value))
        yield Case(sources, attrs)


def _size(dimension: str | int, sizes: Mapping[str, int]) -> int:
    return sizes[dimension] if isinstance(dimension, str) else dimension


def _guesses(attr: Attr, bounds: Sequence[float] = ()) -> Sequence[Any]:
    if isinstance(attr.type, tuple):
        return attr.type
    convert = {"int": int, "float": float}.get(attr.type)
    beside = [convert(bound + step) for bound in bounds for step in (1, -1, 0) if convert]
    return list(dict.fromkeys([*_GUESSES[attr.type], *beside]))


def _another(default: float | None) -> float:
    if default is None or not math.isfinite(default):
        return -0.7 if default == -math.inf else 1.3
    return float(f"{default * 0.7 if abs(default) > 0.01 else 0.3:.3g}")


def _finite(domain: Range) -> Range:
    """A stretch of a domain that has an infinite end."""
    low, high = domain
    width = DEFAULT_DOMAIN[1] - DEFAULT_DOMAIN[0]
    if math.isfinite(high - low):
        return low, high
    if min(-low, high) > 1e300:
        return DEFAULT_DOMAIN
    return (low, low + width) if abs(low) < abs(high) else (high - width, high)
