"""The logarithm of the gamma function and its derivatives, for real floats."""

import math

from opsmith.scalar import special_coefficients as fitted
from opsmith.scalar.control import patch, repeat_while, shared
from opsmith.scalar.double_word import DoubleWord, divide, multiply
from opsmith.scalar.exponential import exp, log, log1p, precise_log
from opsmith.scalar.float_format import at_most, format_of, is_finite, split_normal
from opsmith.scalar.machine import ceil, fabs, floor, fma, rint
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.rational import rational
from opsmith.scalar.trigonometric import sinpi
from opsmith.scalar.value import Value, constant, convert, select

# Above this, lgamma has zeros or comes near enough to 0 for the reflection formula to cancel.
_REFLECTION_START = {"float32": -20.0, "float64": -32.0}


@shared
def lgamma(x: Value) -> Value:
    size = fabs(x)
    log_size, inverse = log(size), 1.0 / size
    below_one = size < 1.0
    # Factoring out the zeros at 1 and 2 keeps the relative error small beside them.
    zeros = (size - 1.0) * select(below_one, size, size - 2.0)
    near = fma(zeros, _lgamma_fit(_from_one(size)), select(below_one, -log_size, 0.0))
    series = polynomial(inverse * inverse, fitted.LGAMMA_SERIES[x.dtype])
    far = fma(size - 0.5, log_size - 1.0, fma(inverse, series, math.log(2 * math.pi) / 2 - 0.5))
    of_size = select(_is_far(size), far, near)
    return patch(x < 0, lambda: _lgamma_of_negative(x, of_size), of_size)


def _from_one(size: Value) -> Value:
    """Where the fits are read: one step of the recurrence takes [0, 1) away from the pole."""
    return size + (size < 1.0).astype(size.dtype)


def _is_far(size: Value) -> Value:
    return size >= fitted.SERIES_START[size.dtype][0]


def _lgamma_fit(x: Value) -> Value:
    return rational(x, fitted.LGAMMA_TOP, fitted.LGAMMA_BOTTOM)


def _lgamma_of_negative(x: Value, of_size: Value) -> Value:
    """By the recurrence up to [1, 2), or further out by the reflection formula."""
    reflect = x < _REFLECTION_START[x.dtype]
    z, product = repeat_while(
        lambda z, _: z < 1.0,
        lambda z, product: (z + 1.0, product * z),
        [select(reflect, 1.0, x), constant(1.0, x.dtype)],
    )
    divisor = patch(reflect, lambda: x * sinpi(x) * (1 / math.pi), product)
    known = select(reflect, -of_size, (z - 1.0) * (z - 2.0) * _lgamma_fit(z))
    return select(x == rint(x), math.inf, known - log(fabs(divisor)))


@shared
def digamma(x: Value) -> Value:
    size = fabs(x)
    inverse, z = 1.0 / size, _from_one(size)
    zero_head, zero_tail = fitted.DIGAMMA_ZERO[x.dtype]
    near = ((z - zero_head) - zero_tail) * rational(z, fitted.DIGAMMA_TOP, fitted.DIGAMMA_BOTTOM)
    series = fma(inverse, polynomial(inverse * inverse, fitted.DIGAMMA_SERIES[x.dtype]), -0.5)
    far, below_one = _is_far(size), size < 1.0
    of_size = select(far, fma(inverse, series, log(size)), near - select(below_one, inverse, 0.0))

    def reflected() -> Value:
        # digamma(1 - x) - pi * cot(pi * x). Their large parts cancel at a zero between each two
        # poles, so those parts are double words.
        logarithm = precise_log(*split_normal(size))
        head = select(far, logarithm.head, near)
        tail = select(
            far, fma(inverse, series + 1.0, logarithm.tail), select(below_one, 0.0, inverse)
        )
        offset, pole, smooth = _cotangent(x)
        pole_error = select(is_finite(pole), fma(-pole, offset, 1.0) * pole, 0.0)
        result = (head - pole) + ((tail - pole_error) - smooth)
        return select(x == 0, math.inf, select(offset == 0, math.nan, result))

    negative = x.view(f"int{format_of(x).width}") < 0
    return patch(negative, reflected, of_size)


def _cotangent(x: Value) -> tuple[Value, Value, Value]:
    """The offset r from the nearest pole, `1 / r`, and the rest of `pi * cot(pi * x)`."""
    offset = x - rint(x)
    return offset, 1.0 / offset, offset * polynomial(offset * offset, fitted.COTANGENT[x.dtype])


