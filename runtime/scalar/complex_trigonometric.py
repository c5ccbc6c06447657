"""Circular and hyperbolic functions of complex numbers and their inverses, with C99's cuts."""

import math

from opsmith.scalar import complex_math, exponential, hyperbolic
from opsmith.scalar.complex_value import Complex
from opsmith.scalar.control import patch_all, shared
from opsmith.scalar.exponential import LN2, is_extreme, times_exp
from opsmith.scalar.float_format import format_of, is_finite, is_infinite, times_sign
from opsmith.scalar.hyperbolic import moderate_sinh_cosh
from opsmith.scalar.machine import copysign, fabs, fma
from opsmith.scalar.power import hypot
from opsmith.scalar.trigonometric import atan2, sin_cos
from opsmith.scalar.value import Value, select

# From here on tanh is 1 in float64, and the square of sinh still fits float32.
_SATURATED = 40.0


def _swapped(z: Complex) -> Complex:
    """`i * conj(z)`, which turns an odd circular function into its hyperbolic twin."""
    return Complex(z.imag, z.real)


def sin(z: Complex) -> Complex:
    return _swapped(sinh(_swapped(z)))


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))


def tan(z: Complex) -> Complex:
    return _swapped(tanh(_swapped(z)))


def asinh(z: Complex) -> Complex:
    return _swapped(asin(_swapped(z)))


def atan(z: Complex) -> Complex:
    return _swapped(atanh(_swapped(z)))


def sinh(z: Complex) -> Complex:
    sinh_cos, cosh_sin, _, _ = _hyperbolic_products(z.real, z.imag)
    return Complex(times_sign(sinh_cos, z.real), cosh_sin)


def cosh(z: Complex) -> Complex:
    _, _, cosh_cos, sinh_sin = _hyperbolic_products(z.real, z.imag)
    return Complex(cosh_cos, times_sign(sinh_sin, z.real))


@shared
def _hyperbolic_products(a: Value, b: Value) -> tuple[Value, ...]:
    """sinh(|a|) cos(b), cosh(a) sin(b), cosh(a) cos(b) and sinh(|a|) sin(b)."""
    sine, cosine = sin_cos(b)
    odd, even = moderate_sinh_cosh(a)

    def rare() -> tuple[Value, ...]:
        real, imag = times_exp([cosine, sine], fabs(a), doublings=-1)
        real = select(is_infinite(a) & ~is_finite(b), math.inf, real)
        imag = select(b == 0, b, imag)
        return select(a == 0, 0.0, real), imag, real, select(a == 0, 0.0, imag)

    usual = odd * cosine, even * sine, even * cosine, odd * sine
    return patch_all(is_extreme(a) | (a != a) | ~is_finite(b), rare, usual)


def tanh(z: Complex) -> Complex:
    """`sinh(z) * conj(cosh(z)) / |cosh(z)|**2`, in which nothing cancels."""
    a, b = fabs(z.real), z.imag
    sine, cosine = sin_cos(b)
    odd, even = moderate_sinh_cosh(z.real)
    norm = fma(odd, odd, cosine * cosine)

    def rare() -> tuple[Value, Value]:
        real = select(is_finite(b) | (a == math.inf), 1.0, select(a == 0, a, math.nan))
        imag = times_exp([sine * cosine], -2.0 * a, doublings=2)[0]
        flat = (b == 0) | ((a == math.inf) & ~is_finite(b))
        return select(a != a, a, real), select(flat, copysign(0.0, b), imag)

    usual = (a < _SATURATED) & is_finite(b)
    real, imag = patch_all(~usual, rare, [odd * even / norm, sine * cosine / norm])
    return Complex(copysign(real, z.real), imag)


def asin(z: Complex) -> Complex:
    adjacent, height = _arcsine_parts(z)
    return Complex(atan2(z.real, adjacent), copysign(height, z.imag))


def acos(z: Complex) -> Complex:
    adjacent, height = _arcsine_parts(z)
    return Complex(atan2(adjacent, z.real), -copysign(height, z.imag))


def acosh(z: Complex) -> Complex:
    adjacent, height = _arcsine_parts(z)
    return Complex(height, copysign(atan2(adjacent, z.real), z.imag))


def _arcsine_parts(z: Complex) -> tuple[Value, Value]:
    """The real part of `sqrt(1 - z*z)`, and the size of the imaginary part of asin(z).

    Kahan's method: both are sums of positive products of the parts of two square roots.
    """
    a, b = fabs(z.real), fabs(z.imag)
    left, right = complex_math.sqrt(Complex(1.0 - a, b)), complex_math.sqrt(Complex(1.0 + a, b))
    adjacent = fma(left.real, right.real, left.imag * right.imag)
    rise = fma(left.real, right.imag, left.imag * right.real)
    far = ~(a + b < 1 / format_of(a).epsilon)

    def limit() -> tuple[Value, Value]:
        # On the imaginary axis the real part is known even if the height is NaN.
        return select(a == 0, 1.0, b), hypot(0.5 * a, 0.5 * b)

    adjacent, rise = patch_all(far, limit, [adjacent, rise])
    height = hyperbolic.asinh(rise)
    return adjacent, select(far, height + LN2, height)


def atanh(z: Complex) -> Complex:
    a, b = fabs(z.real), fabs(z.imag)
    distance = fma(1.0 - a, 1.0 - a, b * b)
    real = 0.25 * exponential.log1p(4.0 * a / distance)
    sides = b + b, fma(-b, b, fma(-a, a, 1.0))
    epsilon = format_of(a).epsilon
    at_pole = distance < epsilon**4

    def rare() -> tuple[Value, Value, Value]:
        """Beside the pole the squares underflow, and far out they overflow."""
        modulus = hypot(a, b)
        far = select((modulus == math.inf) | (a == 0), 0.0, a / modulus / modulus)
        return (
            select(at_pole, 0.5 * (LN2 - exponential.log(b)), far),
            select(at_pole | (b != b), b, 0.0),
            select(at_pole, 0.0, select((a != a) & is_finite(b), a, -1.0)),
        )

    real, rise, run = patch_all(at_pole | ~(distance < epsilon**-2), rare, [real, *sides])
    return Complex(copysign(real, z.real), copysign(0.5 * atan2(rise, run), z.imag))
