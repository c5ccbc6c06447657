"""The elementwise primitives in NumPy and SciPy, for values that no kernel computes."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith import dtypes

_IN_NUMPY = """
    add subtract multiply divide negative pow remainder floor_divide maximum minimum copysign
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_not where
    floor ceil round trunc abs sign sqrt cbrt hypot conj real imag
    exp expm1 exp2 log log1p log2 log10 sin cos tan asin acos atan atan2
    sinh cosh tanh asinh acosh atanh
"""
_IN_SCIPY = "erf erfc erfcx erfinv ndtr log_ndtr ndtri digamma i0e i1e"


def _special(name: str) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        import scipy.special  # Slow to import, and most ops never need it.

        return getattr(scipy.special, name)(*arguments)

    return call


def _cast(x: Any, dtype: str | None) -> Any:
    """Floats stay in double precision: a numerical derivative would drown in rounding."""
    family = dtypes.FAMILY[dtype or "float64"]
    if family == "complex":
        return np.asarray(x, np.complex128)
    return np.real(x).astype(np.float64 if family == "float" else dtype)


def _complex(real: Any, imag: Any) -> Any:
    return np.vectorize(complex, otypes=[complex])(real, imag)


def _limit(x: Any, end: str) -> Any:
    dtype = np.asarray(x).dtype
    return np.full_like(x, getattr((np.finfo if dtype.kind == "f" else np.iinfo)(dtype), end))


def _i1e_slope(x: Any) -> Any:
    i0e, i1e = _special("i0e")(x), _special("i1e")(x)
    return np.where(x == 0, 0.5, i0e - i1e * (np.sign(x) + np.divide(1, x)))


def _sigmoid_slope(x: Any) -> Any:
    return _special("expit")(x) * _special("expit")(-x)


def _logistic_gate_slope(factor: Any, logit: Any) -> Any:
    return _special("expit")(logit) * (1 + factor * _special("expit")(-logit))


def _range_scale(square: Any) -> Any:
    low, high, step = dtypes.SAFE_SQUARES["float64"]
    return np.where(square < high, np.where(square < low, step, 1.0), 1 / step)


def _times_exp2(x: Any, power: Any) -> Any:
    if np.iscomplexobj(x):
        return _complex(_times_exp2(np.real(x), power), _times_exp2(np.imag(x), power))
    return np.ldexp(x, np.clip(np.round(power), -9999, 9999).astype(np.int32))


def _times_slope(cotangent: Any, slope: Any, either: bool) -> Any:
    return np.where((cotangent == 0) | (either & (slope == 0)), 0.0, np.multiply(cotangent, slope))


ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _IN_NUMPY.split()},
    **{name: _special(name) for name in _IN_SCIPY.split()},
    "binary_exponent": lambda x: np.frexp(np.multiply(x, math.sqrt(0.5)))[1] * 1.0,
    "cast": lambda x, dtype: _cast(np.asarray(x), dtype),
    "complex": _complex,
    "cospi": lambda x: np.cos(np.pi * x),
    "erfcx_slope": lambda x: 2 * x * _special("erfcx")(x) - 2 / math.sqrt(math.pi),
    "filled_like": lambda x, value, dtype: _cast(
        np.full_like(x, value), dtype or np.result_type(x).name
    ),
    "fma": lambda a, b, c: np.multiply(a, b) + c,
    "gaussian": lambda x: np.exp(-np.square(x)),
    "highest_finite": lambda x: _limit(x, "max"),
    "i0e_slope": lambda x: _special("i1e")(x) - np.sign(x) * _special("i0e")(x),
    "i1e_slope": _i1e_slope,
    "inexact": lambda x: np.multiply(x, 1.0),
    "is_complex": np.iscomplexobj,
    "is_inexact": lambda x: np.asarray(x).dtype.kind in "fc",
    "lgamma": _special("gammaln"),
    "log1p_of_fraction": np.log1p,
    "log_ndtr_slope": lambda x: math.sqrt(2 / math.pi) / _special("erfcx")(-math.sqrt(0.5) * x),
    "logistic": _special("expit"),
    "logistic_gate": lambda x, logit: x * _special("expit")(logit),
    "logistic_gate_slope": _logistic_gate_slope,
    "lowest_finite": lambda x: _limit(x, "min"),
    "normal_pdf": lambda x: np.exp(-np.square(x) / 2) / math.sqrt(2 * math.pi),
    "on_axis": lambda index: index,
    "over_slope": lambda cotangent, by: np.where(cotangent == 0, 0.0, np.divide(cotangent, by)),
    "polygamma": lambda x, n: _special("polygamma")(n, x),
    "pow_slope": lambda x1, x2: np.where(x2 == 0, 0.0, x2 * np.pow(x1, x2 - 1.0)),
    "range_scale": _range_scale,
    "rarely": lambda condition: np.not_equal(condition, 0),
    "sigmoid_slope": _sigmoid_slope,
    "sinpi": lambda x: np.sin(np.pi * x),
    "tanh_slope": lambda x: 4 * _sigmoid_slope(2 * x),
    "times_exp2": _times_exp2,
    "times_slope": _times_slope,
}
