"""Modified Bessel functions of the first kind times `exp(-|x|)`, and the slopes of those."""

from opsmith.scalar import special_coefficients as fitted
from opsmith.scalar.control import patch
from opsmith.scalar.float_format import times_sign
from opsmith.scalar.machine import fabs, fma, sqrt
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.rational import ByDtype, rational
from opsmith.scalar.value import Value, select


def i0e(x: Value) -> Value:
    size = fabs(x)
    near = rational(size, fitted.I0E_TOP, fitted.I0E_BOTTOM)
    return patch(_is_far(size), lambda: _far(size, fitted.I0E_LIMIT, fitted.I0E_FAR), near)


def i1e(x: Value) -> Value:
    size = fabs(x)
    near = size * rational(size, fitted.I1E_TOP, fitted.I1E_BOTTOM)
    of_size = patch(_is_far(size), lambda: _far(size, fitted.I1E_LIMIT, fitted.I1E_FAR), near)
    return times_sign(of_size, x)


def i0e_slope(x: Value) -> Value:
    """`i1e(x) - sign(x) * i0e(x)`, without the cancellation."""
    size = fabs(x)
    of_size = patch(
        _is_far(size),
        lambda: _far(size, fitted.I0E_SLOPE_LIMIT, fitted.I0E_SLOPE_FAR) / size,
        rational(size, fitted.I0E_SLOPE_TOP, fitted.I0E_SLOPE_BOTTOM),
    )
    return select(x == 0, 0.0, times_sign(of_size, x))


def i1e_slope(x: Value) -> Value:
    """`i0e(x) - i1e(x) * (sign(x) + 1 / x)`, without the cancellation."""
    size = fabs(x)
    peak_head, peak_tail = fitted.I1E_PEAK[x.dtype]
    past_peak = (size - peak_head) - peak_tail
    return patch(
        _is_far(size),
        lambda: _far(size, fitted.I1E_SLOPE_LIMIT, fitted.I1E_SLOPE_FAR) / size,
        past_peak * rational(size, fitted.I1E_SLOPE_TOP, fitted.I1E_SLOPE_BOTTOM),
    )


def _is_far(size: Value) -> Value:
    return size > fitted.SERIES_START[size.dtype][0]


def _far(size: Value, limit: ByDtype, series: ByDtype) -> Value:
    """`(limit + series(1 / size) / size) / sqrt(size)`."""
    head, tail = limit[size.dtype]
    inverse = 1.0 / size
    centred = inverse - 0.5 / fitted.SERIES_START[size.dtype][0]
    return (head + fma(inverse, polynomial(centred, series[size.dtype]), tail)) / sqrt(size)
