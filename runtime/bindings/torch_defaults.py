"""What integers become in a float op."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from opsmith import dtypes
from opsmith.bindings.torch_memory import NAMES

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
