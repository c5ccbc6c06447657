"""Lends tensors' memory to the backends, and wraps what they make as tensors. Nothing is copied."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from opsmith import dtypes
from opsmith.cpu import threads
from opsmith.cpu.backend import CpuBackend

DTYPES: dict[str, torch.dtype] = {name: getattr(torch, name) for name in dtypes.FAMILY}
NAMES = {dtype: name for name, dtype in DTYPES.items()}


class _Lent:
    """`Tensor.numpy()` would stop the storage from ever being resized, which sharding relies on."""

    __slots__ = ("tensor",)

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __dlpack__(self, **_: Any) -> Any:
        return to_dlpack(self.tensor)


class HostTensors(CpuBackend):
    """The CPU backend, with the conversions from and to tensors."""

    def __init__(self, default_float: str) -> None:
        self.default_float = default_float
        self.borrows_team = threads.find_openmp(torch._C.__file__)

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        return value if type(value) is np.ndarray else super().adopt(value, dtype)

    def deliver(self, array: Any) -> Any:
        return array

    def lend(self, tensor: Tensor) -> Any:
        if tensor.dtype is torch.bfloat16:
            return self.lend(tensor.view(torch.int16)).view(dtypes.to_numpy("bfloat16"))
        return np.from_dlpack(_Lent(tensor))  # type: ignore[arg-type]

    def wrap(self, array: Any) -> Tensor:
        if array.dtype.kind == "V":  # How NumPy classes bfloat16.
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)


@cache
def backend_on(device: torch.device, default_float: str) -> HostTensors:
    if device.type != "cpu":
        raise TypeError(f"Opsmith has no kernels for tensors on {device}")
    return HostTensors(default_float)


def _materialised(tensor: Tensor) -> Tensor:
    """PyTorch can conjugate, negate or zero a tensor by a flag, which its memory does not show."""
    if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():
        return torch.empty_like(tensor).copy_(tensor.detach())
    return tensor


def lend_all(backend: HostTensors, values: Sequence[Any]) -> list[Any]:
    return [backend.lend(_materialised(v)) if isinstance(v, Tensor) else v for v in values]


def wrap_all(backend: HostTensors, arrays: Sequence[Any]) -> tuple[Any, ...]:
    return tuple([None if array is None else backend.wrap(array) for array in arrays])


def can_lend(values: Sequence[Any]) -> bool:
    """Whether these hold real data, and nothing in PyTorch expects to see what is done with it."""
    for value in values:
        if isinstance(value, Tensor) and not (
            type(value) in _PLAIN and torch._C._has_storage(value) and not value.is_meta
        ):
            return False
    return not torch._C._len_torch_dispatch_stack()


_PLAIN = (Tensor, torch.nn.Parameter)
