"""Copies arrays that would otherwise share memory with ones that the caller can change."""

from typing import Any

import numpy as np

from opsmith import arrays
from opsmith.op import Linear, Values
from opsmith.tracer import Tracer


def _holds_data(value: Any) -> bool:
    return hasattr(value, "strides") and not arrays.package_of(value)


def copy_shared(linear: Linear, others: Values) -> None:
    """Gives `linear` its own copy of whatever it keeps that may share memory with `others`."""
    mutable = [v for v in others if not (v is None or type(v) is Tracer or np.isscalar(v))]
    mutable = [value for value in mutable if not arrays.package_of(value)]
    copies: dict[int, tuple[Any, Any]] = {}

    def own(saved: Any) -> Any:
        if isinstance(saved, list):
            return arrays.CPU.adopt(saved)
        if not _holds_data(saved):
            return saved
        backend = arrays.backend_for("copy", [saved])
        if id(saved) not in copies and any(
            not isinstance(other, list | tuple)
            and arrays.backend_for("copy", [other]) is backend
            and backend.may_overlap(saved, backend.adopt(other))
            for other in mutable
        ):
            copies[id(saved)] = saved, backend.copy(saved)
        return copies.get(id(saved), (saved, saved))[1]

    if mutable:
        linear.replace_saved(own)


def separate(values: Values, others: Values = ()) -> list[Any]:
    """`values` as ordinary writable arrays, sharing no memory with each other or with `others`."""
    taken = {id(_memory_of(other)) for other in others}

    def own(value: Any) -> Any:
        if type(value) is not np.ndarray and (not _holds_data(value) or np.isscalar(value)):
            return value
        memory, flags = id(_memory_of(value)), value.flags
        dense = flags["C_CONTIGUOUS"] or flags["F_CONTIGUOUS"]
        if memory in taken or not dense or not getattr(flags, "writeable", True):
            return arrays.backend_for("copy", [value]).copy(value)
        taken.add(memory)
        return value

    return list(map(own, values))


def _memory_of(array: Any) -> Any:
    while getattr(array, "base", None) is not None:
        array = array.base
    return array
