"""Indexing, as a linear map that a tape can record."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.library.providers import provider_for
from opsmith.op import Transposed, Values
from opsmith.signature import ArraySpec, Shape
from opsmith.standard import ops


class Selection:
    """See `opsmith.op.Linear`: `x[index]`, for any x of one shape and dtype."""

    def __init__(self, spec: ArraySpec, index: Any) -> None:
        self.spec = spec
        self.index = tuple(map(_own, index if isinstance(index, tuple) else (index,)))

    def push(self, tangents: Values) -> tuple[Any, ...]:
        (tangent,) = tangents
        if arrays.is_traced(tangent):
            return tuple(tangent.tape.apply_linear(self, tangents))
        return (None if tangent is None else self._in_library(operator.getitem, tangent),)

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        (cotangent,) = cotangents
        if arrays.is_traced(cotangent):
            return tuple(cotangent.tape.apply_linear(Transposed(self), cotangents))
        if cotangent is None:
            return (None,)
        shape, dtype = self.spec
        if not any(getattr(part, "ndim", 0) for part in self.index):
            return (self._in_library(partial(_placed, shape, dtype), cotangent),)
        # An array of indices may repeat one, and a segment sum adds repeats up accurately.
        if len(self.index) == 1 and self.index[0].dtype.kind in "iu":
            count, ids = shape[0], ops.remainder(ops.cast(self.index[0], "int64"), shape[0])
        else:
            count, ids = math.prod(shape), self._in_library(partial(_places, shape), cotangent)
        return (ops.reshape(ops.unsorted_segment_sum(cotangent, ids, count, check=False), shape),)

    def _in_library(self, function: Call, array: Any) -> Any:
        """`function(array, index)`, with device arrays lent to a library that can index them."""
        if not arrays.is_on_device(array):
            return function(array, self.index)

        def run(values: Values) -> Any:
            lent = iter(values[1:])
            index = (next(lent) if arrays.is_on_device(part) else part for part in self.index)
            return function(values[0], tuple(index))

        given = [array, *filter(arrays.is_on_device, self.index)]
        return arrays.backend_for("indexing", given).call_library(run, given)

    def replace_saved(self, replace: Call) -> None:
        """It already has its own copy of the index."""


def _placed(shape: Shape, dtype: str, values: Any, index: Any) -> Any:
    array = provider_for(values).module.zeros(shape, dtypes.to_numpy(dtype))
    array[index] = values
    return array


def _places(shape: Shape, like: Any, index: Any) -> Any:
    """Where each selected element lies in the flattened array."""
    return provider_for(like).arange(math.prod(shape), like).reshape(shape)[index]


def _own(part: Any) -> Any:
    """A part of an index that nothing done later can change."""
    if part is None or part is Ellipsis or type(part) is int:
        return part
    if arrays.is_traced(part):
        raise IndexError("an index must hold integers or bools, not a value being differentiated")
    if isinstance(part, slice):
        return slice(_own(part.start), _own(part.stop), _own(part.step))
    if np.isscalar(part):
        return part
    backend = arrays.backend_for("indexing", [part])
    array = backend.adopt(part)
    # NumPy would make floats of an empty list.
    return backend.copy(array) if hasattr(part, "dtype") or array.size else array.astype(np.intp)
