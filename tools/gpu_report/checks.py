"""What the report checks on the device. Each function runs in a worker, and raises if it fails."""

from typing import Any

import numpy as np
from bench.cases import CASES, Draw
from gpu_report.agreement import assert_agrees, assert_same, check_op, usual_dtype

from opsmith import ops, testing
from opsmith.codegen.testing_plan import standard_plan
from opsmith.cuda import toolkit

# Enough for several blocks a row, and for every thread to take more than one turn.
LARGE = 3_000_017


def _cupy_arrays() -> testing.Device:
    cupy = toolkit.require("cupy")
    return testing.Device(send=cupy.asarray, fetch=cupy.ndarray.get)


def samples(name: str) -> None:
    op = getattr(ops, name)
    if name == "eigh":  # Solvers differ in the eigenvectors' signs.
        subject = testing.Subject(op, _cupy_arrays())
        testing.check_pullback(subject, standard_plan(name).cases[0], "float64")
    else:
        check_op(name, usual_dtype(op), _cupy_arrays())


def large(number: int) -> None:
    case = CASES[number]
    arrays, attrs = case.arguments(Draw(case.dtype, LARGE))
    assert_agrees(getattr(ops, case.op), _cupy_arrays(), arrays, attrs, ["vjp"])


def _on_rows(device: testing.Device) -> None:
    x = np.random.default_rng(0).standard_normal((30, 100), np.float32)
    assert_agrees(ops.rms_norm, device, [x, x[0]], {})
    assert_agrees(ops.rfft, device, [x], {}, ["vjp"])
    assert_agrees(ops.segment_sum, device, [x, np.arange(30) // 4], {}, ["vjp"])


def cupy_stream() -> None:
    with toolkit.require("cupy").cuda.Stream(non_blocking=True):
        _on_rows(_cupy_arrays())


def numba_stream() -> None:
    cuda = toolkit.numba_cuda()
    stream = cuda.stream()

    def fetch(array: Any) -> Any:
        assert array.stream is stream, "a result is on another stream"
        host = array.copy_to_host()
        stream.synchronize()
        return host

    _on_rows(testing.Device(send=lambda array: cuda.to_device(array, stream), fetch=fetch))


def torch_stream() -> None:
    import torch

    x = np.random.default_rng(0).standard_normal((30, 100), np.float32)
    with torch.cuda.stream(torch.cuda.Stream()):
        tensor = torch.tensor(x, device="cuda", requires_grad=True)
        ops.softmax(tensor).backward(tensor.detach())
        assert_same(tensor.grad.cpu().numpy(), ops.softmax.vjp(x)[1](x)[0])


def long_scan() -> None:
    steps = np.random.default_rng(0).integers(-9, 10, LARGE)
    assert_agrees(ops.cumsum, _cupy_arrays(), [steps], {"reverse": True}, ["value"])


def extreme_rows() -> None:
    x = np.random.default_rng(0).standard_normal((300, 1000), np.float32)
    x[17] *= 1e30
    for axis in (1, 0):
        assert_agrees(ops.layer_norm, _cupy_arrays(), [x, x[:1, :1], x[:1, :1]], {"axis": axis})


def past_2_to_the_31() -> None:
    count = (1 << 31) + 5
    negated = ops.negative(toolkit.require("cupy").ones(count, "int8"))
    assert ops.sum(negated).get() == -count


OTHERS = cupy_stream, numba_stream, torch_stream, long_scan, extreme_rows, past_2_to_the_31
