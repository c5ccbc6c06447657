"""Works out, in Python and float64, what depends on attrs and shapes alone.

Every elementwise primitive is here under its own name. None passes through arithmetic, since
both sides of `a if n is None else n + 1` are worked out.
"""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith import arrays, reference
from opsmith.standard import ops

_ON_TUPLES_AND_TEXT = {
    "add": operator.add,
    "multiply": operator.mul,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


def require(condition: Any, message: str) -> None:
    if condition is not None and not condition:
        raise ValueError(message)


def where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return chosen if condition else otherwise


def is_none(value: Any) -> bool:
    return value is None


def logical_or(first: Any, second: Any) -> Any:
    return _logic(bool(first or second), first, second)


def logical_and(first: Any, second: Any) -> Any:
    return _logic(bool(first and second), first, second)


def _logic(result: bool, *operands: Any) -> Any:
    """A Python bool is compiled into kernels, so one that numbers decide stays a NumPy bool."""
    return result if all(isinstance(v, bool | str | None) for v in operands) else np.bool_(result)


def shape(array: Any) -> Any:
    """For a list of arrays, a list of shapes."""
    if isinstance(array, list):
        return list(map(shape, array))
    return builtins.tuple(getattr(array, "shape", ()))


def size(sizes: Any, axis: int | None = None) -> Any:
    if isinstance(sizes, list):
        return builtins.tuple(size(each, axis) for each in sizes)
    if sizes is None:
        return None
    sizes = (sizes,) if isinstance(sizes, int) else sizes
    if axis is None:
        return math.prod(sizes)
    if not -len(sizes) <= axis < len(sizes):
        raise np.exceptions.AxisError(axis, len(sizes))
    return sizes[axis]


def rank(sizes: Any) -> int | None:
    return None if sizes is None else 1 if isinstance(sizes, int) else len(sizes)


def segment_count(ids: Any, given: int | None) -> int:
    """`given`, or else as many as the highest id needs."""
    if given is not None:
        return given
    if arrays.package_of(ids) == "dask":
        raise ValueError("Dask arrays need num_segments, which sets the result's shape")
    if not math.prod(arrays.shape_of(ids)):
        return 0
    highest = ops.max(ids)
    try:
        return max(0, int(highest) + 1)
    except (TypeError, RuntimeError) as error:
        raise ValueError(
            "traced code must pass num_segments, which sets the result's shape"
        ) from error


def part(sizes: Any, start: int | None, stop: int | None) -> Any:
    return sizes[start:stop]


def tuple(*items: Any) -> builtins.tuple[Any, ...]:
    return items


def integer(value: Any) -> Any:
    """For an int attr. A fraction is left for the op that gets it to refuse."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def pow(base: Any, exponent: Any) -> Any:
    result = __getattr__("pow")(base and base * 1.0, exponent)
    exact = isinstance(base, int) and isinstance(exponent, int) and exponent >= 0
    return int(result) if exact and abs(result) < 2**53 else result


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in reference.ELEMENTWISE:
        raise AttributeError(name)

    def on_numbers(*operands: Any) -> Any:
        absent = any(value is None for value in operands)
        if absent and name in ("add", "multiply"):
            return None
        if any(isinstance(value, builtins.tuple | str) for value in operands):
            if name not in _ON_TUPLES_AND_TEXT:
                raise TypeError(f"{name} needs numbers, not {operands}")
            return _ON_TUPLES_AND_TEXT[name](*operands)
        if absent:
            return None
        if name in ("add", "subtract", "multiply", "negative"):  # Bools count as 0 and 1.
            operands = builtins.tuple(
                int(v) if isinstance(v, bool | np.bool_) else v for v in operands
            )
        with np.errstate(all="ignore"):
            result = np.asarray(reference.ELEMENTWISE[name](*operands)).item()
            if type(result) is int and name in ("add", "subtract", "multiply"):
                # int64 would wrap.
                rounded = reference.ELEMENTWISE[name](*map(float, operands)).item()
                result = result if abs(rounded) < 2**62 else rounded
        return _logic(result, *operands) if isinstance(result, bool) else result

    return on_numbers
