"""Lends tensors' memory to the backends, and wraps what they make as tensors. Nothing is copied."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from opsmith import dtypes
from opsmith.arrays import PYTHON_SCALARS, Backend, Call
from opsmith.cpu import threads
from opsmith.cpu.backend import CpuBackend

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in dtypes.FAMILY}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
_PLAIN = frozenset({Tensor, torch.nn.Parameter})
_CONSTANTS = frozenset({*PYTHON_SCALARS, type(None)})
_has_storage, _to_capsule = torch._C._has_storage, torch._C._to_dlpack_versioned
is_transforming = torch._C._are_functorch_transforms_active


class Lender(Backend, Protocol):
    """A backend, with the conversions from and to tensors. Scalars and None stay as they are."""

    def lend(self, value: Any) -> Any: ...

    def wrap(self, array: Any) -> Any: ...


def on_tensors(backend: Lender, function: Call, inputs: Sequence[Any]) -> Any:
    """Makes a composite op's library call with PyTorch's own functions."""
    results = function([v if type(v) in _CONSTANTS else backend.wrap(v) for v in inputs])
    return backend.lend(results) if isinstance(results, Tensor) else [*map(backend.lend, results)]


class _Capsule(partial[Any]):
    """Hands a tensor to NumPy. After `Tensor.numpy()` its storage could never be resized."""

    def __dlpack__(self, **_: Any) -> Any:
        return self()


def as_array(value: Any) -> Any:
    if type(value) in _CONSTANTS:
        return value
    if value.dtype is torch.bfloat16:
        return as_array(resolved(value).view(torch.int16)).view(dtypes.to_numpy("bfloat16"))
    return np.from_dlpack(_Capsule(_to_capsule, resolved(value)))


def from_array(array: Any) -> Any:
    if type(array) is not np.ndarray:  # Kernels may give a 0-d result as a NumPy scalar.
        return None if array is None else from_array(np.asarray(array))
    if array.dtype.kind == "V":  # How NumPy classes bfloat16.
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


class HostTensors(CpuBackend):
    """See `Lender`."""

    def __init__(self, default_float: str) -> None:
        self.default_float = default_float
        self.borrows_team = threads.find_openmp(torch._C.__file__)

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        return value if type(value) is np.ndarray else super().adopt(value, dtype)

    def deliver(self, array: Any) -> Any:
        return array

    def call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        return on_tensors(self, function, inputs)

    lend, wrap = staticmethod(as_array), staticmethod(from_array)


def resolved(tensor: Tensor) -> Tensor:
    """PyTorch can conjugate, negate or zero a tensor by a flag, which its memory does not show."""
    if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():
        return torch.empty_like(tensor).copy_(tensor.detach())
    return tensor


def lending_device(values: Sequence[Any]) -> torch.device | None:
    """Where the values are, if kernels can have their memory without PyTorch needing to see it."""
    device = None
    for value in values:
        if type(value) in _PLAIN:
            if not _has_storage(value) or value.is_meta or value.is_nested:
                return None
            if value.dtype not in NAMES or (device is not None and value.device != device):
                return None
            device = device or value.device
        elif type(value) not in _CONSTANTS:
            return None
    watched = torch._C._len_torch_dispatch_stack() or is_transforming() or torch._C._is_tracing()
    return None if watched else device
