"""Ops on xarray and pandas objects: against those libraries' own arithmetic and ufuncs."""

import dask
import numpy as np
import pandas as pd
import pytest
import scipy.special
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

from opsmith import grad, ops

X = np.random.default_rng(0).normal(size=(3, 4))
FIELD = xr.DataArray(
    X,
    {"time": [10, 20, 30], "site": list("abcd"), "height": ("site", [4, 3, 2, 1]), "run": 7},
    ("time", "site"),
    name="wind",
    attrs={"units": "m/s"},
)
WEIGHT = xr.DataArray([2.0, 3.0, 5.0], {"time": [30, 10, 99]})
TABLE = pd.DataFrame(X, [10, 20, 30], list("abcd")).rename_axis(index="time", columns="site")
SERIES = pd.Series([2.0, 3.0, 5.0], [30, 10, 99], name="weight")


def assert_alike(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        assert_frame_equal(found, expected, rtol=1e-12)
    elif isinstance(expected, pd.Series):
        assert_series_equal(found, expected, rtol=1e-12)
    else:
        xr.testing.assert_allclose(found, expected, rtol=1e-12)
        assert found.attrs == expected.attrs
        assert getattr(found, "name", None) == getattr(expected, "name", None)


MIXED = pd.DataFrame({"a": np.float32([1, 2]), "b": [2**60 + 1, 3], "c": pd.array([1.5, None])})


@pytest.mark.parametrize(
    "operands",
    [
        (FIELD, 2.0),
        (X[0], FIELD),
        (FIELD, WEIGHT),
        (WEIGHT, FIELD.T),
        (FIELD.variable, FIELD.variable.T),
        (xr.Dataset({"u": FIELD, "v": FIELD[0].drop_vars("time")}), WEIGHT),
        (SERIES, 2.0),
        (X[:, 0], SERIES),
        (SERIES, TABLE["a"]),
        (SERIES.set_axis([1, 1, 2]), SERIES.set_axis([1, 1, 2])),
        (TABLE, TABLE.iloc[::-1, 1:]),
        (TABLE, TABLE.iloc[0, :0:-1]),
        (TABLE, X[0]),
        (MIXED, 2),
        (MIXED, MIXED),
        (MIXED["c"], MIXED["b"]),
    ],
)
def test_elementwise_ops_align_as_a_ufunc_does(operands):
    assert_alike(ops.multiply(*operands), np.multiply(*operands))


def test_xarrays_options_hold():
    with xr.set_options(arithmetic_join="outer", keep_attrs=False):
        assert_alike(ops.multiply(FIELD, WEIGHT), np.multiply(FIELD, WEIGHT))
        assert_alike(ops.multiply.vjp(FIELD, WEIGHT)[0], np.multiply(FIELD, WEIGHT))
    with xr.set_options(arithmetic_join="exact"), pytest.raises(ValueError, match="align"):
        ops.rms_norm(FIELD, WEIGHT, axis=0)


def test_an_index_and_an_extension_array_give_their_own_kind():
    assert_index_equal(
        ops.multiply(pd.Index([1.0, 2.0], name="n"), 2.0), pd.Index([2.0, 4.0], name="n")
    )
    assert ops.multiply(MIXED["c"].array, 2.0).equals(MIXED["c"].array * 2)


def test_several_inputs_and_outputs():
    assert_alike(ops.add_n([FIELD, WEIGHT, FIELD.T]), np.add(np.add(FIELD, WEIGHT), FIELD.T))
    assert_alike(ops.add_n([SERIES, SERIES[::-1]]), SERIES + SERIES[::-1])
    for found, expected in zip(
        ops.moments(TABLE, 1), [TABLE.mean(axis=1), TABLE.var(axis=1, ddof=0)], strict=True
    ):
        assert_alike(found, expected)


def test_reductions_drop_the_labels_of_their_axis():
    assert_alike(ops.sum(FIELD, 1), FIELD.sum("site", keep_attrs=True))
    assert_alike(ops.sum(FIELD), FIELD.sum(keep_attrs=True))
    assert_alike(ops.sum(FIELD, 1, True), FIELD.sum("site", keepdims=True, keep_attrs=True))
    assert_alike(ops.sum(FIELD.variable, 0), FIELD.variable.sum("time", keep_attrs=True))
    assert_alike(ops.sum(TABLE, 0), TABLE.sum())
    assert_alike(ops.sum(TABLE.convert_dtypes(), 0), TABLE.sum())
    assert ops.sum(SERIES) == 10


def test_other_axis_ops_keep_them():
    assert_alike(ops.softmax(FIELD, 0), FIELD.copy(data=scipy.special.softmax(X, 0)))
    assert_alike(ops.cumsum(TABLE, 0), TABLE.cumsum())
    assert_alike(ops.cumsum(SERIES), SERIES.cumsum())


def test_a_transform_keeps_the_labels_of_the_other_axes():
    expected = xr.DataArray(np.fft.fft(X), FIELD.drop_vars(["site", "height"]).coords, FIELD.dims)
    assert_alike(ops.fft(FIELD), expected.rename("wind").assign_attrs(FIELD.attrs))
    assert_alike(ops.fft(TABLE), pd.DataFrame(np.fft.fft(X), TABLE.index))


def test_weights_and_class_labels_are_matched_by_label():
    weight = pd.Series([2.0, 3.0, 5.0], pd.Index([30, 10, 20], name="time"))
    expected = ops.rms_norm(X, np.array([3.0, 5.0, 2.0]), axis=0)
    assert_allclose(ops.rms_norm(TABLE, weight, axis=0), expected)
    assert_allclose(ops.rms_norm(FIELD, weight.to_xarray(), axis=0), expected)
    classes = weight.astype(int) % 4
    expected = ops.sparse_softmax_cross_entropy(X, np.array([3, 1, 2]))
    assert_alike(ops.sparse_softmax_cross_entropy(TABLE, classes), pd.Series(expected, TABLE.index))
    assert_allclose(ops.sparse_softmax_cross_entropy(FIELD, classes.to_xarray()), expected)


def test_labelled_indices_into_bare_arrays_go_by_position():
    rows = pd.Series([2, 0], ["b", "a"])
    for indices in (rows, rows.to_xarray(), pd.Index(rows)):
        assert_allclose(ops.gather(X, indices), X[[2, 0]])
        assert_allclose(ops.gather.vjp(X, indices)[1](1.0)[0][:, 0], [1, 0, 1])
    with pytest.raises(ValueError, match="labels differ"):
        ops.sparse_segment_sum(X, rows, rows[::-1])


def test_gradients_have_the_labels_of_their_inputs():
    product, pullback = ops.multiply.vjp(FIELD.T, WEIGHT)
    assert_alike(product, np.multiply(FIELD.T, WEIGHT))
    cotangent = FIELD.T.sel(time=[30, 10])  # In another order than the result.
    to_field, to_weight = pullback(cotangent)
    assert_alike(to_field, FIELD.copy(data=X * [[3], [0], [2]]).T)
    assert_alike(to_weight, WEIGHT.copy(data=[X[2] @ X[2], X[0] @ X[0], 0]))

    row = pd.Series([2.0, 3.0, 5.0, 7.0], list("dcba"), name="row")
    to_table, to_row = ops.multiply.vjp(TABLE, row)[1](TABLE[::-1])
    assert_alike(to_table, TABLE * [7, 5, 3, 2])
    assert_alike(to_row, pd.Series((X * X).sum(0)[::-1], row.index, name="row"))
    assert_alike(ops.sum.vjp(TABLE, 0)[1](row)[0], TABLE * 0 + [7, 5, 3, 2])


def test_tangents_follow_their_inputs():
    found = ops.multiply.jvp((FIELD, WEIGHT), (None, np.array([1.0, 2.0, 3.0])))[1]
    assert_alike(found, np.multiply(FIELD, WEIGHT.copy(data=[1.0, 2.0, 3.0])))
    assert_alike(ops.cumsum.jvp((TABLE,), (TABLE[::-1],), 0)[1], TABLE.cumsum())


def test_xarray_around_dask_stays_lazy():
    def refuse(*_, **__):
        raise AssertionError("this was computed before anybody asked")

    def calls(field):
        softened, pullback = ops.softmax.vjp(field)
        product, pull_product = ops.multiply.vjp(field, WEIGHT)
        return (
            ops.multiply(field, WEIGHT),
            ops.sum(field, 0),
            *pullback(softened),
            *pull_product(product),
        )

    with dask.config.set(scheduler=refuse):
        lazy = calls(FIELD.chunk(2))
    for found, expected in zip(lazy, calls(FIELD), strict=True):
        assert found.chunks
        assert_alike(found.compute(scheduler="sync"), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.reshape(FIELD, -1), "reshape rearranges its inputs"),
        (lambda: ops.expand_dims(SERIES, 0), "expand_dims rearranges"),
        (lambda: ops.concat([SERIES, SERIES]), "concat rearranges"),
        (lambda: ops.matmul(TABLE, TABLE.T), "matmul rearranges"),
        (lambda: ops.gather(SERIES, [0]), "gather rearranges"),
        (lambda: ops.sum(FIELD.to_dataset()), r"use its \.map"),
        (lambda: ops.sum(FIELD, 2), "axis 2 is out of bounds"),
        (lambda: ops.multiply(FIELD, TABLE), "cannot align pandas objects with xarray's"),
        (lambda: ops.multiply(TABLE, FIELD.chunk().data), "cannot mix pandas"),
        (lambda: ops.multiply(SERIES, X.T), r"multiply.* \(4, 3\)"),
        (lambda: ops.sum(MIXED), "pd.NA has no value"),
        (lambda: ops.exp.vjp(MIXED["c"]), "NumPy dtypes"),
        (lambda: ops.exp(pd.Series(["a"], dtype="string")), "not plain numbers"),
        (lambda: ops.exp(pd.NA), "not an array of numbers"),
        (lambda: ops.exp(SERIES, out=np.empty(3)), "out= works on"),
        (lambda: ops.softmax.vjp(X)[1](FIELD), "is from xarray"),
        (lambda: grad(lambda x: ops.sum(x * SERIES))(X[:, 0]), "not on a Series"),
        (lambda: grad(lambda x: ops.sum(FIELD * x))(X), "being differentiated|not on a DataArray"),
    ],
)
def test_what_would_lose_or_confuse_labels_raises(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
