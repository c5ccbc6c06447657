"""A repeated call skips planning, and must notice all that has changed since the first."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import ops

DEFINITIONS = """
chain:
  inputs: [x, w]
  forward: (((x @ w) @ w) @ w) @ w

shifted_product:
  inputs:
    x: {shape: [N]}
    shift: {}
  forward: (x + shift) @ x
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("repeated") / "own.yaml"
    path.write_text(DEFINITIONS)
    return opsmith.load(path)


@pytest.mark.parametrize("dtype", ["float32", "complex64", "float16"])
def test_each_python_scalar_is_read_afresh(dtype):
    x = np.array([1, 3, 7], dtype)
    for scalar in (0.1, -0.7, 3, 1025, True, np.float32(0.3), np.float32(5)):
        assert_array_equal(ops.multiply(x, scalar), x * scalar, strict=True)


def test_an_integer_too_large_for_a_float_raises_on_any_call():
    x = np.ones(3)
    assert ops.add(x, 10**300)[0] == 1e300
    with pytest.raises(ValueError, match="add: an integer is too large"):
        ops.add(x, 10**400)


def test_a_composite_op_follows_its_scalars(own):
    x = np.array([1, 2], "float32")
    for shift in (1.0, 5.0):
        value, pullback = own.shifted_product.vjp(x, shift)
        assert_array_equal(value, np.float32(5 + 3 * shift), strict=True)
        assert_allclose(np.hstack(pullback(np.float32(1))), [2 + shift, 4 + shift, 3])


def test_the_number_of_segments_follows_the_ids():
    data, pullbacks = np.array([1.0, 2.0, 4.0]), []
    for ids, sums in (([0, 0, 1], [3, 4]), ([0, 1, 1], [1, 6]), ([0, 2, 3], [1, 0, 2, 4])) * 2:
        assert_array_equal(ops.segment_sum(data, np.array(ids)), sums)
        value, pullback = ops.segment_sum.vjp(data, np.array(ids))
        pullbacks.append((pullback, np.arange(float(len(value))), ids))
    for pullback, cotangent, ids in pullbacks:
        assert_array_equal(pullback(cotangent)[0], ids)


def test_pullbacks_of_one_layout_keep_their_own_arrays():
    inputs = [np.full((2, 2), number) for number in (1.0, 2.0, 3.0)]
    pullbacks = [ops.matmul.vjp(x, x)[1] for x in inputs]
    for x in inputs:
        x[...] = np.nan
    gradients = [pullback(np.ones((2, 2)))[0] for pullback in pullbacks]
    assert [gradient[0, 0] for gradient in gradients] == [2, 4, 6]


def test_a_replay_frees_each_step_when_it_is_done_with(own):
    x, w = np.ones((50_000, 4)), np.eye(4)
    own.chain(x, w)
    tracemalloc.start()
    result = own.chain(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(result, x)
    assert peak < 2.5 * x.nbytes


@pytest.mark.parametrize("name", ["sin", "gelu", "tanh", "log_softmax", "logsumexp"])
def test_a_kept_slope_gives_the_same_bits_as_a_recomputed_one(name):
    op = getattr(ops, name)
    x = np.linspace(-9, 9, 1_100_000, dtype="float32").reshape(-1, 100)
    cotangent = np.cos(op(x))
    (owned,), (borrowed,) = (op.vjp(x, borrow=borrow)[1](cotangent) for borrow in (False, True))
    assert_array_equal(owned, borrowed)
