"""What integers become in a float op."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch

from opsmith import arrays, dtypes
from opsmith.bindings.torch.memory import NAMES
from opsmith.op import Linear, Op, Values

_enclosing: ContextVar[str | None] = ContextVar("default_float", default=None)


def default_float() -> str:
    return _enclosing.get() or NAMES[torch.get_default_dtype()]


@contextmanager
def within(computation: str) -> Iterator[None]:
    """Inside an op's formulas, counts and masks take the op's own precision."""
    inexact = dtypes.is_inexact(computation)
    own = dtypes.real_of(dtypes.in_registers(computation)) if inexact else default_float()
    token = _enclosing.set(own)
    try:
        yield
    finally:
        _enclosing.reset(token)


def computation_of(op: Op, inputs: Values) -> str:
    return op.signature.computation_dtype(arrays.promotion_types(inputs), default_float())


@dataclass(frozen=True)
class InPrecision:
    """A derivative that runs `within` its op's computation. See `opsmith.op.Linear`."""

    linear: Linear
    computation: str

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        return self.run(self.linear.pull, cotangents)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        return self.run(self.linear.push, tangents)

    def replace_saved(self, replace: arrays.Call) -> None:
        self.linear.replace_saved(replace)

    def run(self, function: arrays.Call, values: Values) -> tuple[Any, ...]:
        with within(self.computation):
            return tuple(function(values))
