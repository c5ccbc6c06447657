"""Runs a fused op's kernels on tensors that hold data."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import torch
from torch import SymInt, Tensor

from opsmith.arrays import Call
from opsmith.bindings.torch.devices import backend_on
from opsmith.bindings.torch.memory import NAMES, Lender
from opsmith.composite import CompositeOp
from opsmith.op import Op, Values
from opsmith.signature import ArraySpec
from opsmith.site import Site

# How many layouts of arguments, over all ops, keep what was worked out for them.
MAX_LAYOUTS = 4096
# Stands in for a size that depends on data. Any value but 0 and 1 gives the same layout.
_UNKNOWN_SIZE = 2


class Use(NamedTuple):
    """One call of an op, less its inputs."""

    op: Any
    attrs: Values
    device: torch.device
    default_float: str
    wanted: tuple[bool, ...] = ()  # Which inputs are being differentiated.


def outline(values: Values) -> list[Any]:
    """Each tensor's spec in its place."""
    return [
        ArraySpec(tuple(v.shape), NAMES[v.dtype]) if isinstance(v, Tensor) else v for v in values
    ]


def _example(value: Any) -> Any:
    """The value that a symbolic size has now, read without tying the graph to it."""
    if isinstance(value, tuple):
        return tuple(map(_example, value))
    if isinstance(value, SymInt):
        return _UNKNOWN_SIZE if value.node.hint is None else int(value.node.hint)
    return value


def example_site(use: Use, inputs: Values) -> Site:
    """The op's site at the present values of any symbolic sizes. `inputs` are specs or scalars."""
    inputs = [v if isinstance(v, ArraySpec) else _example(v) for v in inputs]
    shapes = [_example(v.shape) if isinstance(v, ArraySpec) else () for v in inputs]
    types = [v.dtype if isinstance(v, ArraySpec) else type(v) for v in inputs]
    site: Site = use.op.site(shapes, types, _example(tuple(use.attrs)), use.default_float)
    return site


def statistics_among(op: Op, saved: Sequence[str]) -> list[str]:
    """What the forward pass leaves for the backward one, besides its inputs and outputs."""
    signature = op.signature
    return [n for n in saved if n not in signature.input_names and n not in signature.output_names]


def separate(backend: Lender, results: Values, others: Values) -> list[Any]:
    """A composite op's steps may give views, which PyTorch would not know to be views."""
    taken, own = [v for v in others if hasattr(v, "strides")], list(results)
    for place, result in enumerate(results):
        if result is not None:
            if any(map(backend.may_overlap, repeat(result), taken)):
                own[place] = backend.copy(result)
            taken.append(result)
    return own


def evaluator(use: Use, like: Values) -> Call:
    """From inputs of the same types as `like`, the outputs."""
    backend, attrs = backend_on(use.device, use.default_float), use.attrs
    run, lend, wrap = use.op.planned(backend, like, False), backend.lend, backend.wrap

    def composite(*inputs: Any) -> tuple[Tensor, ...]:
        lent = [*map(lend, inputs)]
        return tuple(map(wrap, separate(backend, run(*lent, *attrs), lent)))

    if isinstance(use.op, CompositeOp):
        return composite
    return lambda *inputs: tuple(map(wrap, run(*map(lend, inputs), *attrs)))


def evaluate_into(use: Use, inputs: Values, outs: Sequence[Tensor]) -> None:
    backend = backend_on(use.device, use.default_float)
    lent = [*map(backend.lend, inputs)], use.attrs, [*map(backend.lend, outs)]
    use.op.evaluate_into(*lent, backend)
    torch.autograd.graph.increment_version(outs)
