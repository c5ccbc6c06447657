"""Moduli, roots, exponentials, logarithms and powers of complex numbers, with C99's cuts."""

import math

from opsmith.scalar import double_word, exponential
from opsmith.scalar.complex_value import Complex
from opsmith.scalar.control import patch, patch_all, shared
from opsmith.scalar.double_word import DoubleWord, two_product, two_sum
from opsmith.scalar.exponential import log_of_parts, precise_log, times_exp
from opsmith.scalar.float_format import (
    format_of,
    is_finite,
    is_infinite,
    is_moderate,
    moderated,
    split_any,
    split_normal,
)
from opsmith.scalar.machine import copysign, fabs, fma
from opsmith.scalar.machine import sqrt as real_sqrt
from opsmith.scalar.power import hypot
from opsmith.scalar.trigonometric import atan2, precise_atan2, sin_cos
from opsmith.scalar.value import Value, constant, select


def choose(condition: Value, chosen: Complex, otherwise: Complex) -> Complex:
    return Complex(
        select(condition, chosen.real, otherwise.real),
        select(condition, chosen.imag, otherwise.imag),
    )


def abs(z: Complex) -> Value:
    return hypot(z.real, z.imag)


def sign(z: Complex) -> Complex:
    a, b, _ = _in_range(z.real, z.imag)
    modulus = select(z == 0, 1.0, real_sqrt(fma(a, a, b * b)))
    modulus = select(z != z, math.nan, modulus)
    return Complex(a / modulus, b / modulus)


@shared
def _in_range(a: Value, b: Value) -> tuple[Value, ...]:
    """The parts times a scale that makes squaring them safe, and that scale: see `moderated`."""
    unscaled = a, b, constant(1.0, a.dtype)
    return patch_all(~is_moderate(fma(a, a, b * b)), lambda: moderated(a, b), unscaled)


def sqrt(z: Complex) -> Complex:
    def larger_part(a: Value, b: Value) -> Value:
        return real_sqrt(0.5 * (fabs(a) + real_sqrt(fma(a, a, b * b))))

    def rescaled() -> tuple[Value, Value]:
        a, b, scale = moderated(z.real, z.imag)
        large = larger_part(a, b) / real_sqrt(scale)
        small = select(large == 0, 0.0, fabs(z.imag) / (large + large))
        return large, select(is_infinite(z.imag), math.inf, small)

    large = larger_part(z.real, z.imag)
    usual = is_moderate(fma(z.real, z.real, z.imag * z.imag))
    large, small = patch_all(~usual, rescaled, [large, fabs(z.imag) / (large + large)])
    left = z.real < 0
    return Complex(select(left, small, large), copysign(select(left, large, small), z.imag))


def exp(z: Complex) -> Complex:
    sine, cosine = sin_cos(z.imag)
    return _polar(z.real, None, z.imag, sine, cosine)


def _polar(x: Value, tail: Value | None, angle: Value, sine: Value, cosine: Value) -> Complex:
    """`exp(x + tail)` in the direction of `angle`."""
    real, imag = times_exp([cosine, sine], x, tail)

    def special() -> tuple[Value, Value]:
        # A modulus of zero or infinity needs no direction.
        lost = ~is_finite(angle)
        vanishes = lost & (x == -math.inf)
        return (
            select(vanishes, 0.0, select(lost & (x == math.inf), x, real)),
            select(vanishes, copysign(0.0, angle), select(angle == 0, angle, imag)),
        )

    return Complex(*patch_all(imag != imag, special, [real, imag]))


def expm1(z: Complex) -> Complex:
    sine, cosine = sin_cos(z.imag)
    whole = exp(z)
    versine = select(cosine > 0, sine * sine / (1.0 + cosine), 1.0 - cosine)
    near = fma(exponential.expm1(z.real), cosine, -versine) + 0.0
    return Complex(select(fabs(z.real) < 1.0, near, whole.real - 1.0), whole.imag)


