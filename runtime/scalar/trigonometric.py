"""Circular functions of real floats, and their inverses."""

import math
from collections.abc import Sequence

from opsmith.scalar import coefficients as fitted
from opsmith.scalar import double_word
from opsmith.scalar.angle_reduction import Angle, reduce_angle
from opsmith.scalar.control import patch, shared
from opsmith.scalar.double_word import DoubleWord, fast_two_sum, two_product
from opsmith.scalar.float_format import at_least, at_most, negate_if_odd, times_sign
from opsmith.scalar.machine import copysign, fabs, fma, rint, sqrt
from opsmith.scalar.polynomial import correction, polynomial
from opsmith.scalar.value import Value, constant, select


def sin(x: Value) -> Value:
    return sin_cos(x)[0]


def cos(x: Value) -> Value:
    return sin_cos(x)[1]


def _odd_series(angle: Angle, coefficients: Sequence[float]) -> Value:
    r, square = angle.head, angle.head * angle.head
    return r + fma(r * square, polynomial(square, coefficients), angle.tail)


@shared
def sin_cos(x: Value) -> tuple[Value, Value]:
    angle = reduce_angle(x)
    square = angle.head * angle.head
    sine = _odd_series(angle, fitted.SIN[x.dtype])
    cosine = fma(square, polynomial(square, fitted.COS[x.dtype]), 1.0)
    swap = (angle.quarters & 1) != 0
    return (
        times_sign(negate_if_odd(select(swap, cosine, sine), angle.quarters >> 1), x),
        negate_if_odd(select(swap, sine, cosine), (angle.quarters + 1) >> 1),
    )


def tan(x: Value) -> Value:
    angle = reduce_angle(x)
    tangent = _odd_series(angle, fitted.TAN[x.dtype])
    return times_sign(select((angle.quarters & 1) != 0, -1.0 / tangent, tangent), x)


def sinpi(x: Value) -> Value:
    """sin(pi * x), exact at multiples of a half."""
    r = _modulo_two(x)
    return times_sign(_sinpi_to_half(select(fabs(r) > 0.5, copysign(1.0, r) - r, r)), x)


def cospi(x: Value) -> Value:
    """cos(pi * x), exact at multiples of a half."""
    return _sinpi_to_half(0.5 - fabs(_modulo_two(x)))


def _modulo_two(x: Value) -> Value:
    size = fabs(x)
    return fma(rint(0.5 * size), -2.0, size)


def _sinpi_to_half(r: Value) -> Value:
    pi_head, pi_tail, _ = fitted.PI[r.dtype]
    square = r * r
    return fma(r, pi_head, r * fma(square, polynomial(square, fitted.SINPI[r.dtype]), pi_tail))


def asin(x: Value) -> Value:
    outer, angle = _arcsine_to_half(x)
    return copysign(select(outer, fma(angle, -2.0, math.pi / 2), angle), x)


def acos(x: Value) -> Value:
    outer, angle = _arcsine_to_half(x)
    signed = copysign(angle, x)
    end = select(x < 0, math.pi, constant(0.0, x.dtype))
    return select(outer, fma(signed, 2.0, end), math.pi / 2 - signed)


def _arcsine_to_half(x: Value) -> tuple[Value, Value]:
    """Whether |x| > 1/2, and there half of acos(|x|), elsewhere asin(|x|)."""
    size = fabs(x)
    outer = size > 0.5
    square = select(outer, fma(size, -0.5, 0.5), size * size)
    r = select(outer, sqrt(square), size)
    return outer, fma(r * square, correction(square, fitted.ASIN[x.dtype]), r)


def atan(x: Value) -> Value:
    size = fabs(x)
    angle = _arctangent_to_one(at_most(size, 1.0 / size))
    return copysign(select(size > 1.0, math.pi / 2 - angle, angle), x)


def atan2(y: Value, x: Value) -> Value:
    rise, run = fabs(y), fabs(x)
    ratio = at_most(rise, run) / at_least(run, rise)
    # Equal sides give NaN if they are 0 or infinite.
    ratio = patch(ratio != ratio, lambda: select(rise == run, at_most(rise, 1.0), ratio), ratio)
    angle = times_sign(_arctangent_to_one(ratio), x)
    end = at_least(copysign(math.pi, -x), 0.0)
    return copysign(select(rise > run, math.pi / 2 - angle, end + angle), y)


def _arctangent_to_one(r: Value) -> Value:
    square = r * r
    return fma(r * square, correction(square, fitted.ATAN[r.dtype]), r)


def precise_atan2(y: Value, x: Value) -> DoubleWord:
    """atan2 to about a hundredth of an ULP, for sides whose products are in range."""
    dtype, rise, run = x.dtype, fabs(y), fabs(x)
    short, long = at_most(rise, run), at_least(run, rise)
    zero = constant(0.0, dtype)
    # Rotating back by the angle of the nearest slope in quarters leaves a slope under 1/8.
    slope = 0.25 * rint(4.0 * short / long)
    r, r_error = double_word.divide(
        double_word.add(two_product(long, -slope), DoubleWord(short, zero)),
        double_word.add(two_product(short, slope), DoubleWord(long, zero)),
    )
    square = r * r
    rest = fma(r * square, polynomial(square, fitted.PRECISE_ATAN[dtype]), r_error * (1 - square))
    pi = DoubleWord(*(constant(part, dtype) for part in fitted.PI[dtype][:2]))
    rotation = double_word.scale(pi, select(slope == 1.0, 0.25, zero))
    known = fitted.ATAN_QUARTER, fitted.ATAN_HALF, fitted.ATAN_THREE_QUARTERS
    for quarters, table in enumerate(known, start=1):
        parts = zip(table[dtype], rotation, strict=True)
        rotation = DoubleWord(*(select(slope == quarters / 4, new, old) for new, old in parts))
    angle = double_word.add(rotation, fast_two_sum(r, rest))
    steep = rise > run
    half_turns = select(steep, 0.5, at_least(copysign(1.0, -x), 0.0))
    direction = select(steep, -x, x)
    angle = DoubleWord(*(times_sign(part, direction) for part in angle))
    angle = double_word.add(double_word.scale(pi, half_turns), angle)
    return DoubleWord(*(times_sign(part, y) for part in angle))