@shared
def trigamma(x: Value) -> Value:
    size = fabs(x)
    # The excess falls like 1 / size, so the clamp only keeps the fit from overflowing.
    excess = rational(at_most(size, 2.0**30), fitted.TRIGAMMA_TOP, fitted.TRIGAMMA_BOTTOM)
    of_next = 1.0 / (size + (excess + 0.5))
    inverse = 1.0 / size

    def reflected() -> Value:
        _, pole, smooth = _cotangent(x)
        cotangent = pole + smooth
        return fma(cotangent, cotangent, math.pi**2 - of_next)

    return patch(x < 0, reflected, fma(inverse, inverse, of_next))


def polygamma(x: Value, n: Value | int) -> Value:
    order = convert(n, x.dtype)
    if not isinstance(n, Value):
        return digamma(x) if n == 0 else trigamma(x) if n == 1 else _high_polygamma(x, order)
    result = patch(order == 0, lambda: digamma(x), x)
    result = patch(order == 1, lambda: trigamma(x), result)
    return patch(order > 1, lambda: _high_polygamma(x, order), result)


def _high_polygamma(x: Value, n: Value) -> Value:
    """`(-1)**(n + 1) * n!` times the sum of `(x + k)**-(n + 1)` over k from 0, for n above 1.

    For a negative x that is three sums that start at positive numbers: the positive terms, all
    the negative terms in line with them, and less those of them that lie below x.
    """
    sign = select(rint(0.5 * n) == 0.5 * n, -1.0, constant(1.0, x.dtype))
    negative = x < 0
    first = select(negative, x - floor(x), fabs(x))
    second = select(first == 0, 1.0, ceil(x) - x)

    def add_sum(part: Value, total: Value) -> tuple[Value, Value]:
        start = select(part == 0, first, select(part == 1, second, 1.0 - x))
        weight = select(part == 0, sign, select(part == 1, 1.0, constant(-1.0, x.dtype)))
        return part + 1.0, fma(weight, _power_sum(start, n), total)

    # A loop, so that the long code of one sum is emitted once.
    zero = constant(0.0, x.dtype)
    parts = select(negative, 3.0, zero + 1.0)
    return repeat_while(lambda part, _: part < parts, add_sum, [zero, zero])[1]


def _power_sum(x: Value, n: Value) -> Value:
    """`n!` times the sum of `(x + k)**-(n + 1)` over k from 0, for x of 0 or more.

    It is summed in units of its limit `(n - 1)! / x**n`, so that nothing overflows early.
    """
    layout, zero = format_of(x), constant(0.0, x.dtype)
    series_start, negligible = fma(n, 1.5, layout.width / 5), layout.epsilon / 64

    def add_term(k: Value, term: Value, total: Value) -> tuple[Value, Value, Value]:
        following = exp(-(n + 1.0) * log1p((k + 1.0) / x))
        return k + 1.0, following, total + select(k == 0, 0.0, term)

    # Terms are relative to the first, which joins last so that the others keep their digits.
    k, term, total = repeat_while(
        lambda k, term, _: (x + k < series_start) & (term > negligible),
        add_term,
        [zero, zero + 1.0, zero],
    )
    remainder = select(term > negligible, term * _euler_maclaurin(x + k, n), 0.0)
    terms = select(k == 0, 0.0, zero + 1.0) + (total + remainder)
    # The integral of the remaining terms, which the series corrects.
    integral = select(term > negligible, fma(k, term / x, term), 0.0)
    result = _factorial_over_power(x, n, fma(terms, n / x, integral))
    return select(x == 0, math.inf, select(x == math.inf, 0.0, result))


def _euler_maclaurin(x: Value, n: Value) -> Value:
    """What the sum of `(x + k)**-(n + 1)` adds to its integral, relative to its first term."""
    *lower, highest = fitted.EULER_MACLAURIN[x.dtype]
    inverse = 1.0 / x
    square, total = inverse * inverse, constant(highest, x.dtype)
    for k, coefficient in reversed(list(enumerate(lower, 1))):
        total = fma(total, (n + 2 * k) * (n + (2 * k + 1)) * square, coefficient)
    return fma(total, (n + 1.0) * inverse, 0.5)


def _factorial_over_power(x: Value, n: Value, factor: Value) -> Value:
    """`factor * (n - 1)! / x**n`, as a product of the ratios `k / x` in double words."""
    zero = constant(0.0, x.dtype)
    # The product dips to about exp(-x), or ends small: keep its second word from underflowing.
    lift = select(x > 64.0, 2.0**64, zero + 1.0)

    def ratio(top: Value) -> DoubleWord:
        return divide(DoubleWord(top, zero), DoubleWord(x, zero))

    _, head, tail = repeat_while(
        lambda k, head, _: (k < n) & (head > 0) & (head < math.inf),
        lambda k, head, tail: (k + 1.0, *multiply(DoubleWord(head, tail), ratio(k))),
        [zero + 1.0, *ratio(lift)],
    )
    rounded = head * factor
    return select(is_finite(rounded), fma(head, factor, tail * factor), rounded) / lift
