"""`opsmith.grad`: against derivatives worked out by hand, and against finite differences."""

import collections
import copy
import math
import pickle

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

from opsmith import grad, ops, value_and_grad

X = np.random.default_rng(0).uniform(0.5, 2, (3, 4))


def numerical(function, x, step=1e-6):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(function(x + h) - function(x - h)) / (2 * step) for h in steps], x.shape)


def nth(function, order):
    return nth(grad(function), order - 1) if order else function


@pytest.mark.parametrize(
    ("function", "order", "x", "expected"),
    [
        (lambda x: ops.where(x > 0, ops.sqrt(x), -x), 1, -4.0, -1),
        (lambda x: ops.where(x > 0, ops.sqrt(x), -x * x * x), 2, -4.0, 24),
        (lambda x: ops.where(x > 0, ops.log(x), -x * x * x), 3, 0.0, -6),
        (lambda x: ops.square(ops.sin(x)), 2, 0.0, 2),
        (lambda x: ops.square(ops.sqrt(x)), 1, 0.0, 0),
        (ops.lgamma, 3, 1.0, -2.404113806319188),
        (ops.sin, 5, 1.0, math.cos(1)),
        (lambda x: x * x, 3, 5.0, 0),
        (lambda x: x if x > 0 else 0, 1, -1.0, 0),
        # The inner derivative must not take the outer x for its own variable.
        (lambda x: x * grad(lambda y: x + y)(1.0), 1, 3.0, 1),
        (lambda x: grad(lambda y: x * y * y)(x), 1, 3.0, 12),
    ],
)
def test_known_derivatives(function, order, x, expected):
    found = nth(function, order)(x)
    assert isinstance(found, float)
    assert found == pytest.approx(expected, rel=1e-14)


EXPRESSIONS = {
    "operators": lambda x: (2 - x) * (x / 3) + 1 / x - abs(-x) ** 1.5 + 2**x + (+x) % 0.7 + x // 9,
    "arrays on the left": lambda x: X[0] * x + X[:, :1] / x - X**x,
    "matmul": lambda x: X.T @ (x @ x.T) @ x[:, 0],
    "slices": lambda x: x[1:, ::-2, None] * x[0, 1] + x[..., -1][:2, None, None],
    "repeated indices": lambda x: x[[0, 0, 2], 1:] * x[np.array([[1], [1], [2]]), [3, 3, 0]],
    "rows": lambda x: x[np.array([[0, -1], [2, 2]], np.int8)] * x[0],
    "masks": lambda x: x[x > 1].sum() * x[np.array([True, False, True])] + x[[]].sum(),
    "iteration": lambda x: sum(row * n for n, row in enumerate(x)),
    "reshape": lambda x: x.reshape(2, 3, 2).transpose(2, 0, 1).reshape((-1,)) * np.arange(12),
    "methods": lambda x: x.mean(0) * x.max() + x.swapaxes(0, 1).cumsum(1).sum(axis=1),
    "ufuncs": lambda x: np.sqrt(x) + scipy.special.gammaln(x),
    "functions": lambda x: np.stack([np.dot(x, X[0]), np.std(x, axis=1, ddof=1)], -1)[::-1],
    "more functions": lambda x: np.concatenate([np.where(x > 1, x, 0), np.clip(x, X[1], 1.7)]),
    "complex": lambda x: (np.fft.rfft(x) * (1 + 2j)).conj().imag,
}


@pytest.mark.parametrize("name", EXPRESSIONS)
def test_follows_numpy_code_to_second_order(name):
    def loss(x):
        return np.sum(np.sin(EXPRESSIONS[name](x) / 9))

    x, direction = X[::-1].copy(), np.cos(7 * X)
    x[1] += 0.01
    value, gradient = value_and_grad(loss)(x)
    assert value == pytest.approx(loss(x))
    assert_allclose(gradient, numerical(loss, x), rtol=1e-6, atol=1e-7)

    def slope(x):
        return ops.sum(grad(loss)(x) * direction)

    assert_allclose(grad(slope)(x), numerical(slope, x), rtol=1e-5, atol=1e-6)


def test_nests_argnums_and_aux():
    pair = collections.namedtuple("pair", "used unused")
    nest = {"w": [X.astype(np.float32), (2.0, None)], "p": pair(np.array(3.0), X[0] + 1j)}

    def loss(scale, nest, shift, *, power):
        total = nest["w"][1][0] * nest["p"].used
        total += ops.sum(nest["w"][0]) * scale + shift**power
        return total, {"total": total, "note": "text"}

    (value, aux), (shift, found) = value_and_grad(loss, (-1, 1), True)(5, nest, 4.0, power=2)
    assert aux == {"total": value, "note": "text"} and type(aux["total"]) is np.float64
    assert shift == 8 and found["w"][1] == (3, None)
    assert_array_equal(found["w"][0], np.full((3, 4), 5, np.float32), strict=True)
    assert_array_equal(found["p"].unused, np.zeros(4, complex), strict=True)
    assert type(found["p"].used) is np.ndarray and found["p"].used == 2


def test_complex_gradients_are_conjugate():
    assert grad(lambda z: ops.real(z * z))(1 + 2j) == 2 - 4j


@pytest.mark.parametrize(
    "loss",
    [
        lambda a, b: ops.sum(ops.add_n([a, b])),
        lambda a, b: ops.sum(ops.concat([a, b], 1)),
        lambda a, b: ops.sum(a + b),
        lambda a, b: ops.sum(a.T.reshape(-1)) + ops.sum(b.T),
    ],
)
def test_gradients_are_separate_writable_arrays(loss):
    first, second = grad(loss, (0, 1))(X, X)
    first += 1
    assert_array_equal(first, 2)
    assert_array_equal(second, 1)
    assert not (np.may_share_memory(first, second) or np.may_share_memory(first, X))


