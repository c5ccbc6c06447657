"""Traced complex values: a pair of real ones, so that complex arithmetic vectorises."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from opsmith import dtypes
from opsmith.scalar.control import patch_all
from opsmith.scalar.float_format import is_moderate, moderated
from opsmith.scalar.machine import fabs, fma
from opsmith.scalar.value import Real, Value, common_dtype, convert, select


@dataclass(frozen=True, eq=False)
class Complex:
    real: Value
    imag: Value

    @property
    def dtype(self) -> str:
        return dtypes.complex_of(self.real.dtype)

    @property
    def weak(self) -> bool:
        return self.real.weak

    def __add__(self, other: Number) -> Complex:
        if _is_real(other):
            return from_parts(self.real + real_part(other), self.imag)
        return Complex(self.real + real_part(other), self.imag + imag_part(other))

    __radd__ = __add__

    def __sub__(self, other: Number) -> Complex:
        return self + -other

    def __rsub__(self, other: Number) -> Complex:
        return -self + other

    def __neg__(self) -> Complex:
        return Complex(-self.real, -self.imag)

    def __mul__(self, other: Number) -> Complex:
        a, b, c = self.real, self.imag, real_part(other)
        if _is_real(other):
            return Complex(a * c, b * c)
        d = imag_part(other)
        return Complex(fma(a, c, -(b * d)), fma(a, d, b * c))

    __rmul__ = __mul__

    def __truediv__(self, other: Number) -> Complex:
        if _is_real(other):
            return Complex(self.real / real_part(other), self.imag / real_part(other))
        return _divide(self, to_complex(other, self.dtype))

    def __rtruediv__(self, other: Number) -> Complex:
        return _divide(to_complex(other, self.dtype), self)

    def __eq__(self, other: Number) -> Value:  # type: ignore[override]
        return (self.real == real_part(other)) & (self.imag == imag_part(other))

    def __ne__(self, other: Number) -> Value:  # type: ignore[override]
        return ~(self == other)


Number: TypeAlias = Value | Complex | complex


def _is_real(number: Number) -> bool:
    return not isinstance(number, Complex | complex)


def real_part(number: Number) -> Real:
    # `False.real` would be the integer 0.
    return number if isinstance(number, Value | bool) else number.real


def imag_part(number: Number) -> Real:
    return 0 if isinstance(number, Value) else number.imag


def from_parts(real: Real, imag: Real) -> Complex:
    dtype = dtypes.real_of(dtypes.complex_of(common_dtype(real, imag, 0.0)))
    return Complex(convert(real, dtype), convert(imag, dtype))


def to_complex(number: Number, at_least: str) -> Complex:
    """`number` as a complex value no narrower than the dtype `at_least`."""
    if isinstance(number, Value | Complex) and not number.weak:
        at_least = dtypes.promote(at_least, number.dtype)
    dtype = dtypes.real_of(at_least)
    return Complex(convert(real_part(number), dtype), convert(imag_part(number), dtype))


def _divide(top: Complex, bottom: Complex) -> Complex:
    """The textbook quotient, on rescaled operands where its products would leave the range."""
    dtype = dtypes.promote(top.dtype, bottom.dtype)
    top, bottom = to_complex(top, dtype), to_complex(bottom, dtype)
    real, imag, norm = _quotient_terms(top.real, top.imag, bottom.real, bottom.imag)
    usual = is_moderate(norm) & (is_moderate(fabs(real) + fabs(imag)) | (top == 0))
    quotient = real / norm, imag / norm
    return Complex(*patch_all(~usual, lambda: _rescaled_quotient(top, bottom), quotient))


def _quotient_terms(a: Value, b: Value, c: Value, d: Value) -> tuple[Value, Value, Value]:
    # No fma in the imaginary part, so that z / z is exactly 1.
    return fma(a, c, b * d), b * c - a * d, fma(c, c, d * d)


def _rescaled_quotient(top: Complex, bottom: Complex) -> list[Value]:
    """Follows C99: infinite for x / 0 and inf / x, zero for x / inf."""
    a, b, top_scale = moderated(top.real, top.imag)
    c, d, bottom_scale = moderated(bottom.real, bottom.imag)
    real, imag, norm = _quotient_terms(a, b, c, d)
    # Equal scales cancel, and applying them in turn could overflow.
    cancel = (top_scale == bottom_scale) & (top_scale != 0)
    up, down = select(cancel, 1.0, bottom_scale), select(cancel, 1.0, top_scale)
    return [
        select(norm == 0, part / c, term / norm * up / down)
        for part, term in ((top.real, real), (top.imag, imag))
    ]
