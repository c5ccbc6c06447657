"""Eager calls on ordinary tensors. What to run is worked out once for calls that look alike."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.bindings.torch import autograd, defaults
from opsmith.bindings.torch.defaults import default_float
from opsmith.bindings.torch.kernels import MAX_LAYOUTS, Use, evaluator
from opsmith.bindings.torch.record import Linearizer
from opsmith.composite import CompositeOp
from opsmith.op import Values

_ROUTES: dict[tuple[Any, ...], Call] = {}


def apply(
    op: Any, inputs: Values, attrs: Values, device: torch.device, autocast: torch.dtype | None
) -> tuple[Tensor, ...]:
    modes = torch.is_grad_enabled(), autograd.follows_tangents(), autocast
    kinds = [
        (v.shape, v.dtype, v.requires_grad) if isinstance(v, Tensor) else type(v) for v in inputs
    ]
    # As text, 0.0 differs from -0.0 and NaN equals NaN.
    key = (op, repr(attrs), device, default_float(), modes, *kinds)
    outputs: tuple[Tensor, ...]
    if route := _ROUTES.get(key):
        return route(*inputs)  # type: ignore[no-any-return]
    use = Use(op, attrs, device, default_float(), autograd.moving(op, inputs))
    if _runs_as_kernels(op, autocast):
        route = _by_kernels(use, inputs)
        outputs = route(*inputs)
    else:  # The first call checks the arguments for the rest.
        outputs, route = autograd.apply_steps(use, *inputs), _by_steps(use, inputs)
    if len(_ROUTES) >= MAX_LAYOUTS:
        _ROUTES.clear()
    _ROUTES[key] = route
    return outputs


def _runs_as_kernels(op: Any, autocast: torch.dtype | None) -> bool:
    """Whether the whole op is one node of autograd's graph.

    Steps by index are small and many. Other composite ops are mostly library calls, whose views,
    gradients and autocasting are best left to PyTorch.
    """
    if not isinstance(op, CompositeOp):
        return True
    indexes = any(entry.kind == "index" for entry in op.signature.inputs)
    return (indexes or autograd.needs_rules(op)) and not autocast


def _by_kernels(use: Use, inputs: Values) -> Call:
    if any(use.wanted):
        return partial(autograd.apply_planned, Linearizer(use, inputs))
    return evaluator(use, inputs)


def _by_steps(use: Use, inputs: Values) -> Call:
    """Where nothing is to be cast, detached or summed away, an op is just its steps."""
    signature, steps = use.op.signature, use.op.steps
    computation = defaults.computation_of(use.op, inputs)
    if (
        set(arrays.promotion_types(inputs)) != {dtypes.in_registers(computation)}
        or any(entry.families or not entry.differentiable for entry in signature.inputs)
        or any(output.per_row for output in signature.outputs)
        or autograd.needs_rules(use.op)
    ):
        return partial(autograd.apply_steps, use)
    precision = defaults.Within(computation)

    def run(*inputs: Tensor) -> tuple[Tensor, ...]:
        grouped = signature.group(inputs) if signature.is_variadic else inputs
        results = precision.run(steps.forward, *grouped, *use.attrs)
        return (results,) if signature.returns_one else tuple(results)

    return run
