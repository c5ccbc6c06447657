"""How a CPU kernel reads and writes the rows of its tile, a vector at a time.

These run while the kernel compiles, and emit the code that suits each operand's dtype and
stride. Outside the tile nothing is touched: a row whose index is out of range is read from a
filler and written to a sink.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from llvmlite import ir

from opsmith import dtypes
from opsmith.cpu import memory, table
from opsmith.cpu.access import Access, CpuTarget
from opsmith.job import zero
from opsmith.scalar import emit
from opsmith.scalar.arithmetic import where
from opsmith.scalar.complex_value import Number
from opsmith.scalar.control import any_lane
from opsmith.scalar.conversion import (
    Traceable,
    as_dtype,
    decode,
    encode,
    join_parts,
    map_ir,
    parts_of,
)
from opsmith.scalar.emit import I32, I64, builder
from opsmith.scalar.marker import traced
from opsmith.scalar.reduction import COMBINE, Carry, across_lanes, identity
from opsmith.scalar.value import Value

PREFETCH_ROWS = 8
CACHE_LINE = 64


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

    @property
    def scattered(self) -> bool:
        """Whether each lane has an index of its own."""
        index = self.access.index
        return index is not None and _target().reads[index].stride != "zero"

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
    reads: tuple[Cursor | None, ...]
    writes: tuple[Cursor | None, ...]


def _target() -> CpuTarget:
    return cast(CpuTarget, emit.target())


def _word(address: ir.Value, place: int) -> ir.Value:
    word = builder().load(builder().gep(memory.pointer(address, I64), [I64(place)]))
    # Nothing changes the tile or the plan while a kernel runs, so these loads leave the loops.
    word.set_metadata("invariant.load", builder().module.add_metadata([]))
    return word


@traced
def row_count(tile: ir.Value) -> ir.Value:
    return _word(tile, table.ROWS)


@traced
def vector_count(row: Row) -> ir.Value:
    lanes = _target().lanes
    return builder().udiv(builder().add(row.columns, I64(lanes - 1)), I64(lanes))


@traced
def open_row(tile: ir.Value, number: ir.Value) -> Row:
    target, cursors, place = _target(), list[Cursor | None](), table.TILE_HEADER
    for access in (*target.reads, *target.writes):
        if access and access.has_address:
            cursors.append(_locate(access, _word(tile, place), _word(tile, place + 1), number))
            place += 2
        else:
            cursors.append(None)
    columns, count = _word(tile, table.COLUMNS), len(target.reads)
    if target.owner is not None:
        index = _row_index(cursors[target.owner], I64(0))
        below = builder().icmp_signed("<", index, _word(tile, table.FIRST_OWNED))
        above = builder().icmp_signed(">", index, _word(tile, table.END_OWNED))
        columns = builder().select(builder().or_(below, above), I64(0), columns)
    soon = builder().add(number, I64(PREFETCH_ROWS))
    ahead = builder().select(
        builder().icmp_signed("<", soon, row_count(tile)), I64(PREFETCH_ROWS), I64(0)
    )
    opened = [
        cursor and _enter(_follow_index(cursor, cursors, ahead, n >= count), n >= count)
        for n, cursor in enumerate(cursors)
    ]
    row = Row(columns, tuple(opened[:count]), tuple(opened[count:]))
    return replace(row, writes=tuple(_share_carry(cursor, row) for cursor in row.writes))


def _locate(access: Access, start: ir.Value, record: ir.Value, number: ir.Value) -> Cursor:
    address = builder().add(start, builder().mul(number, _word(record, table.ROW_STRIDE)))
    size = 1 if access.kind == "position" else dtypes.itemsize(access.stored)
    known = {"unit": size, "reversed": -size, "zero": 0}.get(access.stride)
    step = _word(record, table.COLUMN_STRIDE) if known is None else I64(known)
    return Cursor(access, record, address, step, I64(1))


def _row_index(cursor: Cursor | None, rows_ahead: ir.Value) -> ir.Value:
    assert cursor
    distance = builder().mul(rows_ahead, _word(cursor.record, table.ROW_STRIDE))
    bits = memory.read_element(builder().add(cursor.address, distance), cursor.access.stored)
    with emit.with_lanes(1):
        return Value(bits[0], cursor.access.stored).astype("int64").ir


def _indexed(cursor: Cursor, start: ir.Value, index: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The address that an index leads to, and whether the index is in range."""
    distance = builder().mul(index, _word(cursor.record, table.INDEX_STRIDE))
    inside = builder().icmp_unsigned("<", index, _word(cursor.record, table.LIMIT))
    return builder().add(start, distance), inside


