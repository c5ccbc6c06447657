"""Runs a fused op's kernels on tensors that hold data."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsmith.bindings.torch.memory import NAMES, backend_on
from opsmith.derivative import Derivative
from opsmith.fused import FusedOp
from opsmith.op import Values
from opsmith.signature import ArraySpec

# How many layouts of arguments, over all ops, keep what was worked out for them.
MAX_LAYOUTS = 4096


class Use(NamedTuple):
    """One call of a fused op, less its inputs."""

    op: FusedOp
    attrs: Values
    device: torch.device
    default_float: str
    wanted: tuple[bool, ...] = ()  # Which inputs are being differentiated.


def outline(values: Values) -> list[Any]:
    """Each tensor's spec in its place."""
    return [
        ArraySpec(tuple(v.shape), NAMES[v.dtype]) if isinstance(v, Tensor) else v for v in values
    ]


def statistics_among(op: FusedOp, saved: Sequence[str]) -> list[str]:
    """What the forward pass leaves for the backward one, besides its inputs and outputs."""
    signature = op.signature
    return [n for n in saved if n not in signature.input_names and n not in signature.output_names]


def evaluate(use: Use, inputs: Values) -> tuple[Tensor, ...]:
    backend = backend_on(use.device, use.default_float)
    outputs = use.op.evaluate([*map(backend.lend, inputs)], use.attrs, backend)
    return tuple(map(backend.wrap, outputs))


def evaluate_into(use: Use, inputs: Values, outs: Sequence[Tensor]) -> None:
    backend = backend_on(use.device, use.default_float)
    lent = [*map(backend.lend, inputs)], use.attrs, [*map(backend.lend, outs)]
    use.op.evaluate_into(*lent, backend)
    torch.autograd.graph.increment_version(outs)


def linearize(use: Use, inputs: Values) -> tuple[tuple[Tensor, ...], Derivative]:
    """The outputs and then the statistics, and the kernels that read them."""
    op, attrs, device, default_float, wanted = use
    backend = backend_on(device, default_float)
    linear: Any
    results, linear = op.linearize([*map(backend.lend, inputs)], attrs, wanted, False, backend)
    for place in _statistics_saved_by(op, linear.derivative):
        results += (linear.saved[place],)
    return tuple(map(backend.wrap, results)), linear.derivative


@lru_cache(maxsize=MAX_LAYOUTS)
def _statistics_saved_by(op: FusedOp, derivative: Derivative) -> list[int]:
    return [derivative.saved.index(name) for name in statistics_among(op, derivative.saved)]


def pull(derivative: Derivative, operands: Values) -> tuple[Any, ...]:
    """Takes what `derivative` saved, then the cotangents."""
    backend: Any = derivative.backend
    return tuple(map(backend.wrap, derivative.pull(*map(backend.lend, operands))))


def push(derivative: Derivative, operands: Values) -> tuple[Any, ...]:
    """Takes what `derivative` saved, then the tangents."""
    backend: Any = derivative.backend
    return tuple(map(backend.wrap, derivative.push(*map(backend.lend, operands))))
