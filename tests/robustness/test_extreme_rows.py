"""Rows that leave the range take passes of their own, however the work is divided."""

import math
from fractions import Fraction

import dask.array as da
import numpy as np
import pytest
from authoring import assert_gradients, package_of
from extreme_rows import OPS, check_extreme_rows
from hypothesis import given, settings
from hypothesis import strategies as st

import opsmith
from opsmith import ops

LAYOUTS = {
    "many tiles": ((700, 90), -1),
    "short rows": ((5000, 3), -1),
    "rows shared among threads": ((2, 70_001), -1),
    "down columns": ((5000, 300), 0),
    "two axes": ((4, 6, 5), (0, 2)),
}


def on(convert, name):
    def vjp(x, **attrs):
        value, pullback = getattr(ops, name).vjp(convert(x), **attrs, wrt=["x"])
        return np.asarray(value), lambda cotangent: np.asarray(pullback(cotangent)[0])

    return vjp


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", ["mean", "l2_normalize", "layer_norm"])
def test_in_every_layout(name, layout):
    check_extreme_rows(name, on(np.asarray, name), *LAYOUTS[layout])


@pytest.mark.parametrize("name", OPS)
def test_in_float64(name):
    check_extreme_rows(name, on(np.asarray, name), (5, 11), -1, "float64")


@pytest.mark.parametrize("name", ["mean", "layer_norm"])
def test_in_rows_that_dask_has_cut(name):
    check_extreme_rows(name, on(lambda x: da.from_array(x, (2, 4)), name), (5, 11), -1)


def test_an_extreme_row_changes_no_bit_of_its_neighbours():
    x = np.random.default_rng(0).standard_normal((700, 90), np.float32)
    before = ops.layer_norm(x)
    x[345] *= 1e30
    np.testing.assert_array_equal(np.delete(ops.layer_norm(x), 345, 0), np.delete(before, 345, 0))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("period", [[2, 0.5], [4, 4, -4, -1 / 64]])
def test_a_product_whose_every_other_factor_would_leave_the_range(period, dtype):
    x = np.tile(np.array(period, dtype), 20_000)
    value, pullback = ops.prod.vjp(x)
    assert value == 1
    np.testing.assert_array_equal(pullback(1)[0], 1 / x)


def test_a_product_whose_significands_alone_would_overflow():
    x = np.tile(np.float32([1.375, 1.375, 0.53125]) * np.float32([2**90, 2**90, 2**-120]), 300)
    x = np.concatenate([x, np.full(150, 2**-120, np.float32)])
    exact = math.prod(map(Fraction, x.tolist()))
    ordered = np.sort(x)[::-1].copy()
    np.testing.assert_allclose(ops.prod(ordered), float(exact), rtol=2e-5)


def test_a_long_segments_gradient_where_its_significands_would_overflow():
    x, ids = np.full(4461, 1.375 / 2, np.float32), np.repeat([0, 1], [461, 4000])
    x[0] = -(2.0**127)
    gradient = ops.unsorted_segment_prod.vjp(x, ids, 2)[1](1)[0]
    np.testing.assert_allclose(gradient[1:461], -(2.0**127) * 0.6875**459, rtol=2e-5)
    np.testing.assert_array_equal(gradient[461:], 0)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False), min_size=1, max_size=9))
def test_a_products_gradient_is_the_product_of_the_others(factors):
    def rounded(numbers):
        exact = math.prod(map(Fraction, numbers))
        return np.float32(float(exact) if abs(exact) < 2**128 else math.inf * (1, -1)[exact < 0])

    x, ids = np.float32(factors), np.zeros(len(factors), np.int64)
    others = [rounded(factors[:n] + factors[n + 1 :]) for n in range(len(factors))]
    limits = np.finfo(np.float32)
    for pullback in (ops.prod.vjp(x)[1], ops.unsorted_segment_prod.vjp(x, ids, 1)[1]):
        found = pullback(1)[0]
        near_the_top = np.minimum(np.abs(found), np.abs(others)) > limits.max * (1 - 8 * limits.eps)
        found = np.where(near_the_top, others, found)
        np.testing.assert_allclose(found, others, 8 * limits.eps, 4 * limits.smallest_subnormal)


def test_a_gradient_can_take_the_mean_of_its_cotangent():
    centred = package_of("""
        centred:
          inputs: [x]
          attrs: {axis: -1}
          forward: x - mean(x)
          gradient:
            x: grad - mean(grad)
    """).centred
    x = np.random.default_rng(0).normal(size=(3, 5))
    assert_gradients(centred, lambda x: x - x.mean(-1, keepdims=True), x)
    np.testing.assert_allclose(centred.jvp((x,), (x,))[1], centred(x), rtol=1e-14)


@pytest.mark.parametrize("scale", [1.0, 1e11, 1e100])
def test_the_curvature_of_a_cosine_scales_with_its_vector(scale):
    slope = opsmith.grad(lambda x: ops.cosine_similarity(x, np.array([1.0, 0.0])))
    curvature = opsmith.grad(lambda x: slope(x)[1])(np.array([1.0, 2.0]) * scale)[1]
    np.testing.assert_allclose(curvature * scale**2, 7 / 5**2.5, rtol=1e-14)
