"""Wrappers, attrs, pullbacks and their errors."""

import inspect
import pickle
import weakref

import numpy as np
import pytest

from opsmith import ops
from opsmith.cpu import jit


def test_wrappers_have_signatures_and_docs_and_pickle():
    assert list(inspect.signature(ops.clip).parameters) == ["x", "min", "max", "out"]
    assert "between two bounds" in ops.clip.__doc__
    assert pickle.loads(pickle.dumps(ops.clip)) is ops.clip


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.add(np.ones(2), np.ones(3)), ValueError, r"add: .*x1 \(2,\), x2 \(3,\)"),
        (lambda: ops.erf(np.ones(2, complex)), TypeError, "erf: x has dtype complex128"),
        (lambda: ops.exp(np.array(["a"])), TypeError, "exp: x has dtype str"),
        (lambda: ops.exp(np.ones(2, np.dtype("m8[s]"))), TypeError, "exp: x has dtype"),
        (lambda: ops.exp(object()), TypeError, "exp: x has dtype object"),
        (lambda: ops.exp([[1], [1, 2]]), ValueError, "exp: "),
        (lambda: ops.exp(None), TypeError, "exp: x must be an array"),
        (lambda: ops.exp(10**400), ValueError, "exp: "),
        (lambda: ops.clip(np.ones(2), 2, 1), ValueError, "clip: min must not be above max"),
        (lambda: ops.clip(np.ones(2), np.ones(2)), TypeError, "min must be a real number"),
        (lambda: ops.cast(np.ones(2), "text"), TypeError, "cast: dtype must be"),
        (lambda: ops.sum(np.ones(2), axis=1), IndexError, "sum: axis 1 is out of bounds"),
        (lambda: ops.sum(np.ones(2), axis=(0, -1)), ValueError, "twice"),
        (lambda: ops.cumsum(np.ones(2), axis=None), TypeError, "axis must be an integer"),
        (lambda: ops.exp.vjp(np.ones(2), wrt=("y",)), ValueError, "wrt names 'y'"),
        (lambda: ops.exp.vjp(np.ones(2))[1](np.ones(3)), ValueError, "cotangent has shape"),
        (lambda: ops.exp.jvp(np.ones(2), np.ones(2)), TypeError, "two tuples"),
        (lambda: ops.gather(np.ones(2), np.ones(2)), TypeError, "indices has dtype float64"),
    ],
)
def test_bad_arguments_are_refused_in_the_callers_terms(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_attrs_that_compare_equal_are_not_confused():
    x = np.array([-1.0])
    assert not np.signbit(ops.step(x, 0.0)[0])
    assert np.signbit(ops.step(x, -0.0)[0])
    axes = [0]
    assert ops.sum(np.ones((2, 3)), axes).shape == (3,)
    axes[0] = 1
    assert ops.sum(np.ones((2, 3)), axes).shape == (2,)


def test_a_new_numeric_attr_or_size_compiles_nothing():
    ops.leaky_relu(-np.ones(3), 0.5)
    compiled = jit.kernel_address.cache_info().misses
    for size in range(1, 700):
        assert ops.leaky_relu(-np.ones(size), size)[-1] == -size
    assert jit.kernel_address.cache_info().misses == compiled


@pytest.mark.parametrize("size", [5, 200_000])
@pytest.mark.parametrize("name", ["exp", "sin", "divide", "rms_norm", "softmax"])
def test_a_pullback_owns_what_it_reads(name, size):
    random, op = np.random.default_rng(0), getattr(ops, name)
    inputs = [
        random.uniform(1, 2, shape) for shape in [(2, size), size][: len(op.signature.inputs)]
    ]
    cotangent = random.normal(size=(2, size))
    expected = op.vjp(*inputs, borrow=True)[1](cotangent)
    value, pullback = op.vjp(*inputs)
    for array in (value, *inputs):
        array[...] = np.nan
    for _ in range(2):
        for found, wanted in zip(pullback(cotangent), expected, strict=True):
            np.testing.assert_array_equal(found, wanted)
            found[...] = np.nan


def test_a_pullback_keeps_only_what_it_reads():
    a, b = np.ones(3), np.ones(3)
    alive = [weakref.ref(a), weakref.ref(b)]
    _, pullback = ops.multiply.vjp(a, b, wrt=("x1",), borrow=True)
    del a, b
    assert [reference() is not None for reference in alive] == [False, True]
    first, second = pullback(np.full(3, 2.0))
    assert second is None
    np.testing.assert_array_equal(first, [2, 2, 2])


def test_a_none_cotangent_or_tangent_is_zero():
    inputs = np.array([2.0]), np.array([4.0]), np.array([10.0])
    _, pullback = ops.normalize_moments.vjp(*inputs)
    np.testing.assert_array_equal(pullback((np.ones(1), None))[:3], [[-1], [0.5], [0]])
    _, pushed = ops.normalize_moments.jvp(inputs, (None, None, np.ones(1)))
    np.testing.assert_array_equal(pushed, [[0], [0.5]])


@pytest.mark.parametrize("name", ["sqrt", "log", "reciprocal", "asin", "lgamma", "softplus"])
def test_a_zero_cotangent_or_tangent_contributes_zero(name):
    x, op = np.array([0, -4, 1, np.inf, np.nan]), getattr(ops, name)
    np.testing.assert_array_equal(op.vjp(x)[1](np.zeros(5))[0], np.zeros(5))
    np.testing.assert_array_equal(op.jvp((x,), (np.zeros(5),))[1], np.zeros(5))
