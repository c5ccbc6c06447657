"""Opsmith, on NumPy arrays."""

from pathlib import Path
from typing import Any

import opsmith
from opsmith import ops

OWN = opsmith.load(Path(__file__).with_name("own_ops.yaml"))


def prepare(name: str, arrays: Any, attrs: Any, draw: Any, form: str) -> tuple[Any, Any]:
    op = getattr(OWN if name in OWN.__all__ else ops, name)
    result = op(*arrays, **attrs)
    cotangent = draw(*result.shape)

    def gradients(borrow: bool) -> Any:
        value, pullback = op.vjp(*arrays, **attrs, borrow=borrow)
        return value, pullback(cotangent)

    return {
        "value": lambda: op(*arrays, **attrs),
        "gradients": lambda: gradients(True),
        "owned": lambda: gradients(False),
    }, result
