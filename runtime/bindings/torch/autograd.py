"""Ops as autograd functions.

A first-order gradient of a fused op runs its kernels. One that may itself be differentiated or
batched runs the op's rules, which call ordinary ops, and so come back through the binding.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from opsmith import dtypes
from opsmith.bindings.torch import defaults, kernels, operators, vmap
from opsmith.bindings.torch.kernels import Use, outline
from opsmith.bindings.torch.memory import DTYPES, lending_device
from opsmith.bindings.torch.record import Record, record_of
from opsmith.composite import CompositeOp
from opsmith.op import Op, Values

is_transforming = torch._C._are_functorch_transforms_active


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


@cache
def differentiable(op: Op, count: int) -> tuple[bool, ...]:
    return tuple(e.differentiable and e.kind == "number" for e in op.signature.entries(count))


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def may_move(op: Op, inputs: Values) -> tuple[bool, ...]:
    allowed = differentiable(op, len(inputs))
    return tuple(allow and is_inexact(v) for v, allow in zip(inputs, allowed, strict=True))


def moving(op: Op, inputs: Values) -> tuple[bool, ...]:
    """Which inputs autograd is following, outside of `torch.func`. Empty if it is off."""
    if in_forward_mode() and torch._C._is_fwd_grad_enabled():
        return may_move(op, inputs)
    if not torch.is_grad_enabled():
        return ()
    pairs = zip(inputs, differentiable(op, len(inputs)), strict=True)
    return tuple([allow and getattr(value, "requires_grad", False) for value, allow in pairs])


def is_followed(value: Any) -> bool:
    """Whether autograd, in either mode, is following this value."""
    if not is_inexact(value):
        return False
    dual = in_forward_mode() and forward_ad.unpack_dual(value).tangent is not None
    return bool(dual or (value.requires_grad and torch.is_grad_enabled()))


def _save(ctx: Any, record: Record, values: Values) -> None:
    """Tensors go to autograd, which frees them, offers them to hooks and sees in-place changes."""
    ctx.record, ctx.scalars = record, record.scalars and {n: values[n] for n in record.scalars}
    saved = [*map(values.__getitem__, record.kept)]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*saved)
    if in_forward_mode():
        ctx.save_for_forward(*saved)


def _restore(ctx: Any) -> dict[int, Any]:
    """What `_save` kept, by its place among the values."""
    known = dict(zip(ctx.record.kept, ctx.saved_tensors, strict=True))
    known.update(ctx.scalars)
    return known


def _pull_by_rules(ctx: Any, cotangents: Values) -> tuple[Any, ...]:
    return (None, *ctx.record.rules(_restore(ctx), ctx.needs_input_grad[1:]).pull(cotangents))


def _push_by_rules(ctx: Any, tangents: Values) -> tuple[Any, ...]:
    record: Record = ctx.record
    # PyTorch turns forward mode off here, which would make a `jvp` of a `jvp` zero. With this
    # level's tangents taken off what was saved, only enclosing levels follow the rules.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = {
            place: forward_ad.unpack_dual(value).primal if is_inexact(value) else value
            for place, value in _restore(ctx).items()
        }
        linear = record.rules(primals, [tangent is not None for tangent in tangents])
        pushed = linear.push(record.only_wanted(tangents))
    return tuple(
        torch.zeros(spec.shape, dtype=DTYPES[spec.dtype], device=record.use.device)
        if tangent is None and dtypes.is_inexact(spec.dtype)
        else tangent
        for tangent, spec in zip(pushed, record.outputs, strict=True)
    )


class Fused(torch.autograd.Function):
    """A fused op outside of `torch.func`, in the older style of function, which is quicker."""

    @staticmethod
    def forward(ctx: Any, use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        results, derivative = kernels.linearize(use, inputs)
        record = record_of(use, derivative, inputs)
        _save(ctx, record, inputs + results)
        return results[: len(record.outputs)]

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled() or in_forward_mode() or is_transforming():
            return _pull_by_rules(ctx, cotangents)
        record: Record = ctx.record
        # A hook may have put anything in place of a saved tensor.
        operands = (*map(_restore(ctx).__getitem__, record.read_by_kernels), *cotangents)
        if record.derivative and lending_device(operands):
            return (None, *kernels.pull(record.derivative, operands))
        if any(map(vmap.is_batched, cotangents)) or all(v is None for v in cotangents):
            return _pull_by_rules(ctx, cotangents)
        return (None, *operators.pull(record.use, record.inputs, operands))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        record: Record = ctx.record
        saved = map(_restore(ctx).__getitem__, record.read_by_kernels)
        operands = (*saved, *record.only_wanted(tangents))
        recorded = torch.is_grad_enabled() and (
            any(ctx.needs_input_grad) or any(t is not None and t.requires_grad for t in tangents)
        )
        if record.derivative and lending_device(operands) and not recorded:
            return kernels.push(record.derivative, operands)
        return _push_by_rules(ctx, tangents)


# `Function.apply` spends microseconds preparing for `torch.func`, which callers have ruled out.
apply_fused = super(torch.autograd.Function, Fused).apply  # type: ignore[misc]


class Dispatched(Fused):
    """The same, where PyTorch must see each kernel as an operator."""

    @staticmethod
    def forward(ctx: Any, use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        results, saved = operators.linearize(use, inputs)
        outputs = results[: len(use.op.signature.outputs)]
        _save(ctx, Record(use, outline(inputs), outline(outputs), saved), inputs + results)
        return outputs


class _ByRules(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Values) -> None:
        use, *given = inputs
        _save(ctx, Record(use, outline(given), outline(output)), (*given, *output))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        return _pull_by_rules(ctx, cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return _push_by_rules(ctx, tangents)


class Transformed(_ByRules):
    """A fused op under `torch.func`."""

    @staticmethod
    def forward(use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        if lending_device(inputs):
            return kernels.evaluate(use, inputs)
        return tuple(operators.APPLY(*operators.arguments(use, inputs)))

    @staticmethod
    def vmap(info: Any, in_dims: Values, use: Use, *inputs: Any) -> tuple[Values, Values]:
        return vmap.apply(use, inputs, in_dims[1:], info.batch_size)


class Ruled(_ByRules):
    """A composite op whose definition gives its gradient."""

    generate_vmap_rule = True

    @staticmethod
    def forward(use: Any, *inputs: Any) -> tuple[Tensor, ...]:
        # Autograd would forbid changing, in place, a view that a function returns.
        return tuple(
            v.clone() if v._is_view() or any(v is given for given in inputs) else v
            for v in run_steps(use.op, inputs, use.attrs)
        )


def run_steps(op: CompositeOp, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    default_float = defaults.default_float()
    with defaults.within(defaults.computation_of(op, inputs)):
        return op.run_steps(inputs, attrs, default_float)


def _differentiate_operator(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    """`torch.library.register_autograd` has no forward mode, and would drop tangents."""
    request = operators.Request(text, sizes, tensors[0].device)
    inputs = request.operands(tensors)
    wanted = moving(request.use.op, inputs)
    if any(wanted):
        return list(Dispatched.apply(request.use._replace(wanted=wanted), *inputs))
    with torch._C._AutoDispatchBelowAutograd():
        return list(operators.APPLY(tensors, text, sizes))


operators.LIBRARY.impl("apply", _differentiate_operator, "Autograd")
operators.LIBRARY.impl("kernel", torch.library.fallthrough_kernel, "Autograd")
