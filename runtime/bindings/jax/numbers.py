"""Runs generated formulas on JAX arrays.

Each number pairs an array with a value of `opsmith.scalar`, traced into code that is thrown
away. That value decides every dtype, so the rules of promotion are the kernels' own.
"""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from types import FunctionType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opsmith import dtypes, scalar
from opsmith.bindings.jax import functions
from opsmith.bindings.jax.promotion import narrow
from opsmith.dtypes import FAMILY
from opsmith.job import zero
from opsmith.scalar.complex_value import real_part
from opsmith.scalar.marker import Traced
from opsmith.scalar.reduction import Carry, identity
from opsmith.scalar.value import common_dtype
from opsmith.signature import Shape


def _arithmetic(traced: Callable[..., Any], function: Callable[..., Any]) -> tuple[Any, Any]:
    """An operator's method, and its reflection."""
    return lambda a, b: _apply(traced, function, a, b), lambda a, b: _apply(traced, function, b, a)


def _comparison(function: Callable[..., Any]) -> Any:
    return lambda a, b: _compare(function, a, b)


@dataclass(frozen=True, eq=False)
class Number:
    array: Any
    kind: Any

    __add__, __radd__ = _arithmetic(operator.add, operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub, functions.subtract)
    __mul__, __rmul__ = _arithmetic(operator.mul, functions.multiply)
    __truediv__, __rtruediv__ = _arithmetic(operator.truediv, functions.divide)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)
    __eq__, __ne__ = _comparison(operator.eq), _comparison(operator.ne)

    def __neg__(self) -> Any:
        return _apply(operator.neg, jnp.negative, self)


@dataclass(frozen=True)
class Scan:
    """Stands in for a scan's carry. The whole axis is scanned at once."""

    dtype: str
    shape: Shape
    axis: int
    reverse: bool


def held(value: Any, dtype: str) -> Any:
    """A number or array in the dtype that arithmetic on `dtype` is done in."""
    value, dtype = _array(value), narrow(dtypes.in_registers(dtype))
    if jnp.iscomplexobj(value) and FAMILY[dtype] != "complex":
        value = value != 0 if dtype == "bool" else value.real
    if isinstance(value, jax.Array):
        return value.astype(dtype)
    if FAMILY[dtype] == "int":
        value = min(max(value, np.iinfo(dtype).min), np.iinfo(dtype).max)
    with np.errstate(all="ignore"):
        return jnp.asarray(np.asarray(value).astype(dtype))


def read(value: Any, dtype: str, weak: bool) -> Number:
    return Number(held(value, dtype), zero(dtype, weak))


def _array(value: Any) -> Any:
    return value.array if isinstance(value, Number) else value


def _kind(value: Any) -> Any:
    return value.kind if isinstance(value, Number) else value


def _in_width(value: Any, dtype: str) -> Any:
    """A real operand of a complex result stays real, or an infinity would meet a zero."""
    is_complex = jnp.iscomplexobj(_array(value))
    return held(value, dtypes.complex_of(dtype) if is_complex else dtypes.real_of(dtype))


def _apply(traced: Callable[..., Any], function: Callable[..., Any], *operands: Any) -> Any:
    """For a primitive whose operands all take the width of its result."""
    kind = traced(*map(_kind, operands))
    if not hasattr(kind, "dtype"):  # Known while compiling.
        return kind
    result = function(*(_in_width(value, kind.dtype) for value in operands))
    return Number(held(result, kind.dtype), kind)


def _compare(function: Callable[..., Any], *operands: Any) -> Number:
    kinds = list(map(_kind, operands))
    dtype = common_dtype(*map(real_part, kinds))
    if dtypes.is_inexact(dtype):
        return Number(function(*(_in_width(v, dtype) for v in operands)), function(*kinds))
    first, second = (v.array if isinstance(v, Number) else held(v, "int64") for v in operands)
    # Promotion alone would wrap a large unsigned integer.
    negative = [value < 0 for value in (first, second)]
    by_sign = function(negative[1], negative[0])
    wide = [value.astype(narrow("uint64")) for value in (first, second)]
    return Number(jnp.where(negative[0] != negative[1], by_sign, function(*wide)), function(*kinds))


def _where(condition: Any, chosen: Any, otherwise: Any) -> Any:
    def select(*choices: Any) -> Any:
        return jnp.where(held(condition, "bool"), *choices)

    if not isinstance(condition, Number):
        taken = chosen if condition else otherwise
        return _apply(lambda kind: scalar.where(True, kind, kind), lambda value: value, taken)
    return _apply(partial(scalar.where, condition.kind), select, chosen, otherwise)


