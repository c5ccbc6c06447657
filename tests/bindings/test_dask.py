"""Ops on Dask arrays: against the same ops on whole NumPy arrays, and never computed early."""

import dask
import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import grad, ops

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(2, 6, 7))
CUBE = RANDOM.normal(size=(3, 4, 4))
IDS = np.array([2, 0, -1, 2, 4, 0])
ROWS = np.array([5, 5, 0, 3, 1])
LABELS = np.array([6, 0, 3, 3, 1, 5])


def refuse(*_, **__):
    raise AssertionError("this was computed before anybody asked")


@pytest.fixture(autouse=True)
def lazily():
    with dask.config.set(scheduler=refuse):
        yield


def computed(*arrays):
    results = dask.compute(*arrays, scheduler="sync")
    for lazy, result in zip(arrays, results, strict=True):
        assert isinstance(lazy, da.Array) and lazy.dtype == result.dtype
    return results


def assert_same(found, expected):
    found, expected = (v if isinstance(v, tuple | list) else [v] for v in (found, expected))
    assert [v is None for v in found] == [v is None for v in expected]
    found, expected = ([v for v in each if v is not None] for each in (found, expected))
    for lazy, result, wanted in zip(found, computed(*found), expected, strict=True):
        assert lazy.shape == wanted.shape
        assert_allclose(result, wanted, rtol=1e-11, atol=1e-12, strict=True)


CALLS = [
    ("multiply", [X, Y[0]], {}),
    ("multiply", [X[:, :1], 2.5], {}),
    ("where", [X > 0, X, Y[:, :1]], {}),
    ("sum", [X], {}),
    ("sum", [CUBE], {"axis": (0, 2), "keepdims": True}),
    ("max", [np.round(X)], {"axis": 0}),
    ("softmax", [X], {}),
    ("rms_norm", [X, Y[:, 0]], {"axis": 0}),
    ("sparse_softmax_cross_entropy", [X, LABELS], {}),
    ("zero_out", [X], {}),
    ("cumsum", [X], {"axis": 0, "exclusive": True}),
    ("linear_scan", [X, Y], {"reverse": True}),
    ("gather", [X, ROWS], {}),
    ("take_along_axis", [X, LABELS[:, None]], {}),
    ("unsorted_segment_mean", [X, IDS], {"num_segments": 5}),
    ("rfft", [X], {"n": 9}),
    ("matmul", [X, Y.T], {}),
    ("reshape", [X], {"shape": (7, 6)}),
    ("matrix_diag_part", [CUBE], {}),
]
IN_STRIPS = ("softmax", "sparse_softmax_cross_entropy", "rfft")


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "chunks"),
    [pytest.param(*call, (2, 3, 3), id=call[0]) for call in CALLS]
    + [
        pytest.param(*call, (2, -1), id=f"{call[0]} rows") for call in CALLS if call[0] in IN_STRIPS
    ],
)
def test_values_and_derivatives(name, inputs, attrs, chunks):
    op = getattr(ops, name)
    lazy = [da.from_array(v, chunks[: v.ndim]) if np.ndim(v) else v for v in inputs]
    expected, pullback = op.vjp(*inputs, **attrs)
    assert_same(op(*lazy, **attrs), expected)
    found, lazy_pullback = op.vjp(*lazy, **attrs)
    assert_same(found, expected)
    assert_same(lazy_pullback(found), tuple(pullback(expected)))
    tangents = tuple(np.cos(v) if np.result_type(v).kind == "f" else None for v in inputs)
    assert_same(op.jvp(lazy, tangents, **attrs)[1], op.jvp(inputs, tangents, **attrs)[1])


@pytest.mark.parametrize(
    "call",
    [
        lambda x: ops.argmax(ops.round(x)),
        lambda x: ops.argmax(ops.round(x), axis=1),
        lambda x: ops.moments(x + 1e9, axis=1),
        lambda x: ops.segment_max(x, np.sort(LABELS), 8),
        lambda x: ops.any(x > 1, axis=0),
        lambda x: ops.sum(x.astype(np.int8) * 50, axis=0),
        lambda x: ops.less(x.astype(np.int8), 1000),
        lambda x: ops.multiply(x.astype(np.float32), 2.0),
        lambda x: ops.multiply(x[0, 0], 2.0),
        lambda x: ops.multiply(x[0], [[1], [2]]),
        lambda x: ops.sum(x[:0], axis=0),
        lambda x: ops.softmax(x[:, :1]),
        lambda x: ops.irfft2(x + 1j, (5, 4)),
        lambda x: ops.eigh(x[:, :6]),
        lambda x: ops.matmul(x.astype(np.float16), x[0].astype(np.float16)),
        lambda x: ops.concat([x, Y], 1),
        lambda x: ops.split(x, [1, 5], 1),
        lambda x: ops.add_n([x, Y[0], x]),
        lambda x: ops.broadcast_to(x[:, :1], (2, 6, 3)),
        lambda x: ops.matrix_band_part(x, 1, 2),
        lambda x: ops.sparse_to_dense(ROWS, x[:5, 0], shape=(7,)),
    ],
)
def test_other_calls(call):
    assert_same(call(da.from_array(X, (4, 3))), call(X))


