"""Indexing, as a linear map that a tape can record."""

from typing import Any

import numpy as np

from opsmith import arrays, dtypes, tape
from opsmith.arrays import Call
from opsmith.library.providers import provider_for
from opsmith.op import Values
from opsmith.signature import ArraySpec
from opsmith.standard import ops


class Selection:
    """See `opsmith.op.Linear`: `x[index]`, for any x of one shape and dtype."""

    def __init__(self, spec: ArraySpec, index: Any) -> None:
        self.spec = spec
        self.index = tuple(map(_own, index if isinstance(index, tuple) else (index,)))

    def push(self, tangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(tangents):
            return tape.apply_linear(self, tangents)
        (tangent,) = tangents
        return (None if tangent is None else tangent[self.index],)

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        if tape.is_traced(cotangents):
            return tape.apply_linear(tape.Transposed(self), cotangents)
        (cotangent,) = cotangents
        if cotangent is None:
            return (None,)
        shape, dtype = self.spec
        module = provider_for(cotangent).module
        if not any(getattr(part, "ndim", 0) for part in self.index):
            gradient = module.zeros(shape, dtypes.to_numpy(dtype))
            gradient[self.index] = cotangent
            return (gradient,)
        # An array of indices may repeat one, and a segment sum adds repeats up accurately.
        count = int(np.prod(shape))
        places = module.arange(count).reshape(shape)[self.index]
        totals = ops.unsorted_segment_sum(cotangent, places, count, check=False)
        return (totals.reshape(shape),)

    def replace_saved(self, replace: Call) -> None:
        """It already has its own copy of the index."""


def _own(part: Any) -> Any:
    """A part of an index that nothing done later can change."""
    if part is None or part is Ellipsis or type(part) is int:
        return part
    if tape.is_traced([part]):
        raise IndexError("an index must hold integers or bools, not a value being differentiated")
    if isinstance(part, slice):
        return slice(_own(part.start), _own(part.stop), _own(part.step))
    if np.isscalar(part):
        return part
    backend = arrays.backend_for("indexing", [part])
    array = backend.adopt(part)
    # NumPy would make floats of an empty list.
    return backend.copy(array) if hasattr(part, "dtype") or array.size else array.astype(np.intp)
