"""Times the benchmark's cases on the device. Each function runs in a worker."""

import statistics
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from bench import cases

import opsmith
from opsmith import ops
from opsmith.cuda import toolkit

SAMPLES = 7
SAMPLE_SECONDS = 0.01
TORCH_DEVICE = "cuda"


def seconds_per_call(call: Callable[[], Any]) -> float:
    """The median over batches of calls, each of which ends by waiting for the device."""
    wait = toolkit.require("cupy").cuda.runtime.deviceSynchronize

    def batch(count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            call()
        wait()
        return (time.perf_counter() - start) / count

    batch(2)  # These compile.
    count = max(1, int(SAMPLE_SECONDS / batch(2)))
    return statistics.median(batch(count) for _ in range(SAMPLES))


def copy_bandwidth(size: int) -> float:
    """Bytes read and written a second."""
    cupy = toolkit.require("cupy")
    source, destination = cupy.ones(size, "float32"), cupy.ones(size, "float32")
    return 2 * source.nbytes / seconds_per_call(partial(cupy.copyto, destination, source))


def small_calls() -> dict[str, float]:
    import torch

    cupy = toolkit.require("cupy")
    array, tensor = cupy.ones(16, "float32"), torch.ones(16, device=TORCH_DEVICE)
    calls = {
        "Opsmith, on a CuPy array": partial(ops.exp, array),
        "Opsmith, on a tensor": partial(ops.exp, tensor),
        "CuPy": partial(cupy.exp, array),
        "PyTorch": partial(torch.exp, tensor),
    }
    return {name: seconds_per_call(call) for name, call in calls.items()}


@cache
def _own_ops() -> Any:
    return opsmith.load(Path(cases.__file__).with_name("own_ops.yaml"))


def _cupy_function(op: str) -> Callable[..., Any] | None:
    cupy = toolkit.require("cupy")

    def softmax(x: Any, axis: int) -> Any:
        weights = cupy.exp(x - x.max(axis, keepdims=True))
        return weights / weights.sum(axis, keepdims=True)

    written = {"softmax": softmax, "swiglu": lambda a, b: a * b / (1 + cupy.exp(-a))}
    return written.get(op) or getattr(cupy, op, None)


def _torch_times(op: str, arrays: Any, attrs: Any, cotangent: Any) -> dict[str, float]:
    import torch
    from bench.on_torch import FUNCTIONS, tensor

    *inputs, cotangent = (tensor(array).to(TORCH_DEVICE) for array in (*arrays, cotangent))
    tracked = [value.detach().requires_grad_(value.is_floating_point()) for value in inputs]
    leaves = [value for value in tracked if value.requires_grad]

    def eager(*values: Any) -> Any:
        return FUNCTIONS[op](*values, **attrs)

    def gradients(function: Callable[..., Any]) -> Any:
        return torch.autograd.grad(function(*tracked), leaves, cotangent)

    torch.compiler.reset()
    times = {}
    for name, function in (("torch", eager), ("compiled", torch.compile(eager, dynamic=False))):
        times[f"{name} value"] = seconds_per_call(partial(function, *inputs))
        times[f"{name} gradients"] = seconds_per_call(partial(gradients, function))
    return times


def case_times(number: int, size: int) -> dict[str, float]:
    """Seconds for each library and mode, and the bytes that the value reads and writes."""
    cupy, case = toolkit.require("cupy"), cases.CASES[number]
    draw, op = cases.Draw(case.dtype, size), getattr(ops, case.op, None)
    op = op or getattr(_own_ops(), case.op)
    arrays, attrs = case.arguments(draw)
    inputs = [cupy.asarray(array) for array in arrays]
    result = op(*inputs, **attrs)
    on_host = draw.signed(*result.shape)
    cotangent = cupy.asarray(on_host)
    calls = {
        "opsmith value": partial(op, *inputs, **attrs),
        "opsmith gradients": lambda: op.vjp(*inputs, **attrs, borrow=True)[1](cotangent),
    }
    if (function := _cupy_function(case.op)) and np.issubdtype(result.dtype, np.number):
        calls["cupy value"] = partial(function, *inputs, **attrs)
    times = {name: seconds_per_call(call) for name, call in calls.items()}
    moved = sum(array.nbytes for array in (*inputs, result))
    return {"bytes": moved, **times, **_torch_times(case.op, arrays, attrs, on_host)}
