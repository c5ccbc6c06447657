"""Lends tensors' memory to the backends, and wraps what they make as tensors. Nothing is copied."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsmith import dtypes
from opsmith.arrays import PYTHON_SCALARS
from opsmith.cpu import threads
from opsmith.cpu.backend import CpuBackend

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in dtypes.FAMILY}
NAMES = {dtype: name for name, dtype in DTYPES.items()}
_PLAIN = frozenset({Tensor, torch.nn.Parameter})
_CONSTANTS = frozenset({*PYTHON_SCALARS, type(None)})
_has_storage = torch._C._has_storage


class _Capsule(partial[Any]):
    """Hands a tensor to NumPy. After `Tensor.numpy()` its storage could never be resized."""

    def __dlpack__(self, **_: Any) -> Any:
        return self()


class HostTensors(CpuBackend):
    """The CPU backend, with the conversions from and to tensors."""

    def __init__(self, default_float: str) -> None:
        self.default_float = default_float
        self.borrows_team = threads.find_openmp(torch._C.__file__)

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        return value if type(value) is np.ndarray else super().adopt(value, dtype)

    def deliver(self, array: Any) -> Any:
        return array

    def lend(self, value: Any) -> Any:
        """A tensor as an array. Scalars and None stay as they are."""
        if type(value) in _CONSTANTS:
            return value
        if is_flagged(value):
            value = torch.empty_like(value).copy_(value.detach())
        if value.dtype is torch.bfloat16:
            return self.lend(value.view(torch.int16)).view(dtypes.to_numpy("bfloat16"))
        return np.from_dlpack(_Capsule(torch._C._to_dlpack_versioned, value))

    def wrap(self, array: Any) -> Any:
        if array is None:
            return None
        if array.dtype.kind == "V":  # How NumPy classes bfloat16.
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


@cache
def backend_on(device: torch.device, default_float: str) -> HostTensors:
    if device.type != "cpu":
        raise TypeError(f"Opsmith has no kernels for tensors on {device}")
    return HostTensors(default_float)


def is_flagged(tensor: Tensor) -> bool:
    """PyTorch can conjugate, negate or zero a tensor by a flag, which its memory does not show."""
    return tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor()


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
    return None if torch._C._len_torch_dispatch_stack() else device
