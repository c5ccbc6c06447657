"""Lends CUDA tensors to the CUDA backend. Memory and streams are PyTorch's own."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opsmith import dtypes
from opsmith.arrays import Call
from opsmith.bindings.torch.memory import DTYPES, NAMES, from_array, on_tensors, resolved
from opsmith.cuda.backend import CudaBackend
from opsmith.cuda.device import Device
from opsmith.cuda.kinds import Allocator, ArrayKind
from opsmith.signature import Shape


class Lent:
    """A tensor, described as NumPy describes an array."""

    __slots__ = ("dtype", "shape", "strides", "tensor")
    __cuda_ndarray__ = True  # See `opsmith.arrays.is_on_device`.

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape = tensor, tuple(tensor.shape)
        self.dtype = dtypes.to_numpy(NAMES[tensor.dtype])
        self.strides = tuple([step * self.dtype.itemsize for step in tensor.stride()])

    def __int__(self) -> int:
        return int(self.tensor)


class Tensors(ArrayKind):
    """PyTorch reuses freed memory in the order of the stream that it was allocated on."""

    def __init__(self, place: torch.device, device: Device) -> None:
        self.place, self.device = place, device

    def device_of(self, array: Any) -> Device:
        return self.device

    def adopt(self, array: Any) -> Any:
        return array

    def address(self, array: Lent) -> int:
        return array.tensor.data_ptr()

    def stream(self, arrays: Sequence[Any]) -> Any:
        return torch.cuda.current_stream(self.place)

    def handle(self, stream: Any) -> int:
        return int(stream.cuda_stream)

    def allocator(self, shape: Shape, dtype: str, strides: Shape) -> Allocator:
        steps, kind = [stride // dtypes.itemsize(dtype) for stride in strides], DTYPES[dtype]
        return lambda _: Lent(torch.empty_strided(shape, steps, dtype=kind, device=self.place))

    def broadcast(self, array: Lent, shape: Shape) -> Any:
        return Lent(array.tensor.expand(shape))


class CudaTensors(CudaBackend):
    """See `memory.Lender`."""

    def __init__(self, place: torch.device, device: Device, default_float: str) -> None:
        super().__init__(Tensors(place, device), device)
        self.place, self.default_float = place, default_float

    def call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        return on_tensors(self, function, inputs)

    def lend(self, value: Any) -> Any:
        return Lent(resolved(value)) if isinstance(value, Tensor) else value

    def wrap(self, array: Any) -> Any:
        if array is None or type(array) is Lent:
            return array and array.tensor
        return from_array(array).to(self.place)  # A number that reached kernels by value.
