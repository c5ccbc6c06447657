"""The error function, the normal distribution and their inverses, for real floats."""

import math

from opsmith.scalar import special_coefficients as fitted
from opsmith.scalar.coefficients import EXPM1, SHORT_LN2
from opsmith.scalar.control import patch, shared
from opsmith.scalar.double_word import fast_two_sum, two_product
from opsmith.scalar.exponential import LN2, log, log_of_parts, times_exp
from opsmith.scalar.float_format import (
    at_most,
    format_of,
    nearest_integer,
    split_normal,
    times_sign,
)
from opsmith.scalar.machine import copysign, fabs, fma, sqrt
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.rational import rational
from opsmith.scalar.value import Value, select

# Doublings moved from a polynomial to a power of two, which then stays normal to the very end.
_LIFT = 64
# From here on erfcx is 1 / (sqrt(pi) * x) to the last digit, and its fit would overflow.
_ERFCX_FIT_END = {"float32": 2.0**14, "float64": 2.0**30}
# Up to here ndtr(-x) is a normal number.
_NDTR_NORMAL_END = {"float32": 12.5, "float64": 37.0}


def erf(x: Value) -> Value:
    """`(3t - t**3) / 2` for a t that rises to 1.

    The cubic is flat there, so t needs few terms, its rounding fades, and one formula covers
    the whole range.
    """
    size = at_most(fabs(x), *fitted.ERF_END[x.dtype])
    t = fma(size, rational(size * size, fitted.ERF_TOP, fitted.ERF_BOTTOM), size)
    return times_sign(fma(t, fma(-0.5 * t, t, 0.5), t), x)


def erfc(x: Value) -> Value:
    size = at_most(fabs(x), *fitted.GAUSSIAN_END[x.dtype])
    tail = gaussian(x) * rational(size, fitted.ERFC_TOP, fitted.ERFC_BOTTOM)
    return select(x < 0, 2.0 - tail, tail)


@shared
def ndtr(x: Value) -> Value:
    tail = _bell(_normal_size(x), 0.5) * _mills_ratio(x)
    return select(x > 0, 1.0 - tail, tail)


def log_ndtr(x: Value) -> Value:
    tail = _bell(_normal_size(x), 0.5) * _mills_ratio(x)
    right = x > 0
    whole = select(right, 1.0 - tail, tail)
    # What rounding took from `1 - tail`, over that difference.
    lost = select(right, (1.0 - whole) - tail, 0.0)
    mantissa, exponent = split_normal(whole)
    usual = log_of_parts(mantissa - 1.0, exponent) + fma(lost, fma(tail, tail, tail), lost)

    def underflowing() -> Value:
        return fma(-0.5 * x, x, log(0.5 * _erfcx_of_size(x * -math.sqrt(0.5))))

    return patch(~(x > -_NDTR_NORMAL_END[x.dtype]), underflowing, usual)


def log_ndtr_slope(x: Value) -> Value:
    """`normal_pdf(x) / ndtr(x)`. On the left their exponentials cancel."""
    bell, ratio, right = _bell(_normal_size(x), 0.5), _mills_ratio(x), x > 0
    top = select(right, bell, 1.0) * math.sqrt(0.5 / math.pi)
    return patch(
        x < -_NDTR_NORMAL_END[x.dtype],
        lambda: math.sqrt(2 / math.pi) / _erfcx_of_size(x * -math.sqrt(0.5)),
        top / select(right, fma(-bell, ratio, 1.0), ratio),
    )


def _normal_size(x: Value) -> Value:
    return at_most(fabs(x), *fitted.NORMAL_END[x.dtype])


def _mills_ratio(x: Value) -> Value:
    """`ndtr(-|x|) * exp(x**2 / 2)`."""
    return rational(_normal_size(x), fitted.NDTR_TOP, fitted.NDTR_BOTTOM)


def gaussian(x: Value) -> Value:
    """`exp(-x**2)`."""
    return _bell(at_most(fabs(x), *fitted.GAUSSIAN_END[x.dtype]), 1.0)


def normal_pdf(x: Value) -> Value:
    return _bell(_normal_size(x), 0.5) * math.sqrt(0.5 / math.pi)


