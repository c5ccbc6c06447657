"""Broadcasting, memory layouts and `out=`."""

import tracemalloc

import numpy as np
import pytest
from strategies import LAYOUTS, any_layout, any_shape, broadcast_from, in_layout
from torch_oracle import check_against_torch

from opsmith import ops


@pytest.mark.parametrize("seed", range(60))
def test_broadcast_values_and_gradients_in_any_layout(seed):
    random = np.random.default_rng(seed)
    shape = any_shape(random)
    arrays = [
        any_layout(random.uniform(0.5, 2, broadcast_from(shape, random)).astype("float32"), random)
        for _ in range(2)
    ]
    check_against_torch(ops.divide, lambda a, b: a / b, arrays, random, 16, forward_mode=seed < 15)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_element_gets_the_same_bits_in_every_layout_and_place(layout):
    random = np.random.default_rng(0)
    values = random.normal(size=(7, 19)).astype("float32")
    alone = np.reshape([ops.tanh(value) for value in values.flat], values.shape)
    np.testing.assert_array_equal(ops.tanh(in_layout(values, layout, random)), alone)


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "complex128"])
def test_nothing_is_written_past_the_end_of_a_row(dtype):
    for length in range(70):
        room = np.full(length + 80, 7, dtype)
        ops.negative(np.ones(length, dtype), out=room[40 : 40 + length])
        np.testing.assert_array_equal(room, [7] * 40 + [-1] * length + [7] * 40)


def test_results_follow_their_inputs_memory_order():
    assert ops.exp(np.ones((3, 4), order="F")).flags.f_contiguous
    assert ops.exp(np.ones((300, 400), order="F")).flags.f_contiguous
    assert ops.exp(np.ones((3, 4))[::-1]).flags.c_contiguous


def test_results_too_large_for_the_cache_are_right():
    x = np.arange(3_500_003, dtype="float32")
    np.testing.assert_array_equal(ops.negative(x), -x)
    rows = x[:3_500_000].reshape(-1, 1000)
    np.testing.assert_array_equal(ops.subtract(rows, rows[0]), rows - rows[0])


def test_lists_scalars_and_memory_maps_are_taken(tmp_path):
    mapped = np.memmap(tmp_path / "data", "float32", "w+", shape=3)
    mapped[:] = [1, 4, 9]
    np.testing.assert_array_equal(ops.sqrt(mapped), [1, 2, 3])
    np.testing.assert_array_equal(ops.add([[1], [2]], (10, 20)), [[11, 21], [12, 22]])
    assert type(ops.sqrt(4)) is np.float64
    assert type(ops.sqrt(np.array(4, "float32"))) is np.float32


def test_a_mask_is_never_dropped():
    masked = np.ma.array([1.0, 2.0], mask=[True, False])
    for call in (lambda: ops.exp(masked), lambda: ops.add(masked.data, masked)):
        with pytest.raises(TypeError, match="mask"):
            call()
    with pytest.raises(TypeError, match="mask"):
        ops.exp.vjp(masked.data)[1](masked)


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        (np.s_[:], np.s_[:]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[:500], np.s_[::2]),
    ],
)
def test_out_may_overlap_an_input(source, destination):
    x = np.arange(1000.0)
    expected = x.copy()
    np.negative(expected[source], out=expected[destination])
    ops.negative(x[source], out=x[destination])
    np.testing.assert_array_equal(x, expected)


def test_out_may_be_a_broadcast_input_or_a_row_ops_input():
    x = np.arange(12.0).reshape(3, 4)
    expected = x - x[0]
    assert ops.subtract(x, x[0], out=x) is x
    np.testing.assert_array_equal(x, expected)
    ops.cumsum(x, axis=0, out=x)
    np.testing.assert_array_equal(x, np.cumsum(expected, 0))


def test_an_update_in_place_makes_no_copy():
    x = np.ones(10_000)
    ops.add(x, x, out=x)
    tracemalloc.start()
    ops.add(x, x, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert (x == 4).all()


def test_out_with_several_outputs_and_other_dtypes():
    mean, variance = np.empty(2, "float32"), np.empty(2, ">f8")
    ops.normalize_moments([2.0, 4.0], [2.0, 8.0], [4.0, 20.0], out=(mean, variance))
    np.testing.assert_array_equal([mean, variance], [[1, 2], [1, 1]])


@pytest.mark.parametrize(
    ("out", "error", "message"),
    [
        (np.empty(4), ValueError, r"exp: out has shape \(4,\), not \(3,\)"),
        (np.empty(3, int), TypeError, "cannot hold float64"),
        (np.broadcast_to(0.0, 3), ValueError, "read-only"),
        ([0, 0, 0], TypeError, "must be a NumPy array"),
    ],
)
def test_an_unfit_out_is_refused(out, error, message):
    with pytest.raises(error, match=message):
        ops.exp(np.ones(3), out=out)