def log(z: Complex) -> Complex:
    return Complex(_log_modulus(z.real, z.imag), atan2(z.imag, z.real))


def _log_modulus(a: Value, b: Value) -> Value:
    mantissa, exponent, excess = _split_norm(a, b)
    return 0.5 * (log_of_parts(mantissa - 1.0, exponent) + excess)


def _split_norm(a: Value, b: Value) -> tuple[Value, Value, Value]:
    """m, k and a tiny e with `a*a + b*b = m * 2**k * (1 + e)`. k holds any special value."""
    a, b, scale = _in_range(a, b)
    norm, error = double_word.add(two_product(a, a), two_product(b, b))
    mantissa, exponent = split_normal(norm)
    exponent = patch(
        (scale != 1.0) | (norm != norm),
        lambda: fma(split_any(scale)[1], -2.0, split_any(norm)[1]),
        exponent,
    )
    return mantissa, exponent, select(norm > 0, error / norm, 0.0)


def log1p(z: Complex) -> Complex:
    a, b, shifted = z.real, z.imag, z.real + 1.0
    # |1 + z|**2 - 1, whose terms cancel on the circle of radius 1 around -1.
    squares = double_word.add(two_product(a, a), two_product(b, b))
    growth, error = two_sum(a + a, squares.head)
    growth = growth + (error + squares.tail)
    near = (growth > -0.5) & (growth < 64.0)
    real = select(near, 0.5 * exponential.log1p(growth), _log_modulus(shifted, b))
    return Complex(real, atan2(b, shifted))


def pow(z: Complex, w: Complex) -> Complex:
    return _power(z, DoubleWord(w.real, constant(0.0, w.real.dtype)), w.imag)


def pow_slope(z: Complex, w: Complex) -> Complex:
    """`w * z**(w - 1)` without rounding `w - 1`, and 0 where w is 0."""
    return choose(w == 0, w, w * _power(z, two_sum(w.real, -1.0), w.imag))


def _power(z: Complex, real: DoubleWord, imag: Value) -> Complex:
    """`exp(w * log(z))`, with the product in double words, as exp magnifies its error."""
    size, angle = _precise_log(z.real, z.imag)
    growth = double_word.add(double_word.multiply(size, real), double_word.scale(angle, -imag))
    phase = double_word.add(double_word.multiply(angle, real), double_word.scale(size, imag))
    sine, cosine = sin_cos(phase.head)
    # A first-order turn by a larger tail would change the modulus.
    turn = select(fabs(phase.tail) < math.sqrt(format_of(imag).epsilon), phase.tail, 0.0)
    result = _polar(*growth, phase.head, fma(cosine, turn, sine), fma(sine, -turn, cosine))

    def special() -> tuple[Value, Value]:
        """At a base of zero or infinity, or past the range of double words."""
        modulus = abs(z)
        rising = real.head * (modulus - 1.0)
        at_limit = ((modulus == 0) | (modulus == math.inf) | is_infinite(real.head)) & (z == z)
        at_limit = at_limit & (imag == imag)
        undefined = constant(math.nan, imag.dtype)
        first = select(at_limit & (rising > 0), math.inf, undefined)
        second = select((angle.head == 0) & (imag == 0) & (first > 0), 0.0, undefined)
        zero, one = at_limit & (rising < 0), ((real.head == 0) & (imag == 0)) | (z == 1)
        return select(one, 1.0, select(zero, 0.0, first)), select(one | zero, 0.0, second)

    rare = ~(is_finite(growth.head) & is_finite(phase.head))
    return Complex(*patch_all(rare, special, [result.real, result.imag]))


@shared
def _precise_log(a: Value, b: Value) -> tuple[DoubleWord, DoubleWord]:
    mantissa, exponent, excess = _split_norm(a, b)
    head, tail = precise_log(mantissa, exponent)
    a, b, _ = _in_range(a, b)
    return DoubleWord(0.5 * head, 0.5 * (tail + excess)), precise_atan2(b, a)
