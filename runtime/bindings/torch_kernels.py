"""Runs a fused op's kernels on tensors that hold data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opsmith.bindings.torch_memory import NAMES, backend_on, lend_all, wrap_all
from opsmith.derivative import Derivative
from opsmith.fused import FusedOp
from opsmith.op import Values
from opsmith.signature import ArraySpec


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
    return wrap_all(backend, use.op.evaluate(lend_all(backend, inputs), use.attrs, backend))


def linearize(use: Use, inputs: Values) -> tuple[Values, Mapping[str, Tensor], Derivative]:
    """The outputs, the statistics by name, and the kernels that read them."""
    op, backend = use.op, backend_on(use.device, use.default_float)
    linear: Any
    outputs, linear = op.linearize(lend_all(backend, inputs), use.attrs, use.wanted, False, backend)
    names = linear.derivative.saved
    statistics = {
        name: backend.wrap(linear.saved[names.index(name)]) for name in statistics_among(op, names)
    }
    return wrap_all(backend, outputs), statistics, linear.derivative


def pull(derivative: Derivative, operands: Values) -> tuple[Any, ...]:
    """Takes what `derivative` saved, then the cotangents."""
    backend: Any = derivative.backend
    return wrap_all(backend, derivative.pull(*lend_all(backend, operands)))


def push(derivative: Derivative, operands: Values) -> tuple[Any, ...]:
    """Takes what `derivative` saved, then the tangents."""
    backend: Any = derivative.backend
    return wrap_all(backend, derivative.push(*lend_all(backend, operands)))
