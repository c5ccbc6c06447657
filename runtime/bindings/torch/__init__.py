"""Ops on PyTorch's tensors. See `opsmith.arrays.Binding`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor

from opsmith import arrays
from opsmith.bindings.torch import autograd, kernels, operators, vmap
from opsmith.bindings.torch.defaults import InPrecision, computation_of, default_float
from opsmith.bindings.torch.inputs import as_tensor, on_one_device
from opsmith.bindings.torch.kernels import Use
from opsmith.bindings.torch.memory import is_flagged, lending_device
from opsmith.composite import CompositeOp
from opsmith.op import Linear, Op, Values

_HALVES = (torch.float16, torch.bfloat16)


def apply(op: Any, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    device = lending_device(inputs)
    lends = device is not None
    if device is None:
        inputs, device = on_one_device(op, inputs)
        lends = lending_device(inputs) is not None
    if torch._C._is_any_autocast_enabled():
        inputs = _autocast(op, inputs, device)
    if not hasattr(op, "kernels"):
        return _apply_composite(op, inputs, attrs, device)
    if autograd.is_transforming():
        use = Use(op, attrs, device, default_float(), autograd.may_move(op, inputs))
        return tuple(autograd.Transformed.apply(use, *_detach_unwanted(use.wanted, inputs)))
    if not lends:
        use = Use(op, attrs, device, default_float())
        if any(map(vmap.is_batched, inputs)):
            return vmap.apply_to_batched(use, inputs)
        return tuple(operators.APPLY(*operators.arguments(use, inputs)))
    wanted = autograd.moving(op, inputs)
    if (
        torch._C._is_tracing()
    ):  # `torch.jit.trace` would take a bare kernel's results for constants.
        wanted = autograd.may_move(op, inputs)
    elif True not in wanted:
        return kernels.evaluate(Use(op, attrs, device, default_float()), inputs)
    use = Use(op, attrs, device, default_float(), wanted)
    outputs: tuple[Tensor, ...] = autograd.apply_fused(use, *inputs)
    return outputs


def _apply_composite(op: Any, inputs: Values, attrs: Values, device: torch.device) -> Any:
    inputs = [float(v) if type(v) is torch.SymInt else v for v in inputs]
    allowed = autograd.may_move(op, inputs)
    inputs = _detach_unwanted(allowed, inputs)
    if _needs_rules(op):
        wanted = allowed if autograd.is_transforming() else autograd.moving(op, inputs)
        if any(wanted):
            return autograd.Ruled.apply(Use(op, attrs, device, default_float(), wanted), *inputs)
    return autograd.run_steps(op, inputs, attrs)


@cache
def _needs_rules(op: CompositeOp) -> bool:
    """A library call that is linear in each input has one derivative, and PyTorch knows it.

    Only a nonlinear one, whose rules read its outputs, has conventions of its own to keep.
    """
    reads = {read for rule in op.steps.rules.values() for read in rule.reads}
    return bool(reads.intersection(op.signature.output_names) if op.steps.library else reads)


def _detach_unwanted(wanted: tuple[bool, ...], inputs: Values) -> list[Any]:
    return [
        value.detach() if not want and autograd.is_inexact(value) else value
        for value, want in zip(inputs, wanted, strict=True)
    ]


def _autocast(op: Op, inputs: Values, device: torch.device) -> Values:
    """Sums, norms and losses are float32, as a scaled loss would overflow half precision."""
    reduces = any(output.per_row for output in op.signature.outputs)
    if not (reduces and device.type != "meta" and torch.is_autocast_enabled(device.type)):
        return inputs
    return [v.float() if isinstance(v, Tensor) and v.dtype in _HALVES else v for v in inputs]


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
    unobserved = lending_device((*inputs, *outs)) and not torch._C._is_tracing()
    if hasattr(op, "kernels") and unobserved and all(map(_takes_writes, outs)):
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
    return not (repeats or is_flagged(out) or out.is_inference())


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
    apart = known and not any(torch._C._is_alias_of(saved, other) for other in tensors)
    return saved if apart else saved.clone()


@dataclass(frozen=True)
class _OnDevice(InPrecision):
    """Takes numbers and NumPy arrays too, as a cotangent of 1.0 becomes."""

    op: Op
    device: torch.device

    def run(self, function: arrays.Call, values: Sequence[Any]) -> tuple[Any, ...]:
        tensors = [None if v is None else as_tensor(self.op, "a derivative", v) for v in values]
        return super().run(function, [None if v is None else v.to(self.device) for v in tensors])
