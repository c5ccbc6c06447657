"""The special functions' polynomials, rational functions and constants."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import mpmath as mp

from fitting.fit import DTYPES, Curve, Fit, Tables, chebyshev_points, split
from fitting.polynomial import fit_polynomial
from fitting.rational import fit_rational, half_line_points

# Where erf rounds to 1, and where exp(-x**2) and exp(-x**2 / 2) round to 0.
ERF_END = {"float32": 3.9375, "float64": 5.9375}
GAUSSIAN_END = {"float32": 10.25, "float64": 27.375}
NORMAL_END = {"float32": 14.5, "float64": 38.75}
# Where the gamma and Bessel functions change to series in 1 / x.
SERIES_START = 8.0
# Where erfinv's argument -log(1 - x**2) changes to the fit for the tails.
ERFINV_CENTRE_END = 9.0


class Fitter:
    """Gathers one dtype's tables. Degrees come in pairs: float32's, then float64's."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.tables: dict[str, Fit | Sequence[float]] = {}
        self._choice = DTYPES.index(dtype)

    def constant(self, name: str, number: Any, parts: int = 1) -> None:
        self.tables[name] = split(number, self.dtype, parts)

    def polynomial(
        self,
        name: str,
        curve: Curve,
        interval: tuple[float, float],
        degrees: Sequence[int],
        weight: Curve,
    ) -> None:
        self.tables[name] = fit_polynomial(
            curve, *interval, degrees[self._choice], self.dtype, weight
        )

    def rational(
        self,
        name: str,
        curve: Curve,
        points: Sequence[Any],
        degrees: Sequence[tuple[int, int]],
        weight: Curve | None = None,
    ) -> None:
        self.tables[f"{name}_TOP"], self.tables[f"{name}_BOTTOM"] = fit_rational(
            curve, points, degrees[self._choice], self.dtype, weight
        )


def erfcx(x: Any) -> Any:
    return mp.erfc(x) * mp.exp(x * x)


def erfc_inverse(y: Any) -> Any:
    """By Newton's method on the logarithm, which is nearly a parabola."""
    x = mp.sqrt(-mp.log(y))
    for _ in range(12):
        x += mp.log(mp.erfc(x) / y) * erfcx(x) * mp.sqrt(mp.pi) / 2
    return x


def fit_erf(fitter: Fitter) -> None:
    def ramp(square: Any) -> Any:
        """The t for which erf = (3t - t**3) / 2."""
        return 2 * mp.sin(mp.asin(mp.erf(mp.sqrt(square))) / 3)

    def excess(square: Any) -> Any:
        return ramp(square) / mp.sqrt(square) - 1

    def weight(square: Any) -> Any:
        return 1.5 * (1 - ramp(square) ** 2) * mp.sqrt(square) / mp.erf(mp.sqrt(square))

    end = ERF_END[fitter.dtype]
    fitter.constant("ERF_END", end)
    # A polynomial would need degree 27 in float64.
    points = chebyshev_points(0, end**2)
    fitter.rational("ERF", excess, points, [(8, 0), (9, 9)], weight)


def fit_erfc(fitter: Fitter) -> None:
    root_pi, degrees = mp.sqrt(mp.pi), [(4, 5), (9, 10)]
    end = GAUSSIAN_END[fitter.dtype]
    fitter.constant("GAUSSIAN_END", end)
    fitter.rational("ERFC", erfcx, chebyshev_points(0, end), degrees)
    end = NORMAL_END[fitter.dtype]
    fitter.constant("NORMAL_END", end)
    fitter.rational("NDTR", lambda x: erfcx(x / mp.sqrt(2)) / 2, chebyshev_points(0, end), degrees)
    fitter.constant("HALF_ROOT_PI", root_pi / 2, parts=2)
    fitter.rational(
        "ERFCX", lambda x: (1 / erfcx(x) - root_pi * x) / 2, half_line_points(3), [(5, 6), (10, 11)]
    )


def fit_erfinv(fitter: Fitter) -> None:
    @cache
    def ratio(w: Any) -> Any:
        x = mp.sqrt(-mp.expm1(-w))
        return erfc_inverse(1 - x) / x

    fitter.constant("ERFINV_CENTRE_END", ERFINV_CENTRE_END)
    fitter.constant("ROOT_TWO_PI", mp.sqrt(2 * mp.pi), parts=2)
    fitter.rational(
        "ERFINV_CENTRE",
        lambda w: (ratio(w) - mp.sqrt(mp.pi) / 2) / w,
        chebyshev_points(0, ERFINV_CENTRE_END),
        [(4, 4), (10, 10)],
        lambda w: w / ratio(w),
    )
    start = mp.sqrt(ERFINV_CENTRE_END)
    fitter.rational(
        "ERFINV_TAIL",
        lambda t: erfc_inverse(mp.exp(-((start + t) ** 2))) - (start + t),
        chebyshev_points(0, GAUSSIAN_END[fitter.dtype] - start),
        [(3, 4), (9, 9)],
        lambda t: 1 / (start + t),
    )


