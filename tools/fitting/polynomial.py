"""Weighted minimax polynomial fits."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import mpmath as mp

from fitting.fit import Curve, Fit, chebyshev_points, round_in_turn, values_and_weights

_POINTS_PER_TERM = 40


def fit_polynomial(
    function: Curve, low: Any, high: Any, degree: int, dtype: str, weight: Curve | None = None
) -> Fit:
    """The polynomial p that minimises the largest `|weight * (p - function)|` on the interval."""
    points = chebyshev_points(low, high, _POINTS_PER_TERM * (degree + 2))
    values, weights = values_and_weights(function, points, weight)
    rows = [[w * x**k for k in range(degree + 1)] for x, w in zip(points, weights, strict=True)]
    targets = [w * y for w, y in zip(weights, values, strict=True)]
    # The normal matrix squares the condition number.
    with mp.workprec(2 * mp.mp.prec):
        columns = list(zip(*rows, strict=True))
        normal = mp.matrix([[mp.fdot(first, second) for second in columns] for first in columns])
        coefficients = round_in_turn(_remez(rows, targets), mp.inverse(normal), dtype)
    return Fit.of(coefficients, _residuals(coefficients, rows, targets), dtype)


def _residuals(coefficients: Sequence[Any], rows: list[list[Any]], targets: list[Any]) -> list[Any]:
    return [mp.fdot(coefficients, row) - y for row, y in zip(rows, targets, strict=True)]


def _remez(rows: list[list[Any]], targets: list[Any]) -> list[Any]:
    """Remez's exchange algorithm, on a grid."""
    size = len(rows[0]) + 1
    reference = [(3 * i + 1) * len(rows) // (3 * size) for i in range(size)]
    for _ in range(50):
        system = [[*rows[at], (-1) ** i] for i, at in enumerate(reference)]
        *coefficients, level = mp.lu_solve(system, [targets[at] for at in reference])
        errors = _residuals(coefficients, rows, targets)
        if max(map(abs, errors)) <= 1.001 * abs(level):
            return list(coefficients)
        reference = _alternating_peaks(errors, size)
    raise ArithmeticError("the Remez exchange did not converge")


def _alternating_peaks(errors: list[Any], wanted: int) -> list[int]:
    def height(at: int) -> Any:
        return abs(errors[at])

    runs = groupby(range(len(errors)), key=lambda at: errors[at] > 0)
    peaks = [max(run, key=height) for _, run in runs]
    while len(peaks) > wanted:
        peaks.pop(0 if height(peaks[0]) < height(peaks[-1]) else -1)
    return peaks
