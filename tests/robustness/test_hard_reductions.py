"""Inputs on which the textbook form of a reduction, scan or segment op goes wrong."""

import math

import ml_dtypes
import numpy as np
import pytest
import yaml

import opsmith
from opsmith import ops

INF, NAN = math.inf, math.nan
TAIL = math.exp(-30)
ONE_SEGMENT = {"segment_ids": [0, 0], "num_segments": 1}


def assert_within_8_epsilons(got, want):
    np.testing.assert_allclose(got, want, rtol=8 * np.finfo(np.float32).eps, atol=0)


# The op, its float32 input, other arguments, a cotangent, the value and the gradient.
CASES = {
    "the output has rounded to its limit": [
        ("log_softmax", [0, -30], {}, [1, 0], [-TAIL, -30], [TAIL, -TAIL]),
        ("softmax_cross_entropy", [0, -30], {"labels": np.int8([1, 0])}, 1, TAIL, [-TAIL, TAIL]),
        ("softmax", [0, -30], {}, [1, 0], [1, TAIL], [TAIL, -TAIL]),
        ("softmax", [-30, 0], {}, [2, 5], [TAIL, 1], [-3 * TAIL, 3 * TAIL]),
        (
            "unsorted_segment_softmax",
            [0, -30],
            ONE_SEGMENT,
            [5, 2],
            [1, TAIL],
            [3 * TAIL, -3 * TAIL],
        ),
    ],
    "the result is close to zero": [
        ("logsumexp", [0, -30], {}, 1, TAIL, [1, TAIL]),
        ("logcumsumexp", [0, -30], {}, [0, 1], [0, TAIL], [1, TAIL]),
        ("logcumsumexp", [-30, 0], {}, [0, 1], [-30, TAIL], [TAIL, 1]),
        ("unsorted_segment_logsumexp", [0, -30], ONE_SEGMENT, 1, [TAIL], [1, TAIL]),
    ],
    "a tie too large for out - x": [
        ("logsumexp", [1e30, 1e30], {}, 1, 1e30, [0.5, 0.5]),
        ("logcumsumexp", [1e30, 1e30], {}, 1, [1e30, 1e30], [1.5, 0.5]),
        ("unsorted_segment_logsumexp", [1e30, 1e30], ONE_SEGMENT, 1, [1e30], [0.5, 0.5]),
    ],
    "an intermediate leaves the range": [
        ("sum", [3e38, 3e38, -3e38], {}, 1, 3e38, [1, 1, 1]),
        ("mean", [3e38, 3e38], {}, 1, 3e38, [0.5, 0.5]),
        ("var", [1.5e19, -1.5e19], {}, 1, 2.25e38, [1.5e19, -1.5e19]),
        ("var", [3e38, 3e38, 3e38], {}, 1, 0, [0, 0, 0]),
        ("rms_norm", [1e30, 7e30], {}, [5e30, 0], [0.2, 1.4], [0.98, -0.14]),
        ("rms_norm", [1e-30, 7e-30], {"eps": 0}, [5e-30, 0], [0.2, 1.4], [0.98, -0.14]),
        ("layer_norm", [3e38, 3e38], {"eps": 0.25}, [1, 0], [0, 0], [1, -1]),
        ("layer_norm", [3e38, -3e38], {}, [1, 1], [1, -1], [0, 0]),
        ("cosine_similarity", [1e30, 0], {"x2": np.float32([0, 4e30])}, 1, 0, [0, 1e-30]),
        ("unsorted_segment_mean", [2**-149] * 2, ONE_SEGMENT, 3e38, [2**-149], [1.5e38] * 2),
        ("unsorted_segment_prod", [1e-30, 1e-25], ONE_SEGMENT, 1, [0], [1e-25, 1e-30]),
        ("unsorted_segment_prod", [1e30, 1e25], ONE_SEGMENT, 1, [INF], [1e25, 1e30]),
        ("prod", [1e-30, 1e-25], {}, 1, 0, [1e-25, 1e-30]),
        ("prod", [1e30, -1e25], {}, 1, -INF, [-1e25, 1e30]),
        ("std", [1e30, -1e30], {}, 1, 1e30, [0.5, -0.5]),
        ("std", [1e-30, -1e-30], {}, 1, 1e-30, [0.5, -0.5]),
        ("std", [3e38, 3e38], {}, 1, 0, [0, 0]),
        ("vector_norm", [3e-30, 4e-30], {}, 1, 5e-30, [0.6, 0.8]),
        ("l2_normalize", [2.4e38, 3.2e38], {}, [4e30, 0], [0.6, 0.8], [0.64e-8, -0.48e-8]),
        ("prod", [1e30, 1e30, 1e-30, 1e-30], {}, 1, 1, [1e-30, 1e-30, 1e30, 1e30]),
        ("prod", [1e30, 1e30, 0], {}, 1, 0, [0, 0, INF]),
        ("softmax", [3e38, -3e38], {}, [1, 0], [1, 0], [0, 0]),
    ],
    "the cotangent is far from 1": [
        ("var", [1e12, -1e12], {}, 1e13, 1e24, [1e25, -1e25]),
        ("var", [1e-18, -1e-18], {}, 1e-19, 1e-36, [1e-37, -1e-37]),
        ("std", [1e12, -1e12], {}, 1e25, 1e12, [5e24, -5e24]),
        ("std", [1e11, -1e11], {}, 1e-35, 1e11, [5e-36, -5e-36]),
    ],
    "a large row has small elements": [
        ("l2_normalize", [1e12, 1e-20], {}, 0, [1, 1e-32], [0, 0]),
        ("rms_norm", [2e12, 1e-20, 0, 0], {}, 0, [2, 1e-32, 0, 0], [0, 0, 0, 0]),
        ("vector_norm", [1e12, 1e-20], {}, 1, 1e12, [1, 1e-32]),
        ("cosine_similarity", [1e12, 1e-20], {"x2": np.float32([0, 1])}, 0, 1e-32, [0, 0]),
    ],
    "the norm is out of range": [
        ("vector_norm", [3e38, 3e38], {}, 1, INF, [0.5**0.5] * 2),
        ("vector_norm", [2**-149] * 2, {}, 1, 2**-149, [0.5**0.5] * 2),
        ("cosine_similarity", [1e-31, 0], {"x2": np.float32([1e-31, 0])}, 1, 0, [1e-15, 0]),
    ],
    "the mean is large": [("std", [2**40, 2**40 + 2**18], {}, 1, 2**17, [-0.5, 0.5])],
    "infinities": [
        ("prod", [2, -INF, 3], {}, 1, -INF, [-INF, 6, -INF]),
        ("prod", [INF, -INF, 1e-30, 1e-30], {}, 1, -INF, [-INF, INF, -INF, -INF]),
        ("prod", [0, INF, 3], {}, 1, NAN, [INF, 0, NAN]),
        ("unsorted_segment_prod", [2, -INF], ONE_SEGMENT, 1, [-INF], [-INF, 2]),
        ("logcumsumexp", [-INF, -INF, -200, -INF], {}, 1, [-INF, -INF, -200, -200], [0, 0, 2, 0]),
        ("logcumsumexp", [1, INF, 2, INF], {}, [1, 0, 0, 0], [1, INF, INF, INF], [1, 0, 0, 0]),
        ("logcumsumexp", [-INF, INF, 2, NAN], {}, 0, [-INF, INF, INF, NAN], [0, 0, 0, 0]),
        ("unsorted_segment_logsumexp", [-INF, -INF], ONE_SEGMENT, 1, [-INF], [0, 0]),
    ],
}