def _bell(size: Value, rate: float) -> Value:
    """`exp(-rate * size**2)`. An fma reduces the square before rounding it."""
    ln2_head, ln2_tail = SHORT_LN2[size.dtype]
    exponent, lifted = nearest_integer(size * size, -rate / LN2, _LIFT)
    # The remainder is scaled by 1 / rate, a power of two that the coefficients take back.
    r = fma(exponent, -ln2_tail / rate, fma(-size, size, exponent * (-ln2_head / rate)))
    series = [c * rate**k / 2**_LIFT for k, c in enumerate((1.0, 1.0, *EXPM1[size.dtype]))]
    return polynomial(r, series) * lifted


@shared
def erfcx(x: Value) -> Value:
    right = _erfcx_of_size(fabs(x))
    return patch(x < 0, lambda: _twice_exp_square(x) - right, right)


def erfcx_slope(x: Value) -> Value:
    """`2 * x * erfcx(x) - 2 / sqrt(pi)`, without the cancellation."""
    size = fabs(x)
    excess = _erfcx_excess(size) * at_most(_ERFCX_FIT_END[x.dtype] / size, 1.0)
    right = (-4 / math.sqrt(math.pi)) * excess * _erfcx_of_size(size)
    return patch(x < 0, lambda: fma(x + x, _twice_exp_square(x), right), right)


def _erfcx_excess(size: Value) -> Value:
    """Half of `1 / erfcx(size) - sqrt(pi) * size`, which falls like `1 / size`."""
    size = at_most(size, _ERFCX_FIT_END[size.dtype])
    return rational(size, fitted.ERFCX_TOP, fitted.ERFCX_BOTTOM)


def _erfcx_of_size(size: Value) -> Value:
    head, tail = fitted.HALF_ROOT_PI[size.dtype]
    small_terms = fma(at_most(size, 1 / format_of(size).tiny), tail, _erfcx_excess(size))
    return 0.5 / fma(size, head, small_terms)


def _twice_exp_square(x: Value) -> Value:
    size = at_most(fabs(x), *fitted.GAUSSIAN_END[x.dtype])
    return times_exp([1.0], *two_product(size, size), doublings=1)[0]


@shared
def erfinv(x: Value) -> Value:
    head, tail = fitted.HALF_ROOT_PI[x.dtype]
    w = -log(fma(-x, x, 1.0))
    centre = fma(x, head, x * fma(w, _erfinv_centre(w), tail))
    in_tail = w > fitted.ERFINV_CENTRE_END[x.dtype][0]
    return copysign(patch(in_tail, lambda: _erfc_inverse(1.0 - fabs(x)), centre), x)


@shared
def ndtri(p: Value) -> Value:
    """`sqrt(2) * erfinv(2p - 1)`, never rounding `2p - 1` where that would lose p."""
    head, tail = fitted.ROOT_TWO_PI[p.dtype]
    offset, offset_error = fast_two_sum(-0.5, p)
    w = -log(4.0 * fma(-p, p, p))
    rest = fma(w * math.sqrt(8), _erfinv_centre(w), tail)
    centre = fma(offset, head, fma(offset, rest, offset_error * (head + rest)))

    def far() -> Value:
        size = _erfc_inverse(2.0 * at_most(p, 1.0 - p))
        return copysign(size * math.sqrt(2), offset)

    return patch(w > fitted.ERFINV_CENTRE_END[p.dtype][0], far, centre)


def _erfinv_centre(w: Value) -> Value:
    """`(erfinv(x) / x - sqrt(pi) / 2) / w`, where `w = -log(1 - x**2)`."""
    return rational(w, fitted.ERFINV_CENTRE_TOP, fitted.ERFINV_CENTRE_BOTTOM)


def _erfc_inverse(y: Value) -> Value:
    """For a y so small that the centre's fit has ended."""
    root = sqrt(-log(y))
    past_centre = root - math.sqrt(*fitted.ERFINV_CENTRE_END[y.dtype])
    excess = rational(past_centre, fitted.ERFINV_TAIL_TOP, fitted.ERFINV_TAIL_BOTTOM)
    return select(y == 0, math.inf, root + excess)
