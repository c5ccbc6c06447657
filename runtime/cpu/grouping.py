"""Sums by index, a group of neighbouring segments at a time.

Each thread first sorts a part of the rows by group. A group's totals then fit the first-level
cache, belong to one thread, and are written out once. Rows keep their order within a segment,
so sorted ids are read straight through.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from opsmith.cpu import table, totals
from opsmith.cpu.copying import unchanged
from opsmith.cpu.native import words
from opsmith.cpu.stage import Call, Operand, Place, Stage, copy_call
from opsmith.cpu.threads import MAX_THREADS
from opsmith.cpu.workspace import Workspace
from opsmith.dtypes import itemsize
from opsmith.job import Buffer
from opsmith.program import Pass
from opsmith.signature import Shape

# Rows are sorted only if there are more totals than this, with fewer terms each than this.
CACHED_TOTALS = 1 << 15
TERMS_WORTH_A_COPY = 16
GROUP_BYTES = 1 << 15
# Sorting keeps a place in memory open for each group.
MAX_GROUPS = 1024
MAX_PARTS = 8
ROWS_A_PART = 4096


def sort_cpu(tile_address: int) -> None:
    tile, at = words(tile_address), table.TILE_HEADER
    ids, first_row, settings = words(tile[at]), tile[at + 2], words(tile[at + 4])
    entries, starts = words(tile[at + 6]), words(tile[at + 8])
    rows, segments, shift, groups = tile[table.COLUMNS], settings[0], settings[1], settings[2]
    for group in range(groups + 2):
        starts[group] = 0
    # Each id is read a turn early, since many hosts let no load overtake a store whose address
    # is unknown. The workspace leaves room after the last.
    upcoming = ids[0]
    for row in range(rows):
        segment, upcoming = upcoming, ids[row + 1]
        starts[2 + (segment >> shift if 0 <= segment < segments else 0)] += 1
    for group in range(groups):
        starts[group + 2] += starts[group + 1]
    upcoming = ids[0]
    for row in range(rows):
        segment, upcoming = upcoming, ids[row + 1]
        group, within = 0, table.NO_SEGMENT
        if 0 <= segment < segments:
            group, within = segment >> shift, segment & ((1 << shift) - 1)
        place = starts[group + 1]
        starts[group + 1] = place + 1
        entries[place] = (first_row + row) << table.SEGMENT_BITS | within
    for group in range(groups + 1):
        starts[group] = tile[at + 6] + 8 * starts[group]


SORT = Pass(unchanged, reads=("ids", "row", "settings"), writes=(), cpu=sort_cpu)


class Groups(NamedTuple):
    segments: int
    size: int
    sort: Stage
    starts: list[Place]  # For each part: the address of each group's first entry.

    @property
    def total(self) -> int:
        return -(-self.segments // self.size)


def pays(shape: Shape, sums: Collection[Buffer], places: Mapping[str, Place]) -> bool:
    """Whether one index scatters whole rows among many totals, which have few terms each."""
    scattered = [buffer for buffer in sums if buffer.index]
    if len({(buffer.index, places[buffer.name].limit) for buffer in scattered}) != 1:
        return False
    ids, count = places[str(scattered[0].index)], totals.element_count(scattered)
    whole_rows = len(shape) > 1 and shape[-1] >= 4 and not any(ids.strides[1:])
    few_terms = 0 < math.prod(shape) < TERMS_WORTH_A_COPY * count * MAX_THREADS // 2
    return whole_rows and count > CACHED_TOTALS and few_terms


def stages(
    workspace: Workspace,
    shape: Shape,
    sums: Collection[Buffer],
    finals: Mapping[str, Place],
    chunks: int,
    call_on: Callable[[Mapping[str, Place]], Call],
) -> list[Stage]:
    """`call_on` gives the pass's call, with its operands in other places than the `finals`."""
    scattered = [buffer for buffer in sums if buffer.index]
    ids, segments = finals[str(scattered[0].index)], finals[scattered[0].name].limit
    size = sum(totals.element_count([b]) * itemsize(totals.dtype_of(b)) for b in scattered)
    groups = _sort_rows(workspace, ids, shape[0], segments, size // segments)
    tile, chunks = (min(groups.size, segments), *shape), min(chunks, groups.total)
    # Sums that rows of different groups add to.
    shared = [buffer for buffer in sums if not (buffer.index or finals[buffer.name].strides[0])]
    if shared:
        chunks = totals.affordable(chunks, shared, shape)
    elif chunks > 1:  # One group may hold most of the rows, so the others are dealt out singly.
        chunks = min(groups.total, table.MAX_CHUNKS)
    places, fills, copies, before, after = dict(finals), [], [], [groups.sort], []
    for buffer in sums:
        final = finals[buffer.name]
        if not buffer.index:
            count = chunks if buffer in shared else 1
            accumulator = totals.accumulator(workspace, buffer, final, shape, count)
            places[buffer.name] = accumulator.place
            before += accumulator.before
            after += accumulator.after
            continue
        dims = (0, *(dim for dim, stride in enumerate(final.strides, 1) if stride))
        total = workspace.scratch(tile, dims, totals.dtype_of(buffer), chunks)
        fills.append(totals.clearing(workspace, buffer, total, dims))
        rows = replace(final, strides=(final.index_stride, *final.strides))
        copies.append(copy_call(total, rows, dims))
        places[buffer.name] = replace(
            total, strides=total.strides[1:], index_stride=total.strides[0], limit=tile[0]
        )
    calls = (*fills, *_by_group(call_on(places), groups), *copies)
    return [*before, Stage((segments, *shape), tile, chunks, calls), *after]


def _sort_rows(
    workspace: Workspace, ids: Place, rows: int, segments: int, row_bytes: int
) -> Groups:
    """`ids` vary along the first dimension alone. `row_bytes` is the size of a segment's totals."""
    wanted = max(GROUP_BYTES // row_bytes, segments // MAX_GROUPS, 1)
    shift = min(wanted.bit_length() - 1, table.SEGMENT_BITS - 1)
    groups = -(-segments >> shift)
    part = -(-rows // max(1, min(MAX_THREADS, MAX_PARTS, rows // ROWS_A_PART)))
    parts = -(-rows // part)
    # A copy of the ids, since another thread could change them between the sort's two passes.
    copied, entries = workspace.whole((rows,), [0], "int64"), workspace.whole((rows,), [0], "int64")
    starts = replace(workspace.reserve((groups + 2,), [0], "int64", parts), strides=(0,))
    settings = workspace.constant((segments, shift, groups), "int64", rank=1, count=3)
    places = (copied, Place(0, 0, (1,), "int64"), settings, entries, starts)
    operands = tuple(Operand(Buffer("", "argument", "int64"), place) for place in places)
    calls = (
        copy_call(replace(ids, strides=ids.strides[:1]), copied, (0,)),
        Call(SORT, "int64", operands, (), (0,)),
    )
    each = [replace(starts, offset=starts.offset + n * starts.chunk_stride) for n in range(parts)]
    return Groups(segments, 1 << shift, Stage((rows,), (part,), parts, calls), each)


def _by_group(call: Call, groups: Groups) -> list[Call]:
    """The call for each part, in a space that has the segments as an extra, first dimension."""

    def lifted(operand: Any) -> Any:
        if not (operand and operand.place):
            return operand
        return replace(operand, place=replace(operand.place, strides=(0, *operand.place.strides)))

    reads, writes = tuple(map(lifted, call.reads)), tuple(map(lifted, call.writes))
    dims = tuple(dim + 1 for dim in call.dims)
    return [
        replace(call, reads=reads, writes=writes, dims=dims, groups=starts)
        for starts in groups.starts
    ]
