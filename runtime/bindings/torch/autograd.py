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
from opsmith.bindings.torch.memory import DTYPES, is_transforming, lending_device
from opsmith.bindings.torch.record import Record
from opsmith.composite import CompositeOp
from opsmith.op import Op, Values


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


def follows_tangents() -> bool:
    return forward_ad._current_level >= 0 and torch._C._is_fwd_grad_enabled()


@cache
def differentiable(op: Op, count: int) -> tuple[bool, ...]:
    return tuple(e.differentiable and e.kind == "number" for e in op.signature.entries(count))


def is_inexact(value: Any) -> bool:
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def may_move(op: Op, inputs: Values) -> tuple[bool, ...]:
    allowed = differentiable(op, len(inputs))
    return tuple(allow and is_inexact(v) for v, allow in zip(inputs, allowed, strict=True))


def moving(op: Op, inputs: Values) -> tuple[bool, ...]:
    """Which inputs autograd is following, outside of `torch.func`."""
    allowed, recording = may_move(op, inputs), torch.is_grad_enabled()
    if follows_tangents():
        return allowed
    return tuple(a and recording and v.requires_grad for v, a in zip(inputs, allowed, strict=True))


def detach_unwanted(wanted: Sequence[bool], inputs: Values) -> list[Any]:
    return [
        value.detach() if not want and is_inexact(value) else value
        for value, want in zip(inputs, wanted, strict=True)
    ]


@cache
def needs_rules(op: CompositeOp) -> bool:
    """A library call that is linear in each input has one derivative, and PyTorch knows it.

    Only a nonlinear one, whose rules read its outputs, has conventions of its own to keep.
    """
    reads = {read for rule in op.steps.rules.values() for read in rule.reads}
    return bool(reads.intersection(op.signature.output_names) if op.steps.library else reads)


def is_followed(value: Any) -> bool:
    """Whether autograd, in either mode, is following this value."""
    if not is_inexact(value):
        return False
    dual = in_forward_mode() and forward_ad.unpack_dual(value).tangent is not None
    return bool(dual or (value.requires_grad and torch.is_grad_enabled()))


def _save(ctx: Any, record: Record, values: Values) -> None:
    """Tensors go to autograd, which frees them, offers them to hooks and sees in-place changes."""
    ctx.record, ctx.scalars = record, record.pick_scalars(values)
    saved = record.pick_kept(values)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*saved)
    if in_forward_mode():
        ctx.save_for_forward(*saved)


def _restore(ctx: Any) -> tuple[Any, ...]:
    known: tuple[Any, ...] = ctx.saved_tensors + ctx.scalars
    return known


def _pull_by_rules(ctx: Any, known: Values, cotangents: Values) -> tuple[Any, ...]:
    return (None, *ctx.record.rules(known, ctx.needs_input_grad[1:]).pull(cotangents))


def _push_by_rules(ctx: Any, tangents: Values) -> tuple[Any, ...]:
    record: Record = ctx.record
    # PyTorch turns forward mode off here, which would make a `jvp` of a `jvp` zero. With this
    # level's tangents taken off what was saved, only enclosing levels follow the rules.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = [forward_ad.unpack_dual(v).primal if is_inexact(v) else v for v in _restore(ctx)]
        linear = record.rules(primals, [tangent is not None for tangent in tangents])
        return _or_zeros(record, linear.push(record.only_wanted(tangents)))


def _or_zeros(record: Record, pushed: Values) -> tuple[Any, ...]:
    return tuple(
        torch.zeros(spec.shape, dtype=DTYPES[spec.dtype], device=record.use.device)
        if tangent is None and dtypes.is_inexact(spec.dtype)
        else tangent
        for tangent, spec in zip(pushed, record.outputs, strict=True)
    )


