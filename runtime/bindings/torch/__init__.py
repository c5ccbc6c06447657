"""Ops on PyTorch's tensors. See `opsmith.arrays.Binding`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from opsmith import arrays
from opsmith.bindings.torch import autograd, kernels, operators, routes, vmap
from opsmith.bindings.torch.defaults import (
    InPrecision,
    autocast_dtype,
    computation_of,
    default_float,
)
from opsmith.bindings.torch.inputs import as_tensor, on_one_device
from opsmith.bindings.torch.kernels import Use
from opsmith.bindings.torch.memory import is_transforming, lending_device, resolved
from opsmith.composite import CompositeOp
from opsmith.fused import FusedOp
from opsmith.op import Linear, Op, Values

_HALVES = (torch.float16, torch.bfloat16)


def apply(op: Any, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    device = lent_from = lending_device(inputs)
    if device is None:
        inputs, device = on_one_device(op, inputs)
        lent_from = lending_device(inputs)
    autocast = autocast_dtype(device)
    # Sums, statistics and losses are float32, as a scaled loss would overflow half precision.
    if autocast and any(output.per_row for output in op.signature.outputs):
        inputs = [v.float() if isinstance(v, Tensor) and v.dtype in _HALVES else v for v in inputs]
    if lent_from:
        return routes.apply(op, inputs, attrs, device, autocast)
    return _apply_watched(Use(op, attrs, device, default_float()), inputs)


def _apply_watched(use: Use, inputs: Values) -> tuple[Any, ...]:
    """For calls that PyTorch transforms or traces, and for subclasses of tensors."""
    op, transforming = use.op, is_transforming()
    if any(map(vmap.is_batched, inputs)):
        return vmap.apply_to_batched(use, inputs)
    wanted = autograd.may_move(op, inputs) if transforming else autograd.moving(op, inputs)
    if isinstance(op, CompositeOp):
        inputs = [float(v) if type(v) is torch.SymInt else v for v in inputs]
        return autograd.apply_steps(use._replace(wanted=wanted), *inputs)
    if not transforming:
        return operators.apply(use, inputs)
    kept = autograd.detach_unwanted(wanted, inputs)
    use = use._replace(wanted=wanted)
    return tuple(autograd.Transformed.apply(use, *kept))  # type: ignore[no-untyped-call]


def apply_into(op: Any, inputs: Values, attrs: Values, outs: Values) -> None:
    name = op.__name__
    if not all(isinstance(out, Tensor) for out in outs):
        raise TypeError(f"{name}: out must be a tensor, as the inputs are")
    if not any(isinstance(value, Tensor) for value in inputs):
        raise TypeError(f"{name}: out is a tensor, but no input is")
    inputs, device = on_one_device(op, inputs)
    if any(out.device != device for out in outs):
        raise ValueError(f"{name}: out is on {outs[0].device}, but the inputs are on {device}")
    if any(map(autograd.is_followed, (*inputs, *outs))):
        raise TypeError(f"{name}: out= cannot be used while a gradient is being recorded")
    if (
        isinstance(op, FusedOp)
        and lending_device((*inputs, *outs))
        and all(map(_takes_writes, outs))
    ):
        kernels.evaluate_into(Use(op, attrs, device, default_float()), inputs, outs)
        return
    results = apply(op, inputs, attrs)
    op.check_out_specs(outs, [arrays.spec_of(result) for result in results])
    for out, result in zip(outs, results, strict=True):
        # A result may be a view of an input that `out` overlaps.
        out.copy_(result.clone() if result._is_view() else result)


def _takes_writes(out: Tensor) -> bool:
    """Whether its memory can be written directly. For the rest, `copy_` does it or says why not."""
    repeats = 0 in out.stride() and out.numel() > 1
    return not (repeats or resolved(out) is not out or out.is_inference())


def derive(
    op: Op, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool
) -> tuple[tuple[Any, ...], Linear]:
    """For `vjp` and `jvp`. The derivative runs through ops, so PyTorch can differentiate it."""
    inputs, device = on_one_device(op, inputs)
    outputs, linear = op.linearize(inputs, attrs, wanted)
    if own:
        linear.replace_saved(lambda saved: _own(saved, (*inputs, *outputs)))
    return outputs, _OnDevice(linear, computation_of(op, inputs), op, device)


def _own(saved: Any, others: Values) -> Any:
    if not isinstance(saved, Tensor):
        return saved
    tensors = [other for other in others if isinstance(other, Tensor)]
    known = lending_device([saved, *tensors])
    is_alias = torch._C._is_alias_of  # type: ignore[attr-defined]
    apart = known and not any(is_alias(saved, other) for other in tensors)
    return saved if apart else saved.clone()


@dataclass(frozen=True)
class _OnDevice(InPrecision):
    """Takes numbers and NumPy arrays too, as a cotangent of 1.0 becomes."""

    op: Op
    device: torch.device

    def run(self, function: arrays.Call, values: Sequence[Any]) -> tuple[Any, ...]:
        tensors = [None if v is None else as_tensor(self.op, "a derivative", v) for v in values]
        return super().run(function, [None if v is None else v.to(self.device) for v in tensors])
