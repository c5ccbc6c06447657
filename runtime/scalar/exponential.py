"""Exponentials and logarithms of real floats."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opsmith.scalar import coefficients as fitted
from opsmith.scalar.control import patch, patch_all, shared
from opsmith.scalar.double_word import DoubleWord, fast_two_sum, two_product
from opsmith.scalar.float_format import (
    at_least,
    clamped,
    format_of,
    nearest_integer,
    split_any,
    split_exponent,
    split_normal,
)
from opsmith.scalar.machine import copysign, fabs, fma
from opsmith.scalar.polynomial import correction, polynomial
from opsmith.scalar.value import Real, Value, select

LN2 = math.log(2)


class Reduced(NamedTuple):
    """An argument written as `exponent * ln 2 + remainder`."""

    exponent: Value
    power: Value  # 2**exponent, unless the argument is extreme.
    remainder: Value


def reduce_by_ln2(x: Value, tail: Value | None = None) -> Reduced:
    ln2_head, ln2_tail = fitted.LN2[x.dtype]
    exponent, power = nearest_integer(x, 1 / LN2)
    exact = fma(exponent, -ln2_head, x)
    if tail is None:
        return Reduced(exponent, power, fma(exponent, -ln2_tail, exact))
    return Reduced(exponent, power, exact + fma(exponent, -ln2_tail, tail))


def expm1_of_remainder(r: Value) -> Value:
    return fma(correction(r, fitted.EXPM1[r.dtype]), r * r, r)


def is_extreme(x: Value) -> Value:
    """Whether exp(x) or exp(-x) is near the end of the normal numbers, or past it."""
    return fabs(x) > (format_of(x).bias - 3) * LN2


@shared
def exp(x: Value) -> Value:
    return times_exp([1.0], x)[0]


def times_exp(
    factors: Sequence[Real], x: Value, tail: Value | None = None, doublings: int = 0
) -> tuple[Value, ...]:
    """Each factor times `exp(x + tail) * 2**doublings`, even where that alone is out of range.

    `tail` is at most a few ULP of `x`, and `doublings` is between -1 and 2.
    """
    exponent, power, r = reduce_by_ln2(x, tail)
    power = power * 2.0**doublings
    if tail is None:
        excess = expm1_of_remainder(r)
        mantissa, usual = excess + 1.0, fma(excess, power, power)
    else:  # Slower, and a fifth of an ULP closer, which makes whole powers exact.
        mantissa = fma(fma(polynomial(r, fitted.EXPM1[x.dtype]), r, 1.0), r, 1.0)
        usual = mantissa * power
    return patch_all(
        is_extreme(x),
        lambda: scale_far(factors, mantissa, exponent + doublings),
        [usual * factor for factor in factors],
    )


def exp2(x: Value) -> Value:
    exponent, power = nearest_integer(x)
    mantissa = polynomial(x - exponent, (1.0, *fitted.EXP2[x.dtype]))
    extreme = fabs(x) > format_of(x).bias - 1
    return patch(extreme, lambda: scale_far([1.0], mantissa, exponent)[0], mantissa * power)


def scale_far(factors: Sequence[Real], mantissa: Value, exponent: Value) -> list[Value]:
    """Each factor times `mantissa * 2**exponent`, in three steps that each stay in range."""
    limit = 3 * (format_of(mantissa).bias - 2)
    mantissa = select(fabs(exponent) > limit, 1.0, mantissa)
    exponent = clamped(exponent, -limit, limit)
    third, step = nearest_integer(exponent, 1 / 3)
    _, last_step = nearest_integer(fma(third, -2.0, exponent))
    return [factor * step * mantissa * step * last_step for factor in factors]


def expm1(x: Value) -> Value:
    # Further down the result is -1, and the clamp spares those arguments the rare path.
    floored = at_least(x, -40.0)
    exponent, power, r = reduce_by_ln2(floored)
    curve = r * r * polynomial(r, fitted.EXPM1[x.dtype])
    usual = copysign(fma(curve, power, fma(r, power, power - 1.0)), x)
    return patch(
        is_extreme(floored), lambda: scale_far([1.0], (curve + r) + 1.0, exponent)[0], usual
    )


@shared
def log(x: Value) -> Value:
    mantissa, exponent = split_exponent(x)
    return log_of_parts(mantissa - 1.0, exponent)


def log1p(x: Value) -> Value:
    return copysign(log_of_parts(*split_one_plus(x)), x)


def log1p_of_fraction(x: Value) -> Value:
    """log1p on [0, 1], where there is no exponent to take out."""
    return fma(*_log_curve(x, fitted.LOG_OF_FRACTION[x.dtype]), x)


def log2(x: Value) -> Value:
    return _log_in_base(x, fitted.LOG2_E[x.dtype], 1.0)


def log10(x: Value) -> Value:
    return _log_in_base(x, fitted.LOG10_E[x.dtype], *fitted.LOG10_2[x.dtype])


def split_one_plus(x: Value) -> tuple[Value, Value]:
    """f and k with `1 + x = (1 + f) * 2**k`, where f keeps the digits that `1 + x` drops."""
    total = x + 1.0
    _, exponent = split_normal(total)
    _, shrink = nearest_integer(exponent, -1.0)

    def far() -> tuple[Value, Value]:
        mantissa, exponent = split_any(total)
        return mantissa - 1.0, exponent

    usual = (x > -1.0) & (x < 1 / format_of(x).tiny)
    fraction, exponent = patch_all(~usual, far, [fma(x, shrink, shrink - 1.0), exponent])
    return fraction, exponent


def log_of_parts(fraction: Value, exponent: Value) -> Value:
    """The logarithm of `(1 + fraction) * 2**exponent`."""
    return fma(exponent, LN2, fma(*_log_curve(fraction, fitted.LOG[fraction.dtype]), fraction))


def _log_curve(f: Value, coefficients: Sequence[float]) -> tuple[Value, Value]:
    """Two numbers whose product is `log1p(f) - f`."""
    if f.dtype == "float32":
        return f * f, polynomial(f, coefficients)
    # In float64 a division is cheaper than the ten or so terms that it saves.
    s = f / (f + 2.0)
    square = s * s
    return s, fma(square, correction(square, coefficients), -f)


def _log_in_base(x: Value, log_of_e: Sequence[float], *log_of_2: float) -> Value:
    """The base is given by its logarithms of e and of 2, each as a sum of words."""
    mantissa, exponent = split_exponent(x)
    f = mantissa - 1.0
    first, second = _log_curve(f, fitted.LOG[x.dtype])
    head, tail = log_of_e
    total = fma(f, head, fma(first * second, head, f * tail))
    for word in reversed(log_of_2):
        total = fma(exponent, word, total)
    return total


def precise_log(mantissa: Value, exponent: Value) -> DoubleWord:
    """The logarithm of `mantissa * 2**exponent`, precise enough to multiply and exponentiate.

    It sums `2 * atanh(s)` for `s = (m - 1) / (m + 1)`, the first two terms in double words.
    """
    dtype = mantissa.dtype
    f = mantissa - 1.0
    inverse = 1.0 / (mantissa + 1.0)
    s = f * inverse
    twice = s + s
    s_error = fma(-s, f, f - twice) * inverse
    square, square_error = two_product(s, s)
    cube, cube_error = two_product(square, s)
    two_thirds, two_thirds_error = fitted.TWO_THIRDS[dtype]
    series = fma(cube, two_thirds, twice)
    tail = fma(cube, two_thirds, twice - series)
    tail = fma(fma(square_error, s, cube_error), two_thirds, tail)
    tail = fma(s_error, polynomial(square, (2.0, 2.0, 2.0)), tail)
    tail = fma(cube, polynomial(square, (two_thirds_error, *fitted.PRECISE_LOG[dtype])), tail)
    ln2_head, ln2_tail = fitted.SHORT_LN2[dtype]
    head, error = fast_two_sum(exponent * ln2_head, series)
    return fast_two_sum(head, fma(exponent, ln2_tail, tail + error))
