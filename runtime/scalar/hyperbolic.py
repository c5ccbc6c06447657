"""Hyperbolic functions of real floats, and their inverses."""

import math

from opsmith.scalar import coefficients as fitted
from opsmith.scalar.control import patch, shared
from opsmith.scalar.exponential import (
    LN2,
    is_extreme,
    log_of_parts,
    reduce_by_ln2,
    split_one_plus,
    times_exp,
)
from opsmith.scalar.float_format import clamped, format_of, nearest_integer
from opsmith.scalar.machine import copysign, fabs, fma, sqrt
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.value import Value, select


def sinh(x: Value) -> Value:
    usual = moderate_sinh_cosh(x)[0]
    return copysign(patch(is_extreme(x), lambda: _half_exp(x), usual), x)


def cosh(x: Value) -> Value:
    return patch(is_extreme(x), lambda: _half_exp(x), moderate_sinh_cosh(x)[1])


def _half_exp(x: Value) -> Value:
    return times_exp([1.0], fabs(x), doublings=-1)[0]


@shared
def moderate_sinh_cosh(x: Value) -> tuple[Value, Value]:
    """sinh(|x|) and cosh(x) unless x is extreme. The addition formulas need no division."""
    exponent, power, r = reduce_by_ln2(fabs(x))
    half_inverse = 0.5 * nearest_integer(exponent, -1.0)[1]
    whole_sinh, whole_cosh = fma(power, 0.5, -half_inverse), fma(power, 0.5, half_inverse)
    square = r * r
    odd = r * polynomial(square, fitted.SINH[x.dtype])
    even = polynomial(square, fitted.COSH[x.dtype])

    def advance(value: Value, slope: Value) -> Value:
        return fma(square, fma(value, even, slope * odd), fma(slope, r, value))

    return advance(whole_sinh, whole_cosh), advance(whole_cosh, whole_sinh)


@shared
def tanh(x: Value) -> Value:
    """The addition formula, with `tanh(n * ln(2) / 2) = (2**n - 1) / (2**n + 1)`."""
    x = clamped(x, -20.0, 20.0)
    exponent, power = nearest_integer(x, 2 / LN2)
    # The slope falls faster than the exponent grows, so one word of ln 2 is enough.
    r = fma(exponent, -LN2 / 2, x)
    square = r * r
    # Written so that at x = 0 each term beside r is -0, and r's sign comes through for free.
    small = fma(fma(r, square, 0.0), polynomial(square, fitted.TANH[x.dtype]), r)
    below, above = -(1.0 - power), power + 1.0
    return fma(small, above, below) / fma(small, below, above)


def asinh(x: Value) -> Value:
    size = fabs(x)
    excess = fma(size, size / (1.0 + sqrt(fma(size, size, 1.0))), size)
    return copysign(_log1p_or_log_twice(excess, size), x)


def acosh(x: Value) -> Value:
    excess = select(x < 1.0, math.nan, (x - 1.0) + sqrt(fma(x, x, -1.0)))
    return _log1p_or_log_twice(excess, x)


def _log1p_or_log_twice(excess: Value, x: Value) -> Value:
    """`log1p(excess)`, or its limit `log(2 * x)` where the square of x might overflow."""
    large = x > 1 / format_of(x).epsilon
    fraction, exponent = split_one_plus(select(large, x, excess))
    return log_of_parts(fraction, select(large, exponent + 1.0, exponent))


def atanh(x: Value) -> Value:
    size = fabs(x)
    twice = size + size
    # 2x / (1 - x), arranged so that only its smaller term carries the quotient's error.
    excess = fma(twice, size / (1.0 - size), twice)
    excess = select(size > 1.0, math.nan, excess)
    return copysign(0.5 * log_of_parts(*split_one_plus(excess)), x)