@pytest.mark.parametrize(
    ("name", "x", "others", "cotangent", "value", "gradient"),
    [pytest.param(*case, id=f"{case[0]}: {why}") for why in CASES for case in CASES[why]],
)
def test_values_and_gradients_keep_their_digits(name, x, others, cotangent, value, gradient):
    found, pullback = getattr(ops, name).vjp(np.float32(x), **others, borrow=True)
    assert_within_8_epsilons(found, value)
    assert_within_8_epsilons(pullback(np.full_like(found, cotangent))[0], gradient)


@pytest.mark.parametrize(
    "name",
    [
        *("prod", "max", "logsumexp", "std", "softmax", "log_softmax", "l2_normalize"),
        *("cumprod", "logcumsumexp", "layer_norm"),
        *(f"unsorted_segment_{how}" for how in ("prod", "max", "softmax", "logsumexp")),
    ],
)
def test_a_masked_row_of_nan_and_infinities_gets_no_gradient(name):
    x = np.float32([NAN, INF, 0, -INF])
    others = {"segment_ids": [0, 0, 0, 0], "num_segments": 1} if "segment" in name else {}
    found, pullback = getattr(ops, name).vjp(x, **others, borrow=True)
    np.testing.assert_array_equal(pullback(np.zeros_like(found))[0], 0)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_counts_are_not_held_in_half_precision(dtype):
    count = 70_001
    ones, ids = np.ones(count, dtype), np.zeros(count, np.int8)
    assert ops.mean(ones) == ops.segment_mean(ones, ids)[0] == 1
    ones[-2] = 2
    assert ops.argmax(ones) == count - 2


