"""Where reductions gather their terms: in wide accumulators, with a copy for each chunk."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

from opsmith import dtypes
from opsmith.cpu.stage import Call, Place, Stage, copy_call, single_call
from opsmith.cpu.threads import MAX_THREADS
from opsmith.cpu.workspace import Workspace
from opsmith.job import Buffer
from opsmith.program import Reduce
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.signature import Shape

FILLED_APART_FROM = 1 << 14


class Accumulator(NamedTuple):
    """Totals that span tiles, with the stages that clear them and those that complete the sum."""

    place: Place
    before: list[Stage]
    after: list[Stage]


def dtype_of(total: Buffer) -> str:
    assert total.reduce
    return running_dtype(total.reduce, total.dtype if total.role == "temporary" else total.stored)


def element_count(totals: Collection[Buffer]) -> int:
    return sum(math.prod(total.placement.shape) for total in totals if total.placement)


def affordable(chunks: int, shared: Collection[Buffer], shape: Shape) -> int:
    """How many chunks are worth having their own copy of the `shared` totals."""
    totals, volume = element_count(shared), math.prod(shape)
    if chunks * totals * 64 <= volume:
        return chunks
    return max(1, min(chunks, MAX_THREADS, volume // max(totals, 1)))


def clearing(workspace: Workspace, total: Buffer, place: Place, dims: tuple[int, ...]) -> Call:
    assert total.reduce
    start = identity(total.reduce, place.stored)
    return copy_call(workspace.constant(start, place.stored, len(place.strides)), place, dims)


def accumulator(
    workspace: Workspace, total: Buffer, final: Place, space: Shape, copies: int
) -> Accumulator:
    (shape, destination), dtype = final.own_space(space), dtype_of(total)
    if copies == 1 and dtype == final.stored:
        clear = _stages(shape, clearing(workspace, total, destination, ()))
        return Accumulator(replace(final, may_stream=False), clear, [])
    place = workspace.reserve(shape, range(len(shape)), dtype, copies)
    size, distance, count = dtypes.itemsize(dtype), place.chunk_stride, math.prod(shape)
    first = replace(place, chunk_stride=0)
    fill = clearing(workspace, total, replace(first, strides=(distance, size)), (0, 1))
    if copies > 1 and count * size >= FILLED_APART_FROM:
        # Each chunk's own thread is likely to fill its copy, and so have it in cache.
        clear = [Stage((copies, count), (1, count), copies, (fill,))]
    else:
        clear = _stages((copies, count), fill)
    others = replace(first, offset=first.offset + distance, strides=(distance, size))
    fold = copy_call(others, replace(first, strides=(0, size)), (), total.reduce)
    complete = _stages((copies - 1, count), fold, total.reduce)
    complete += _stages(shape, copy_call(first, destination, ()))
    place = replace(place.standing_in_for(final), chunk_stride=distance * (copies > 1))
    return Accumulator(place, clear, complete)


def _stages(shape: Shape, call: Call, reduce: Reduce | None = None) -> list[Stage]:
    whole = [0] if reduce and shape[0] > 1 else []
    return [single_call(shape, call, whole)] if math.prod(shape) else []
