"""The special functions, activations and losses, which are measured beside other libraries.

A case's limits record what the op achieves, so that a change cannot lose accuracy unseen.
"""

import math
from collections.abc import Sequence
from typing import Any

import mpmath as mp
import numpy as np
from scipy import special

from accuracy_sweep.case import Array, Case, Exact, Sampler, between, everywhere
from accuracy_sweep.elementary import POSITIVE, UNIT, erfc, sigmoid, softplus
from accuracy_sweep.samples import sample

PROBABILITY: dict[str, Any] = {"domain": (0, 1), "landmarks": (0.5, 1)}
SELU_SCALE = "1.0507009873554804934193349852946"
SELU_ALPHA = "1.6732632423543772848170429916717"


def near_underflow(x: Array) -> float:
    """For x times a gate, which is subnormal while that product is below this."""
    return 1024 * float(np.finfo(x.dtype).tiny)


def near_underflow_or_minimum(x: Array) -> Array:
    return np.where((x > -3) & (x < 0), 0.25, near_underflow(x))


def entry(
    op: str, limits: tuple[float, float], value: Exact, *slopes: Exact, **options: Any
) -> Case:
    return Case(op, value, slopes, limits=limits, **options)


def wide(function: Exact) -> Exact:
    """With enough more bits for terms to cancel however large or small the inputs are."""

    def widened(*inputs: Any) -> Any:
        with mp.extraprec(2 * max(abs(int(mp.mag(x))) for x in inputs if x) if any(inputs) else 0):
            return function(*inputs)

    return widened


def erfcx(x: Any) -> Any:
    if x > 1e10:
        return (1 - 1 / (2 * x * x) + 3 / (4 * x**4)) / (mp.sqrt(mp.pi) * x)
    return mp.erfc(x) * mp.exp(x * x) if x > -100 else mp.inf


def ndtr(x: Any) -> Any:
    return erfc(-x / mp.sqrt(2)) / 2


def log_ndtr(x: Any) -> Any:
    return mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2 if x < 0 else mp.log1p(-ndtr(-x))


def log_ndtr_slope(x: Any) -> Any:
    return mp.sqrt(2 / mp.pi) / erfcx(-x / mp.sqrt(2))


def ndtri(p: Any) -> Any:
    """Newton's method doubles the digits of SciPy's answer at each step."""
    z = mp.mpf(float(special.ndtri(float(p))))
    for _ in range(2):
        z -= (ndtr(z) - p) / mp.npdf(z)
    return z


def erfinv(x: Any) -> Any:
    if abs(x) < 1e-9:
        return mp.erfinv(x)
    return -mp.sign(x) * ndtri((1 - abs(x)) / 2) / mp.sqrt(2)


def log1mexp(x: Any) -> Any:
    return mp.log(-mp.expm1(-x)) if x < 1 else mp.log1p(-mp.exp(-x))


def bessel(order: int, x: Any) -> Any:
    return mp.sign(x) ** order * mp.besseli(order, abs(x)) * mp.exp(-abs(x))


def polygamma(n: int) -> Case:
    def value(x: Any) -> Any:
        return mp.psi(n, x)

    return entry(
        "polygamma", (4, 4), value, lambda x: mp.psi(n + 1, x), attrs={"n": n}, domain=POSITIVE
    )


def exponential_unit(op: str, limits: tuple[float, float], scale: str, alpha: str) -> Case:
    return entry(
        op,
        limits,
        lambda x: mp.mpf(scale) * (x if x > 0 else mp.mpf(alpha) * mp.expm1(x)),
        lambda x: mp.mpf(scale) * (1 if x > 0 else mp.mpf(alpha) * mp.exp(x)),
    )


def mish_slope(x: Any) -> Any:
    return mp.tanh(softplus(x)) + x * sigmoid(x) / mp.cosh(softplus(x)) ** 2


def gelu_logit(x: Any) -> Any:
    return mp.sqrt(8 / mp.pi) * (x + mp.mpf("0.044715") * x**3)


