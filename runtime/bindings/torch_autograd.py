"""Ops as autograd functions.

A first-order gradient of a fused op runs its kernels. One that may itself be differentiated or
batched runs the op's rules, which call ordinary ops, and so come back through the binding.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from opsmith import arrays
from opsmith.bindings import torch_defaults as defaults
from opsmith.bindings import torch_kernels as kernels
from opsmith.bindings import torch_operators as operators
from opsmith.bindings import torch_vmap
from opsmith.bindings.torch_kernels import Use, outline
from opsmith.bindings.torch_memory import can_lend
from opsmith.composite import CompositeOp
from opsmith.op import Linear, Op, Values
from opsmith.program import owner
from opsmith.signature import ArraySpec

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
    """Which inputs autograd is following, outside of `torch.func`."""
    recording, dual = torch.is_grad_enabled(), in_forward_mode()
    return tuple(
        [
            allow
            and isinstance(value, Tensor)
            and ((recording and value.requires_grad) or (dual and _may_have_tangent(value)))
            for value, allow in zip(inputs, differentiable(op, len(inputs)), strict=True)
        ]
    )


def _may_have_tangent(tensor: Tensor) -> bool:
    return is_inexact(tensor) and torch._C._is_fwd_grad_enabled()


@cache
def _read_by_rules(op: Any, wanted: tuple[bool, ...]) -> frozenset[str]:
    """The names that the wanted rules read, among them the indices that place their arrays."""
    signature = op.signature
    rules = op.steps.rules if isinstance(op, CompositeOp) else op.kernels.rules
    entries = signature.entries(len(wanted))
    chosen = {entry.name for entry, want in zip(entries, wanted, strict=True) if want}
    if not chosen <= rules.keys() and isinstance(op, CompositeOp):
        return frozenset(signature.input_names)  # The chain rule runs the steps again.
    reads = {read for name in chosen & rules.keys() for read in rules[name].reads}
    placed = chosen | set(map(owner, reads))
    indexed = (*signature.inputs, *signature.outputs)
    return frozenset(reads | {e.index for e in indexed if e.name in placed and e.index})


@cache
def _names(op: Op, inputs: int, outputs: int) -> tuple[str, ...]:
    signature = op.signature
    repeats = outputs if signature.outputs[0].variadic else 1
    return (*(entry.name for entry in signature.entries(inputs)), *signature.output_names * repeats)


def _save(
    ctx: Any,
    use: Use,
    inputs: Values,
    outputs: Values,
    statistics: Mapping[str, Tensor],
    read_by_kernels: Sequence[str],
) -> None:
    """Tensors go to autograd, which frees them, offers them to hooks and sees in-place changes."""
    read = _read_by_rules(use.op, use.wanted)
    ctx.use, ctx.outline = use, outline((*inputs, *outputs))
    ctx.names = (*_names(use.op, len(inputs), len(outputs)), *statistics)
    saved = [
        value if isinstance(value, Tensor) and (name in read or name in read_by_kernels) else None
        for name, value in zip(ctx.names, (*inputs, *outputs, *statistics.values()), strict=True)
    ]
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*saved)
    if in_forward_mode():
        ctx.save_for_forward(*saved)


def _kernel_operands(ctx: Any, saved: Values, others: Values) -> list[Any]:
    places = map(ctx.names.index, ctx.read_by_kernels)
    return [*(ctx.outline[n] if saved[n] is None else saved[n] for n in places), *others]


@contextmanager
def _rules(ctx: Any, saved: Values, wanted: Sequence[bool]) -> Iterator[Linear]:
    """The derivative through ops. A spec stands in for each tensor that it does not read."""
    use, op, count = ctx.use, ctx.use.op, len(wanted)
    wanted = tuple(bool(want and could) for want, could in zip(wanted, use.wanted, strict=True))
    values = [spec if v is None else v for spec, v in zip(ctx.outline, saved, strict=False)]
    values = [int(value) if isinstance(value, torch.SymInt) else value for value in values]
    inputs, outputs = values[:count], values[count:]
    computation = op.signature.computation_dtype(arrays.promotion_types(inputs), use.default_float)
    with defaults.within(computation):
        entries = zip(op.signature.entries(count), wanted, strict=True)
        if isinstance(op, CompositeOp) and any(
            want and entry.name not in op.steps.rules for entry, want in entries
        ):
            yield op.linearize(inputs, use.attrs, wanted)[1]
        else:
            yield op.rule_linear(inputs, use.attrs, outputs, wanted)


def _pull_by_rules(ctx: Any, cotangents: Values) -> tuple[Any, ...]:
    with _rules(ctx, ctx.saved_tensors, ctx.needs_input_grad[1:]) as linear:
        return (None, *linear.pull(cotangents))


def _push_by_rules(ctx: Any, tangents: Values) -> tuple[Any, ...]:
    # PyTorch turns forward mode off here, which would make a `jvp` of a `jvp` zero. With this
    # level's tangents taken off what was saved, only enclosing levels follow the rules.
    with forward_ad._set_fwd_grad_enabled(True):
        saved = [_primal(value) if is_inexact(value) else value for value in ctx.saved_tensors]
        with _rules(ctx, saved, [tangent is not None for tangent in tangents]) as linear:
            return _with_zeros(ctx, linear.push(_wanted_only(ctx, tangents)))


def _primal(tensor: Tensor) -> Tensor:
    return forward_ad.unpack_dual(tensor).primal


def _wanted_only(ctx: Any, tangents: Values) -> list[Any]:
    return [t if want else None for t, want in zip(tangents, ctx.use.wanted, strict=True)]


def _with_zeros(ctx: Any, tangents: Values) -> tuple[Any, ...]:
    specs: Sequence[ArraySpec] = ctx.outline[len(ctx.use.wanted) :]
    completed = []
    for tangent, (shape, name) in zip(tangents, specs, strict=True):
        dtype = getattr(torch, name)
        if tangent is None and (dtype.is_floating_point or dtype.is_complex):
            tangent = torch.zeros(shape, dtype=dtype, device=ctx.use.device)
        completed.append(tangent)
    return tuple(completed)


class Fused(torch.autograd.Function):
    """A fused op outside of `torch.func`, in the older style of function, which is quicker."""

    @staticmethod
    def forward(ctx: Any, use: Use, *inputs: Any) -> tuple[Tensor, ...]:
        if can_lend(inputs):
            outputs, statistics, ctx.derivative = kernels.linearize(use, inputs)
            ctx.read_by_kernels = ctx.derivative.saved
        else:
            outputs, statistics, ctx.read_by_kernels = operators.linearize(use, inputs)
            ctx.derivative = None
        _save(ctx, use, inputs, outputs, statistics, ctx.read_by_kernels)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        if torch.is_grad_enabled() or in_forward_mode() or is_transforming():
            return _pull_by_rules(ctx, cotangents)
        use, present = ctx.use, [value for value in cotangents if value is not None]
        if not present or any(map(torch_vmap.is_batched, present)):
            return _pull_by_rules(ctx, cotangents)
        operands = _kernel_operands(ctx, ctx.saved_tensors, cotangents)
        if ctx.derivative and can_lend(operands):
            return (None, *kernels.pull(ctx.derivative, operands))
        return (None, *operators.pull(use, ctx.outline[: len(use.wanted)], operands))

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        recorded = torch.is_grad_enabled() and any(
            value is not None and value.requires_grad for value in (*saved, *tangents)
        )
        operands = _kernel_operands(ctx, saved, _wanted_only(ctx, tangents))
        if ctx.derivative and can_lend(operands) and not recorded:
            return kernels.push(ctx.derivative, operands)
        return _push_by_rules(ctx, tangents)


class _ByRules(torch.autograd.Function):
    @staticmethod
    def setup_context(ctx: Any, inputs: Values, output: Values) -> None:
        _save(ctx, inputs[0], inputs[1:], output, {}, ())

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
        if can_lend(inputs):
            return kernels.evaluate(use, inputs)
        return tuple(operators.APPLY(*operators.arguments(use, inputs)))

    @staticmethod
    def vmap(info: Any, in_dims: Values, use: Use, *inputs: Any) -> tuple[Values, Values]:
        return torch_vmap.apply(use, inputs, in_dims[1:], info.batch_size)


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
    computation = op.signature.computation_dtype(arrays.promotion_types(inputs), default_float)
    with defaults.within(computation):
        return op.evaluate(inputs, attrs, default_float)


def _differentiate_operator(tensors: Sequence[Tensor], text: str, sizes: Values) -> list[Tensor]:
    """`torch.library.register_autograd` has no forward mode, and would drop tangents."""
    request = operators.Request(text, sizes, tensors[0].device)
    inputs = request.operands(tensors)
    wanted = moving(request.use.op, inputs)
    if any(wanted):
        return list(Fused.apply(request.use._replace(wanted=wanted), *inputs))
    with torch._C._AutoDispatchBelowAutograd():
        return list(operators.APPLY(tensors, text, sizes))


operators.LIBRARY.impl("apply", _differentiate_operator, "Autograd")
operators.LIBRARY.impl("kernel", torch.library.fallthrough_kernel, "Autograd")
