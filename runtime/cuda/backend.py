"""Runs jobs on one kind of array, on one device.

A number on the host, even a broadcast one, stays a NumPy array and reaches kernels by value.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.cpu.backend import CPU
from opsmith.cpu.memo import MAX_ENTRIES
from opsmith.cuda.device import Device
from opsmith.cuda.kinds import ArrayKind
from opsmith.cuda.plan import Plan
from opsmith.cuda.runner import Runner, check_alignment, is_on_host, job_runner, slots_of
from opsmith.cuda.task import Place
from opsmith.job import Job
from opsmith.layout import dense_strides
from opsmith.signature import ArraySpec, Shape


class CudaBackend:
    """See `opsmith.arrays.Backend`."""

    name = "cuda"
    default_float = "float64"

    def __init__(self, kind: ArrayKind, device: Device) -> None:
        self.kind, self.device = kind, device
        self._assign = self.memoised(self._prepare_assign, 2)
        self._copy = self.memoised(self._prepare_copy, 1)
        self._extremes = self.memoised(self._prepare_extremes, 1)

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        if dtype is None and arrays.is_on_device(value):
            return self.kind.adopt(value)
        array = CPU.adopt(value, dtype)
        if array.size > 1 and any(
            size > 1 and step for size, step in zip(array.shape, array.strides, strict=True)
        ):
            raise ValueError(
                f"the arrays must be on one device, but are on {self.device.name} and the CPU"
            )
        return array

    def spec(self, array: Any) -> ArraySpec:
        return arrays.spec_of(array)

    def deliver(self, array: Any) -> Any:
        return array

    def destination(self, out: Any) -> Any:
        if not arrays.is_on_device(out):
            raise TypeError(f"out must be on {self.device.name} too, not a {type(out).__name__}")
        return self.kind.adopt(out)

    def assign(self, out: Any, array: Any) -> None:
        out, array = self.kind.adopt(out), self.adopt(array)
        self._assign(self.copy(array) if self.may_overlap(out, array) else array, out)

    def copy(self, array: Any) -> Any:
        if is_on_host(array):
            return np.broadcast_to(array.flat[0], array.shape) if array.size else array
        return self._copy(self.kind.adopt(array))[0]

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return (CPU if is_on_host(array) else self.kind).broadcast(array, shape)

    def _span(self, array: Any) -> tuple[int, int]:
        if is_on_host(array) or not math.prod(array.shape):
            return 0, 0
        return self.kind.span(array)

    def may_overlap(self, first: Any, second: Any) -> bool:
        (low, high), (start, end) = (self._span(self.adopt(array)) for array in (first, second))
        return low < end and start < high

    def same_elements(self, first: Any, second: Any) -> bool:
        return _layout(first) == _layout(second) and self._span(first) == self._span(second)

    def index_range(self, indices: Any) -> tuple[int, int]:
        if is_on_host(indices):
            return CPU.index_range(indices.flat[:1])
        return self.device.within(self._read_extremes, indices)

    def _read_extremes(self, indices: Any) -> tuple[int, int]:
        (both,), kind = self._extremes(indices), self.kind
        dtype = dtypes.to_numpy(arrays.dtype_of(both))
        stream = kind.handle(kind.stream([both]))
        found = self.device.download(kind.address(both), 2 * dtype.itemsize, stream)
        low, high = np.frombuffer(found, dtype).tolist()
        return low, high

    def _prepare_extremes(self, indices: Any) -> Call:
        (shape, dtype), source = self.spec(indices), _whole(indices, 0, [indices])
        size = dtypes.itemsize(dtype)
        low = Place(slots_of([indices])[1], 0, (0,) * len(shape), dtype)

        def fill(plan: Plan) -> None:
            plan.copy(shape, source, (low, "min"), (replace(low, offset=size), "max"))

        return Runner(self.kind, self.device, [indices], [((2,), dtype, (size,))], fill)

    def _prepare_assign(self, array: Any, out: Any) -> Call:
        both, shape = [array, out], tuple(out.shape)
        source, destination = _whole(array, 0, both), _whole(out, 1, both)
        return Runner(
            self.kind, self.device, both, [], lambda p: p.copy(shape, source, (destination, None))
        )

    def _prepare_copy(self, array: Any) -> Call:
        (shape, dtype), source = self.spec(array), _whole(array, 0, [array])
        strides = dense_strides(shape, dtypes.itemsize(dtype))
        copy = Place(slots_of([array])[1], 0, strides, dtype)
        made = [(shape, dtype, strides)]
        return Runner(
            self.kind, self.device, [array], made, lambda p: p.copy(shape, source, (copy, None))
        )

    def prepare(self, job: Job, arrays: Sequence[Any], first_only: bool = False) -> Call:
        run = job_runner(self.kind, self.device, job, arrays)
        return (lambda *operands: run(*operands)[0]) if first_only else run

    def memoised(self, prepare: Callable[..., Call], operands: int) -> Call:
        calls: dict[Any, Call] = {}

        def call(*arguments: Any) -> Any:
            # The text keeps apart 0.0 and -0.0, and 1 and True, which compare equal.
            key = (*map(_layout, arguments[:operands]), repr(arguments[operands:]))
            prepared = calls.get(key)
            if prepared is None:
                if len(calls) >= MAX_ENTRIES:
                    calls.clear()
                prepared = calls[key] = prepare(*arguments)
            return prepared(*arguments)

        return call

    def call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        return self.device.within(self._call_library, function, inputs)

    def _call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        stream = self.kind.stream([array for array in inputs if arrays.is_on_device(array)])
        with self.kind.library(stream) as (borrow, give_back):
            results = function([v if arrays.is_python_scalar(v) else borrow(v) for v in inputs])
            several = isinstance(results, tuple | list)
            return tuple(map(give_back, results)) if several else give_back(results)


def _layout(value: Any) -> Any:
    if value is None or type(value) in arrays.PYTHON_SCALARS:
        return type(value)
    return type(value), value.dtype, value.shape, value.strides


def _whole(array: Any, position: int, operands: Sequence[Any]) -> Place:
    """An array along its own dimensions."""
    check_alignment(array, *array.strides)
    slot, dtype = slots_of(operands)[position], arrays.dtype_of(array)
    return Place(slot, 0, tuple(array.strides), dtype, uniform=is_on_host(array))
