"""Polynomials with constant coefficients."""

from collections.abc import Sequence

from opsmith.scalar.machine import fma
from opsmith.scalar.value import Value, constant

# Past this many terms, one chain of fmas leaves a CPU waiting on its latency.
_LONGEST_CHAIN = 8


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, lowest order first."""
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients[:-1], constant(coefficients[-1], x.dtype))
    # The lowest terms decide the rounding error, so they keep Horner's order.
    low, high = coefficients[:2], coefficients[2:]
    square = x * x
    return _horner(x, low, fma(polynomial(square, high[1::2]), x, polynomial(square, high[::2])))


def _horner(x: Value, coefficients: Sequence[float], total: Value) -> Value:
    for coefficient in reversed(coefficients):
        total = fma(total, x, coefficient)
    return total
