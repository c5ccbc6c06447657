"""The layout of float32 and float64, and exact operations on signs and exponents."""

import math
from dataclasses import dataclass

from opsmith.scalar.control import patch_all
from opsmith.scalar.machine import copysign, fabs, fma
from opsmith.scalar.value import Real, Value, constant, select


@dataclass(frozen=True)
class Format:
    width: int
    fraction_bits: int
    bias: int

    @property
    def unsigned(self) -> str:
        return f"uint{self.width}"

    @property
    def epsilon(self) -> float:
        return 2.0**-self.fraction_bits

    @property
    def tiny(self) -> float:
        """The smallest normal number."""
        return 2.0 ** (1 - self.bias)

    @property
    def rounder(self) -> float:
        """Adding this rounds a small number to an integer, and leaves it in the lowest bits."""
        return 1.5 * 2.0**self.fraction_bits


_FORMATS = {"float32": Format(32, 23, 127), "float64": Format(64, 52, 1023)}


def format_of(x: Value) -> Format:
    return _FORMATS[x.dtype]


def bits_of(x: Value) -> Value:
    return x.view(format_of(x).unsigned)


def at_most(x: Value, limit: Real) -> Value:
    """The smaller of the two in one instruction: `x` if either is NaN."""
    return select(x > limit, limit, x)


def at_least(x: Value, limit: Real) -> Value:
    """The larger of the two in one instruction: `x` if either is NaN."""
    return select(x < limit, limit, x)


def clamped(x: Value, low: float, high: float) -> Value:
    """`x` held between two bounds in two instructions. NaN stays."""
    return at_least(at_most(x, high), low)


def is_infinite(x: Value) -> Value:
    return fabs(x) == math.inf


def is_finite(x: Value) -> Value:
    return fabs(x) < math.inf


def is_positive_normal(x: Value) -> Value:
    """One more in the exponent takes inf and NaN below zero, so one comparison is enough."""
    step = 1 << format_of(x).fraction_bits
    return (bits_of(x) + step).view(f"int{format_of(x).width}") >= 2 * step


def times_sign(x: Value, sign: Value) -> Value:
    """`x`, negated where the sign bit of `sign` is set."""
    return (bits_of(x) ^ (bits_of(sign) & (1 << (format_of(x).width - 1)))).view(x.dtype)


def negate_if_odd(x: Value, count: Value) -> Value:
    """For an unsigned `count` as wide as `x`."""
    return (bits_of(x) ^ (count << (format_of(x).width - 1))).view(x.dtype)


def small_integer_as(dtype: str, integer: Value, less: int = 0) -> Value:
    """An unsigned integer that fits the fraction's bits, less a constant, as a float as wide."""
    if dtype == "float32":
        return integer.view("int32").astype(dtype) - less
    # AVX2 cannot convert 64-bit integers.
    return (integer | bits_of(constant(2.0**52, dtype))).view(dtype) - (2.0**52 + less)


def nearest_integer(x: Value, factor: float = 1.0, lift: int = 0) -> tuple[Value, Value]:
    """The integer n nearest `x * factor`, and 2**(n + lift), which is right only if normal."""
    layout = format_of(x)
    offset = layout.rounder + layout.bias + lift
    shifted = fma(x, factor, offset)
    return shifted - offset, (bits_of(shifted) << layout.fraction_bits).view(x.dtype)


def split_normal(x: Value) -> tuple[Value, Value]:
    """m in [sqrt(1/2), sqrt(2)) and k with `x = m * 2**k`, for a positive normal number."""
    layout = format_of(x)
    lowest = bits_of(constant(math.sqrt(0.5), x.dtype))
    shifted = bits_of(x) - lowest
    mantissa = ((shifted & ((1 << layout.fraction_bits) - 1)) + lowest).view(x.dtype)
    if x.dtype == "float32":
        return mantissa, (shifted.view("int32") >> layout.fraction_bits).astype(x.dtype)
    # AVX2 has no signed shift of 64-bit integers.
    biased = (shifted + bits_of(constant(1.0, x.dtype))) >> layout.fraction_bits
    return mantissa, small_integer_as(x.dtype, biased, less=layout.bias)


def split_any(x: Value) -> tuple[Value, Value]:
    """`split_normal` for every float: k is -inf at 0, inf at inf, and NaN below 0 or at NaN."""
    layout = format_of(x)
    subnormal = x < layout.tiny
    mantissa, exponent = split_normal(select(subnormal, x / layout.epsilon, x))
    exponent = select(subnormal, exponent - layout.fraction_bits, exponent)
    special = select(x == 0, -math.inf, select(x < 0, math.nan, x))
    return mantissa, select((x > 0) & (x < math.inf), exponent, special)


def split_exponent(x: Value) -> tuple[Value, Value]:
    """`split_any`, at the cost of `split_normal` for the numbers that that takes."""
    mantissa, exponent = patch_all(~is_positive_normal(x), lambda: split_any(x), split_normal(x))
    return mantissa, exponent


def moderating_scale(a: Value, b: Value) -> Value:
    """An even power of two that brings the larger of a and b to where products are safe."""
    bias = format_of(a).bias
    largest = at_least(fabs(a), fabs(b))
    up, down = 2.0 ** (2 * (3 * bias // 8)), 2.0 ** (-2 * (bias // 3))
    scale = select(largest < 2.0 ** -(bias // 3), up, constant(1.0, a.dtype))
    return select(largest > 2.0 ** (bias // 3), down, scale)


def is_moderate(products: Value) -> Value:
    """Whether a positive sum of products neither overflowed nor lost digits to underflow."""
    layout = format_of(products)
    return (products >= layout.tiny / layout.epsilon) & (products < math.inf)


def moderated(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """a and b times their `moderating_scale`, and that scale.

    An infinite pair gives its direction, in ones and zeros, and a scale of 0.
    """
    infinite = is_infinite(a) | is_infinite(b)
    scale = select(infinite, 0.0, moderating_scale(a, b))
    first, second = (
        select(infinite, copysign(is_infinite(part).astype(a.dtype), part), part * scale)
        for part in (a, b)
    )
    return first, second, scale