def fit_gamma(fitter: Fitter) -> None:
    def stirling(inverse_square: Any) -> Any:
        x = 1 / mp.sqrt(inverse_square)
        return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)

    def digamma_series(inverse_square: Any) -> Any:
        x = 1 / mp.sqrt(inverse_square)
        return x * x * (mp.digamma(x) - mp.log(x) + 1 / (2 * x))

    def cotangent(square: Any) -> Any:
        x = mp.sqrt(square)
        return (mp.pi * mp.cot(mp.pi * x) - 1 / x) / x

    near, far = chebyshev_points(1, SERIES_START), (0, 1 / SERIES_START**2)
    zero = mp.findroot(mp.digamma, 1.5)
    fitter.constant("SERIES_START", SERIES_START)
    fitter.rational("LGAMMA", lambda x: mp.loggamma(x) / (x - 1) / (x - 2), near, [(4, 4), (9, 9)])
    fitter.polynomial("LGAMMA_SERIES", stirling, far, [1, 5], lambda s: mp.sqrt(s) / 8)
    fitter.constant("DIGAMMA_ZERO", zero, parts=2)
    fitter.rational("DIGAMMA", lambda x: mp.digamma(x) / (x - zero), near, [(4, 4), (8, 8)])
    fitter.polynomial("DIGAMMA_SERIES", digamma_series, far, [1, 5], lambda s: s / 2)
    fitter.polynomial("COTANGENT", cotangent, (0, 0.25), [6, 14], mp.sqrt)
    fitter.rational(
        "TRIGAMMA",
        lambda x: 1 / mp.psi(1, x + 1) - x - 0.5,
        half_line_points(2),
        [(2, 3), (7, 8)],
        lambda x: mp.psi(1, x + 1) ** 2 / mp.psi(1, x),
    )
    fitter.tables["EULER_MACLAURIN"] = [
        split(mp.bernoulli(2 * k) / mp.factorial(2 * k), fitter.dtype, 1)[0]
        for k in range(1, 5 if fitter.dtype == "float32" else 10)
    ]


def fit_bessel(fitter: Fitter) -> None:
    @cache
    def scaled(order: int, x: Any) -> Any:
        return mp.besseli(order, x) * mp.exp(-x)

    def i0e_slope(x: Any) -> Any:
        return scaled(1, x) - scaled(0, x)

    def i1e_slope(x: Any) -> Any:
        return scaled(0, x) - scaled(1, x) * (1 + 1 / x)

    def far(name: str, curve: Curve, limit: Any) -> None:
        """Fits `curve * sqrt(x)` as `limit + P(1 / x) / x`, so that P's rounding hardly shows."""
        fitter.constant(f"{name}_LIMIT", limit, parts=2)
        # P's terms would cancel unless its variable is centred on the interval.
        half = 0.5 / SERIES_START
        fitter.polynomial(
            f"{name}_FAR",
            lambda u: (curve(1 / (u + half)) / mp.sqrt(u + half) - limit) / (u + half),
            (-half, half),
            [5, 24],
            lambda u: (u + half) / limit,
        )

    near, limit = chebyshev_points(0, SERIES_START), 1 / mp.sqrt(2 * mp.pi)
    peak = mp.findroot(i1e_slope, 1.5)
    fitter.constant("I1E_PEAK", peak, parts=2)
    fitter.rational("I0E", lambda x: scaled(0, x), near, [(5, 6), (10, 11)])
    fitter.rational("I1E", lambda x: scaled(1, x) / x, near, [(5, 6), (9, 10)])
    fitter.rational("I0E_SLOPE", i0e_slope, near, [(5, 7), (10, 12)])
    fitter.rational("I1E_SLOPE", lambda x: i1e_slope(x) / (x - peak), near, [(5, 7), (10, 12)])
    far("I0E", lambda x: scaled(0, x), limit)
    far("I1E", lambda x: scaled(1, x), limit)
    far("I0E_SLOPE", lambda x: x * i0e_slope(x), -limit / 2)
    far("I1E_SLOPE", lambda x: x * i1e_slope(x), -limit / 2)


def tables() -> Tables:
    found: Tables = {}
    for dtype in DTYPES:
        fitter = Fitter(dtype)
        for family in (fit_erf, fit_erfc, fit_erfinv, fit_gamma, fit_bessel):
            family(fitter)
        for name, entry in fitter.tables.items():
            found.setdefault(name, {})[dtype] = entry
    return found
