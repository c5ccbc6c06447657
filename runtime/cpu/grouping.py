"""Sums by index, a group of neighbouring segments at a time.

Each thread first sorts a part of the rows by group. A group's totals then fit the first-level
cache, belong to one thread, and are written out once. Rows keep their order within a segment,
so sorted ids are read straight through.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from opsmith.cpu import table
from opsmith.cpu.copying import unchanged
from opsmith.cpu.native import words
from opsmith.cpu.stage import Call, Operand, Place, Stage, copy_call
from opsmith.cpu.threads import MAX_THREADS
from opsmith.cpu.workspace import Workspace
from opsmith.job import Buffer
from opsmith.program import Pass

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


def sort_rows(workspace: Workspace, ids: Place, rows: int, segments: int, row_bytes: int) -> Groups:
    """`ids` vary along the first dimension alone. `row_bytes` is the size of a segment's totals."""
    wanted = max(GROUP_BYTES // row_bytes, segments // MAX_GROUPS, 1)
    shift = min(wanted.bit_length() - 1, table.SEGMENT_BITS - 1)
    groups = -(-segments >> shift)
    part = -(-rows // max(1, min(MAX_THREADS, MAX_PARTS, rows // ROWS_A_PART)))
    parts = -(-rows // part)
    # A copy of the ids, since another thread could change them between the sort's two passes.
    copied, entries = workspace.whole((rows,), [0], "int64"), workspace.whole((rows,), [0], "int64")
    starts = replace(workspace.reserve((groups + 2,), [0], "int64", parts), strides=(0,))
    settings = workspace.constant([segments, shift, groups], "int64", rank=1, count=3)
    places = (copied, Place(0, 0, (1,), "int64"), settings, entries, starts)
    operands = tuple(Operand(Buffer("", "argument", "int64"), place) for place in places)
    calls = (
        copy_call(replace(ids, strides=ids.strides[:1]), copied, (0,)),
        Call(SORT, "int64", operands, (), (0,)),
    )
    each = [replace(starts, offset=starts.offset + n * starts.chunk_stride) for n in range(parts)]
    return Groups(segments, 1 << shift, Stage((rows,), (part,), parts, calls), each)


def by_group(call: Call, groups: Groups) -> list[Call]:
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