def approximate_gelu_slope(x: Any) -> Any:
    logit_slope = mp.sqrt(8 / mp.pi) * (1 + 3 * mp.mpf("0.044715") * x * x)
    return sigmoid(gelu_logit(x)) * (1 + x * logit_slope * sigmoid(-gelu_logit(x)))


def huber_slope(prediction: Any, target: Any) -> Any:
    return max(-1, min(prediction - target, 1))


def huber(prediction: Any, target: Any) -> Any:
    error = abs(prediction - target)
    return error**2 / 2 if error < 1 else error - 0.5


def beta_arguments(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    """Every pairing of small, moderate and huge, but each at least 0.01."""
    spans = rng.choice([1.3, 3, 12], (2, count))
    return list((10 ** rng.uniform(-2, spans)).astype(dtype))


def logits_and_labels(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    return [sample(rng, dtype, count), np.clip(rng.uniform(-1, 2, count), 0, 1).astype(dtype)]


def rates_and_counts(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    return [sample(rng, dtype, count, (-80, 80)), rng.poisson(3, count).astype(dtype)]


def normal_samples(rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    mean, target = (sample(rng, dtype, count, (-1e6, 1e6)) for _ in range(2))
    # PyTorch raises a variance below 1e-6.
    return [mean, target, sample(rng, dtype, count, (1e-5, 1e12))]


def any_factor_and(low: float) -> Sampler:
    """For `x1 * log(x2)` and its like: x1 is moderate, and x2 is anything above `low`."""
    return lambda rng, dtype, count: [
        rng.uniform(-9, 9, count).astype(dtype),
        sample(rng, dtype, count, (low, math.inf)),
    ]


def beta_slope(a: Any, b: Any) -> Any:
    return mp.digamma(a) - mp.digamma(a + b)


CASES = [
    entry(
        "sinc",
        (4, 8),
        mp.sincpi,
        wide(lambda x: (mp.cospi(x) - mp.sincpi(x)) / x),
        # The slope has a zero beside each peak.
        slope_floor=lambda x: np.where(np.abs(x) > 1, 1 / np.maximum(np.abs(x), 1), 0),
    ),
    entry(
        "logaddexp",
        (2, 4),
        lambda a, b: max(a, b) + softplus(-abs(a - b)),
        lambda a, b: sigmoid(a - b),
        lambda a, b: sigmoid(b - a),
        floor=everywhere(1),
        slope_floor=everywhere(0.25),
    ),
    entry(
        "xlogy",
        (3, 2),
        lambda a, b: a * mp.log(b),
        lambda a, b: mp.log(b),
        lambda a, b: a / b,
        sampler=any_factor_and(0),
    ),
    entry(
        "xlog1py",
        (4, 3),
        lambda a, b: a * mp.log1p(b),
        lambda a, b: mp.log1p(b),
        lambda a, b: a / (1 + b),
        sampler=any_factor_and(-1),
    ),
    entry(
        "erfcx",
        (4, 7),
        erfcx,
        wide(lambda x: 2 * x * erfcx(x) - 2 / mp.sqrt(mp.pi)),
    ),
    entry(
        "erfinv", (3, 7), erfinv, lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(erfinv(x) ** 2), domain=UNIT
    ),
    entry("ndtr", (6, 3), ndtr, mp.npdf),
    entry("log_ndtr", (7, 6), log_ndtr, log_ndtr_slope),
    entry("ndtri", (4, 7), ndtri, lambda p: 1 / mp.npdf(ndtri(p)), **PROBABILITY),
    entry("logit", (3, 2), lambda p: mp.log(p / (1 - p)), lambda p: 1 / (p - p * p), **PROBABILITY),
    entry("log1mexp", (3, 3), log1mexp, lambda x: 1 / mp.expm1(x), domain=POSITIVE),
    entry(
        "entr",
        (3, 3),
        lambda x: -x * mp.log(x),
        lambda x: -1 - mp.log(x),
        domain=POSITIVE,
        slope_floor=between(0.1, 1, floor=1),
    ),
    entry(
        "i0e",
        (5, 5),
        lambda x: bessel(0, x),
        wide(lambda x: bessel(1, x) - mp.sign(x) * bessel(0, x)),
        landmarks=(8,),
    ),
    entry(
        "i1e",
        (5, 5),
        lambda x: bessel(1, x),
        wide(lambda x: bessel(0, x) - bessel(1, x) * (mp.sign(x) + 1 / x)),
        landmarks=(1.5451272579, 8),
    ),
    *map(polygamma, (1, 2, 7)),
    entry(
        "betaln",
        (10, 8),
        lambda a, b: mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b),
        beta_slope,
        lambda a, b: beta_slope(b, a),
        sampler=beta_arguments,
        floor=everywhere(1),
    ),
    exponential_unit("elu", (2, 2), "1", "1"),
    exponential_unit("celu", (2, 2), "1", "1"),
    exponential_unit("selu", (3, 3), SELU_SCALE, SELU_ALPHA),
    entry(
        "silu",
        (3, 6),
        lambda x: x * sigmoid(x),
        lambda x: sigmoid(x) * (1 + x * sigmoid(-x)),
        slope_floor=between(-3, 0, floor=0.25),
    ),
    entry(
        "mish",
        (4, 6),
        lambda x: x * mp.tanh(softplus(x)),
        mish_slope,
        floor=near_underflow,
        slope_floor=near_underflow_or_minimum,
    ),
    entry("softsign", (2, 4), lambda x: x / (1 + abs(x)), lambda x: 1 / (1 + abs(x)) ** 2),
    entry(
        "hardsigmoid",
        (2, 1),
        lambda x: max(0, min(x + 3, 6)) / mp.mpf(6),
        lambda x: mp.mpf(abs(x) < 3) / 6,
    ),
    entry(
        "hardswish",
        (2, 2),
        lambda x: x * max(0, min(x + 3, 6)) / 6,
        lambda x: 0 if x <= -3 else 1 if x >= 3 else (2 * x + 3) / 6,
    ),
    entry(
        "gelu",
        (7, 5),
        lambda x: x * ndtr(x),
        lambda x: ndtr(x) + x * mp.npdf(x),
        floor=near_underflow,
        slope_floor=near_underflow_or_minimum,
    ),
    entry(
        "gelu",
        (25, 25),
        lambda x: x * sigmoid(gelu_logit(x)),
        approximate_gelu_slope,
        attrs={"approximate": True},
        domain=(-4, math.inf),
        slope_floor=between(-3, 0, floor=0.25),
    ),
    entry("huber_loss", (3, 1), huber, huber_slope, lambda a, b: -huber_slope(a, b)),
    entry(
        "sigmoid_cross_entropy",
        (3, 3),
        lambda x, z: z * softplus(-x) + (1 - z) * softplus(x),
        lambda x, z: (1 - z) * sigmoid(x) - z * sigmoid(-x),
        lambda x, z: -x,
        sampler=logits_and_labels,
        slope_floor=lambda x, z: np.where((z > 0) & (z < 1), 0.5, 0.0),
    ),
    entry(
        "poisson_nll",
        (2, 2),
        lambda x, k: mp.exp(x) - k * x,
        lambda x, k: mp.exp(x) - k,
        lambda x, k: -x,
        sampler=rates_and_counts,
        floor=lambda x, k: np.abs(k * x),
        slope_floor=lambda x, k: k,
    ),
    entry(
        "gaussian_nll",
        (5, 6),
        lambda m, t, v: (mp.log(v) + (m - t) ** 2 / v) / 2,
        lambda m, t, v: (m - t) / v,
        lambda m, t, v: (t - m) / v,
        lambda m, t, v: (1 - (m - t) ** 2 / v) / (2 * v),
        sampler=normal_samples,
        floor=lambda m, t, v: np.abs(np.log(v)) / 2,
        slope_floor=lambda m, t, v: 0.5 / v,
    ),
]
