"""Memory order: which way to walk a job's space, and how to lay out what it makes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from opsmith import dtypes
from opsmith.geometry import INDEXED
from opsmith.job import Buffer, Job
from opsmith.program import POSITION
from opsmith.signature import Shape


@dataclass(frozen=True)
class Space:
    """A job's dimensions, outermost first, merged where every array allows, and none of size 1."""

    shape: Shape
    axes: frozenset[int]
    strides: Mapping[str, Shape]  # In bytes along `shape`, for arguments, results and POSITION.
    index_strides: Mapping[str, int]
    result_strides: Mapping[str, Shape]  # Along each result's own dimensions.


def dense_strides(shape: Sequence[int], size: int, order: Sequence[int] | None = None) -> Shape:
    """The strides of a gapless array whose dimensions lie in `order`, outermost first."""
    strides = [0] * len(shape)
    for dim in reversed(range(len(shape)) if order is None else order):
        strides[dim] = size
        size *= max(shape[dim], 1)
    return tuple(strides)


def arrange(job: Job, given: Mapping[str, Shape], c_order: bool = False) -> Space:
    """Follows the memory order of the `given` strides, as a NumPy ufunc does."""
    shape, axes = job.geometry.shape, job.geometry.axes
    spread: dict[str, tuple[Shape, int]] = {}
    for buffer in filter(None, job.arguments):
        assert buffer.placement
        own = given[buffer.name]
        if not math.prod(buffer.placement.shape):  # An empty array's strides mean nothing.
            own = dense_strides(buffer.placement.shape, 1)
        spread[buffer.name] = buffer.placement.spread(own, len(shape))
    indexed = any(placement.index for placement in job.geometry.placements.values())
    order = _memory_order(shape, [] if indexed else [along for along, _ in spread.values()])
    result_strides = {}
    for buffer in filter(None, job.results):
        assert buffer.placement
        result_strides[buffer.name] = _result_strides(buffer, sorted(order) if c_order else order)
        spread[buffer.name] = buffer.placement.spread(result_strides[buffer.name], len(shape))
    if any(read.role == "position" for step in job.steps for read in step.reads):
        counts = dense_strides([size if dim in axes else 1 for dim, size in enumerate(shape)], 1)
        spread[POSITION] = tuple(n if dim in axes else 0 for dim, n in enumerate(counts)), 0

    groups: list[list[int]] = []
    for dim in (dim for dim in order if shape[dim] != 1):
        outer = groups[-1][-1] if groups else None
        if (
            outer is not None
            and (outer in axes) == (dim in axes)
            and all(along[outer] == along[dim] * shape[dim] for along, _ in spread.values())
        ):
            groups[-1].append(dim)
        else:
            groups.append([dim])
    return Space(
        shape=tuple(math.prod(shape[dim] for dim in group) for group in groups),
        axes=frozenset(place for place, group in enumerate(groups) if group[0] in axes),
        strides={name: tuple(along[g[-1]] for g in groups) for name, (along, _) in spread.items()},
        index_strides={name: stride for name, (_, stride) in spread.items()},
        result_strides=result_strides,
    )


def _memory_order(shape: Shape, candidates: Sequence[Shape]) -> list[int]:
    dims = range(len(shape))
    for strides in candidates:
        if all(strides[dim] for dim in dims if shape[dim] != 1):
            walked = sorted(
                (dim for dim in dims if shape[dim] != 1), key=lambda d: -abs(strides[d])
            )
            return [dim if shape[dim] == 1 else walked.pop(0) for dim in dims]
    return list(dims)


def _result_strides(buffer: Buffer, order: list[int]) -> Shape:
    assert buffer.placement
    dims = buffer.placement.dims
    own = None if INDEXED in dims else sorted(range(len(dims)), key=lambda d: order.index(dims[d]))
    return dense_strides(buffer.placement.shape, dtypes.itemsize(buffer.stored), own)
