"""Brings what is given beside tensors to tensors, all on one device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsmith import arrays
from opsmith.bindings.torch.memory import DTYPES, NAMES
from opsmith.op import Op, Values

_SCALARS = (*arrays.PYTHON_SCALARS, torch.SymInt)


def on_one_device(op: Op, inputs: Values) -> tuple[Values, torch.device]:
    """The inputs as tensors and Python scalars, and where they are."""
    names = [entry.name for entry in op.signature.entries(len(inputs))]
    values = [as_tensor(op, *pair) for pair in zip(names, inputs, strict=True)]
    # As in PyTorch, a single number on the CPU goes wherever it is needed. So does a list.
    fixed = [
        (name, value.device)
        for name, value, given in zip(names, values, inputs, strict=True)
        if isinstance(value, Tensor)
        and not isinstance(given, list | tuple)
        and (value.ndim or value.device.type != "cpu")
    ]
    devices = {device for _, device in fixed} or {torch.device("cpu")}
    if len(devices) > 1:
        places = ", ".join(f"{name} is on {device}" for name, device in fixed)
        raise ValueError(f"{op.__name__}: the inputs must be on one device, but {places}")
    (device,) = devices
    return [value.to(device) if isinstance(value, Tensor) else value for value in values], device


def as_tensor(op: Op, name: str, value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if isinstance(value, torch.SymFloat):
        return float(value)
    if isinstance(value, Tensor):
        if value.dtype not in NAMES or not _is_dense(value):
            kind = value.dtype if _is_dense(value) else "sparse or nested"
            raise TypeError(f"{op.__name__}: {name} is a {kind} tensor, which ops do not take")
        return value
    if arrays.binding_for([value]) or hasattr(value, "__cuda_array_interface__"):
        kind = f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"
        raise TypeError(f"{op.__name__}: {name} is a {kind}, which cannot be mixed with tensors")
    if isinstance(value, list | tuple) and any(isinstance(item, Tensor) for item in value):
        raise TypeError(f"{op.__name__}: {name} is a list of tensors: stack them into one")
    (array,) = arrays.adopt_all(op.__name__, arrays.CPU, [value])
    dtype = arrays.dtype_of(array)
    if dtype not in DTYPES:
        raise TypeError(f"{op.__name__}: {name} has dtype {dtype}, but must hold numbers")
    if isinstance(value, list | tuple):
        return torch.tensor(value, device="cpu")
    # A copy, because autograd would not notice a change to the array that it saved.
    copied = np.array(array, np.float32 if dtype == "bfloat16" else None)
    return torch.from_numpy(copied).to(DTYPES[dtype])


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested
