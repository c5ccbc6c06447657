"""Numbers held as an unevaluated sum of two floats, for about twice the precision.

The identities hold while nothing overflows or underflows.
"""

from typing import NamedTuple

from opsmith.scalar.machine import fma
from opsmith.scalar.value import Real, Value


class DoubleWord(NamedTuple):
    head: Value
    tail: Value


def fast_two_sum(large: Real, small: Value) -> DoubleWord:
    """The exact sum, provided that `|large| >= |small|` or `large` is 0."""
    head = large + small
    return DoubleWord(head, (large - head) + small)


def two_sum(a: Value, b: Real) -> DoubleWord:
    """The exact sum."""
    head = a + b
    b_taken = head - a
    return DoubleWord(head, (a - (head - b_taken)) + (b - b_taken))


def two_product(a: Value, b: Real) -> DoubleWord:
    """The exact product."""
    head = a * b
    return DoubleWord(head, fma(a, b, -head))


def negate(a: DoubleWord) -> DoubleWord:
    return DoubleWord(-a.head, -a.tail)


def add(a: DoubleWord, b: DoubleWord) -> DoubleWord:
    head, tail = two_sum(a.head, b.head)
    return fast_two_sum(head, tail + (a.tail + b.tail))


def scale(a: DoubleWord, factor: Real) -> DoubleWord:
    head, tail = two_product(a.head, factor)
    return DoubleWord(head, fma(a.tail, factor, tail))


def multiply(a: DoubleWord, b: DoubleWord) -> DoubleWord:
    head, tail = scale(a, b.head)
    return DoubleWord(head, fma(a.head, b.tail, tail))


def divide(top: DoubleWord, bottom: DoubleWord) -> DoubleWord:
    head = top.head / bottom.head
    remainder = fma(-head, bottom.head, top.head) + fma(-head, bottom.tail, top.tail)
    return DoubleWord(head, remainder / bottom.head)
