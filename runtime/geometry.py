"""Broadcasting: the space that a fused op iterates over, and how each array lies in it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith.signature import Shape, Signature

INDEXED = -1
MAX_ELEMENTS = 1 << 48


@dataclass(frozen=True)
class Placement:
    shape: Shape
    # For each of the array's dimensions, the space's dimension that it follows, or INDEXED.
    dims: tuple[int, ...]
    index: str | None = None

    @property
    def limit(self) -> int:
        """How many rows the index chooses among."""
        return self.shape[self.dims.index(INDEXED)] if self.index else 0

    def spread(self, strides: Sequence[int], rank: int) -> tuple[tuple[int, ...], int]:
        """An array's strides along the space's dimensions, and along its indexed one."""
        along = [0] * (rank + 1)
        for dim, size, stride in zip(self.dims, self.shape, strides, strict=True):
            along[dim] = stride if size != 1 or dim == INDEXED else 0
        return tuple(along[:rank]), along[INDEXED]

    def aligned_shape(self, rank: int) -> Shape:
        """The shape that makes NumPy's broadcasting put the array where it belongs."""
        sizes = dict(zip(self.dims, self.shape, strict=True))
        return tuple(sizes.get(dim, 1) for dim in range(rank))


@dataclass(frozen=True)
class Geometry:
    shape: Shape
    axes: tuple[int, ...]
    placements: Mapping[str, Placement]

    @property
    def length(self) -> int:
        return math.prod(self.shape[dim] for dim in self.axes)

    @property
    def row_shape(self) -> Shape:
        return tuple(1 if dim in self.axes else size for dim, size in enumerate(self.shape))

    @property
    def rows(self) -> Placement:
        """Where a value that is constant along the axis lies."""
        return Placement(self.row_shape, tuple(range(len(self.shape))))


def normalise_axes(op: str, axis: int | Sequence[int] | None, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    given = (axis,) if isinstance(axis, int) else tuple(axis)
    for entry in given:
        if not -rank <= entry < rank:
            raise np.exceptions.AxisError(entry, rank, op)
    axes = sorted({entry % rank for entry in given})
    if len(axes) < len(given):
        raise ValueError(f"{op}: axis {axis} names a dimension twice")
    return tuple(axes)


def locate(signature: Signature, shapes: Sequence[Shape], attrs: Mapping[str, Any]) -> Geometry:
    given = dict(zip(signature.input_names, shapes, strict=True))
    rank = _rank(signature, given)
    axes = normalise_axes(signature.name, attrs["axis"], rank) if signature.axis else ()
    placements = _place_inputs(signature, given, rank, axes)
    # Segment ids label the data's rows; they do not stretch it.
    ids = [output.index for output in signature.outputs if signature.axis != "index"]
    shape = _broadcast(signature.name, {k: v for k, v in placements.items() if k not in ids}, rank)
    reduced = axes if signature.axis == "reduce" else ()
    for output in signature.outputs:
        dims = tuple(range(rank))
        sizes = dict(enumerate(shape))
        if output.index and output.count:
            dims = _indexed_dims(signature, len(given[output.index]), rank, axes)
            sizes[INDEXED] = attrs[output.count]
            _check_segments(signature, output.index, given, shape, output.count, sizes[INDEXED])
        elif output.per_row and attrs.get("keepdims"):
            sizes.update(dict.fromkeys(reduced, 1))
        elif output.per_row:
            dims = tuple(dim for dim in dims if dim not in reduced)
        placement = Placement(tuple(sizes[dim] for dim in dims), dims, output.index)
        if math.prod(placement.shape) > MAX_ELEMENTS:
            raise ValueError(f"{signature.name}: a result of shape {placement.shape} is too large")
        placements[output.name] = placement
    return Geometry(shape, reduced, placements)


def _rank(signature: Signature, given: Mapping[str, Shape]) -> int:
    ranks = [0]
    for entry in signature.inputs:
        own = len(given[entry.name])
        if entry.index and not own:
            raise ValueError(f"{signature.name}: {entry.name} is 0-d, so it has no rows to index")
        if entry.index and signature.axis != "index":
            own += len(given[entry.index]) - 1
        labels = any(output.index == entry.name for output in signature.outputs)
        ranks.append(0 if entry.layout == "per_row" or labels else own)
    return max(ranks)


def _indexed_dims(
    signature: Signature, leading: int, rank: int, axes: tuple[int, ...]
) -> tuple[int, ...]:
    if signature.axis == "index":
        return tuple(INDEXED if dim in axes else dim for dim in range(rank))
    return (INDEXED, *range(leading, rank))


def _place_inputs(
    signature: Signature, given: Mapping[str, Shape], rank: int, axes: tuple[int, ...]
) -> dict[str, Placement]:
    kept = [dim for dim in range(rank) if dim not in axes]
    dims = {name: tuple(range(rank - len(shape), rank)) for name, shape in given.items()}
    for entry in signature.inputs:
        own = len(given[entry.name])
        if entry.layout == "along_axis" and own == len(axes):
            dims[entry.name] = axes
        elif entry.layout == "per_row":
            if own > len(kept):
                raise ValueError(
                    f"{signature.name}: {entry.name} has shape {given[entry.name]}, but holds one "
                    f"value a row, so it must lack the axis and have at most {len(kept)} dimensions"
                )
            dims[entry.name] = tuple(kept[len(kept) - own :])
        elif entry.index and signature.axis == "index":
            if own != len(given[entry.index]):
                raise ValueError(
                    f"{signature.name}: {entry.name} and {entry.index} must have the same number "
                    f"of dimensions, but have shapes {given[entry.name]} and {given[entry.index]}"
                )
            dims[entry.name] = _indexed_dims(signature, 0, rank, axes)
        elif entry.index:
            leading = rank - own + 1
            dims[entry.name] = _indexed_dims(signature, leading, rank, axes)
            dims[entry.index] = tuple(range(leading - len(given[entry.index]), leading))
    for output in signature.outputs:
        if output.index and signature.axis != "index":
            dims[output.index] = tuple(range(len(given[output.index])))
    return {e.name: Placement(given[e.name], dims[e.name], e.index) for e in signature.inputs}


def _broadcast(op: str, placements: Mapping[str, Placement], rank: int) -> Shape:
    shape = [1] * rank
    for placement in placements.values():
        for dim, size in zip(placement.dims, placement.shape, strict=True):
            if dim == INDEXED or size == 1:
                continue
            if shape[dim] not in (1, size):
                shapes = ", ".join(f"{name} {entry.shape}" for name, entry in placements.items())
                raise ValueError(f"{op}: these shapes do not fit together: {shapes}")
            shape[dim] = size
    return tuple(shape)


def _check_segments(
    signature: Signature, ids: str, given: Mapping[str, Shape], data: Shape, attr: str, count: int
) -> None:
    if count < 0:
        raise ValueError(f"{signature.name}: {attr} is {count}, but cannot be negative")
    if signature.axis != "index" and data[: len(given[ids])] != given[ids]:
        raise ValueError(
            f"{signature.name}: {ids} has shape {given[ids]}, "
            f"which must be how the data's shape, {data}, starts"
        )
