"""The elementary functions' polynomials and constants.

A polynomial completes the identity in the docstring of the function that fits it.
"""

from typing import Any

import mpmath as mp
import numpy as np

from fitting.fit import DTYPES, Curve, Fit, Tables, rounded, split
from fitting.polynomial import fit_polynomial

# A quotient rounded in floating point leaves a reduced argument slightly outside its interval.
MARGIN = 1.005

Degrees = tuple[int, int]


def fits(
    function: Curve, low: Any, high: Any, degrees: Degrees, weight: Curve | None = None
) -> dict[str, Fit]:
    return {
        dtype: fit_polynomial(function, low, high, degree, dtype, weight)
        for dtype, degree in zip(DTYPES, degrees, strict=True)
    }


def tail(function: Curve, known: Curve, power: int, reach: Any, degrees: Degrees) -> dict[str, Fit]:
    """P in `function(r) = known(r) + r**power * P(r)`, for `|r| <= reach`."""
    return fits(
        lambda r: (function(r) - known(r)) / r**power,
        -reach,
        reach,
        degrees,
        lambda r: r**power / function(r),
    )


def symmetric_tail(
    function: Curve, known: Curve, power: int, reach: Any, degrees: Degrees
) -> dict[str, Fit]:
    """P in `function(r) = known(r) + r**power * P(r * r)`, for `|r| <= reach`."""
    return fits(
        lambda z: (function(mp.sqrt(z)) - known(mp.sqrt(z))) / mp.sqrt(z) ** power,
        0,
        reach**2,
        degrees,
        lambda z: mp.sqrt(z) ** power / function(mp.sqrt(z)),
    )


def odd_tail(function: Curve, reach: Any, degrees: Degrees) -> dict[str, Fit]:
    """P in `function(r) = r + r**3 * P(r * r)`."""
    return symmetric_tail(function, lambda r: r, 3, reach, degrees)


def even_tail(function: Curve, reach: Any, degrees: Degrees) -> dict[str, Fit]:
    """P in `function(r) = 1 + r**2 * P(r * r)`."""
    return symmetric_tail(function, lambda r: 1, 2, reach, degrees)


def logarithm(low: Any, high: Any, degrees: Degrees) -> dict[str, Fit]:
    """P in `log1p(f) = f + f**2 * P(f)`, or in float64 `2 atanh(s) = 2 s + s**3 * P(s * s)`."""
    direct = fit_polynomial(
        lambda f: (mp.log1p(f) - f) / f**2,
        low,
        high,
        degrees[0],
        "float32",
        lambda f: f**2 / mp.log1p(f),
    )
    reach = mp.mpf(high) / (high + 2)
    quotient = symmetric_tail(lambda s: 2 * mp.atanh(s), lambda s: 2 * s, 3, reach, degrees)
    return {"float32": direct, "float64": quotient["float64"]}


def pieces(number: Any, parts: int = 2) -> dict[str, tuple[float, ...]]:
    return {dtype: split(number, dtype, parts) for dtype in DTYPES}


def per_exponent(number: Any, dtype: str) -> tuple[float, float]:
    """Two positive parts, the first so short that its product with any exponent is exact."""
    limits = np.finfo(dtype)
    scale = 2 ** (limits.nmant - limits.nexp)
    head = mp.floor(number * scale) / scale
    return float(head), rounded(number - head, dtype)


def turns_per_radian(dtype: str) -> tuple[int, ...]:
    """The bits of 1 / (2 pi) as words, after one zero word, far enough for the largest float."""
    limits = np.finfo(dtype)
    count = limits.maxexp // limits.bits + 4
    with mp.workprec(limits.bits * (count + 1)):
        bits = int(mp.ldexp(1 / (2 * mp.pi), limits.bits * (count - 1)))
    return tuple((bits >> limits.bits * i) % (1 << limits.bits) for i in reversed(range(count)))


def tables() -> Tables:
    half_ln2, eighth_turn = MARGIN * mp.ln2 / 2, MARGIN * mp.pi / 4
    root = mp.sqrt(2)
    return {
        "LN2": pieces(mp.ln2),
        "SHORT_LN2": {dtype: per_exponent(mp.ln2, dtype) for dtype in DTYPES},
        "LOG2_E": pieces(1 / mp.ln2),
        "LOG10_E": pieces(1 / mp.ln10),
        "LOG10_2": {dtype: per_exponent(mp.log10(2), dtype) for dtype in DTYPES},
        "TWO_THIRDS": pieces(mp.mpf(2) / 3),
        "PI": pieces(mp.pi, 3),
        "TURNS_PER_RADIAN": {dtype: turns_per_radian(dtype) for dtype in DTYPES},
        "EXPM1": tail(mp.expm1, lambda r: r, 2, half_ln2, (4, 9)),
        "EXP2": tail(lambda r: 2**r, lambda r: 1, 1, 0.5, (5, 10)),
        "LOG": logarithm(1 / root - 1, root - 1, (7, 6)),
        "LOG_OF_FRACTION": logarithm(0, 1, (7, 8)),
        "PRECISE_LOG": symmetric_tail(
            lambda s: 2 * mp.atanh(s), lambda s: 2 * s + 2 * s**3 / 3, 5, 3 - 2 * root, (2, 6)
        ),
        "SINH": odd_tail(mp.sinh, half_ln2, (1, 4)),
        "COSH": even_tail(mp.cosh, half_ln2, (2, 4)),
        "TANH": odd_tail(mp.tanh, half_ln2 / 2, (2, 5)),
        "COTH": symmetric_tail(lambda r: r * mp.coth(r / 2), lambda r: 2, 2, half_ln2, (1, 4)),
        "SIN": odd_tail(mp.sin, eighth_turn, (2, 5)),
        "COS": even_tail(mp.cos, eighth_turn, (2, 5)),
        "TAN": odd_tail(mp.tan, eighth_turn, (6, 14)),
        "SINPI": symmetric_tail(mp.sinpi, lambda r: mp.pi * r, 3, mp.mpf(0.5), (4, 7)),
        "ASIN": odd_tail(mp.asin, mp.mpf(0.5), (4, 11)),
        "ATAN": odd_tail(mp.atan, mp.mpf(1), (7, 18)),
        "PRECISE_ATAN": odd_tail(mp.atan, MARGIN / mp.mpf(8), (2, 6)),
        "ATAN_QUARTER": pieces(mp.atan(0.25)),
        "ATAN_HALF": pieces(mp.atan(0.5)),
        "ATAN_THREE_QUARTERS": pieces(mp.atan(0.75)),
        "INVERSE_CBRT": fits(lambda f: 1 / mp.cbrt(1 + f), 1 / root - 1, root - 1, (4, 5)),
    }
