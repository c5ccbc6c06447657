"""The special functions, activations and losses at their zeros, poles and seams."""

import mpmath as mp
import numpy as np
import pytest
from accuracy_sweep import others
from accuracy_sweep.errors import exactly, ulp_errors
from scipy import special

import opsmith
from opsmith import ops

DTYPES = ["float32", "float64"]


def errors_against(exact, found, x, floor=0):
    return ulp_errors(found, exactly(exact, [x]), floor)


@pytest.mark.parametrize("dtype", DTYPES)
def test_gamma_functions_keep_their_digits_beside_their_positive_zeros(dtype):
    offsets = np.geomspace(np.finfo(dtype).eps, 0.1, 15)
    x = np.add.outer([1, 2, 1.4616321449683623], [*offsets, *-offsets]).ravel().astype(dtype)
    assert errors_against(mp.loggamma, ops.lgamma(x), x).max() <= 8
    assert errors_against(mp.digamma, ops.digamma(x), x).max() <= 8


@pytest.mark.parametrize("dtype", DTYPES)
def test_gamma_functions_where_the_reflection_formula_cancels(dtype):
    # lgamma has a zero 1 / k! from the pole at -k, and digamma one between each two poles.
    poles = np.arange(3, 9 if dtype == "float32" else 17)
    x = np.concatenate([-poles + side / special.factorial(poles) for side in (1, -1)]).astype(dtype)
    assert errors_against(lambda t: mp.loggamma(t).real, ops.lgamma(x), x, floor=1).max() <= 8
    poles = np.rint(np.geomspace(1, 1e-3 / np.finfo(dtype).eps, 60).astype(np.float64))
    x = (np.arctan(np.pi / np.log(poles + 0.5)) / np.pi - poles).astype(dtype)
    assert errors_against(mp.digamma, ops.digamma(x), x, floor=1).max() <= 8


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [1, 2, 5])
def test_polygamma_beside_its_poles(n, dtype):
    offsets = np.array([2**-19, 1e-3, 0.3, -0.3, -1e-3, -(2**-19)])
    x = np.add.outer([0, -1, -6], offsets).ravel().astype(dtype)
    assert errors_against(lambda t: mp.psi(n, t), ops.polygamma(x, n), x).max() <= 8


@pytest.mark.parametrize("dtype", DTYPES)
def test_polygamma_of_an_order_whose_factorial_and_power_overflow(dtype):
    x = np.array([45, 70, 95], dtype)
    assert errors_against(lambda t: mp.psi(160, t), ops.polygamma(x, 160), x).max() <= 8


@pytest.mark.parametrize("dtype", DTYPES)
def test_erf_rises_to_exactly_one_and_never_past_it(dtype):
    y = ops.erf(np.linspace(3, 7, 200_000, dtype=dtype))
    assert y.max() == y[-1] == 1


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "op",
    [
        "erf",
        "erfc",
        "erfcx",
        "erfinv",
        "ndtr",
        "log_ndtr",
        "ndtri",
        "logit",
        "entr",
        "digamma",
        "i0e",
        "i1e",
    ],
)
def test_special_arguments_agree_with_scipy(op, dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1, 2, limits.max, np.inf]
    x = np.array([*sizes, *np.negative(sizes), np.nan], dtype)
    with np.errstate(all="ignore"):
        expected = getattr(special, op)(x.astype(np.float64)).astype(dtype)
    atol = 4 * limits.smallest_subnormal
    np.testing.assert_allclose(getattr(ops, op)(x), expected, rtol=8 * limits.eps, atol=atol)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("op", "slope", "rate"),
    [("sigmoid", lambda x: np.exp(-abs(x)), 1), ("tanh", lambda x: 4 * np.exp(-2 * abs(x)), 2)],
    ids=["sigmoid", "tanh"],
)
def test_slopes_fade_through_the_subnormals(op, slope, rate, dtype):
    limits = np.finfo(dtype)
    x = np.linspace(np.log(limits.tiny) - 2, np.log(limits.smallest_subnormal) - 9, 200) / rate
    x = np.concatenate([x, -x]).astype(dtype)
    (found,) = getattr(ops, op).vjp(x)[1](np.ones_like(x))
    expected = slope(x.astype(np.float64))
    np.testing.assert_allclose(found, expected, 8 * limits.eps, 3 * limits.smallest_subnormal)
    assert found[-1] == 0


@pytest.mark.parametrize("dtype", DTYPES)
def test_sigmoid_and_tanh_reach_their_limits_and_never_pass_them(dtype):
    x = np.linspace(5, 60, 200_000, dtype=dtype)
    for y in (ops.sigmoid(x), ops.tanh(x), -ops.tanh(-x)):
        assert y.max() == y[-1] == 1
    assert ops.sigmoid(np.zeros(1, dtype)) == 0.5


@pytest.mark.parametrize("op", ["erf", "erfinv", "i1e", "silu", "gelu", "mish", "softsign"])
def test_zero_keeps_its_sign(op):
    assert np.signbit(getattr(ops, op)(np.array([0.0, -0.0]))).tolist() == [False, True]


@pytest.mark.parametrize("case", others.CASES, ids=lambda case: case.label)
def test_nan_in_any_input_gives_nan(case):
    count = len(case.slopes)
    inputs = np.where(np.eye(count, dtype=bool), np.nan, 0.5)
    assert np.isnan(getattr(ops, case.op)(*inputs, **case.attrs)).all()


@pytest.mark.parametrize(
    ("function", "exact", "at"),
    [
        (ops.lgamma, mp.loggamma, 1.0),
        (ops.erfinv, mp.erfinv, 0.0),
        (ops.ndtri, lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), 0.5),
        (ops.log_ndtr, lambda x: mp.log(mp.ncdf(x)), 0.0),
        (ops.silu, lambda x: x / (1 + mp.exp(-x)), 0.0),
        (lambda x: ops.sigmoid_cross_entropy(x, 0.0), lambda x: mp.log1p(mp.exp(x)), 0.0),
    ],
    ids=["lgamma", "erfinv", "ndtri", "log_ndtr", "silu", "sigmoid_cross_entropy"],
)
def test_higher_derivatives_are_right_where_a_formula_changes_sides(function, exact, at):
    for order in (1, 2, 3):
        function = opsmith.grad(function)
        assert function(at) == pytest.approx(float(mp.diff(exact, at, order)), rel=1e-14, abs=1e-14)
