"""Polynomials with constant coefficients."""

from collections.abc import Sequence

from opsmith.scalar.machine import fma
from opsmith.scalar.value import Real, Value, constant

# Past this many terms, one chain of fmas leaves a CPU waiting on its latency.
_LONGEST_CHAIN, _LONGEST_CORRECTION = 8, 6


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The polynomial with these coefficients, lowest order first."""
    if len(coefficients) <= _LONGEST_CHAIN:
        return _horner(x, coefficients[:-1], constant(coefficients[-1], x.dtype))
    # The lowest terms decide the rounding error, so they keep Horner's order.
    low, high = coefficients[:2], coefficients[2:]
    square = x * x
    return _horner(x, low, fma(polynomial(square, high[1::2]), x, polynomial(square, high[::2])))


def correction(x: Value, coefficients: Sequence[float]) -> Value:
    """A polynomial that is a small part of its result, so that any order of summing will do."""
    if len(coefficients) <= _LONGEST_CORRECTION:
        return polynomial(x, coefficients)
    pairs = [polynomial(x, coefficients[k : k + 2]) for k in range(0, len(coefficients), 2)]
    return _horner(x * x, pairs[:-1], pairs[-1])


def _horner(x: Value, coefficients: Sequence[Real], total: Value) -> Value:
    for coefficient in reversed(coefficients):
        total = fma(total, x, coefficient)
    return total
