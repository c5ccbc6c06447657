"""Quotients of the polynomials that tools/fit_coefficients.py fits in pairs."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.value import Value

ByDtype: TypeAlias = Mapping[str, Sequence[float]]


def rational(x: Value, top: ByDtype, bottom: ByDtype) -> Value:
    # LLVM drops the division where the bottom is the constant 1.
    return polynomial(x, top[x.dtype]) / polynomial(x, bottom[x.dtype])