def test_chunks_are_kept_and_unequal_ones_are_merged():
    x, y = da.from_array(X, (4, 3)), da.from_array(Y, (3, 7))
    assert ops.softmax(x).chunks == ops.cumsum(x, 0).chunks == x.chunks
    assert ops.sum(x, 0).chunks == x.chunks[1:]
    assert ops.sum.vjp(x)[1](1.0)[0].chunks == x.chunks
    assert ops.multiply(x, y).chunks == ((3, 1, 2), (3, 3, 1))
    assert_same(ops.multiply(x, y), X * Y)


def test_joining_an_axis_divides_the_others():
    with dask.config.set({"array.chunk-size": 2 * X[0].nbytes}):
        spectrum = ops.rfft(da.from_array(X, (6, 2)))
    assert spectrum.chunksize == (2, 4)
    assert_same(spectrum, np.fft.rfft(X))


def test_empty_blocks():
    x = da.from_array(X, ((0, 4, 0, 2), (7, 0)))
    assert_same(ops.max(x, 0), X.max(0))
    assert_same(ops.cumsum(x, 0), X.cumsum(0))


def test_totals_are_rounded_once():
    x = da.from_array(np.array([3e38, 3e38, 1e30, -3e38, -3e38, 0], np.float32), 2)
    assert_allclose(computed(ops.sum(x)), 1e30, rtol=1e-6)


def test_nan_crosses_blocks():
    x = da.from_array(np.array([1, np.nan, 3, 9]), 2)
    assert_array_equal(computed(ops.max(x), ops.argmax(x)), [np.nan, 1])


def test_unknown_sizes():
    x = da.from_array(X, (2, 3))
    kept, expected = x[x[:, 0] > 0], X[X[:, 0] > 0]
    found = computed(ops.multiply(kept, kept), ops.softmax(kept))
    assert_allclose(found, [expected * expected, ops.softmax(expected)])
    for call in (ops.mean, ops.rfft, lambda kept: ops.multiply(kept, X[:3])):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            call(kept)


def test_later_changes_do_not_reach_a_result():
    x, y, scalar = da.from_array(X, 3), Y.copy(), np.array(2.0)
    product, pullback = ops.multiply.vjp(x, y)
    scaled = ops.multiply(x, scalar)
    softened, pull_softened = ops.softmax.vjp(x)
    x[...] = y[...] = scalar[...] = softened[...] = 0
    assert_same((product, scaled, *pullback(1.0)), (X * Y, 2 * X, Y, X))
    assert_same(pull_softened(Y), ops.softmax.vjp(X)[1](Y))


def test_different_calls_have_different_keys():
    x = da.from_array(np.ones(3), 2)
    found = computed(*(ops.multiply(x, zero) for zero in (0.0, -0.0)), ops.sum(x), ops.max(x))
    assert [np.signbit(found[0][0]), np.signbit(found[1][0]), *found[2:]] == [False, True, 3, 1]
    assert ops.sum(x).name == ops.sum(x).name


def test_bad_indices_raise_when_their_block_is_computed():
    lazy = ops.gather(X, da.from_array(np.array([0, 1, 6]), 2))
    assert_same(lazy[:2], X[:2])
    with pytest.raises(IndexError, match=r"gather: indices holds 6"):
        computed(lazy)
    unsorted = ops.segment_sum(X[:4], da.from_array(np.array([0, 2, 1, 3]), 2), 4)
    with pytest.raises(IndexError, match="out of order"):
        computed(unsorted)


def test_blocks_that_are_not_as_declared_raise():
    x = da.from_array(X, 3)
    with pytest.raises(ValueError, match=r"multiply: a block of x1 has shape \(1, "):
        computed(ops.multiply(x.map_blocks(lambda block: block[:1]), x))
    with pytest.raises(TypeError, match="of int8 holds float64"):
        computed(ops.sum(x.map_blocks(np.copy, meta=np.empty((0, 0), np.int8))))


LAZY, HUGE = da.from_array(X, 3), da.zeros(1 << 32, chunks=1 << 28)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.fft(HUGE), r"fft: .* 32.00 GiB.* \.rechunk\(\{0: -1\}\)"),
        (lambda: ops.gather(HUGE, ROWS), r"gather: .* \.rechunk"),
        (lambda: ops.segment_sum(LAZY, da.from_array(LABELS)), "need num_segments"),
        (lambda: ops.multiply(LAZY, X.T), "do not fit together"),
        (lambda: ops.multiply(LAZY.astype(np.int8), 1000), "does not fit"),
        (lambda: ops.exp(LAZY, out=X.copy()), "out= works on"),
        (lambda: ops.exp(X, out=LAZY), "out= works on"),
        (lambda: ops.exp(dask.delayed(1.0)), "not a Dask Delayed"),
        (lambda: ops.exp(da.ma.masked_less(LAZY, 0)), "not MaskedArray"),
        (lambda: ops.multiply(LAZY, np.ma.array(X)), "mask"),
        (lambda: ops.softmax.vjp(X)[1](LAZY), "is from dask"),
        (lambda: ops.softmax.jvp((X,), (LAZY,)), "is from dask"),
        (lambda: grad(ops.sum)(LAZY), "works on NumPy and CUDA arrays"),
    ],
)
def test_what_cannot_be_lazy_raises(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