def test_positions_are_not_held_in_a_narrow_integer():
    x = np.zeros(300, np.int8)
    x[290] = 1
    assert ops.argmax(x) == 290
    assert ops.segment_sum(np.float32([1]), np.int8([127])).shape == (128,)


@pytest.mark.parametrize("index", [np.uint64([2**64 - 1]), np.uint64([2**63]), [2**63 - 1]])
def test_a_huge_index_is_not_mistaken_for_a_negative_one(index):
    data = np.float32([1])
    for call in (ops.gather, ops.segment_sum, lambda *a: ops.unsorted_segment_sum(*a, 1)):
        with pytest.raises((IndexError, ValueError, TypeError)):
            call(data, index)


@pytest.mark.parametrize("term", ["x > 1", "(x > 1) * 1"])
def test_a_count_by_segment_has_zero_derivatives(term, tmp_path):
    definition = {
        "inputs": {"x": {}, "ids": {"dtype": "index"}},
        "forward": f"unsorted_segment_sum({term}, ids, 2)",
    }
    (tmp_path / "count.yaml").write_text(yaml.safe_dump({"count": definition}, sort_keys=False))
    count = opsmith.load(tmp_path / "count.yaml").count
    x, ids = np.array([0.5, 2, 3]), np.array([0, 1, 1])
    np.testing.assert_array_equal(count.vjp(x, ids)[1](np.ones(2))[0], 0)
    np.testing.assert_array_equal(count.jvp((x, ids), (x, None)), [[0, 2], [0, 0]])


def test_the_second_derivative_of_a_segment_maximum_is_zero():
    slope = opsmith.grad(lambda x: ops.sum(ops.segment_max(x, [0, 0, 1])))
    x = np.array([1.0, 2, 3])
    np.testing.assert_array_equal(opsmith.grad(lambda x: ops.sum(slope(x) * 7))(x), 0)


@pytest.mark.parametrize(
    ("x", "row_sums"), [([2, 3, 5, 7], [8, 7, 5, 0]), ([2, 0, 5, 7], [5, 7, 2, 0])]
)
def test_the_second_derivative_of_a_segment_product(x, row_sums):
    slope = opsmith.grad(lambda x: ops.sum(ops.unsorted_segment_prod(x, [0, 0, 0, -1], 1)))
    found = opsmith.grad(lambda x: ops.sum(slope(x)))(np.float64(x))
    np.testing.assert_allclose(found, row_sums, rtol=1e-14)
