"""Floored division and its remainder, as Python and NumPy define them."""

from dataclasses import replace

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar.control import patch, repeat_while
from opsmith.scalar.emit import builder
from opsmith.scalar.machine import copysign, fabs, floor, fma, trunc
from opsmith.scalar.value import Real, Value, select, unify


def floor_divide(x1: Real, x2: Real) -> Value:
    top, bottom = unify(x1, x2)
    if FAMILY[top.dtype] != "float":
        return _divide_integers(top, bottom)[0]
    quotient = floor(top / bottom)
    # The division may have rounded up to a whole number. A quotient of 0 spares an infinite x2.
    rest = select(quotient == 0, top, fma(-quotient, bottom, top))
    quotient = select(_on_wrong_side(rest, bottom), quotient - 1, quotient)
    return select((fabs(top) == np.inf) & (bottom != 0), np.nan, quotient)


def remainder(x1: Real, x2: Real) -> Value:
    top, bottom = unify(x1, x2)
    if FAMILY[top.dtype] != "float":
        return _divide_integers(top, bottom)[1]
    rest = copysign(_reduce(fabs(top), fabs(bottom)), top)
    return copysign(select(_on_wrong_side(rest, bottom), rest + bottom, rest), bottom)


def _on_wrong_side(rest: Value, divisor: Value) -> Value:
    return select(divisor < 0, rest > 0, rest < 0)


def _reduce(top: Value, bottom: Value) -> Value:
    """The exact remainder of two magnitudes."""
    step = 2.0 ** (np.finfo(dtypes.in_registers(top.dtype)).nmant - 1)

    def subtract_multiple(rest: Value, divisor: Value) -> Value:
        # Exact, for a quotient below `step`; rounding can only make that one too large.
        rest = fma(-trunc(rest / divisor), divisor, rest)
        return select(rest < 0, rest + divisor, rest)

    def long_division() -> Value:
        valid = (bottom > 0) & (bottom < np.inf) & (top < np.inf)
        (scaled,) = repeat_while(
            lambda d: valid & (d * step <= top), lambda d: [d * step], [bottom]
        )
        rest, _ = repeat_while(
            lambda _, divisor: valid & (divisor >= bottom),
            lambda rest, divisor: [subtract_multiple(rest, divisor), divisor * (1 / step)],
            [top, scaled],
        )
        return select(valid, rest, np.nan)

    usual = select(top < bottom, top, subtract_multiple(top, bottom))
    return patch(bottom * step <= top, long_division, usual)


def _divide_integers(x1: Value, x2: Value) -> tuple[Value, Value]:
    """The floored quotient and its remainder. Dividing by 0 gives zeros; overflow wraps."""
    if dtypes.is_unsigned(x1.dtype):
        divisor = select(x2 == 0, 1, x2)
        quotient = replace(x1, ir=builder().udiv(x1.ir, divisor.ir))
    else:
        # The instruction traps on 0, and on the lowest integer over -1.
        divisor = select((x2 == 0) | (x2 == -1), 1, x2)
        quotient = select(x2 == -1, -x1, replace(x1, ir=builder().sdiv(x1.ir, divisor.ir)))
        rest = x1 - quotient * x2
        quotient = select((rest != 0) & ((rest < 0) != (x2 < 0)), quotient - 1, quotient)
    return select(x2 == 0, 0, quotient), select(x2 == 0, 0, x1 - quotient * x2)
