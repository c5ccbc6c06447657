"""Finds where each operand of a CPU kernel lies in the current row of its tile.

These run while the kernel compiles. Outside the tile nothing is touched: a row whose index is
out of range is read from a filler and written to a sink.
"""

from dataclasses import dataclass, replace
from typing import cast

from llvmlite import ir

from opsmith import dtypes
from opsmith.cpu import memory, table
from opsmith.cpu.access import Access, cpu_target
from opsmith.scalar import emit
from opsmith.scalar.conversion import (
    Traceable,
    as_dtype,
    decode,
    join_parts,
    parts_of,
)
from opsmith.scalar.emit import I64, builder
from opsmith.scalar.marker import traced
from opsmith.scalar.reduction import identity
from opsmith.scalar.value import Value

PREFETCH_ROWS = 24
_SEGMENT = I64(table.NO_SEGMENT)


@dataclass(frozen=True)
class Cursor:
    """One operand's place in the current row."""

    access: Access
    record: ir.Value
    address: ir.Value
    step: ir.Value
    moves: ir.Value  # 1, or 0 while on the filler or the sink.
    # An operand that stays put along the row lives in registers: one stack slot a part.
    held: tuple[ir.Value, ...] = ()
    # Where the row that an index will soon ask for starts.
    upcoming: ir.Value | None = None
    # A sum's latest terms, in their own dtype, before they join what is held.
    block: "Cursor | None" = None

    @property
    def scattered(self) -> bool:
        """Whether each lane has an index of its own."""
        index = self.access.index
        return index is not None and cpu_target().reads[index].stride != "zero"

    def in_row(self, number: ir.Value) -> "Cursor":
        distance = builder().mul(number, word(self.record, table.ROW_STRIDE))
        return replace(self, address=builder().add(self.address, distance))

    def at(self, column: ir.Value) -> ir.Value:
        distance = builder().mul(builder().mul(column, self.moves), self.step)
        return builder().add(self.address, distance)

    def span(self, column: ir.Value, valid: ir.Value | None) -> memory.Span:
        step = builder().mul(self.step, self.moves) if self.access.stride == "any" else self.step
        return memory.Span(self.at(column), self.access.stored, self.access.stride, step, valid)

    def recall(self) -> Traceable:
        dtype = dtypes.real_of(self.access.stored)
        return join_parts([Value(builder().load(slot), dtype) for slot in self.held])

    def hold(self, value: Traceable) -> None:
        for slot, part in zip(self.held, parts_of(value), strict=True):
            builder().store(part.ir, slot)


@dataclass(frozen=True)
class Row:
    columns: ir.Value
    number: ir.Value
    last_number: ir.Value
    reads: tuple[Cursor | None, ...]
    writes: tuple[Cursor | None, ...]


def word(address: ir.Value, place: int) -> ir.Value:
    word = builder().load(builder().gep(memory.pointer(address, I64), [I64(place)]))
    # Nothing changes the tile or the plan while a kernel runs, so these loads leave the loops.
    word.set_metadata("invariant.load", builder().module.add_metadata([]))
    return word


@traced
def row_count(tile: ir.Value) -> ir.Value:
    return word(tile, table.ROWS)


@traced
def vector_count(row: Row) -> ir.Value:
    lanes = cpu_target().lanes
    return builder().udiv(builder().add(row.columns, I64(lanes - 1)), I64(lanes))


@traced
def open_row(tile: ir.Value, number: ir.Value) -> Row:
    target, place = cpu_target(), table.TILE_HEADER
    firsts: list[Cursor | None] = []
    for access in (*target.reads, *target.writes):
        addressed = access and access.has_address
        firsts.append(_first(access, tile, place) if access and addressed else None)
        place += 2 if addressed else 0
    columns = I64(target.columns) if target.columns else word(tile, table.COLUMNS)
    last = builder().sub(row_count(tile), I64(1))

    def moved(cursor: Cursor | None, ahead: int) -> Cursor:
        assert cursor
        return cursor.in_row(_row_number(tile, number, ahead, last))

    def follow(first: Cursor, written: bool) -> Cursor:
        cursor, index = moved(first, 0), first.access.index
        if target.grouped and index is None:
            # Sorted rows lie anywhere. Single numbers are fetched first, as some are indices.
            if cursor.access.stride == "zero":
                memory.prefetch(moved(first, 2 * PREFETCH_ROWS).address)
            return expecting(cursor, moved(first, PREFETCH_ROWS).address)
        if target.grouped and written:
            return _at_index(cursor, builder().and_(_entry(tile, number), _SEGMENT), written)
        if index is None or cursor.scattered:
            return cursor
        now, soon = (_index_at(moved(firsts[index], ahead)) for ahead in (0, PREFETCH_ROWS))
        upcoming = _indexed(cursor, cursor.address, soon)[0]
        return expecting(_at_index(cursor, now, written), upcoming)

    def expecting(cursor: Cursor, upcoming: ir.Value) -> Cursor:
        if cursor.access.stride == "unit":  # The row's end may lie on one more cache line.
            end = builder().add(upcoming, builder().mul(columns, cursor.step))
            memory.prefetch(builder().sub(end, I64(1)))
        return replace(cursor, upcoming=upcoming)

    count = len(target.reads)
    opened = tuple(c and _enter(follow(c, n >= count), n >= count) for n, c in enumerate(firsts))
    row = Row(columns, number, last, opened[:count], opened[count:])
    return replace(row, writes=tuple(_share_carry(cursor, row) for cursor in row.writes))


