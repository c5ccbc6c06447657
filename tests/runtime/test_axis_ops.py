"""Ops along an axis, over random shapes, axes and layouts."""

import math
import tracemalloc

import numpy as np
import pytest
from strategies import any_axis, any_layout, any_shape
from torch_oracle import check_against_torch, torch

import opsmith
from opsmith import ops

functional = torch.nn.functional


def on_rows(function, axis, keepdims=None):
    """Runs a PyTorch function of the last axis along any axes, as Opsmith does."""

    def moved(x):
        axes = range(x.ndim) if axis is None else sorted(np.atleast_1d(axis).astype(int) % x.ndim)
        kept = [dim for dim in range(x.ndim) if dim not in axes]
        arranged = x.permute(*kept, *axes)
        sizes = arranged.shape[: len(kept)]
        result = function(arranged.reshape(*sizes, math.prod(arranged.shape[len(kept) :])))
        if keepdims is None:
            return result.reshape(arranged.shape).permute(*np.argsort([*kept, *axes]))
        ones = [1 if dim in axes else size for dim, size in enumerate(x.shape)]
        return result.reshape(ones) if keepdims else result

    return moved


REDUCTIONS = {
    "sum": lambda x: x.sum(-1),
    "max": lambda x: x.amax(-1),
    "logsumexp": lambda x: x.logsumexp(-1),
    "var": lambda x: x.var(-1, correction=0),
    "vector_norm": lambda x: torch.linalg.vector_norm(x, dim=-1),
}
ROW_MAPS = {"softmax": lambda x: x.softmax(-1), "log_softmax": lambda x: x.log_softmax(-1)}


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("name", [*REDUCTIONS, *ROW_MAPS])
def test_any_axes_in_any_layout(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    shape = any_shape(random, 1, allow_empty=name in ("sum", "softmax", "logsumexp"))
    x = any_layout(random.normal(1, 1, shape).astype("float32"), random)
    axis = any_axis(len(shape), random)
    attrs = {"keepdims": bool(seed % 2)} if name in REDUCTIONS else {}
    function = on_rows((REDUCTIONS | ROW_MAPS)[name], axis, attrs.get("keepdims"))
    check_against_torch(getattr(ops, name), function, [x], random, 64, seed < 2, axis=axis, **attrs)


SHAPES = [((30_000, 3), 1), ((9000, 8), 1), ((3, 50_000), 1), ((40_000, 5), 0), ((70, 1100), 0)]


@pytest.mark.parametrize(("shape", "axis"), SHAPES)
def test_layer_norm_however_the_threads_share_it(shape, axis):
    random = np.random.default_rng(0)
    arrays = [random.normal(size=size) for size in (shape, shape[axis], shape[axis])]

    def expected(x, weight, bias):
        return functional.layer_norm(x.movedim(axis, -1), weight.shape, weight, bias).movedim(
            -1, axis
        )

    check_against_torch(ops.layer_norm, expected, arrays, random, 2000, axis == 1, axis=axis)


@pytest.mark.parametrize(("shape", "axis"), [*SHAPES[2:], ((4, 9, 5), 1)])
def test_sparse_cross_entropy_however_the_threads_share_it(shape, axis):
    random = np.random.default_rng(0)
    labels = random.integers(0, shape[axis], np.delete(shape, axis))

    def expected(logits, labels):
        return -logits.log_softmax(axis).gather(axis, labels.unsqueeze(axis)).squeeze(axis)

    arrays = [random.normal(size=shape), labels]
    check_against_torch(
        ops.sparse_softmax_cross_entropy, expected, arrays, random, 64, False, axis=axis
    )


@pytest.mark.parametrize("label", [-1, 3])
def test_a_label_out_of_range_raises(label):
    with pytest.raises(IndexError, match=f"labels holds {label}"):
        ops.sparse_softmax_cross_entropy(np.zeros((2, 3)), [0, label])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["cumsum", "cumprod", "logcumsumexp"])
def test_scans(name, seed):
    random = np.random.default_rng([seed, *name.encode()])
    shape = any_shape(random, 1)
    axis, reverse, exclusive = int(random.integers(len(shape))), bool(seed % 2), seed >= 4

    def expected(x):
        x = x.flip(axis) if reverse else x
        result = getattr(torch, name)(x, axis)
        if exclusive and x.numel():
            start = {"cumsum": 0, "cumprod": 1, "logcumsumexp": -np.inf}[name]
            first = torch.full_like(result.narrow(axis, 0, 1), start)
            result = torch.cat([first, result.narrow(axis, 0, shape[axis] - 1)], axis)
        return result.flip(axis) if reverse else result

    x = any_layout(np.exp(random.normal(0, 0.01, shape)), random)
    attrs = {"axis": axis, "reverse": reverse, "exclusive": exclusive}
    check_against_torch(getattr(ops, name), expected, [x], random, 2000, False, **attrs)


@pytest.mark.parametrize("axis", [0, 1])
def test_linear_scan_with_a_broadcast_decay(axis):
    random = np.random.default_rng(0)

    def expected(a, b):
        states = [0]
        for a_t, b_t in zip(a.expand_as(b).unbind(axis), b.unbind(axis), strict=True):
            states.append(a_t * states[-1] + b_t)
        return torch.stack(states[1:], axis)

    arrays = [random.uniform(-1, 1, 21), random.normal(size=(37, 21))]
    check_against_torch(ops.linear_scan, expected, arrays, random, axis=axis)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "argmax", "argmin", "cumsum", "any"])
