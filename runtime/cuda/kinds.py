"""The little that the CUDA backend needs to know about each kind of device array."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.arrays import dtype_of
from opsmith.cuda import toolkit
from opsmith.cuda.device import Device, driver, gpu, gpu_holding
from opsmith.layout import dense_strides
from opsmith.signature import Shape
from opsmith.undisturbed import cached_property

Allocator = Callable[[Any], Any]  # From a stream, a new array.


class ArrayKind(ABC):
    """An array of any kind has a `shape`, a `dtype`, and `strides` in bytes.

    Arrays are made, and libraries called, with their device current.
    """

    @abstractmethod
    def device_of(self, array: Any) -> Device | None:
        """None for an empty array that is on no device in particular."""

    @abstractmethod
    def adopt(self, array: Any) -> Any:
        """Any device array as one of this kind, in the same memory."""

    @abstractmethod
    def address(self, array: Any) -> int: ...

    def span(self, array: Any) -> tuple[int, int]:
        """Where the memory of an array that is not empty starts and ends."""
        reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
        first, size = self.address(array), dtypes.itemsize(dtype_of(array))
        low, high = sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches)
        return first + low, first + high + size

    @abstractmethod
    def stream(self, arrays: Sequence[Any]) -> Any:
        """The stream on which to work on these arrays."""

    @abstractmethod
    def handle(self, stream: Any) -> int:
        """The driver's name for a stream."""

    @abstractmethod
    def allocator(self, shape: Shape, dtype: str, strides: Shape) -> Allocator: ...

    @abstractmethod
    def broadcast(self, array: Any, shape: Shape) -> Any: ...

    @contextmanager
    def library(self, stream: Any) -> Iterator[tuple[Callable[..., Any], Callable[..., Any]]]:
        """The conversions to, and back from, arrays that have NumPy's functions."""
        cupy = toolkit.require("cupy")
        yield cupy.asarray, lambda array: array


def stretched_strides(array: Any, shape: Shape) -> Shape:
    own = (0 if size == 1 else step for size, step in zip(array.shape, array.strides, strict=True))
    return (0,) * (len(shape) - len(array.shape)) + tuple(own)


class CupyArrays(ArrayKind):
    @cached_property
    def cupy(self) -> Any:
        return toolkit.require("cupy")

    def device_of(self, array: Any) -> Device | None:
        return gpu(array.data.device_id) if array.size else None

    def adopt(self, array: Any) -> Any:
        return array if type(array) is self.cupy.ndarray else self.cupy.asarray(array)

    def address(self, array: Any) -> int:
        return array.data.ptr  # type: ignore[no-any-return]

    def stream(self, arrays: Sequence[Any]) -> Any:
        return self.cupy.cuda.get_current_stream()

    def handle(self, stream: Any) -> int:
        return stream.ptr  # type: ignore[no-any-return]

    def allocator(self, shape: Shape, dtype: str, strides: Shape) -> Allocator:
        array, kind = self.cupy.ndarray, dtypes.to_numpy(dtype)
        size = math.prod(shape) * kind.itemsize
        if not size or strides == dense_strides(shape, kind.itemsize):
            return lambda _: array(shape, kind)
        return lambda _: array(shape, kind, self.cupy.cuda.alloc(size), strides)

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return self.cupy.broadcast_to(array, shape)


class NumbaArrays(ArrayKind):
    """Each of these arrays names its own stream."""

    @cached_property
    def cuda(self) -> Any:
        driver()  # If there is none, this says so more plainly than Numba.
        return toolkit.numba_cuda()

    def device_of(self, array: Any) -> Device | None:
        return gpu_holding(self.address(array)) if array.size else None

    def adopt(self, array: Any) -> Any:
        if hasattr(array, "__cuda_ndarray__"):
            return array
        return self.cuda.as_cuda_array(array, sync=False)

    def address(self, array: Any) -> int:
        return array.device_ctypes_pointer.value or 0

    def stream(self, arrays: Sequence[Any]) -> Any:
        streams = {self.handle(array.stream): array.stream for array in arrays}
        chosen = streams.pop(next(filter(None, streams), 0), 0)
        for other in streams.values():
            reached = self.cuda.event(timing=False)
            reached.record(other)
            reached.wait(chosen)
        return chosen

    def handle(self, stream: Any) -> int:
        return 0 if stream == 0 else int(stream.__cuda_stream__()[1])

    def allocator(self, shape: Shape, dtype: str, strides: Shape) -> Allocator:
        return partial(self.cuda.devicearray.DeviceNDArray, shape, strides, dtypes.to_numpy(dtype))

    def broadcast(self, array: Any, shape: Shape) -> Any:
        view = shape, stretched_strides(array, shape), array.dtype, array.stream, array.gpu_data
        return self.cuda.devicearray.DeviceNDArray(*view)

    @contextmanager
    def library(self, stream: Any) -> Iterator[tuple[Callable[..., Any], Callable[..., Any]]]:
        cupy = toolkit.require("cupy")

        def borrow(array: Any) -> Any:
            if isinstance(array, np.ndarray):
                return cupy.asarray(array)
            if not array.size:
                return cupy.empty(array.shape, array.dtype)
            # `cupy.asarray` would wait for the array's stream.
            low, high = self.span(array)
            memory = cupy.cuda.UnownedMemory(low, high - low, array)
            start = cupy.cuda.MemoryPointer(memory, self.address(array) - low)
            return cupy.ndarray(array.shape, array.dtype, start, array.strides)

        def give_back(array: Any) -> Any:
            # CuPy's own description cannot name bfloat16.
            layout = {"shape": array.shape, "strides": array.strides, "typestr": array.dtype}
            description = {**layout, "data": (array.data.ptr, False), "version": 3}
            return self.cuda.from_cuda_array_interface(description, array).bind(stream)

        streams = cupy.cuda.Stream
        with streams.from_external(stream) if self.handle(stream) else streams.null:
            yield borrow, give_back


class SimulatedArrays(ArrayKind):
    """The device arrays of Numba's simulator, each of which wraps a NumPy array."""

    def __init__(self, wrap: Callable[[Any], Any], device: Device) -> None:
        self.wrap, self.device = wrap, device

    def device_of(self, array: Any) -> Device:
        return self.device

    def adopt(self, array: Any) -> Any:
        return array

    def address(self, array: Any) -> int:
        return int(array.ctypes.data)

    def stream(self, arrays: Sequence[Any]) -> Any:
        return 0

    def handle(self, stream: Any) -> int:
        return 0

    def allocator(self, shape: Shape, dtype: str, strides: Shape) -> Allocator:
        kind = dtypes.to_numpy(dtype)
        size = math.prod(shape) * kind.itemsize
        # Filled with NaN, or -1, so that an element that no thread writes shows.
        return lambda _: self.wrap(np.ndarray(shape, kind, np.full(size, 255, "u1"), 0, strides))

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return self.wrap(np.broadcast_to(array._ary, shape))

    @contextmanager
    def library(self, stream: Any) -> Iterator[tuple[Callable[..., Any], Callable[..., Any]]]:
        yield lambda array: getattr(array, "_ary", array), lambda made: self.wrap(np.asarray(made))
