"""Seeded inputs that cover a dtype's whole range and crowd where functions are hard."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from accuracy_sweep.case import Array, Case


def sample_inputs(case: Case, rng: np.random.Generator, dtype: str, count: int) -> Sequence[Array]:
    if case.sampler:
        return case.sampler(rng, dtype, count)
    return [sample(rng, dtype, count, case.domain, case.landmarks) for _ in case.slopes]


def sample(
    rng: np.random.Generator,
    dtype: str,
    count: int,
    domain: tuple[float, float] = (-math.inf, math.inf),
    landmarks: Sequence[float] = (1.0,),
) -> Array:
    """Finite numbers, none zero: mpmath has no signed zero to pick the side of a branch cut."""
    if np.dtype(dtype).kind == "c":
        part = np.finfo(dtype).dtype.name
        real, imag = (sample(rng, part, count, landmarks=landmarks) for _ in range(2))
        return np.asarray(real + 1j * imag, dtype)
    with np.errstate(over="ignore"):
        pool = _magnitudes(rng, dtype, count, landmarks).astype(dtype)
    pool = np.concatenate([pool, -pool])
    inside = (pool > domain[0]) & (pool < domain[1]) & (pool != 0)
    return rng.choice(pool[inside], count, replace=False)


def _magnitudes(
    rng: np.random.Generator, dtype: str, count: int, landmarks: Sequence[float]
) -> Array:
    limits = np.finfo(dtype)
    lowest, digits = limits.minexp - limits.nmant, limits.nmant

    def binades(low: float, high: float, size: int = count) -> Array:
        return np.exp2(rng.uniform(low, high, size))

    # Where exp(x), exp(2 * x) and exp(x * x) overflow.
    edge = math.log(limits.max)
    edges = rng.choice([edge, edge / 2, math.sqrt(edge)], count)
    offsets = rng.choice([-1, 1], count) * binades(-digits - 2, 0)
    return np.concatenate(
        [
            binades(lowest, limits.maxexp),
            binades(lowest, limits.minexp + 4, count // 8),
            binades(limits.maxexp - 3, limits.maxexp, count // 8),
            binades(-digits - 4, digits + 4),
            rng.uniform(0, 1, count),
            rng.uniform(0, 4, count),
            rng.uniform(0, 40, count),
            edges * rng.uniform(0.95, 1.03, count),
            np.abs(rng.choice(landmarks, count)) * (1 + offsets),
        ]
    )


def special_reals(dtype: str) -> Array:
    limits = np.finfo(dtype)
    edges = [limits.smallest_subnormal, limits.tiny / 8, limits.tiny, limits.max, np.inf]
    # exp is subnormal at -95 in float32, and at -720 in float64.
    sizes = np.array([0, 0.5, 1, 2, 2.5, 3, 95, 720, 1e4, 1e30, *edges], limits.dtype)
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(limits.dtype)


def pairs(values: Array) -> tuple[Array, Array]:
    return np.repeat(values, len(values)), np.tile(values, len(values))


def joined(real: ArrayLike, imag: ArrayLike, dtype: str) -> Array:
    """Unlike `real + 1j * imag`, this keeps infinities and the signs of zeros."""
    z = np.empty(np.broadcast(real, imag).shape, dtype)
    z.real[...], z.imag[...] = real, imag
    return z
