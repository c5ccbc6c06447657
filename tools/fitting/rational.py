"""Near-minimax rational fits, for functions that polynomials follow too slowly."""

from collections.abc import Sequence
from typing import Any

import mpmath as mp

from fitting.fit import Curve, Fit, chebyshev_points, round_in_turn, values_and_weights

# The normal equations square the condition number, and some fits span many decades.
_PRECISION = 600
_PLAIN_ROUNDS, _LAWSON_ROUNDS = 6, 14


def half_line_points(median: float) -> list[Any]:
    """Points over all the positive numbers, half of them below `median`."""
    return [median * t / (1 - t) for t in chebyshev_points(0, 1)]


def fit_rational(
    function: Curve,
    points: Sequence[Any],
    degrees: tuple[int, int],
    dtype: str,
    weight: Curve | None = None,
) -> tuple[Fit, Fit]:
    """P and Q, with Q(0) = 1, that keep `|weight * (P / Q - function)|` small at `points`.

    Each round solves a linear least-squares problem for `P - function * Q`, divided by the last
    round's Q. Lawson's reweighting then levels the peaks.
    """
    values, weights = values_and_weights(function, points, weight)
    with mp.workprec(_PRECISION):
        problem = _Problem(points, values, weights, degrees)
        emphasis = [mp.mpf(1)] * len(points)
        solution = [mp.mpf(0)] * len(problem.terms)
        for turn in range(_PLAIN_ROUNDS + _LAWSON_ROUNDS):
            solution, covariance = problem.solve(emphasis, solution)
            if turn >= _PLAIN_ROUNDS:
                emphasis = [e * m for e, m in zip(problem.errors(solution), emphasis, strict=True)]
        solution = round_in_turn(solution, covariance, dtype)
        errors, (top, bottom) = problem.errors(solution), problem.polynomials(solution)
        return Fit.of(top, errors, dtype), Fit.of(bottom, errors, dtype)


class _Problem:
    """Unknowns are `(power, side)` pairs, lowest power first; side 0 is P and side 1 is Q."""

    def __init__(
        self, points: Sequence[Any], values: list[Any], weights: list[Any], degrees: tuple[int, int]
    ) -> None:
        self.points, self.values, self.weights = points, values, weights
        self.terms = sorted((k, side) for side in (0, 1) for k in range(side, degrees[side] + 1))
        self.powers = [[x**k for x in points] for k in range(2 * max(degrees) + 1)]

    def polynomials(self, solution: Sequence[Any]) -> tuple[list[Any], list[Any]]:
        sides: tuple[list[Any], list[Any]] = ([], [mp.mpf(1)])
        for (_, side), coefficient in zip(self.terms, solution, strict=True):
            sides[side].append(coefficient)
        return sides

    def errors(self, solution: Sequence[Any]) -> list[Any]:
        top, bottom = self.polynomials(solution)
        return [
            abs(w * (mp.polyval(top[::-1], x) / mp.polyval(bottom[::-1], x) - y))
            for x, y, w in zip(self.points, self.values, self.weights, strict=True)
        ]

    def solve(self, emphasis: list[Any], previous: Sequence[Any]) -> tuple[list[Any], Any]:
        """The least-squares solution, and the inverse of its normal matrix."""
        bottom = self.polynomials(previous)[1][::-1]
        column = [
            m * (w / mp.polyval(bottom, x)) ** 2
            for x, w, m in zip(self.points, self.weights, emphasis, strict=True)
        ]
        moments = []
        for _ in range(3):
            moments.append([mp.fdot(column, power) for power in self.powers])
            column = [-c * y for c, y in zip(column, self.values, strict=True)]
        scales = [mp.sqrt(moments[2 * side][2 * k]) for k, side in self.terms]
        unscale = mp.diag([1 / scale for scale in scales])
        normal = mp.matrix([[moments[s + t][j + k] for j, s in self.terms] for k, t in self.terms])
        covariance = unscale * mp.inverse(unscale * normal * unscale) * unscale
        target = mp.matrix([-moments[side + 1][k] for k, side in self.terms])
        return list(covariance * target), covariance
