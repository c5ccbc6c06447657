"""Ops on PyTorch's tensors. See `opsmith.arrays.Binding`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from opsmith import arrays
from opsmith.bindings import torch_autograd as autograd
from opsmith.bindings import torch_kernels as kernels
from opsmith.bindings import torch_library, torch_vmap
from opsmith.bindings import torch_operators as operators
from opsmith.bindings.torch_defaults import default_float
from opsmith.bindings.torch_kernels import Use
from opsmith.bindings.torch_memory import DTYPES, NAMES, can_lend
from opsmith.op import Op, Values

_SCALARS = (*arrays.PYTHON_SCALARS, torch.SymInt)
_HALVES = (torch.float16, torch.bfloat16)


def apply(op: Any, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    inputs, device = _on_one_device(op, inputs)
    if torch._C._is_any_autocast_enabled():
        inputs = _autocast(op, inputs, device)
    if not hasattr(op, "kernels"):
        return _apply_composite(op, inputs, attrs, device)
    if autograd.is_transforming():
        use = Use(op, attrs, device, default_float(), autograd.may_move(op, inputs))
        return tuple(autograd.Transformed.apply(use, *_detach_unwanted(use.wanted, inputs)))
    use = Use(op, attrs, device, default_float(), autograd.moving(op, inputs))
    if not can_lend(inputs):
        if any(map(torch_vmap.is_batched, inputs)):
            return torch_vmap.apply_to_batched(use, inputs)
        return tuple(operators.APPLY(*operators.arguments(use._replace(wanted=()), inputs)))
    # `torch.jit.trace` records a function, but would take a kernel's results for constants.
    if any(use.wanted) or torch._C._is_tracing():
        return tuple(autograd.Fused.apply(use, *inputs))
    return kernels.evaluate(use, inputs)


def _apply_composite(op: Any, inputs: Values, attrs: Values, device: torch.device) -> Any:
    inputs = [float(v) if type(v) is torch.SymInt else v for v in inputs]
    if op.steps.library and hasattr(torch_library, op.__name__):
        return (getattr(torch_library, op.__name__)(*inputs, *attrs),)
    allowed = autograd.may_move(op, inputs)
    inputs = _detach_unwanted(allowed, inputs)
    wanted = allowed if autograd.is_transforming() else autograd.moving(op, inputs)
    if any(wanted) and op.steps.rules and not op.steps.library:
        return tuple(autograd.Ruled.apply(Use(op, attrs, device, default_float(), wanted), *inputs))
    return autograd.run_steps(op, inputs, attrs)


def _detach_unwanted(wanted: tuple[bool, ...], inputs: Values) -> list[Any]:
    return [
        value.detach() if not want and autograd.is_inexact(value) else value
        for value, want in zip(inputs, wanted, strict=True)
    ]


def _on_one_device(op: Op, inputs: Values) -> tuple[Values, torch.device]:
    """The inputs as tensors and Python scalars, and where they are."""
    device = None
    for value in inputs:
        if type(value) in _SCALARS:
            continue
        if not (isinstance(value, Tensor) and value.dtype in NAMES and _is_dense(value)):
            return _gathered(op, inputs)
        if device is None:
            device = value.device
        elif value.device != device:
            return _gathered(op, inputs)
    assert device
    return inputs, device


def _is_dense(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and not tensor.is_nested


def _gathered(op: Op, inputs: Values) -> tuple[Values, torch.device]:
    names = [entry.name for entry in op.signature.entries(len(inputs))]
    values = [_as_tensor(op, *pair) for pair in zip(names, inputs, strict=True)]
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


def _as_tensor(op: Op, name: str, value: Any) -> Any:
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


def _autocast(op: Op, inputs: Values, device: torch.device) -> Values:
    """Sums, norms and losses are float32, as a scaled loss would overflow half precision."""
    reduces = any(output.per_row for output in op.signature.outputs)
    if not (reduces and device.type != "meta" and torch.is_autocast_enabled(device.type)):
        return inputs
    return [v.float() if isinstance(v, Tensor) and v.dtype in _HALVES else v for v in inputs]
