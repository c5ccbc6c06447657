"""What a caller sees with device arrays: numbers, `out=`, `grad`, their own ops, and errors."""

import contextlib
from pathlib import Path

import jinja2
import numpy as np
import pytest
from bench import cases
from cuda_devices import SIMULATED, kernels_for
from gpu_report.agreement import assert_agrees, assert_same, results

import opsmith
from opsmith import arrays, ops
from opsmith.codegen import render
from opsmith.cuda.device import CudaError, gpu_is_present

send, fetch = SIMULATED.send, SIMULATED.fetch
X = np.arange(24, dtype="float32").reshape(6, 4) / 7 - 1


@pytest.mark.parametrize(
    ("dtype", "numbers"),
    [
        ("float32", [2.5, -0.0, 3, np.float32(0.1), np.array(0.5), np.inf]),
        ("float16", [0.1]),
        ("int8", [-3, True]),
        ("complex64", [1 - 2j]),
        ("complex128", [0.1 - 2j]),
    ],
)
def test_numbers_on_the_host_are_passed_by_value(dtype, numbers):
    x = (3 * X[1:2]).astype(dtype) + np.ones((), dtype)
    for number in numbers:
        assert_same(fetch(ops.multiply(send(x), number)), ops.multiply(x, number), pointwise=True)


def test_a_number_as_a_cotangent():
    for op in (ops.tanh, ops.sum, ops.matrix_transpose):
        assert_same(fetch(op.vjp(send(X))[1](2.0)[0]), op.vjp(X)[1](2.0)[0])


def test_a_pullback_owns_what_it_keeps():
    x, w = X.copy(), X[0].copy()
    expected = ops.rms_norm.vjp(x, w)[1](X)
    result, pullback = ops.rms_norm.vjp(send(x), send(w))
    x[...] = w[...] = fetch(result)[...] = np.nan
    for gradient, wanted in zip(pullback(send(X)), expected, strict=True):
        assert_same(fetch(gradient), wanted)


OUTS = {
    "in place": lambda x: x,
    "reversed": lambda x: x[::-1, ::-1],
    "wider": lambda x: np.zeros(x.shape),
    "strided": lambda x: np.zeros((8, 6), x.dtype).T[:, ::2],
}


@pytest.mark.parametrize("op", [ops.negative, ops.softmax])
@pytest.mark.parametrize("make", OUTS.values(), ids=OUTS)
def test_out(op, make):
    x = X.copy()
    out = send(make(x))
    assert op(send(x), out=out) is out
    assert_same(fetch(out).astype("float32"), op(X))


def test_grad_to_second_order():
    def loss(w):
        return ops.mean(ops.tanh(w[1:].T * 2) + ops.sum(w))

    def slope(w):
        return ops.sum(ops.square(opsmith.grad(loss)(w)))

    for function in (loss, slope):
        assert_same(fetch(opsmith.grad(function)(send(X))), opsmith.grad(function)(X))


def test_the_number_of_segments_can_be_left_out():
    assert_agrees(ops.segment_sum, SIMULATED, [X, np.array([0, 0, 2, 2, 2, 3])], {}, ["value"])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.add(send(X), X), ValueError, "add: .* one device, but .* and the CPU"),
        (lambda: ops.exp(send(X), out=X.copy()), TypeError, "exp: out must be on"),
        (lambda: ops.exp(X, out=send(X.copy())), ValueError, "exp: .* one device"),
        (lambda: ops.exp.vjp(send(X))[1](X), ValueError, "exp: .* one device"),
        (lambda: ops.add(send(X), send(X.T)), ValueError, "add: these shapes do not fit"),
        (lambda: ops.gather(send(X), send(np.array([6]))), IndexError, r"6, .* outside \[0, 6\)"),
        (lambda: ops.gather(send(X), send(np.array([-1]))), IndexError, "holds -1"),
        (lambda: ops.exp(send(np.zeros(9, "u1")[1:].view("f4"))), ValueError, "aligned to 4 bytes"),
        (lambda: ops.exp(send(X.astype(">f4"))), TypeError, "exp: .* byte order"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.skipif(gpu_is_present(), reason="needs a machine without a GPU")
def test_a_missing_driver_is_named():
    class Foreign:
        shape, dtype = (2,), np.dtype("float32")
        __cuda_array_interface__ = {"shape": (2,), "typestr": "<f4", "data": (256, False)}  # noqa: RUF012

    with pytest.raises(CudaError, match="need an NVIDIA GPU and driver"):
        ops.exp(Foreign())


def test_an_array_needs_nothing_but_its_interface():
    class Bare:
        __cuda_array_interface__ = {"shape": (2, 3), "typestr": "<f4", "data": (256, False)}  # noqa: RUF012

    assert (arrays.shape_of(Bare()), arrays.dtype_of(Bare())) == ((2, 3), "float32")


OWN_OPS = """
share_of_second_sums:
  inputs: [x]
  attrs: {axis: -1}
  forward: shift(cumsum(cumsum(x))) / sum(x * x)
"""
EDGES = np.arange(50) * 7
OWN_CALLS = {
    "snake": ([X, X[5]], {}),
    "focal_loss": ([X, EDGES[:6] % 4], {}),
    "neighbour_sum": ([X, np.cos(EDGES, dtype="f4"), EDGES % 6, EDGES % 5], {"num_segments": 5}),
    "share_of_second_sums": ([np.linspace(0, 1, 150, dtype="f4")], {}),
}


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    path = tmp_path_factory.mktemp("own") / "own.yaml"
    path.write_text(OWN_OPS)
    return opsmith.load(path, Path(cases.__file__).with_name("own_ops.yaml"))


@pytest.mark.parametrize("name", OWN_CALLS)
def test_a_users_op_gets_cuda_kernels(own, name):
    op, (arrays, attrs) = getattr(own, name), OWN_CALLS[name]
    assert_agrees(op, SIMULATED, arrays, attrs, ["vjp", "jvp"])
    kernels = kernels_for(lambda device: results(op, device, arrays, attrs, ["vjp"]))
    assert kernels and not any(kernel.local_bytes for kernel in kernels)


FAULTS = {
    "none": ("", ""),
    "a column late": ("start + cuda.member()", "start + cuda.member() + 1"),
    "a row late": ("first + cuda.team()", "first + cuda.team() + 1"),
    "a column early": ("start + cuda.member()", "start + cuda.member() - 1"),
    "columns skipped": ("start += cuda.team_size()", "start += 2 * cuda.team_size()"),
    "rows skipped": ("first += cuda.block_count()", "first += 2 * cuda.block_count()"),
    "parts overlap": ("cuda.first_column(row)", "0"),
}


@pytest.mark.parametrize(("right", "wrong"), FAULTS.values(), ids=FAULTS)
def test_a_fault_planted_in_the_template_is_caught(right, wrong, tmp_path, monkeypatch):
    environment = render._environment()
    source, *_ = environment.loader.get_source(environment, "cuda/kernel.j2")
    assert right in source
    planted = jinja2.DictLoader({"cuda/kernel.j2": source.replace(right, wrong)})
    loader = jinja2.ChoiceLoader([planted, environment.loader])
    monkeypatch.setattr(render, "_environment", lambda: environment.overlay(loader=loader))
    (tmp_path / "ops.yaml").write_text("dot: {inputs: [x], attrs: {axis: -1}, forward: sum(x * x)}")
    op = opsmith.load(tmp_path / "ops.yaml").dot
    with pytest.raises((AssertionError, CudaError)) if wrong else contextlib.nullcontext():
        for shape in ((2, 301), (300, 3)):
            assert_agrees(op, SIMULATED, [np.resize(X, shape)], {}, ["value"])