def _cast(x: Any, dtype: str | None) -> Number:
    kind = scalar.cast(_kind(x), dtype)
    if kind.dtype not in dtypes.HALVES:
        return Number(held(x, kind.dtype), kind)  # XLA saturates too, and makes NaN 0.
    return Number(held(jnp.asarray(jnp.real(_array(x))).astype(kind.dtype), kind.dtype), kind)


def _filled_like(x: Number, value: Any, dtype: str | None) -> Number:
    return _cast(value, scalar.filled_like(x.kind, _kind(value), dtype).dtype)


def _finite_limit(end: str, x: Number) -> Number:
    dtype = narrow(x.kind.dtype)
    if dtype == "bool":
        return read(end == "max", dtype, False)
    limits: Any = jnp.iinfo(dtype) if FAMILY[dtype] == "int" else jnp.finfo(dtype)
    return read(np.asarray(getattr(limits, end)).item(), x.kind.dtype, False)


def _times_slope(cotangent: Any, slope: Any, either: Any) -> Any:
    traced = partial(scalar.times_slope, either=either)
    return _apply(traced, partial(functions.times_slope, either=either), cotangent, slope)


def _polygamma(x: Any, n: Any) -> Any:
    order = _array(n)
    return _apply(lambda x: scalar.polygamma(x, _kind(n)), partial(functions.polygamma, order), x)


def _scan(name: str, scan: Scan, *operands: Any) -> tuple[Number, Number]:
    kind, _ = getattr(scalar, name)(Carry(zero(scan.dtype)), *map(_kind, operands))
    terms = operands[:1] if name in _RUNNING else operands
    arrays = [jnp.broadcast_to(held(term, kind.dtype), scan.shape) for term in terms]
    if name == "shift":
        result = _shifted(scan, arrays[0], 0)
    elif name in _RUNNING:
        reduce, function = _RUNNING[name]
        result = function(arrays[0], scan.axis, scan.reverse)
        if operands[1]:
            result = _shifted(scan, result, identity(reduce, result.dtype.name))
    else:
        result = _recur(scan, functions.RECURRENCES[name], *arrays)
    return Number(result, kind), Number(result, kind)


_RUNNING = {
    "cumsum": ("sum", jax.lax.cumsum),
    "cumprod": ("prod", jax.lax.cumprod),
    "cummax": ("max", jax.lax.cummax),
}


def _shifted(scan: Scan, array: Any, first: float) -> Any:
    padding = [(0, 0, 0)] * array.ndim
    if array.shape[scan.axis]:
        padding[scan.axis] = (-1, 1, 0) if scan.reverse else (1, -1, 0)
    return jax.lax.pad(array, jnp.asarray(first, array.dtype), padding)


def _recur(scan: Scan, step: Callable[..., Any], *terms: Any) -> Any:
    """One element after another, since regrouped products could overflow."""
    leading = [jnp.moveaxis(term, scan.axis, 0) for term in terms]

    def advance(state: Any, current: Any) -> tuple[Any, Any]:
        return (step(*current, state),) * 2

    start = jnp.zeros_like(leading[0], shape=leading[0].shape[1:])
    return jnp.moveaxis(
        jax.lax.scan(advance, start, leading, reverse=scan.reverse)[1], 0, scan.axis
    )


PRIMITIVES: dict[str, Callable[..., Any]] = {
    **{name: partial(_apply, getattr(scalar, name), f) for name, f in functions.FUNCTIONS.items()},
    **{name: partial(_scan, name) for name in ("shift", *_RUNNING, *functions.RECURRENCES)},
    "cast": _cast,
    "filled_like": _filled_like,
    "highest_finite": partial(_finite_limit, "max"),
    "is_complex": lambda x: scalar.is_complex(_kind(x)),
    "is_inexact": lambda x: scalar.is_inexact(_kind(x)),
    "lowest_finite": partial(_finite_limit, "min"),
    "on_axis": scalar.on_axis,
    "polygamma": _polygamma,
    "recall": scalar.recall,
    "times_slope": _times_slope,
    "where": _where,
}


@cache
def translate(formula: Traced) -> Callable[..., Any]:
    """The same code, with these primitives in place of those that it imported."""
    function: Any = formula.function
    by_identity = {id(getattr(scalar, name)): value for name, value in PRIMITIVES.items()}
    names = {name: by_identity.get(id(v), v) for name, v in function.__globals__.items()}
    return FunctionType(function.__code__, names)
