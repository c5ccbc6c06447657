"""Exact scaling by powers of two, with which formulas keep sums and products in range."""

from opsmith.dtypes import SAFE_SQUARES
from opsmith.scalar.complex_value import Complex
from opsmith.scalar.exponential import scale_far
from opsmith.scalar.float_format import (
    is_finite,
    split_exponent,
)
from opsmith.scalar.machine import fabs, rint
from opsmith.scalar.promotion import inexact_primitive
from opsmith.scalar.value import Value, constant, select


def _range_scale(square: Value) -> Value:
    low, high, step = SAFE_SQUARES[square.dtype]
    in_range_or_tiny = select(square < low, step, constant(1.0, square.dtype))
    return select(square < high, in_range_or_tiny, 1 / step)


def _binary_exponent(x: Value) -> Value:
    return split_exponent(select(is_finite(x) & (x != 0), fabs(x), 1.0))[1]


def _times_exp2(x: Value, power: Value) -> Value:
    return scale_far([x], constant(1.0, x.dtype), rint(power))[0]


def _complex_times_exp2(z: Complex, power: Complex) -> Complex:
    return Complex(_times_exp2(z.real, power.real), _times_exp2(z.imag, power.real))


range_scale = inexact_primitive(_range_scale)
binary_exponent = inexact_primitive(_binary_exponent)
times_exp2 = inexact_primitive(_times_exp2, _complex_times_exp2)
