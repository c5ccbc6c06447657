"""The logistic gate behind `silu`, `swiglu` and the approximate `gelu`.

One rare branch takes the far tails and the infinities, so the usual path needs no clamp.
"""

from opsmith.scalar.coefficients import EXPM1
from opsmith.scalar.control import patch
from opsmith.scalar.exponential import is_extreme, reduce_by_ln2, times_exp
from opsmith.scalar.float_format import at_least, format_of
from opsmith.scalar.machine import fma
from opsmith.scalar.polynomial import polynomial
from opsmith.scalar.value import Real, Value, select


def logistic_gate(x: Value, logit: Value) -> Value:
    """`x * sigmoid(logit)`."""
    usual = x / fma(*_odds_against(logit), 1.0)
    return patch(is_extreme(logit), lambda: _in_tails(logit, left=x, right=x), usual)


def logistic_gate_slope(factor: Value, logit: Value) -> Value:
    """`sigmoid(logit) * (1 + factor * sigmoid(-logit))`."""
    mantissa, power = _odds_against(logit)
    gate = 1.0 / fma(mantissa, power, 1.0)
    usual = fma(factor * gate, mantissa * power * gate, gate)
    return patch(is_extreme(logit), lambda: _in_tails(logit, left=factor + 1.0, right=1.0), usual)


def _odds_against(logit: Value) -> tuple[Value, Value]:
    """Two factors of `exp(-logit)`, unless the logit is extreme."""
    _, power, r = reduce_by_ln2(-logit)
    return polynomial(r, (1.0, 1.0, *EXPM1[logit.dtype])), power


def _in_tails(logit: Value, left: Value, right: Real) -> Value:
    """`left * exp(logit)` for a negative logit, which outweighs even a `left` of -inf."""
    finite = at_least(left, -1 / format_of(left).tiny)
    return select(logit < 0, times_exp([finite], logit)[0], right)
