"""Powers and roots of real floats."""

import math

from opsmith.scalar import coefficients as fitted
from opsmith.scalar import double_word
from opsmith.scalar.control import patch, shared
from opsmith.scalar.double_word import DoubleWord, two_sum
from opsmith.scalar.exponential import precise_log, times_exp
from opsmith.scalar.float_format import (
    is_finite,
    is_infinite,
    is_moderate,
    is_positive_normal,
    moderated,
    nearest_integer,
    split_exponent,
    times_sign,
)
from opsmith.scalar.machine import copysign, fabs, fma, rint, sqrt
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.value import Real, Value, constant, select


def pow(x: Value, y: Value) -> Value:
    size = times_exp([1.0], *double_word.scale(_log_of_size(x), y))[0]
    return patch(_is_unusual(x, y), lambda: _unusual_power(x, y, y, size, 1.0), size)


def pow_slope(x: Value, y: Value, power: Value) -> Value:
    """`y * x**(y - 1)`, and 0 where y is 0, given `x**y`."""
    ratio = power / x
    usual = is_positive_normal(fabs(power)) & is_positive_normal(fabs(ratio)) & (y != 0)
    return patch(~usual, lambda: _slope_at_any_size(x, y), y * ratio)


def _slope_at_any_size(x: Value, y: Value) -> Value:
    """Where the power is out of range its slope may not be. This never rounds `y - 1`."""
    lowered = two_sum(y, -1.0)
    size = times_exp([y], *double_word.multiply(_log_of_size(x), lowered))[0]

    def unusual() -> Value:
        slope = _unusual_power(x, lowered.head, y, size, y)
        # Lowering an integer changes its parity.
        return select(y == 0, 0.0, select(rint(y) == y, times_sign(slope, x), slope))

    return patch(_is_unusual(x, y), unusual, size)


def _log_of_size(x: Value) -> DoubleWord:
    return precise_log(*split_exponent(fabs(x)))


def _is_unusual(x: Value, y: Value) -> Value:
    return ~((x > 0) & (x < math.inf) & is_finite(y))


def _unusual_power(x: Value, y: Value, parity: Value, size: Value, factor: Real) -> Value:
    """C99's cases of `factor * x**y`, given `factor * |x|**y` for finite, non-zero arguments.

    A negative base takes its sign from `parity`, and needs that to be an integer.
    """
    base = fabs(x)
    limit = select((base > 1.0) ^ (y < 0), math.inf, constant(0.0, x.dtype))
    at_limit = ((base == 0) | (base == math.inf) | is_infinite(y)) & (x == x) & (y == y)
    size = select(at_limit, copysign(limit, factor), size)
    size = select((y == 0) | (base == 1.0), factor, size)
    whole = rint(parity) == parity
    odd = whole & (rint(0.5 * parity) != 0.5 * parity)
    undefined = (x < 0) & (x > -math.inf) & ~whole
    return select(undefined, math.nan, select(odd, times_sign(size, x), size))


def cbrt(x: Value) -> Value:
    mantissa, exponent = split_exponent(fabs(x))
    third, scale = nearest_integer(exponent, 1 / 3)
    left_over, left_over_power = nearest_integer(fma(third, -3.0, exponent))
    cube = mantissa * left_over_power
    # The parabola through 2**(-n / 3) at n = -1, 0 and 1.
    low, high = 2 ** (1 / 3), 2 ** (-1 / 3)
    inverse = polynomial(left_over, (1.0, (high - low) / 2, (high + low) / 2 - 1))
    inverse = inverse * polynomial(mantissa - 1.0, fitted.INVERSE_CBRT[x.dtype])
    # Newton's steps on the inverse root need no division.
    if x.dtype == "float64":
        inverse = fma(inverse * (1 / 3), fma(-cube * inverse, inverse * inverse, 1.0), inverse)
    inverse_square = inverse * inverse
    root = cube * inverse_square
    root = fma(fma(-root * root, root, cube), inverse_square * (1 / 3), root)
    return select(is_finite(exponent), copysign(root * scale, x), x)


@shared
def hypot(x: Value, y: Value) -> Value:
    def rescaled() -> Value:
        a, b, scale = moderated(x, y)
        return sqrt(fma(a, a, b * b)) / scale

    squares = fma(x, x, y * y)
    return patch(~is_moderate(squares), rescaled, sqrt(squares))
