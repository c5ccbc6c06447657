"""The ops whose limits are promised: the elementary functions and a few more."""

import math
from collections.abc import Sequence
from typing import Any

import mpmath as mp
import numpy as np
from scipy import special

from accuracy_sweep.case import REAL_AND_COMPLEX, Array, Case, Exact, everywhere
from accuracy_sweep.samples import sample

POSITIVE = (0, math.inf)
UNIT = (-1, 1)
QUARTER_TURNS = [k * math.pi / 2 for k in (1, 2, 3, 4, 29, 1000, 100_001)]
POLES = (1, 2, -1, -2, -3, -7, -20)


def real(op: str, value: Exact, *slopes: Exact, **options: Any) -> Case:
    if len(slopes) == 1:
        options.setdefault("in_float64", getattr(np, op, None))
    return Case(op, value, slopes, **options)


def analytic(op: str, value: Exact, *slopes: Exact, **options: Any) -> Case:
    return real(op, value, *slopes, dtypes=REAL_AND_COMPLEX, **options)


def nothing_cancels(z: Any) -> int:
    return 0


def sigmoid(x: Any) -> Any:
    return 1 / (1 + mp.exp(-x))


def softplus(x: Any) -> Any:
    return max(x, 0) + mp.log1p(mp.exp(-abs(x)))


def gaussian(x: Any) -> Any:
    return 2 / mp.sqrt(mp.pi) * mp.exp(-x * x)


def erfc(x: Any) -> Any:
    # mpmath overflows a Python float on the way to a result that no dtype can hold.
    return mp.erfc(max(-100, min(x, 100)))


def trigamma(x: Any) -> Any:
    return mp.psi(1, x) if x > 0 else (mp.pi / mp.sinpi(x)) ** 2 - mp.psi(1, 1 - x)


def off_the_poles(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    x = sample(rng, dtype, 2 * count, landmarks=POLES)
    return [x[(x > 0) | (x != np.rint(x))][:count]]


def powers_in_range(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    """Exponents that take the result all over the range, where errors are magnified most."""
    reach = 0.999 * math.log(np.finfo(dtype).max)
    base = sample(rng, dtype, 2 * count, POSITIVE)
    base = base[base != 1][:count]
    log_of_result = rng.uniform(-reach, reach, count) * rng.choice([1, 1, 0.1, 0.001], count)
    if base.dtype.kind == "c":
        log_of_result = log_of_result * np.exp(1j * rng.uniform(-1, 1, count))
    with np.errstate(over="ignore"):
        exponent = (log_of_result / np.log(base.astype(log_of_result.dtype))).astype(dtype)
    return base, np.where(np.isfinite(exponent), exponent, 2)


CASES = [
    analytic("square", lambda x: x * x, lambda x: 2 * x),
    analytic("reciprocal", lambda x: 1 / x, lambda x: -1 / x**2),
    analytic("sqrt", mp.sqrt, lambda x: 0.5 / mp.sqrt(x), domain=POSITIVE),
    analytic(
        "rsqrt",
        lambda x: 1 / mp.sqrt(x),
        lambda x: -0.5 / (x * mp.sqrt(x)),
        domain=POSITIVE,
        in_float64=lambda x: 1 / np.sqrt(x),
    ),
    real("cbrt", lambda x: mp.sign(x) * mp.cbrt(abs(x)), lambda x: 1 / (3 * mp.cbrt(x * x))),
    # The pullback of a real result is the conjugate of this "derivative".
    analytic("abs", abs, lambda x: mp.conj(mp.sign(x)), in_float64=None),
    analytic("exp", mp.exp, mp.exp),
    analytic("expm1", mp.expm1, mp.exp, real_terms=lambda z: mp.expm1(z.real) * mp.cos(z.imag)),
    real("exp2", lambda x: 2**x, lambda x: 2**x * mp.ln2, landmarks=(1, 128, 1024)),
    analytic("log", mp.log, lambda x: 1 / x, domain=POSITIVE),
    analytic(
        "log1p", mp.log1p, lambda x: 1 / (1 + x), domain=(-1, math.inf), real_terms=nothing_cancels
    ),
    real("log2", lambda x: mp.log(x, 2), lambda x: 1 / (x * mp.ln2), domain=POSITIVE),
    real("log10", mp.log10, lambda x: 1 / (x * mp.ln10), domain=POSITIVE),
    analytic("sin", mp.sin, mp.cos, landmarks=QUARTER_TURNS),
    analytic("cos", mp.cos, lambda x: -mp.sin(x), landmarks=QUARTER_TURNS),
    analytic(
        "tan", mp.tan, lambda x: mp.sec(x) ** 2, landmarks=QUARTER_TURNS, real_terms=nothing_cancels
    ),
    analytic("asin", mp.asin, lambda x: 1 / mp.sqrt(1 - x * x), domain=UNIT),
    analytic("acos", mp.acos, lambda x: -1 / mp.sqrt(1 - x * x), domain=UNIT),
    analytic("atan", mp.atan, lambda x: 1 / (1 + x * x)),
    analytic("sinh", mp.sinh, mp.cosh, landmarks=QUARTER_TURNS),
    analytic("cosh", mp.cosh, mp.sinh, landmarks=QUARTER_TURNS),
    analytic(
        "tanh",
        mp.tanh,
        lambda x: mp.sech(x) ** 2,
        landmarks=QUARTER_TURNS,
        real_terms=nothing_cancels,
    ),
    analytic("asinh", mp.asinh, lambda x: 1 / mp.sqrt(1 + x * x)),
    analytic("acosh", mp.acosh, lambda x: 1 / mp.sinh(mp.acosh(x)), domain=(1, math.inf)),
    analytic("atanh", mp.atanh, lambda x: 1 / (1 - x * x), domain=UNIT),
    analytic(
        "sigmoid",
        sigmoid,
        lambda x: sigmoid(x) * sigmoid(-x),
        landmarks=QUARTER_TURNS,
        in_float64=special.expit,
    ),
    real("softplus", softplus, sigmoid, in_float64=lambda x: -special.log_expit(-x)),
    real(
        "log_sigmoid", lambda x: -softplus(-x), lambda x: sigmoid(-x), in_float64=special.log_expit
    ),
    real("erf", mp.erf, gaussian, in_float64=special.erf),
    real("erfc", erfc, lambda x: -gaussian(x), limits=(8, 8), in_float64=special.erfc),
    real(
        "lgamma",
        lambda x: mp.loggamma(x).real,
        mp.digamma,
        limits=(8, 8),
        sampler=off_the_poles,
        floor=everywhere(1),
        slope_floor=everywhere(1),
        in_float64=special.gammaln,
    ),
    real(
        "digamma",
        mp.digamma,
        trigamma,
        limits=(8, 8),
        sampler=off_the_poles,
        floor=everywhere(1),
        in_float64=special.digamma,
    ),
    analytic("divide", lambda a, b: a / b, lambda a, b: 1 / b, lambda a, b: -a / b**2),
    analytic(
        "pow",
        mp.power,
        lambda a, b: b * a**b / a,
        lambda a, b: a**b * mp.log(a),
        sampler=powers_in_range,
    ),
    real("atan2", mp.atan2, lambda y, x: x / (x * x + y * y), lambda y, x: -y / (x * x + y * y)),
    real("hypot", mp.hypot, lambda a, b: a / mp.hypot(a, b), lambda a, b: b / mp.hypot(a, b)),
]
