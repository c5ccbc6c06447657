"""The elementary primitives that generated formulas call, on numbers of any dtype."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from opsmith import dtypes
from opsmith.dtypes import FAMILY
from opsmith.scalar import (
    complex_math,
    complex_trigonometric,
    exponential,
    hyperbolic,
    machine,
    power,
    trigonometric,
)
from opsmith.scalar.complex_value import Complex, Number, to_complex
from opsmith.scalar.control import repeat_while
from opsmith.scalar.conversion import Traceable, materialise
from opsmith.scalar.promotion import inexact_primitive
from opsmith.scalar.value import Value, common_dtype, constant, select, unify

Base = TypeVar("Base", Value, Complex)

exp = inexact_primitive(exponential.exp, complex_math.exp)
expm1 = inexact_primitive(exponential.expm1, complex_math.expm1)
exp2 = inexact_primitive(exponential.exp2)
log = inexact_primitive(exponential.log, complex_math.log)
log1p = inexact_primitive(exponential.log1p, complex_math.log1p)
log1p_of_fraction = inexact_primitive(exponential.log1p_of_fraction)
log2 = inexact_primitive(exponential.log2)
log10 = inexact_primitive(exponential.log10)

sin = inexact_primitive(trigonometric.sin, complex_trigonometric.sin)
cos = inexact_primitive(trigonometric.cos, complex_trigonometric.cos)
tan = inexact_primitive(trigonometric.tan, complex_trigonometric.tan)
sinpi = inexact_primitive(trigonometric.sinpi)
cospi = inexact_primitive(trigonometric.cospi)
asin = inexact_primitive(trigonometric.asin, complex_trigonometric.asin)
acos = inexact_primitive(trigonometric.acos, complex_trigonometric.acos)
atan = inexact_primitive(trigonometric.atan, complex_trigonometric.atan)
atan2 = inexact_primitive(trigonometric.atan2)

sinh = inexact_primitive(hyperbolic.sinh, complex_trigonometric.sinh)
cosh = inexact_primitive(hyperbolic.cosh, complex_trigonometric.cosh)
tanh = inexact_primitive(hyperbolic.tanh, complex_trigonometric.tanh)
asinh = inexact_primitive(hyperbolic.asinh, complex_trigonometric.asinh)
acosh = inexact_primitive(hyperbolic.acosh, complex_trigonometric.acosh)
atanh = inexact_primitive(hyperbolic.atanh, complex_trigonometric.atanh)

sqrt = inexact_primitive(machine.sqrt, complex_math.sqrt)
cbrt = inexact_primitive(power.cbrt)
hypot = inexact_primitive(power.hypot)

_inexact_abs = inexact_primitive(machine.fabs, complex_math.abs)
_inexact_sign = inexact_primitive(
    lambda x: select(machine.fabs(x) > 0, machine.copysign(1.0, x), x + 0.0), complex_math.sign
)
_inexact_pow = inexact_primitive(power.pow, complex_math.pow)
_inexact_pow_slope = inexact_primitive(power.pow_slope, complex_math.pow_slope)

# Literal exponents for which products and square roots are as accurate as `pow` must be.
_SIMPLE_EXPONENTS = (-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3, 4)


def abs(x: Number) -> Any:
    x = materialise(x)
    if isinstance(x, Complex) or FAMILY[x.dtype] == "float":
        return _inexact_abs(x)
    return x if dtypes.is_unsigned(x.dtype) else select(x < 0, -x, x)


def sign(x: Number) -> Any:
    x = materialise(x)
    if isinstance(x, Complex) or FAMILY[x.dtype] == "float":
        return _inexact_sign(x)
    return x if x.dtype == "bool" else select(x > 0, 1, select(x < 0, -1, x))


def pow(x1: Number, x2: Number) -> Any:
    real = not isinstance(x1, Complex | complex) and not isinstance(x2, Complex | complex)
    if real and FAMILY[common_dtype(x1, x2)] != "float":  # type: ignore[arg-type]
        return _integer_power(x1, x2)
    if _is_simple(x2):
        return _with_literal(_simple_power, x1, x2)
    return _inexact_pow(x1, x2)


def pow_slope(x1: Number, x2: Number) -> Any:
    """The derivative of `pow` with respect to its base."""
    if _is_simple(x2):
        return _with_literal(_simple_slope, x1, x2)
    return _inexact_pow_slope(x1, x2)


def _is_simple(exponent: Number) -> bool:
    return isinstance(exponent, int | float) and exponent in _SIMPLE_EXPONENTS


def _with_literal(function: Callable[..., Traceable], base: Number, exponent: Number) -> Any:
    def of_base(x: Any) -> Any:
        return function(x, exponent)

    return inexact_primitive(of_base, of_base)(base)


def _simple_slope(x: Base, exponent: float) -> Base:
    if exponent == -0.5:  # Halved first, as the whole power may overflow. Adding 0 clears -0.
        return _simple_power(x, exponent) * exponent / (x + 0.0)
    return _filled(0, x) if exponent == 0 else _simple_power(x, exponent - 1) * exponent


def _simple_power(x: Base, exponent: float) -> Base:
    """For a small integer, 1.5, 0.5 or -0.5."""
    if exponent == int(exponent):
        return _repeated_product(1 / x if exponent < 0 else x, int(math.fabs(exponent)))
    if isinstance(x, Complex):
        root = complex_math.sqrt(x)
    else:  # Unlike sqrt, pow is positive at -0 and at -inf.
        root = select(x == -math.inf, math.inf, machine.sqrt(x + 0.0))
        x = machine.fabs(x)
    if exponent == 1.5:
        return x * root
    return root if exponent == 0.5 else 1 / root


def _repeated_product(x: Base, count: int) -> Base:
    if count < 2:
        return x if count else _filled(1, x)
    half = _repeated_product(x, count // 2)
    return half * half * x if count % 2 else half * half


def _filled(number: int, like: Base) -> Base:
    if isinstance(like, Complex):
        return to_complex(number, like.dtype)
    return replace(constant(number, like.dtype), weak=like.weak)


def _integer_power(x1: Any, x2: Any) -> Value:
    """Wraps on overflow. A negative exponent gives the truncated fraction, or 0 for a base of 0."""
    base, exponent = unify(x1, x2)
    if base.dtype == "bool":
        base, exponent = base.astype("int8"), exponent.astype("int8")
    if isinstance(x2, int) and x2 >= 0:
        return _repeated_product(base, x2)

    def times_if_odd(product: Value, factor: Value, count: Value) -> Value:
        return select((count & 1) != 0, product * factor, product)

    product, _, _ = repeat_while(
        lambda product, factor, count: count > 0,
        lambda product, factor, count: (
            times_if_odd(product, factor, count),
            factor * factor,
            count >> 1,
        ),
        [_filled(1, base), base, exponent],
    )
    fraction = select((base == 1) | (base == -1), times_if_odd(product, base, exponent), 0)
    return select(exponent < 0, fraction, product)