def test_later_changes_do_not_reach_the_gradient():
    def loss(x, original):
        factor, matrix, index, listed = X[0].copy(), X.copy(), np.array([0, 0]), list(X[1])
        mask = x > 0
        total = ops.sum(x * x * x) + ops.sum(x * factor) + ops.sum(matrix @ x) + ops.sum(x[index])
        total += ops.sum(ops.where(mask, x, 0)) + ops.sum(x * listed) + ops.sum(x[mask])
        for array in (original, factor, matrix, index, mask):
            array[...] = array.dtype != bool
        listed[0] = 9.0
        return total

    expected = 3 * X[2] ** 2 + X[0] + X.sum(0) + [2, 0, 0, 0] + 2 + X[1]
    for _ in range(2):  # The second call repeats the first one's plans.
        x = X[2].copy()
        assert_allclose(grad(loss)(x, x), expected)
    x = X[2].copy()
    assert_allclose(grad(lambda y: ops.sum(grad(loss)(y, x)))(x), 6 * X[2])


def test_vjp_and_jvp_inside_grad():
    x, outside = X[0], ops.sin.vjp(X[1])[1]
    pulled = grad(lambda x: ops.sum(ops.sin.vjp(x)[1](x)[0]))(x)
    pushed = grad(lambda x: ops.sum(ops.sin.jvp((x,), (x,))[1]))(x)
    assert_allclose([pulled, pushed], [np.cos(x) - x * np.sin(x)] * 2)
    assert_allclose(grad(lambda t: ops.sum(outside(t)[0]))(x), np.cos(X[1]))
    assert_allclose(grad(lambda t: ops.sum(ops.sin.jvp((X[1],), (t,))[1]))(x), np.cos(X[1]))
    assert_allclose(grad(lambda x: ops.matmul.jvp((x, x), (X[1], x))[1])(x), X[1] + 2 * x)


def test_lists_serve_as_arrays_at_every_order():
    def loss(x):
        return ops.sum(ops.matmul([[1.0, 2.0]], ops.segment_sum(x * x * x, [0, 0, 1, 1])))

    assert_allclose(grad(lambda x: ops.sum(grad(loss)(x)))(X[0]), 6 * X[0] * [1, 1, 2, 2])


def test_a_shape_that_depends_on_the_data_may_change_between_calls():
    slope = grad(lambda x, ids: ops.mean(ops.segment_sum(x, ids)))
    for last in (1, 3, 1):
        assert_allclose(slope(X[0], np.array([0, 0, 1, last])), 1 / (last + 1))


def test_copies_keep_the_gradient():
    assert grad(lambda x: copy.deepcopy({"x": x})["x"] * copy.copy(x))(3.0) == 6


def assign(target, value):
    target[0] = value


@pytest.mark.parametrize(
    "escape",
    [
        np.asarray,
        np.sort,
        np.add.reduce,
        pickle.dumps,
        scipy.special.j0,
        lambda x: np.array([x[0], x[1]]),
        lambda x: np.array(x, object),
        lambda x: np.vectorize(math.sin)(x),
        lambda x: ops.sum([x[0], x[1]]),
        lambda x: float(x[0]),
        lambda x: complex(x[0]),
        lambda x: math.exp(x[0]),
        lambda x: x[0].item(),
        lambda x: np.float64(x[0]),
        lambda x: np.exp(x, out=np.empty(4)),
        lambda x: np.exp(x, where=x > 1),
        lambda x: np.sum(x, out=np.empty(())),
        lambda x: np.sum(x, 0, np.float32),
        lambda x: ops.exp(x, out=np.empty(4)),
        lambda x: ops.exp(X[0], out=x),
        lambda x: np.copyto(np.empty(4), x),
        lambda x: np.zeros(4).__iadd__(x),
        lambda x: np.zeros(4).dot(x),
        lambda x: np.zeros(4).fill(x[0]),
        lambda x: x.__imul__(2),
        lambda x: assign(x, 1),
        lambda x: assign(np.zeros(2), x[0]),
        lambda x: ops.leaky_relu(x, x[0]),
        lambda x: x * np.ma.array(X[0], mask=[1, 0, 0, 0]),
    ],
)
def test_what_cannot_be_followed_raises(escape):
    def loss(x):
        with pytest.raises((TypeError, ValueError)):
            escape(x)
        return ops.sum(x)

    assert_array_equal(grad(loss)(X[0]), 1)


def test_a_value_that_outlives_its_call_raises():
    kept = []
    grad(lambda x: kept.append(x) or x)(1.0)
    for use in (lambda: kept[0] * 2, lambda: grad(lambda _: kept[0])(1.0)):
        with pytest.raises(TypeError, match="has now returned"):
            use()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(ops.sin)(X), r"one real float, but returned float64 of shape \(3, 4\)"),
        (lambda: grad(ops.sin)(1j), "returned complex128"),
        (lambda: grad(lambda x: (x, x))(1.0), "returned tuple"),
        (lambda: grad(ops.sin)(1), "not int"),
        (lambda: grad(ops.sum)(np.arange(3)), "not int64"),
        (lambda: grad(ops.sin, 1)(1.0), "1 arguments came by position"),
        (lambda: grad(ops.add, (0, -2))(1.0, 2.0), "twice"),
        (lambda: grad(ops.sin, has_aux=True)(1.0), r"must return \(value, aux\)"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