def _elsewhere(cursor: Cursor, written: bool) -> ir.Value:
    if not written:
        return _word(cursor.record, table.FILL)
    return builder().ptrtoint(emit.stack_slot(I64, 2 * _target().lanes), I64)


def _follow_index(
    cursor: Cursor, cursors: Sequence[Cursor | None], ahead: ir.Value, written: bool
) -> Cursor:
    if cursor.access.index is None or cursor.scattered:
        return cursor
    chooser = cursors[cursor.access.index]
    address, inside = _indexed(cursor, cursor.address, _row_index(chooser, I64(0)))
    return replace(
        cursor,
        address=builder().select(inside, address, _elsewhere(cursor, written)),
        moves=builder().zext(inside, I64),
        upcoming=_indexed(cursor, cursor.address, _row_index(chooser, ahead))[0],
    )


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
    return cursor


def _share_carry(written: Cursor | None, row: Row) -> Cursor | None:
    """A carry is written to the place that it is read from."""
    if written is None or written.access.kind != "carry":
        return written
    return replace(written, held=cast(Cursor, row.reads[written.access.value]).held)


def _position(row: Row, vector: ir.Value) -> tuple[ir.Value, ir.Value]:
    column = builder().mul(vector, I64(_target().lanes))
    return column, builder().sub(row.columns, column)


def _streams(cursor: Cursor | None) -> bool:
    """Whether an operand moves through memory along the row."""
    return bool(
        cursor and cursor.access.kind != "position" and not (cursor.held or cursor.scattered)
    )


def _prefetch(cursor: Cursor, column: ir.Value) -> None:
    if cursor.upcoming is not None and cursor.access.stride == "unit":
        start = builder().add(cursor.upcoming, builder().mul(column, cursor.step))
        for offset in range(0, _target().lanes * dtypes.itemsize(cursor.access.stored), CACHE_LINE):
            memory.prefetch(builder().add(start, I64(offset)))


@traced
def load(row: Row, vector: ir.Value) -> tuple[Any, ...]:
    column, remaining = _position(row, vector)
    moving = [cast(Cursor, cursor) for cursor in row.reads if _streams(cursor)]
    for cursor in moving:
        _prefetch(cursor, column)
    bits = iter(
        memory.by_fullness(
            remaining, lambda valid: [p for c in moving for p in memory.read(c.span(column, valid))]
        )
    )
    values: list[Any] = []
    for access, cursor in zip(_target().reads, row.reads, strict=True):
        if cursor is None:
            values.append(
                access.value if access.kind == "static" else zero(access.dtype, access.weak)
            )
        elif access.kind == "position":
            values.append(_count_from(cursor, column))
        elif cursor.scattered:
            addresses = _lane_addresses(cursor, row, column, remaining, written=False)
            values.append(
                _seen(access, decode(memory.gather(addresses, access.stored), access.stored))
            )
        elif cursor.held:
            values.append(_seen(access, cursor.recall()))
        else:
            parts = [next(bits) for _ in range(memory.part_count(access.stored))]
            values.append(_seen(access, decode(parts, access.stored)))
    return tuple(values)


def _seen(access: Access, stored: Traceable) -> Traceable | Carry:
    parts = parts_of(as_dtype(stored, access.dtype))
    value = join_parts([replace(part, weak=access.weak) for part in parts])
    return Carry(value, access.stride == "zero") if access.kind == "carry" else value


def _count_from(cursor: Cursor, column: ir.Value) -> Value:
    """A position has no memory: its address is its value."""
    lanes = _target().lanes
    numbers = Value(ir.VectorType(I64, lanes)(list(range(lanes))), "int64", weak=True)
    first, step = (replace(numbers, ir=emit.splat(n)) for n in (cursor.at(column), cursor.step))
    return first + numbers * step


