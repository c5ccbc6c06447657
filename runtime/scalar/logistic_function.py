"""The logistic function, its slope, and the gate behind `silu` and the approximate `gelu`."""

from opsmith.scalar import coefficients as fitted
from opsmith.scalar.control import patch
from opsmith.scalar.exponential import (
    LN2,
    expm1_of_remainder,
    is_extreme,
    reduce_by_ln2,
    times_exp,
)
from opsmith.scalar.float_format import (
    at_least,
    at_most,
    bits_of,
    clamped,
    format_of,
    nearest_integer,
)
from opsmith.scalar.machine import fabs, fma
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.value import Real, Value, select

# Scaled by this, both sides of the odds lie just under a power of two, where rounding costs least.
_SNUG = 13 / 16


def logistic(x: Value) -> Value:
    # Past the upper bound the result is 1.
    wins, losses = _odds(clamped(x, -_vanishing(x), 0.75 * format_of(x).fraction_bits + 2), 1.0)
    return wins / (wins + losses)


def sigmoid_slope(x: Value) -> Value:
    wins, losses = _odds(at_most(fabs(x), _vanishing(x)), -1.0)
    total = wins + losses
    return wins * losses / (total * total)


def tanh_slope(x: Value) -> Value:
    wins, losses = _odds(at_most(fabs(x), _vanishing(x) / 2), -2.0, doublings=2)
    total = fma(wins, 0.25, losses)
    return wins * losses / (total * total)


def _vanishing(x: Value) -> float:
    """Where even `4 * exp(-x)` rounds to 0."""
    return (format_of(x).bias + format_of(x).fraction_bits + 3) * LN2


def _odds(x: Value, rate: float, doublings: int = 0) -> tuple[Value, Value]:
    """Two normal numbers whose ratio is `exp(rate * x) * 2**doublings`, even if that is not.

    `exp(r) = (c + r) / (c - r)` for `c = r * coth(r / 2)`. Being even, c takes half the terms of
    exp, and the caller was going to divide anyway. `rate` is a power of two, of either sign.
    """
    layout, (ln2_head, ln2_tail) = format_of(x), fitted.LN2[x.dtype]
    exponent, step = nearest_integer(x, rate / LN2, doublings - layout.bias)
    r = fma(exponent, -ln2_tail / rate, fma(exponent, -ln2_head / rate, x))
    scale = _SNUG * 2.0**layout.width
    series = [scale * c * rate ** (2 * k) for k, c in enumerate((2.0, *fitted.COTH[x.dtype]))]
    even = polynomial(r * r, series)
    wins = bits_of(fma(r, scale * rate, even)) + bits_of(step)
    return wins.view(x.dtype), fma(r, -scale * rate, even)


def logistic_gate(x: Value, logit: Value) -> Value:
    """`x * sigmoid(logit)`. One rare branch takes the far tails and the infinities."""
    usual = x / _one_plus_odds_against(logit)[0]
    return patch(is_extreme(logit), lambda: _in_tails(logit, left=x, right=x), usual)


def logistic_gate_slope(factor: Value, logit: Value) -> Value:
    """`sigmoid(logit) * (1 + factor * sigmoid(-logit))`."""
    total, odds = _one_plus_odds_against(logit)
    gate = 1.0 / total
    usual = fma(factor * gate, odds * gate, gate)
    return patch(is_extreme(logit), lambda: _in_tails(logit, left=factor + 1.0, right=1.0), usual)


def _one_plus_odds_against(logit: Value) -> tuple[Value, Value]:
    """`1 + exp(-logit)` and `exp(-logit)`, unless the logit is extreme."""
    _, power, r = reduce_by_ln2(-logit)
    excess = expm1_of_remainder(r)
    return fma(excess, power, power + 1.0), fma(excess, power, power)


def _in_tails(logit: Value, left: Value, right: Real) -> Value:
    """`left * exp(logit)` for a negative logit, which outweighs even a `left` of -inf."""
    finite = at_least(left, -1 / format_of(left).tiny)
    return select(logit < 0, times_exp([finite], logit)[0], right)
