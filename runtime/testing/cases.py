"""Calls of an op, described briefly enough to print, and the arrays that they stand for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.signature import Input, Shape, Signature

# NumPy promises this generator's numbers for every version, and a build chooses cases by them.
Random = np.random.RandomState


@dataclass(frozen=True)
class Uniform:
    """Numbers between two bounds. For complex ones, those bound the real part."""

    shape: Shape
    low: float
    high: float

    def draw(self, random: Random, dtype: str) -> Any:
        values = random.uniform(self.low, self.high, self.shape)
        family = dtypes.FAMILY[dtype]
        if family == "bool":
            return values > (self.low + self.high) / 2
        if family == "int":  # Away from zero, which integers and floats divide by differently.
            whole = np.copysign(np.ceil(np.abs(values)), values)
            whole = np.abs(whole) if dtypes.is_unsigned(dtype) else whole
            return np.clip(whole, np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2)
        if family == "complex":
            reach = min(1.5, (self.high - self.low) / 2)
            return values + 1j * random.uniform(-reach, reach, self.shape)
        return values


@dataclass(frozen=True)
class Indices:
    shape: Shape
    limit: int
    ascending: bool = False
    lowest: int = 0

    def draw(self, random: Random, dtype: str) -> Any:
        indices = random.randint(self.lowest, self.limit, math.prod(self.shape), np.int64)
        return (np.sort(indices) if self.ascending else indices).reshape(self.shape)


@dataclass(frozen=True)
class Flags:
    shape: Shape

    def draw(self, random: Random, dtype: str) -> Any:
        return random.random(self.shape) < 0.5


@dataclass(frozen=True)
class Case:
    # Each a source of random values or the values themselves; a list of those if variadic.
    inputs: Mapping[str, Any]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    # The narrowest float that the op casts to, whatever it is given, if it casts at all.
    precision: str | None = None

    def arrays(self, signature: Signature, dtype: str) -> list[Any]:
        """The inputs, laid out flat. The same case always gives the same ones."""
        random = Random(0)
        sources = signature.flatten([self.inputs[name] for name in signature.input_names])
        arrays = []
        for entry, source in zip(signature.entries(len(sources)), sources, strict=True):
            # Narrow numbers have kernels of their own anyway, so narrow indices go with them.
            narrow = isinstance(source, Indices) and dtypes.itemsize(dtypes.real_of(dtype)) < 8
            own = "int32" if narrow else _dtype_for(entry, dtype)
            values = source.draw(random, own) if hasattr(source, "draw") else source
            with np.errstate(over="ignore"):
                arrays.append(np.asarray(values).astype(dtypes.to_numpy(own)))
        return arrays


def _dtype_for(entry: Input, dtype: str) -> str:
    if entry.kind != "number":
        return "bool" if entry.kind == "bool" else "int64"
    order = list(dtypes.FAMILIES)
    if not entry.families or order.index(dtypes.FAMILY[dtype]) <= order.index(entry.families[-1]):
        return dtype
    return {"float": dtypes.real_of(dtype), "int": "int64", "bool": "bool"}[entry.families[-1]]


@dataclass(frozen=True)
class Example:
    inputs: Mapping[str, Any]  # Numbers, or nested lists of them.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    outputs: Mapping[str, Any] = field(default_factory=dict)
    gradients: Mapping[str, Any] = field(default_factory=dict)
    cotangents: Mapping[str, Any] = field(default_factory=dict)  # By output; else ones.

    def arrays(self, signature: Signature) -> list[Any]:
        """Whole numbers stay integers only if the op takes those and no gradient is shown."""
        given = signature.flatten([self.inputs.get(e.name, e.default) for e in signature.inputs])
        pairs = list(zip(signature.entries(len(given)), map(np.asarray, given), strict=True))
        kinds = {array.dtype.kind for entry, array in pairs if entry.kind == "number"}
        dtype = "float64"
        if not self.gradients and kinds == {"b"} and "bool" in signature.families:
            dtype = "bool"
        elif not self.gradients and kinds <= {"b", "i"} and "int" in signature.families:
            dtype = "int64"
        return [
            array if array.dtype.kind == "c" else array.astype(_dtype_for(entry, dtype))
            for entry, array in pairs
        ]

    def cotangents_for(self, signature: Signature, outputs: Sequence[Any]) -> list[Any]:
        given = [self.cotangents.get(name, 1) for name in signature.output_names]
        if signature.outputs[0].variadic:
            given = given[0] if isinstance(given[0], list) else given * len(outputs)
        return [
            np.broadcast_to(value, output.shape).astype(output.dtype) if moves(output) else None
            for value, output in zip(given, outputs, strict=True)
        ]


def moves(array: Any) -> bool:
    """Whether an array's dtype is one that has derivatives."""
    return dtypes.is_inexact(dtypes.name_of(array.dtype))


def widened(array: Any) -> Any:
    return np.asarray(array).astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def epsilon(dtype: str) -> float:
    return 2.0**-7 if dtype == "bfloat16" else float(np.finfo(dtype).eps)


def matches_example(actual: Any, expected: Any) -> bool:
    """To 1e-6, relative or absolute. One number may stand for a whole array of it."""
    if isinstance(actual, list):
        same_count = isinstance(expected, list) and len(actual) == len(expected)
        return same_count and all(map(matches_example, actual, expected))
    actual, expected = widened(actual), widened(expected)
    if expected.shape not in ((), actual.shape) and (actual.size or expected.size):
        return False
    return not actual.size or bool(np.isclose(actual, expected, 1e-6, 1e-6, equal_nan=True).all())
