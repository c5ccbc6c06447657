"""Weighted minimax polynomial fits in mpmath, and the text of a module that holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import mpmath as mp
import numpy as np

Curve = Callable[[Any], Any]

PRECISION = 256
_POINTS_PER_TERM = 40


@dataclass(frozen=True)
class Fit:
    coefficients: tuple[float, ...]  # Lowest order first, each exact in the dtype.
    error: float  # The largest weighted error, in units of the dtype's epsilon.


def rounded(number: Any, dtype: str) -> float:
    return float(np.dtype(dtype).type(float(number)))


def split(number: Any, dtype: str, parts: int = 2) -> tuple[float, ...]:
    """Floats of `dtype`, largest first, whose sum is nearest to `number`."""
    pieces: list[float] = []
    with mp.workprec(PRECISION):
        for _ in range(parts):
            pieces.append(rounded(number - mp.fsum(pieces), dtype))
    return tuple(pieces)


def fit(
    function: Curve, low: Any, high: Any, degree: int, dtype: str, weight: Curve | None = None
) -> Fit:
    """The polynomial p that minimises the largest `|weight * (p - function)|` on the interval.

    The default weight gives the relative error. The interval's ends and middle are never
    sampled, so `function` may have a removable singularity there.
    """
    with mp.workprec(PRECISION):
        count = _POINTS_PER_TERM * (degree + 2)
        middle, radius = (mp.mpf(high) + low) / 2, (mp.mpf(high) - low) / 2
        points = [middle - radius * mp.cospi((mp.mpf(i) + 0.5) / count) for i in range(count)]
        values = [function(x) for x in points]
        weights = [abs(weight(x) if weight else 1 / y) for x, y in zip(points, values, strict=True)]
        rows = [[w * x**k for k in range(degree + 1)] for x, w in zip(points, weights, strict=True)]
        targets = [w * y for w, y in zip(weights, values, strict=True)]
        coefficients = _round_in_turn(_remez(rows, targets), rows, dtype)
        error = max(map(abs, _residuals(coefficients, rows, targets)))
        return Fit(coefficients, float(error) / float(np.finfo(dtype).eps))


def module_text(docstring: str, tables: Mapping[str, Mapping[str, Any]]) -> str:
    """Python source for `NAME = {dtype: numbers}`, where numbers are a `Fit` or a sequence."""
    lines = [f'"""{docstring}"""']
    for name, table in tables.items():
        first = next(iter(table.values()))
        kind = "float" if isinstance(first, Fit) else type(first[0]).__name__
        lines += ["", f"{name}: dict[str, tuple[{kind}, ...]] = {{"]
        for dtype, entry in table.items():
            if isinstance(entry, Fit):
                lines.append(f"    # Within {entry.error:.2g} epsilons.")
            numbers = entry.coefficients if isinstance(entry, Fit) else entry
            spell = "0x{:X}".format if kind == "int" else repr
            lines += [f'    "{dtype}": (', *(f"        {spell(n)}," for n in numbers), "    ),"]
        lines.append("}")
    return "\n".join(lines) + "\n"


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


def _round_in_turn(exact: list[Any], rows: list[list[Any]], dtype: str) -> tuple[float, ...]:
    """Rounds each coefficient, letting the later ones absorb what they can of the change."""
    columns = list(zip(*rows, strict=True))
    gram = mp.matrix([[mp.fdot(first, second) for second in columns] for first in columns])
    for k in range(len(exact) - 1):
        lost = exact[k] - rounded(exact[k], dtype)
        later = mp.lu_solve(gram[k + 1 :, k + 1 :], gram[k + 1 :, k] * lost)
        exact[k + 1 :] = [old + change for old, change in zip(exact[k + 1 :], later, strict=True)]
    return tuple(rounded(coefficient, dtype) for coefficient in exact)
