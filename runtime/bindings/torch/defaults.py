"""The precision that a call works in: what integers become, and what autocast asks for."""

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


def autocast_dtype(device: torch.device) -> torch.dtype | None:
    kind = torch._C._is_any_autocast_enabled() and device.type
    enabled = kind and kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.get_autocast_dtype(device.type) if enabled else None


class Within:
    """Inside an op's formulas, counts and masks take the op's own precision."""

    def __init__(self, computation: str) -> None:
        inexact = dtypes.is_inexact(computation)
        self.float = dtypes.real_of(dtypes.in_registers(computation)) if inexact else None

    def run(self, function: arrays.Call, *arguments: Any) -> Any:
        token = _enclosing.set(self.float or _enclosing.get())
        try:
            return function(*arguments)
        finally:
            _enclosing.reset(token)


def computation_of(op: Op, inputs: Values) -> str:
    return op.signature.computation_dtype(arrays.promotion_types(inputs), default_float())


@dataclass(frozen=True)
class InPrecision:
    """A derivative that runs `Within` its op's computation. See `opsmith.op.Linear`."""

    linear: Linear
    computation: str

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        return self.run(self.linear.pull, cotangents)

    def push(self, tangents: Values) -> tuple[Any, ...]:
        return self.run(self.linear.push, tangents)

    def replace_saved(self, replace: arrays.Call) -> None:
        self.linear.replace_saved(replace)

    def run(self, function: arrays.Call, values: Values) -> tuple[Any, ...]:
        return tuple(Within(self.computation).run(function, values))