class Planned(torch.autograd.Function):
    """An op's kernels outside of `torch.func`, in the older style of function, which is quicker."""

    @staticmethod
    def forward(ctx: Any, linearizer: Any, *inputs: Any) -> tuple[Tensor, ...]:
        record, results = linearizer.run(inputs)
        ctx.linearizer = linearizer
        _save(ctx, record, inputs + results)
        outputs: tuple[Tensor, ...] = results[: len(record.outputs)]
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        record, known = ctx.record, _restore(ctx)
        if torch.is_grad_enabled() or in_forward_mode():
            return _pull_by_rules(ctx, known, cotangents)
        # A hook may have put anything in place of a saved tensor.
        operands = record.pick_read(known) + cotangents
        if record.derivative and lending_device(operands):
            return (None, *ctx.linearizer.apply_linear(record.derivative.pull, operands))
        if (
            isinstance(record.use.op, CompositeOp)
            or is_transforming()
            or any(map(vmap.is_batched, cotangents))
            or all(cotangent is None for cotangent in cotangents)
        ):
            return _pull_by_rules(ctx, known, cotangents)
        return (None, *operators.pull(record, operands))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        record: Record = ctx.record
        saved = record.pick_read(_restore(ctx))
        operands = (*saved, *record.only_wanted(tangents))
        recorded = torch.is_grad_enabled() and (
            any(ctx.needs_input_grad) or any(t is not None and t.requires_grad for t in tangents)
        )
        if record.derivative and lending_device(operands) and not recorded:
            return _or_zeros(record, ctx.linearizer.apply_linear(record.derivative.push, operands))
        return _push_by_rules(ctx, tangents)


# `Function.apply` spends microseconds preparing for `torch.func`, which callers have ruled out.
apply_planned = super(torch.autograd.Function, Planned).apply


class Dispatched(Planned):
    """The same for a fused op, where PyTorch must see each kernel as an operator."""

    @staticmethod
    def forward(ctx: Any, use: Any, *inputs: Any) -> tuple[Tensor, ...]:
        results, record = operators.linearize(use, inputs)
        _save(ctx, record, inputs + results)
        return results[: len(record.outputs)]


class _ByRules(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Values) -> None:
        use, *given = inputs
        _save(ctx, Record(use, outline(given), outline(output)), (*given, *output))

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        return _pull_by_rules(ctx, _restore(ctx), cotangents)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        return _push_by_rules(ctx, tangents)


class Transformed(_ByRules):
    """A fused op under `torch.func`."""

    @staticmethod
    def forward(use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        if lending_device(inputs):
            return tuple(kernels.evaluator(use, inputs)(*inputs))
        return operators.apply(use, inputs)

    @staticmethod
    def vmap(info: Any, in_dims: Values, use: Use, *inputs: Any) -> tuple[Values, Values]:
        return vmap.apply(use, inputs, in_dims[1:], info.batch_size)


class Ruled(_ByRules):
    """A composite op whose definition gives its gradient, where PyTorch must see its steps."""

    generate_vmap_rule = True

    @staticmethod
    def forward(use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        # Autograd would forbid changing, in place, a view that a function returns.
        return tuple(
            v.clone() if v._is_view() or any(v is given for given in inputs) else v
            for v in _run_steps(use, inputs)
        )


def apply_steps(use: Use, *inputs: Any) -> tuple[Any, ...]:
    """A composite op, each of whose steps is a call of its own."""
    kept = detach_unwanted(may_move(use.op, inputs), inputs)
    if use.op.widens_rules(defaults.computation_of(use.op, inputs)):
        return tuple(use.op.apply_widened(kept, use.attrs, use.default_float))
    if any(use.wanted) and needs_rules(use.op):
        return tuple(Ruled.apply(use, *kept))  # type: ignore[no-untyped-call]
    return _run_steps(use, kept)


def _run_steps(use: Use, inputs: Values) -> tuple[Any, ...]:
    precision = defaults.Within(defaults.computation_of(use.op, inputs))
    return tuple(precision.run(use.op.run_steps, inputs, use.attrs, use.default_float))


def _differentiate_operator(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    """`torch.library.register_autograd` has no forward mode, and would drop tangents."""
    request = operators.Request(text, sizes, tensors[0].device)
    inputs = request.operands(tensors)
    wanted = moving(request.use.op, inputs)
    if any(wanted):
        use = request.use._replace(wanted=wanted)
        return list(Dispatched.apply(use, *inputs))  # type: ignore[no-untyped-call]
    with torch._C._AutoDispatchBelowAutograd():
        return list(operators.APPLY(tensors, text, sizes))


operators.LIBRARY.impl("apply", _differentiate_operator, "Autograd")
operators.LIBRARY.impl("kernel", torch.library.fallthrough_kernel, "Autograd")
