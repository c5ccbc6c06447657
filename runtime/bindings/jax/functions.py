"""The elementwise primitives in `jax.numpy`, for operands that already share a width.

Where JAX's own function has another convention, or would cancel or overflow, this has a formula.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import special

from opsmith.dtypes import SAFE_SQUARES

_IN_NUMPY = """
    abs acos acosh asin asinh atan atan2 atanh cbrt ceil conj copysign cos cosh exp expm1 floor
    hypot imag log log1p log2 log10 logical_and logical_not logical_or maximum minimum real round
    sign sin sinh sqrt tan tanh trunc
"""
_IN_SCIPY = "erf erfc erfinv i0e i1e ndtri"
# From here on, asymptotic series are good to the last bit of a float64.
_ERFCX_TAIL, _BESSEL_TAIL = 7.0, 25.0


def _is_integer(x: Any) -> bool:
    return not jnp.issubdtype(x.dtype, jnp.inexact)


def _polynomial(x: Any, coefficients: list[float]) -> Any:
    """The coefficients start with the constant."""
    total = jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def times_slope(cotangent: Any, slope: Any, either: bool) -> Any:
    vanishes = (cotangent == 0) | (slope == 0) if either else cotangent == 0
    return jnp.where(vanishes, 0, multiply(cotangent, slope))


def multiply(x1: Any, x2: Any) -> Any:
    if jnp.iscomplexobj(x1) == jnp.iscomplexobj(x2):
        return x1 * x2
    z, factor = (x1, x2) if jnp.iscomplexobj(x1) else (x2, x1)
    return _complex(z.real * factor, z.imag * factor)


def divide(x1: Any, x2: Any) -> Any:
    if jnp.iscomplexobj(x1) and not jnp.iscomplexobj(x2):
        return _complex(x1.real / x2, x1.imag / x2)
    return x1 / x2


def subtract(x1: Any, x2: Any) -> Any:
    return x1 ^ x2 if x1.dtype == bool else x1 - x2


def _complex(real: Any, imag: Any) -> Any:
    return jax.lax.complex(*jnp.broadcast_arrays(real, imag))


def _floor_divide(x1: Any, x2: Any) -> Any:
    if _is_integer(x1):
        return jnp.where(x2 == 0, 0, x1 // x2)
    return jnp.where(x2 == 0, x1 / x2, jnp.copysign(x1 // x2, x1 / x2))


def _remainder(x1: Any, x2: Any) -> Any:
    return jnp.where(x2 == 0, 0, x1 % x2) if _is_integer(x1) else jnp.copysign(x1 % x2, x2)


def _pow(x1: Any, x2: Any) -> Any:
    if not _is_integer(x1):
        return jnp.where(x2 == 0, 1, jnp.power(x1, x2))
    product, factor = jnp.ones_like(x1), x1
    for bit in range(8 * x2.dtype.itemsize):  # JAX's own power reads only the lowest six.
        product, factor = jnp.where(x2 >> bit & 1, product * factor, product), factor * factor
    return jnp.where((x2 < 0) & (jnp.abs(x1) != 1), 0, product)


def _range_scale(square: Any) -> Any:
    low, high, step = SAFE_SQUARES[square.dtype.name]
    return jnp.where(square < high, jnp.where(square < low, step, 1.0), 1 / step)


def _times_exp2(x: Any, power: Any) -> Any:
    if jnp.iscomplexobj(x):
        return _complex(_times_exp2(x.real, power), _times_exp2(x.imag, power))
    return jnp.ldexp(x, jnp.clip(jnp.round(power), -9999, 9999).astype("int32"))


def _half_turns(x: Any) -> tuple[Any, Any]:
    """The sign that whole half turns give, and what is left, which is exact."""
    whole = jnp.round(x)
    return 1 - 2 * jnp.abs(whole - 2 * jnp.round(whole / 2)), x - whole


def _sinpi(x: Any) -> Any:
    sign, rest = _half_turns(x)
    return sign * jnp.sin(math.pi * rest)


def _cospi(x: Any) -> Any:
    sign, rest = _half_turns(x)
    return sign * jnp.sin(math.pi * (0.5 - jnp.abs(rest)))


def _exp_of_square(x: Any, factor: float) -> Any:
    """`exp(factor * x * x)`, split so that the square's rounding is not magnified."""
    x = jnp.minimum(jnp.abs(x), 64)
    head = jnp.floor(x * 64) / 64
    return jnp.exp(factor * head * head) * jnp.exp(factor * (x - head) * (x + head))


def _erfcx_remainder(x: Any) -> Any:
    """`sqrt(pi) * x * erfcx(x) - 1`, for a large x."""
    terms = [0.0] + [float(math.prod(range(1, 2 * n, 2))) for n in range(1, 25)]
    return _polynomial(-0.5 / (x * x), terms)


