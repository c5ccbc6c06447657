"""How a CPU kernel reads and writes the rows of its tile, a vector at a time.

These run while the kernel compiles, and emit the code that suits each operand's dtype and stride.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

from llvmlite import ir

from opsmith import dtypes
from opsmith.cpu import memory, table, tiling
from opsmith.cpu.access import Access, cpu_target
from opsmith.cpu.cursors import Cursor, Row, lane_addresses, word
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
from opsmith.scalar.reduction import COMBINE, Carry, across_lanes
from opsmith.scalar.value import Value

# Adding this many terms before widening costs at most 3.5 epsilons of their magnitudes' sum.
BLOCK_TERMS = 8
# Room for a block's sums down each column. Two a whole number of pages apart would stall loads.
BLOCK_COLUMNS = tiling.SUMMED_COLUMNS + 384


def _position(row: Row, vector: ir.Value) -> tuple[ir.Value, ir.Value]:
    column = builder().mul(vector, I64(cpu_target().lanes))
    return column, builder().sub(row.columns, column)


def _streams(cursor: Cursor | None) -> bool:
    """Whether an operand moves through memory along the row."""
    return bool(
        cursor and cursor.access.kind != "position" and not (cursor.held or cursor.scattered)
    )


def _prefetch(cursor: Cursor, column: ir.Value) -> None:
    upcoming = cursor.upcoming
    if cursor.access.fetches_ahead:
        upcoming = builder().add(cursor.address, word(cursor.record, table.AHEAD))
    if upcoming is not None and cursor.access.stride == "unit":
        start = builder().add(upcoming, builder().mul(column, cursor.step))
        for offset in range(
            0, cpu_target().lanes * dtypes.itemsize(cursor.access.stored), memory.CACHE_LINE
        ):
            memory.prefetch(builder().add(start, I64(offset)))


@traced
def load(row: Row, vector: ir.Value) -> tuple[Any, ...]:
    column, remaining = _position(row, vector)
    moving = [cast(Cursor, cursor) for cursor in row.reads if _streams(cursor)]
    for stream in moving:
        _prefetch(stream, column)
    bits = iter(
        memory.by_fullness(
            row.columns,
            column,
            lambda valid: [p for c in moving for p in memory.read(c.span(column, valid))],
        )
    )
    values: list[Any] = []
    for access, cursor in zip(cpu_target().reads, row.reads, strict=True):
        if cursor is None:
            values.append(
                access.value if access.kind == "static" else zero(access.dtype, access.weak)
            )
        elif access.kind == "position":
            values.append(_count_from(cursor, column))
        elif cursor.scattered:
            addresses = lane_addresses(cursor, row, column, remaining, written=False)
            values.append(
                _seen(access, decode(memory.gather(addresses, access.stored), access.stored))
            )
        elif cursor.held:
            values.append(_seen(access, cursor.recall()))
        else:
            parts = [next(bits) for _ in range(dtypes.part_count(access.stored))]
            values.append(_seen(access, decode(parts, access.stored)))
    return tuple(values)


def _seen(access: Access, stored: Traceable) -> Traceable | Carry:
    parts = parts_of(as_dtype(stored, access.dtype))
    value = join_parts([replace(part, weak=access.weak) for part in parts])
    return Carry(value, access.stride == "zero") if access.kind == "carry" else value


def _count_from(cursor: Cursor, column: ir.Value) -> Value:
    """A position has no memory: its address is its value."""
    lanes = cpu_target().lanes
    numbers = Value(ir.VectorType(I64, lanes)(list(range(lanes))), "int64", weak=True)
    first, step = (replace(numbers, ir=emit.splat(n)) for n in (cursor.at(column), cursor.step))
    return first + numbers * step


@traced
def store(row: Row, vector: ir.Value, results: Any) -> None:
    column, remaining = _position(row, vector)
    pending: list[tuple[Cursor, Any]] = []
    down_columns = []
    values = results if isinstance(results, tuple) else (results,)
    for cursor, value in zip(row.writes, values, strict=True):
        if cursor is None:
            continue
        _prefetch(cursor, column)
        cursor = cursor.block or cursor
        if cursor.access.stride == "unit" and (narrow := cursor.access.block_dtype):
            down_columns.append((cursor, _add_to_block(row, vector, as_dtype(value, narrow))))
        elif cursor.scattered:
            addresses = lane_addresses(cursor, row, column, remaining, written=True)
            _scatter(cursor.access, addresses, as_dtype(value, cursor.access.stored))
        elif cursor.held or cursor.access.reduce:
            pending.append((cursor, as_dtype(value, cursor.access.stored)))
        else:
            pending.append((cursor, encode(value, cursor.access.stored)))

    _write_all(row, column, pending)
    if down_columns:
        is_last = builder().icmp_signed("==", row.number, row.last_number)
        with builder().if_then(builder().or_(_ends_block(row.number), is_last)):
            wide = [(c, as_dtype(total, c.access.stored)) for c, total in down_columns]
            _write_all(row, column, wide)
    if blocked := [cursor for cursor in row.writes if cursor and cursor.block]:
        with builder().if_then(_ends_block(vector)):
            for cursor in blocked:
                _end_block(cursor)


def _write_all(row: Row, column: ir.Value, values: Sequence[tuple[Cursor, Any]]) -> None:
    def write(valid: ir.Value | None) -> list[ir.Value]:
        for cursor, value in values:
            (_keep if cursor.held else _write)(cursor, column, valid, value)
        return []

    memory.by_fullness(row.columns, column, write)


def _ends_block(count: ir.Value) -> ir.Value:
    last = I64(BLOCK_TERMS - 1)
    return builder().icmp_unsigned("==", builder().and_(count, last), last)


def _add_to_block(row: Row, vector: ir.Value, term: Traceable) -> Traceable:
    """The sum of the terms in these columns since the block of rows began."""
    begins = _ends_block(builder().sub(row.number, I64(1)))
    totals = []
    for part in parts_of(term):
        slots = emit.stack_slot(part.ir.type, BLOCK_COLUMNS // cpu_target().lanes)
        slot = builder().gep(slots, [vector])
        before = builder().select(begins, part.ir.type(None), builder().load(slot))
        totals.append(part + replace(part, ir=before))
        builder().store(totals[-1].ir, slot)
    return join_parts(totals)


def _end_block(cursor: Cursor) -> None:
    if block := cursor.block:
        cursor.hold(COMBINE["sum"](as_dtype(block.recall(), cursor.access.stored), cursor.recall()))
        block.hold(as_dtype(0, block.access.stored))


def _write(cursor: Cursor, column: ir.Value, valid: ir.Value | None, value: Any) -> None:
    access, span = cursor.access, cursor.span(column, valid)
    if access.reduce:
        total = COMBINE[access.reduce](value, decode(memory.read(span), access.stored))
        value = encode(total, access.stored)
    memory.write(span, value, access.stream)


def _keep(cursor: Cursor, column: ir.Value, valid: ir.Value | None, value: Traceable) -> None:
    if cursor.access.reduce is None:  # A carry: the last lane is the state for the next vector.
        last = I32(cpu_target().lanes - 1) if valid is None else builder().sub(valid, I64(1))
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
    if access.reduce and not access.whole:
        before = decode(memory.read_element(address, access.stored), access.stored)
        value = COMBINE[access.reduce](value, before)
    memory.write_element(address, access.stored, encode(value, access.stored))


@traced
def any_out_of_range(row: Row, vector: ir.Value, index: Value, negative_drops: bool) -> ir.Value:
    """1 if a lane of the row's first read is beyond that operand's limit, else 0."""
    limit = Value(emit.splat(word(cast(Cursor, row.reads[0]).record, table.LIMIT)), "int64")
    index = Value(index.astype("int64").ir, "int64" if negative_drops else "uint64")
    remaining = emit.intrinsic("smin", _position(row, vector)[1], I64(cpu_target().lanes))
    exists = Value(memory.first_lanes(remaining), "bool")
    return builder().zext(any_lane(exists & (index >= limit.view(index.dtype))), I64)


@traced
def close_row(row: Row) -> None:
    with builder().if_then(builder().icmp_signed(">", row.columns, I64(0)), likely=True):
        for cursor in row.writes:
            if cursor is None or not cursor.held:
                continue
            if cursor.access.reduce:
                _end_block(cursor)
                value = across_lanes(cursor.access.reduce, cursor.recall())
            else:
                value = map_ir(lambda lanes: emit.pick(lanes, [0]), cursor.recall())
            with emit.with_lanes(1):
                _combine_into(cursor.address, cursor.access, value)
