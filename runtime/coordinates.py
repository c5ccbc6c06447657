"""The `flat_indices` primitive, in terms of ops, so that it serves every kind of array."""

from typing import Any

from opsmith.signature import Shape
from opsmith.standard import ops


def flat_indices(indices: Any, shape: int | Shape) -> Any:
    sizes = (shape,) if isinstance(shape, int) else shape
    given = tuple(getattr(indices, "shape", ()))
    if min(sizes, default=-1) < 0:
        raise ValueError(f"sparse_to_dense: shape {shape} must be one or more sizes of 0 and up")
    if len(given) > 2 or (given[1] if len(given) == 2 else 1) != len(sizes):
        raise ValueError(
            f"sparse_to_dense: indices has shape {given}, "
            f"but a result of shape {sizes} needs (n, {len(sizes)})"
        )
    coordinates = ops.reshape(ops.cast(indices, "int64"), (given[0] if given else 1, len(sizes)))
    flat, inside = 0, True
    for dim, size in enumerate(sizes):
        column = coordinates[:, dim]
        within = ops.logical_and(ops.greater_equal(column, 0), ops.less(column, size))
        flat, inside = ops.fma(flat, size, column), ops.logical_and(inside, within)
    return ops.where(inside, flat, ops.highest_finite(flat))