def test_integers_are_exact_and_widen_as_in_numpy(name):
    values = np.random.default_rng(0).integers(-128, 128, (37, 41)).astype("int8")
    for x, axis in ((values, 0), (values.view("uint8"), 1)):
        expected = getattr(np, name)(x, axis=axis)
        np.testing.assert_array_equal(getattr(ops, name)(x, axis=axis), expected, strict=True)


def test_float32_sums_do_not_drift():
    tenth = np.float32(0.1)
    for shape, axis in (((20_000_000, 2), 0), ((20_000_000,), None)):
        x = np.broadcast_to(np.array([tenth, tenth])[: len(shape)], shape)
        np.testing.assert_allclose(ops.sum(x, axis), 2e7 * float(tenth), rtol=2**-23)
        np.testing.assert_allclose(ops.mean(x, axis), tenth, rtol=2**-22)
    gradient = ops.add.vjp(np.zeros(3_000_000, "float32"), tenth)[1](np.full(3_000_000, tenth))[1]
    np.testing.assert_allclose(gradient, 3e6 * float(tenth), rtol=2**-23)


def test_a_large_mean_costs_no_digits():
    x = (20_000 + np.random.default_rng(0).normal(size=(3, 1001))).astype("float32")
    exact = x.astype("float64")
    np.testing.assert_allclose(ops.var(x, 1), exact.var(1), rtol=8 * 2**-23)
    standard = (exact - exact.mean(1, keepdims=True)) / np.sqrt(exact.var(1, keepdims=True) + 1e-5)
    np.testing.assert_allclose(ops.layer_norm(x), standard, atol=2e-6)


def test_a_confident_prediction_keeps_its_tiny_loss_and_gradient():
    logits = np.array([[40, 0]], "float32")
    loss, pullback = ops.sparse_softmax_cross_entropy.vjp(logits, [0])
    np.testing.assert_allclose(loss, [math.exp(-40)], rtol=1e-6)
    np.testing.assert_allclose(pullback(1.0)[0], [[-math.exp(-40), math.exp(-40)]], rtol=1e-6)


@pytest.mark.parametrize("name", ["max", "min"])
def test_nan_wins_wherever_it_sits(name):
    x = np.where(np.eye(40), np.nan, 1).astype("float32")
    assert np.isnan([getattr(ops, name)(x, axis) for axis in (0, 1)]).all()


def test_empty_axes():
    empty = np.zeros((2, 0))
    for name, value in (("sum", 0), ("prod", 1), ("mean", np.nan), ("logsumexp", -np.inf)):
        np.testing.assert_array_equal(getattr(ops, name)(empty, 1), [value, value])
    for name in ("max", "min", "argmax"):
        assert getattr(ops, name)(empty, 0).shape == (0,)
        with pytest.raises(ValueError, match="empty axis"):
            getattr(ops, name)(empty, 1)


def test_results_are_the_same_bits_at_every_thread_count():
    x = np.random.default_rng(0).normal(size=(900, 700))

    def results():
        value, pullback = ops.layer_norm.vjp(x, x[0], x[1])
        return [array.tobytes() for array in (ops.sum(x), value, *pullback(x))]

    threads, first = opsmith.get_num_threads(), results()
    try:
        assert all(results() == first for _ in range(5))
        opsmith.set_num_threads(1)
        assert results() == first
    finally:
        opsmith.set_num_threads(threads)


@pytest.mark.parametrize(
    ("shape", "axis"), [((500_000, 8), 1), ((40, 100_000), 1), ((4000, 1000), 0)]
)
@pytest.mark.parametrize("name", ["softmax", "layer_norm"])
def test_peak_memory_is_the_inputs_and_outputs_plus_a_tenth(name, shape, axis):
    op, x = getattr(ops, name), np.ones(shape, "float32")
    inputs = [x, *[np.ones(shape[axis], "float32")] * (len(op.signature.inputs) - 1)]
    op.vjp(*inputs, axis=axis, borrow=True)[1](x)
    opsmith.release_memory()
    tracemalloc.start()
    value, pullback = op.vjp(*inputs, axis=axis, borrow=True)
    gradients = pullback(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    given = sum(array.nbytes for array in (*inputs, x))
    assert given + peak <= 1.1 * (given + sum(array.nbytes for array in (value, *gradients)))


def test_a_scan_keeps_an_operand_wider_than_its_op(tmp_path):
    path = tmp_path / "wide.yaml"
    path.write_text(
        "turned: {inputs: [x], attrs: {axis: -1}, forward: cumsum(cumsum(x * 1j))}\n"
        "halves: {inputs: [x], attrs: {axis: -1}, dtypes: [int], forward: cumsum(x / 2)}\n"
    )
    own = opsmith.load(path)
    np.testing.assert_array_equal(own.turned(np.array([1.0, 2.0])), [1j, 4j])
    np.testing.assert_array_equal(own.halves(np.array([1, 2])), [0.5, 1.5])
