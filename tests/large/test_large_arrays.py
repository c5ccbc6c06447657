"""Arrays of more than 2**31 elements, which take up to 7 GB."""

import numpy as np
import pytest

import opsmith
from opsmith import ops

SIZE = 2**31 + 1024
MARKS = {0: 3, 2**31 - 1: -5, 2**31: 7, SIZE - 2: 9}
PLACES, VALUES = np.array(list(MARKS)), np.array(list(MARKS.values()), np.int8)


@pytest.fixture(scope="module")
def marked():
    """Zeros, but for a few values on both sides of the limit."""
    x = np.zeros(SIZE, np.int8)
    x[PLACES] = VALUES
    return x


@pytest.fixture(autouse=True)
def release_memory():
    yield
    opsmith.release_memory()


def assert_only_marks(result, places, values):
    assert result.shape == (SIZE,)
    np.testing.assert_array_equal(result[places], values)
    assert np.count_nonzero(result) == len(places)


def test_elementwise(marked):
    assert_only_marks(ops.negative(marked), PLACES, -VALUES)
    assert_only_marks(ops.negative(marked[::-1]), SIZE - 1 - PLACES, -VALUES)


def test_a_broadcast_result_and_an_update_in_place():
    rows, columns = (np.arange(size).astype(np.int8) for size in (SIZE // 1024, 1024))
    result = ops.add(rows[:, None], columns)
    ops.negative(result, out=result)
    np.testing.assert_array_equal(result[:, -1], -(rows + columns[-1]))
    np.testing.assert_array_equal(result[-1], -(rows[-1] + columns))


def test_reductions(marked):
    assert (ops.sum(marked), ops.max(marked), ops.argmax(marked)) == (14, 9, SIZE - 2)
    matrix = marked.reshape(-1, 1024)
    for axis, places in enumerate([PLACES % 1024, PLACES // 1024]):
        expected = np.bincount(places, VALUES, matrix.shape[1 - axis])
        np.testing.assert_array_equal(ops.sum(matrix, axis), expected)


def test_counts_past_32_bits():
    count = 2**32 + 5
    assert ops.sum(np.broadcast_to(True, count)) == count
    assert ops.mean(np.broadcast_to(np.float32(0.1), count)) == np.float32(0.1)


def test_a_gradient_summed_over_every_element(marked):
    result, pullback = ops.multiply.vjp(marked, np.float16([2]), borrow=True)
    np.testing.assert_array_equal(result[PLACES], 2 * VALUES)
    assert pullback(result)[1] == np.sum(2.0 * VALUES * VALUES)


def test_a_scan():
    totals = ops.cumsum(np.broadcast_to(np.float16(2**-20), SIZE))
    np.testing.assert_array_equal(totals[PLACES], ((PLACES + 1) / 2**20).astype(np.float16))


def test_gathers(marked):
    np.testing.assert_array_equal(ops.gather(marked, PLACES), VALUES)
    np.testing.assert_array_equal(ops.take_along_axis(marked, PLACES), VALUES)
    # The indices fit 32 bits, but the offsets that they lead to do not.
    matrix, rows = marked.reshape(-1, 1024), (PLACES // 1024).astype(np.int32)
    np.testing.assert_array_equal(ops.gather(matrix, rows), matrix[rows])
    table = np.arange(10, dtype=np.int8)
    assert_only_marks(ops.gather(table, marked, fill=1), PLACES, [3, 1, 7, 9])


def test_segments(marked):
    ones = np.broadcast_to(np.float32(1), SIZE)
    sizes = ops.unsorted_segment_sum(ones, marked, 10)
    np.testing.assert_array_equal(sizes, np.float32([SIZE - 4, 0, 0, 1, 0, 0, 0, 1, 0, 1]))
    matrix = marked.reshape(-1, 1024)
    halves = np.arange(len(matrix)) // 2**21
    expected = np.bincount(PLACES // 2**31 * 1024 + PLACES % 1024, VALUES, 2048).reshape(2, -1)
    np.testing.assert_array_equal(ops.segment_sum(matrix, halves), expected)


def test_more_segments_than_32_bits_count():
    assert_only_marks(ops.unsorted_segment_sum(VALUES, PLACES, SIZE), PLACES, VALUES)
