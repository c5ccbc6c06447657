"""Takes whole quarter turns out of an angle of any size."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from opsmith.scalar import coefficients as fitted
from opsmith.scalar.control import patch_all, shared
from opsmith.scalar.double_word import two_product, two_sum
from opsmith.scalar.float_format import bits_of, format_of, small_integer_as
from opsmith.scalar.machine import fabs, fma
from opsmith.scalar.value import Value, constant, select

# Up to here three words of pi are enough, and the rounded quotient stays in the fits' margin.
_LARGEST_SIMPLE = {"float32": 2.0**17, "float64": 2.0**40}


class Angle(NamedTuple):
    """`quarters` of a turn plus `head + tail`, which is at most an eighth of a turn."""

    quarters: Value  # Unsigned, and right only modulo 4.
    head: Value
    tail: Value


@shared
def reduce_angle(x: Value) -> Angle:
    """Reduces |x|."""
    size, rounder = fabs(x), format_of(x).rounder
    first, second, third = (part / 2 for part in fitted.PI[x.dtype])
    shifted = fma(size, 2 / math.pi, rounder)
    count = shifted - rounder
    usual = bits_of(shifted), fma(count, -second, fma(count, -first, size)), count * -third
    return Angle(*patch_all(size > _LARGEST_SIMPLE[x.dtype], lambda: _reduce_huge(size), usual))


def _reduce_huge(size: Value) -> Angle:
    dtype, width = size.dtype, format_of(size).width
    half, quarter_turn = width // 2, 1 << (width - 2)
    high, low = _fraction_of_turn(size)
    # An eighth of a turn more makes the count round to nearest.
    high = high + quarter_turn // 2
    digits = *_halves(high & (quarter_turn - 1), half), *_halves(low, half)
    first, second, third, fourth = (
        small_integer_as(dtype, digit) * 2.0 ** (-half * (place + 1))
        for place, digit in enumerate(digits)
    )
    turns, first_error = two_sum(first - 1 / 8, second)
    turns, second_error = two_sum(turns, third)
    turns, error = two_sum(turns, first_error + second_error + fourth)
    tau_head, tau_tail, _ = (2 * part for part in fitted.PI[dtype])
    head, tail = two_product(turns, tau_head)
    tail = fma(turns, tau_tail, fma(error, tau_head, tail))
    return Angle(high >> (width - 2), select(size == math.inf, math.nan, head), tail)


def _fraction_of_turn(size: Value) -> tuple[Value, Value]:
    """Two words of `size / (2 pi)` modulo 1, by Payne and Hanek's method.

    The size is an integer times 2**e. The first e bits of 1 / (2 pi) only add whole turns, so
    the three words after them are all that matter.
    """
    layout, bits = format_of(size), bits_of(size)
    width, implicit = layout.width, 1 << layout.fraction_bits
    integer = (bits & (implicit - 1)) | implicit
    start = (bits >> layout.fraction_bits) - (layout.bias + layout.fraction_bits - width)
    table = [constant(word, layout.unsigned) for word in fitted.TURNS_PER_RADIAN[size.dtype]]
    words = _four_words_from(table, start >> (width.bit_length() - 1))
    shift = start & (width - 1)
    # Two shifts, as one by the whole width would be undefined.
    first, second, third = (
        (words[i] << shift) | (words[i + 1] >> 1 >> (width - 1 - shift)) for i in range(3)
    )
    middle = integer * second
    low = middle + _high_product(integer, third, width)
    carry = (low < middle).astype(layout.unsigned)
    return integer * first + _high_product(integer, second, width) + carry, low


def _four_words_from(table: Sequence[Value], index: Value) -> Sequence[Value]:
    """A barrel shifter, which is less code than loading the words of each lane."""
    for bit in reversed(range((len(table) - 4).bit_length())):
        jump, taken = 1 << bit, (index & (1 << bit)) != 0
        table = [
            select(taken, table[i + jump], table[i]) if i + jump < len(table) else table[i]
            for i in range(jump + 3)
        ]
    return table


def _halves(word: Value, half: int) -> tuple[Value, Value]:
    return word >> half, word & ((1 << half) - 1)


def _high_product(a: Value, b: Value, width: int) -> Value:
    """The upper word of the full product."""
    half = width // 2
    (a_high, a_low), (b_high, b_low) = _halves(a, half), _halves(b, half)
    carried, middle = _halves(a_high * b_low + ((a_low * b_low) >> half), half)
    return a_high * b_high + carried + ((a_low * b_high + middle) >> half)