def _entry(tile: ir.Value, number: ir.Value) -> ir.Value:
    entries = memory.pointer(word(tile, table.ENTRIES), I64)
    return builder().load(builder().gep(entries, [number]))


def _row_number(tile: ir.Value, number: ir.Value, ahead: int, last: ir.Value) -> ir.Value:
    if ahead:
        number = emit.intrinsic("smin", builder().add(number, I64(ahead)), last)
    if not cpu_target().grouped:
        return number
    return builder().lshr(_entry(tile, number), I64(table.SEGMENT_BITS))


def _first(access: Access, tile: ir.Value, place: int) -> Cursor:
    record = word(tile, place + 1)
    size = 1 if access.kind == "position" else dtypes.itemsize(access.stored)
    known = {"unit": size, "reversed": -size, "zero": 0}.get(access.stride)
    step = word(record, table.COLUMN_STRIDE) if known is None else I64(known)
    return Cursor(access, record, word(tile, place), step, I64(1))


def _index_at(cursor: Cursor) -> ir.Value:
    bits = memory.read_element(cursor.address, cursor.access.stored)
    with emit.with_lanes(1):
        return Value(bits[0], cursor.access.stored).astype("int64").ir


def _indexed(cursor: Cursor, start: ir.Value, index: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The address that an index leads to, and whether the index is in range."""
    distance = builder().mul(index, word(cursor.record, table.INDEX_STRIDE))
    inside = builder().icmp_unsigned("<", index, word(cursor.record, table.LIMIT))
    return builder().add(start, distance), inside


def _elsewhere(cursor: Cursor, written: bool) -> ir.Value:
    if not written:
        return word(cursor.record, table.FILL)
    return builder().ptrtoint(emit.stack_slot(I64, 2 * cpu_target().lanes), I64)


def _at_index(cursor: Cursor, index: ir.Value, written: bool) -> Cursor:
    address, inside = _indexed(cursor, cursor.address, index)
    address = builder().select(inside, address, _elsewhere(cursor, written))
    return replace(cursor, address=address, moves=builder().zext(inside, I64))


def _enter(cursor: Cursor, written: bool) -> Cursor:
    access = cursor.access
    if access.stride != "zero" or access.kind == "position" or cursor.scattered:
        return cursor
    if written and access.kind == "carry":
        return cursor
    if written:
        assert access.reduce
        start = as_dtype(identity(access.reduce, access.stored), access.stored)
    else:
        bits = memory.read_element(cursor.address, access.stored)
        start = decode([emit.splat(part) for part in bits], access.stored)
    cursor = replace(cursor, held=tuple(emit.stack_slot(part.ir.type) for part in parts_of(start)))
    cursor.hold(start)
    if narrow := access.block_dtype:
        block = replace(cursor, access=replace(access, stored=narrow))
        return replace(cursor, block=_enter(block, written))
    return cursor


def _share_carry(written: Cursor | None, row: Row) -> Cursor | None:
    """A carry is written to the place that it is read from."""
    if written is None or written.access.kind != "carry":
        return written
    return replace(written, held=cast(Cursor, row.reads[written.access.value]).held)


def lane_addresses(
    cursor: Cursor, row: Row, column: ir.Value, remaining: ir.Value, written: bool
) -> list[ir.Value]:
    chooser = cast(Cursor, row.reads[cast(int, cursor.access.index)])
    elsewhere, addresses = _elsewhere(cursor, written), []
    for lane in range(cpu_target().lanes):
        exists = builder().icmp_signed("<", I64(lane), remaining) if lane else emit.I1(1)
        place = builder().add(column, builder().select(exists, I64(lane), I64(0)))
        index = _index_at(replace(chooser, address=chooser.at(place)))
        address, inside = _indexed(cursor, cursor.at(place), index)
        addresses.append(builder().select(builder().and_(exists, inside), address, elsewhere))
    return addresses