def _lane_addresses(
    cursor: Cursor, row: Row, column: ir.Value, remaining: ir.Value, written: bool
) -> list[ir.Value]:
    chooser = cast(Cursor, row.reads[cast(int, cursor.access.index)])
    elsewhere, addresses = _elsewhere(cursor, written), []
    for lane in range(_target().lanes):
        exists = builder().icmp_signed("<", I64(lane), remaining)
        place = builder().add(column, builder().select(exists, I64(lane), I64(0)))
        index = _row_index(replace(chooser, address=chooser.at(place)), I64(0))
        address, inside = _indexed(cursor, cursor.at(place), index)
        addresses.append(builder().select(builder().and_(exists, inside), address, elsewhere))
    return addresses


@traced
def store(row: Row, vector: ir.Value, results: Any) -> None:
    column, remaining = _position(row, vector)
    pending = []
    values = results if isinstance(results, tuple) else (results,)
    for cursor, value in zip(row.writes, values, strict=True):
        if cursor is None:
            continue
        _prefetch(cursor, column)
        if cursor.scattered:
            addresses = _lane_addresses(cursor, row, column, remaining, written=True)
            _scatter(cursor.access, addresses, as_dtype(value, cursor.access.stored))
        elif cursor.held or cursor.access.reduce:
            pending.append((cursor, as_dtype(value, cursor.access.stored)))
        else:
            pending.append((cursor, encode(value, cursor.access.stored)))

    def write_all(valid: ir.Value | None) -> list[ir.Value]:
        for cursor, value in pending:
            (_keep if cursor.held else _write)(cursor, column, valid, value)
        return []

    memory.by_fullness(remaining, write_all)


def _write(cursor: Cursor, column: ir.Value, valid: ir.Value | None, value: Any) -> None:
    access, span = cursor.access, cursor.span(column, valid)
    if access.reduce:
        total = COMBINE[access.reduce](value, decode(memory.read(span), access.stored))
        value = encode(total, access.stored)
    memory.write(span, value, access.stream)


def _keep(cursor: Cursor, column: ir.Value, valid: ir.Value | None, value: Traceable) -> None:
    if cursor.access.reduce is None:  # A carry: the last lane is the state for the next vector.
        last = I32(_target().lanes - 1) if valid is None else builder().sub(valid, I64(1))
        cursor.hold(map_ir(lambda lanes: emit.splat(builder().extract_element(lanes, last)), value))
        return
    before = cursor.recall()
    total: Number = COMBINE[cursor.access.reduce](value, before)
    if valid is not None:
        total = where(Value(memory.first_lanes(valid), "bool"), total, before)
    cursor.hold(as_dtype(total, cursor.access.stored))


def _scatter(access: Access, addresses: Sequence[ir.Value], values: Traceable) -> None:
    """One lane after another, since two may share an index."""
    for lane, address in enumerate(addresses):
        with emit.with_lanes(1):
            _combine_into(address, access, map_ir(lambda v, n=lane: emit.pick(v, [n]), values))


def _combine_into(address: ir.Value, access: Access, value: Traceable) -> None:
    if access.reduce:
        before = decode(memory.read_element(address, access.stored), access.stored)
        value = COMBINE[access.reduce](value, before)
    memory.write_element(address, access.stored, encode(value, access.stored))


@traced
def any_out_of_range(row: Row, vector: ir.Value, index: Value, negative_drops: bool) -> ir.Value:
    """1 if a lane of the row's first read is beyond that operand's limit, else 0."""
    limit = Value(emit.splat(_word(cast(Cursor, row.reads[0]).record, table.LIMIT)), "int64")
    index = Value(index.astype("int64").ir, "int64" if negative_drops else "uint64")
    remaining = emit.intrinsic("smin", _position(row, vector)[1], I64(_target().lanes))
    exists = Value(memory.first_lanes(remaining), "bool")
    return builder().zext(any_lane(exists & (index >= limit.view(index.dtype))), I64)


@traced
def close_row(row: Row) -> None:
    with builder().if_then(builder().icmp_signed(">", row.columns, I64(0)), likely=True):
        for cursor in row.writes:
            if cursor is None or not cursor.held:
                continue
            if cursor.access.reduce:
                value = across_lanes(cursor.access.reduce, cursor.recall())
            else:
                value = map_ir(lambda lanes: emit.pick(lanes, [0]), cursor.recall())
            with emit.with_lanes(1):
                _combine_into(cursor.address, cursor.access, value)