def _erfcx(x: Any) -> Any:
    tail = (1 + _erfcx_remainder(x)) / x / math.sqrt(math.pi)
    return jnp.where(x >= _ERFCX_TAIL, tail, _exp_of_square(x, 1) * special.erfc(x))


def _erfcx_slope(x: Any) -> Any:
    tail = 2 / math.sqrt(math.pi) * _erfcx_remainder(x)
    return jnp.where(x >= _ERFCX_TAIL, tail, 2 * x * _erfcx(x) - 2 / math.sqrt(math.pi))


def _ndtr(x: Any) -> Any:
    return special.erfc(-x * math.sqrt(0.5)) / 2


def _normal_pdf(x: Any) -> Any:
    return _exp_of_square(x, -0.5) / math.sqrt(2 * math.pi)


def _log_ndtr(x: Any) -> Any:
    left = jnp.log(_erfcx(-x * math.sqrt(0.5)) / 2) - x / 2 * x
    return jnp.where(x < 0, left, jnp.log1p(-_ndtr(-x)))


def _log_ndtr_slope(x: Any) -> Any:
    left = math.sqrt(2 / math.pi) / _erfcx(-x * math.sqrt(0.5))
    return jnp.where(x < 0, left, _normal_pdf(x) / _ndtr(x))


def _bessel_tail_slope(order: int, x: Any) -> Any:
    """The slope of the scaled Bessel function at a large, positive x."""
    terms, coefficient = [], 1 / math.sqrt(2 * math.pi)
    for n in range(20):
        terms.append(-(n + 0.5) * coefficient)
        coefficient *= ((2 * n + 1) ** 2 - 4 * order**2) / (8 * (n + 1))
    return _polynomial(1 / x, terms) / x / jnp.sqrt(x)


def _i0e_slope(x: Any) -> Any:
    size = jnp.abs(x)
    near = special.i1e(size) - special.i0e(size)
    return jnp.sign(x) * jnp.where(size >= _BESSEL_TAIL, _bessel_tail_slope(0, size), near)


def _i1e_slope(x: Any) -> Any:
    size = jnp.abs(x)
    near = special.i0e(size) - special.i1e(size) - special.i1e(size) / size
    near = jnp.where(size < jnp.finfo(x.dtype).eps, 0.5, near)
    return jnp.where(size >= _BESSEL_TAIL, _bessel_tail_slope(1, size), near)


def polygamma(n: Any, x: Any) -> Any:
    return jax.lax.polygamma(jnp.full_like(x, n), x)


def _sigmoid_slope(x: Any) -> Any:
    return jax.lax.logistic(x) * jax.lax.logistic(-x)


def _logistic_gate(x: Any, logit: Any) -> Any:
    gate = jax.lax.logistic(logit)
    return jnp.where(gate == 0, 0, x * gate)


def _logistic_gate_slope(factor: Any, logit: Any) -> Any:
    gate, against = jax.lax.logistic(logit), jax.lax.logistic(-logit)
    return jnp.where((gate == 0) | (against == 0), gate, gate * (1 + factor * against))


RECURRENCES: dict[str, Callable[..., Any]] = {
    "linear_scan": lambda a, b, previous: a * previous + b,
    "adjoint_scan": lambda a, b, previous: jnp.where(previous == 0, b, a * previous + b),
}

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(jnp, name) for name in _IN_NUMPY.split()},
    **{name: getattr(special, name) for name in _IN_SCIPY.split()},
    "binary_exponent": lambda x: jnp.frexp(x * math.sqrt(0.5))[1],
    "complex": _complex,
    "cospi": _cospi,
    "digamma": special.digamma,
    "erfcx": _erfcx,
    "erfcx_slope": _erfcx_slope,
    "exp2": lambda x: jnp.power(2, x),
    "floor_divide": _floor_divide,
    "fma": lambda a, b, c: a * b + c,
    "gaussian": lambda x: _exp_of_square(x, -1),
    "i0e_slope": _i0e_slope,
    "i1e_slope": _i1e_slope,
    "inexact": lambda x: x,
    "lgamma": special.gammaln,
    "log1p_of_fraction": jnp.log1p,
    "log_ndtr": _log_ndtr,
    "log_ndtr_slope": _log_ndtr_slope,
    "logistic": jax.lax.logistic,
    "logistic_gate": _logistic_gate,
    "logistic_gate_slope": _logistic_gate_slope,
    "ndtr": _ndtr,
    "normal_pdf": _normal_pdf,
    "over_slope": lambda cotangent, by: jnp.where(cotangent == 0, 0, divide(cotangent, by)),
    "pow": _pow,
    "pow_slope": lambda x1, x2: jnp.where(x2 == 0, 0, x2 * _pow(x1, x2 - 1)),
    "range_scale": _range_scale,
    "rarely": lambda condition: condition,
    "remainder": _remainder,
    "sigmoid_slope": _sigmoid_slope,
    "sinpi": _sinpi,
    "tanh_slope": lambda x: 4 * _sigmoid_slope(2 * x),
    "times_exp2": _times_exp2,
}
