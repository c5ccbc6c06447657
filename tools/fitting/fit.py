"""What polynomial and rational fits share: their points, and rounding to a dtype."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import mpmath as mp
import numpy as np

Curve = Callable[[Any], Any]

DTYPES = ("float32", "float64")
PRECISION = 256


@dataclass(frozen=True)
class Fit:
    coefficients: tuple[float, ...]  # Lowest order first, each exact in the dtype.
    error: float  # The largest weighted error, in units of the dtype's epsilon.

    @classmethod
    def of(cls, coefficients: Sequence[Any], errors: Sequence[Any], dtype: str) -> "Fit":
        error = float(max(map(abs, errors))) / float(np.finfo(dtype).eps)
        return cls(tuple(map(float, coefficients)), error)


# By name, then by dtype.
Tables = dict[str, dict[str, Any]]


def rounded(number: Any, dtype: str) -> float:
    return float(np.dtype(dtype).type(float(number)))


def split(number: Any, dtype: str, parts: int = 2) -> tuple[float, ...]:
    """Floats of `dtype`, largest first, whose sum is nearest to `number`."""
    pieces: list[float] = []
    for _ in range(parts):
        pieces.append(rounded(number - mp.fsum(pieces), dtype))
    return tuple(pieces)


def chebyshev_points(low: Any, high: Any, count: int = 240) -> list[Any]:
    """An even count avoids the ends and the middle, where a curve may be 0 / 0."""
    middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
    return [middle - radius * mp.cospi((mp.mpf(i) + 0.5) / count) for i in range(count)]


def values_and_weights(
    function: Curve, points: Sequence[Any], weight: Curve | None
) -> tuple[list[Any], list[Any]]:
    """The default weight gives the relative error."""
    values = [function(x) for x in points]
    return values, [
        abs(weight(x) if weight else 1 / y) for x, y in zip(points, values, strict=True)
    ]


def round_in_turn(exact: Sequence[Any], covariance: Any, dtype: str) -> list[Any]:
    """Rounds each coefficient, letting the later ones absorb what they can of the change.

    `covariance` is the inverse of the least-squares problem's normal matrix.
    """
    solution = mp.matrix(exact)
    for k in range(len(exact)):
        response = covariance[:, k] / covariance[k, k]
        solution += response * (rounded(solution[k], dtype) - solution[k])
        covariance = covariance - response * covariance[k, :]
    return [mp.mpf(rounded(coefficient, dtype)) for coefficient in solution]
