"""Floored division and its remainder, as Python and NumPy define them."""

from dataclasses import replace

import numpy as np

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar.control import patch, repeat_while, shared
from opsmith.scalar.emit import builder
from opsmith.scalar.machine import copysign, fabs, fma, rint, trunc
from opsmith.scalar.value import Real, Value, select, unify


def floor_divide(x1: Real, x2: Real) -> Value:
    return _divide(*unify(x1, x2))[0]


def remainder(x1: Real, x2: Real) -> Value:
    return _divide(*unify(x1, x2))[1]


@shared
def _divide(x1: Value, x2: Value) -> tuple[Value, Value]:
    if FAMILY[x1.dtype] != "float":
        return _divide_integers(x1, x2)
    rest = copysign(_reduce(fabs(x1), fabs(x2)), x1)
    wrong_side = (rest != 0) & ((rest < 0) != (x2 < 0))
    ratio = x1 / x2
    quotient = rint((x1 - rest) / x2)
    quotient = copysign(select(wrong_side, quotient - 1, quotient), ratio)
    return select(x2 == 0, ratio, quotient), copysign(select(wrong_side, rest + x2, rest), x2)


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
