"""Primitives that are exact, or nearly so, in every dtype that they take."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar import machine
from opsmith.scalar.complex_value import Complex, Number, from_parts, imag_part, real_part
from opsmith.scalar.control import patch
from opsmith.scalar.conversion import Traceable, as_dtype, cast, materialise, parts_of
from opsmith.scalar.promotion import inexact_primitive
from opsmith.scalar.value import Real, Value, common_dtype, constant, is_weak, select, unify

copysign = inexact_primitive(machine.copysign)


class Rare(Value):
    """A condition that is seldom true in any lane."""


def rarely(condition: Number) -> Value:
    return Rare(truth(condition).ir, "bool")


def where(condition: Number, chosen: Number, otherwise: Number) -> Number:
    if not isinstance(condition, Value | Complex):
        return materialise(chosen if condition else otherwise)
    choose = partial(_branch if isinstance(condition, Rare) else select, truth(condition))
    real = choose(real_part(chosen), real_part(otherwise))
    if isinstance(chosen, Complex | complex) or isinstance(otherwise, Complex | complex):
        return from_parts(real, choose(imag_part(chosen), imag_part(otherwise)))
    return real


def _branch(mask: Value, chosen: Real, otherwise: Real) -> Value:
    """LLVM moves the work that only `chosen` needs into the branch."""
    rare, usual = unify(chosen, otherwise)
    return patch(mask, lambda: rare, usual)


def truth(number: Number) -> Value:
    return parts_of(as_dtype(number, "bool"))[0]


def logical_and(x1: Number, x2: Number) -> Value:
    return truth(x1) & truth(x2)


def logical_or(x1: Number, x2: Number) -> Value:
    return truth(x1) | truth(x2)


def logical_not(x: Number) -> Value:
    return ~truth(x)


def maximum(x1: Real, x2: Real) -> Value:
    a, b = unify(x1, x2)
    return select((a > b) | (a != a), a, b)


def minimum(x1: Real, x2: Real) -> Value:
    a, b = unify(x1, x2)
    return select((a < b) | (a != a), a, b)


def fma(a: Real, b: Real, c: Real) -> Value:
    a, b, c = unify(a, b, c)
    return machine.fma(a, b, c) if FAMILY[a.dtype] == "float" else a * b + c


def _rounding(instruction: Callable[[Value], Value]) -> Callable[[Value], Value]:
    return lambda x: instruction(x) if FAMILY[x.dtype] == "float" else x


floor, ceil = _rounding(machine.floor), _rounding(machine.ceil)
trunc, round = _rounding(machine.trunc), _rounding(machine.rint)


def conj(x: Number) -> Number:
    return Complex(x.real, -x.imag) if isinstance(x, Complex) else x


def real(x: Number) -> Real:
    return real_part(x)


def imag(x: Traceable) -> Value:
    return x.imag if isinstance(x, Complex) else constant(0, x.dtype)


def is_inexact(x: Number) -> bool:
    return dtypes.is_inexact(materialise(x).dtype)


def is_complex(x: Number) -> bool:
    return isinstance(x, Complex | complex)


def inexact(x: Traceable) -> Traceable:
    """An integer or bool as the float that a float op would make of it."""
    return x if isinstance(x, Complex) else x.astype(common_dtype(x, 0.0))


def _limits(x: Value) -> tuple[float, float]:
    if FAMILY[x.dtype] != "float":
        return (
            (False, True) if x.dtype == "bool" else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
        )
    largest = (2 - 2**-7) * 2.0**127 if x.dtype == "bfloat16" else float(np.finfo(x.dtype).max)
    return -largest, largest


def lowest_finite(x: Value) -> Value:
    return constant(_limits(x)[0], x.dtype)


def highest_finite(x: Value) -> Value:
    return constant(_limits(x)[1], x.dtype)


def recall(kept: Number | None, recomputed: Number) -> Number:
    """What an earlier pass kept, if it had room to. LLVM drops whichever goes unused."""
    return recomputed if kept is None else kept


def times_slope(cotangent: Number, slope: Number, either: bool) -> Number:
    cotangent = materialise(cotangent)
    vanishes = (cotangent == 0) | (materialise(slope) == 0) if either else cotangent == 0
    return where(vanishes, 0.0, cotangent * slope)  # type: ignore[operator]


def over_slope(cotangent: Number, divisor: Number) -> Number:
    cotangent = materialise(cotangent)
    return where(cotangent == 0, 0.0, cotangent / divisor)  # type: ignore[operator]


def on_axis(index: Value) -> Value:
    """Marks an index that the op checks against its axis before any kernel runs."""
    return index


def filled_like(x: Traceable, value: Number, dtype: str | None) -> Traceable:
    return cast(value, dtype or (None if is_weak(x) else x.dtype))
