"""How a CUDA kernel finds its rows and columns, and reads them."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

from llvmlite import ir

from opsmith.cuda import grid, machine, memory, teamwork
from opsmith.cuda.row import Row, call_of, held, lanes, unravel, word
from opsmith.cuda.target import Access, Call, current
from opsmith.job import zero
from opsmith.scalar import emit
from opsmith.scalar.arithmetic import minimum, truth
from opsmith.scalar.conversion import Traceable, as_dtype, join_parts, parts_of
from opsmith.scalar.emit import I64
from opsmith.scalar.marker import Traced, traced
from opsmith.scalar.value import Value, constant, select

Elements = tuple[tuple[Any, ...], ...]  # For each element that a thread has, a formula's values.


@traced
def row_count(words: Any) -> ir.Value:
    return word(machine.parameters(words), "rows").ir


@traced
def open_row(words: Any, number: ir.Value) -> Row:
    target, words = current(), machine.parameters(words)
    wanted, count = Value(number, "int64"), word(words, "rows")
    exists = wanted < count
    clamped = select(exists, wanted, count - 1)
    coordinates = unravel(words, clamped, range(target.row_rank), target.across)
    slots = tuple(
        tuple(
            tuple(emit.stack_slot(part.ir.type) for part in parts_of(zero(dtype)))
            for _ in lanes(per_row=True)
        )
        for dtype, _ in held().values()
    )
    row = Row(words, exists, tuple(coordinates), slots)
    for name, (_, start) in held().items():
        for lane in () if start is None else lanes(per_row=True):
            row.hold(name, lane, start)
    for access in (read for call in target.calls for read in call.reads):
        if access.kind == "carry" and access.has_copies:
            row.hold(access.name, 0, *_fetch(row, access, coordinates, range(1)))
    return row


@traced
def first_column(row: Row) -> ir.Value:
    """Each of the blocks that share a row takes one stretch of it."""
    return (grid.part() * row.word("part_length")).ir if current().split else I64(0)


@traced
def end_column(row: Row, formula: Traced) -> ir.Value:
    if (call := call_of(formula)) is None:
        return I64(0)
    end = row.word("columns") if current().column_rank else constant(1, "int64")
    if current().split:
        end = minimum((grid.part() + 1) * row.word("part_length"), end)
    return (select(_is_needed(row, call), end, 0) if call.when else end).ir


def _is_needed(row: Row, call: Call) -> Value:
    """By any of the thread's rows. A rare pass only adds to totals, so its loop has no barrier."""
    test = next(read for read in call.reads if read.name == call.when)
    flags = _read(row, call, test, row.locate(call, I64(0))[1], lanes(per_row=True))
    return reduce(operator.or_, map(truth, flags))


def follow_index(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value]
) -> tuple[Value, Value]:
    """Whether the index is in range, and how far it moves an address. Lanes share an index."""
    chooser = next(read for read in call.reads if read.name == access.index)
    (index,) = _read(row, call, chooser, coordinates, range(1))
    position = parts_of(index)[0].astype("int64")
    inside = position.view("uint64") < row.word(f"{access.name}.limit").view("uint64")
    return inside, position * row.word(f"{access.name}.index_stride")


def _fetch(
    row: Row, access: Access, coordinates: Sequence[Value], lanes: range, moved: Value | int = 0
) -> list[Traceable]:
    if access.kind == "uniform":
        return [row.passed(f"{access.name}.value", access.stored)] * len(lanes)
    addresses = row.addresses(access, coordinates, lanes)
    starts, count = (addresses[:1], len(lanes)) if access.packed else (addresses, 1)
    how = access.stored, count, access.packed, access.read_only
    return [value for start in starts for value in memory.read(start + moved, *how)]


def _read(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], lanes: range
) -> list[Traceable]:
    if access.kind in ("held", "carry"):
        return [row.recall(access.name, lane) for lane in lanes]
    if access.kind == "position":  # It has no memory: its address is its value.
        return list(row.addresses(access, coordinates, lanes))
    if access.index is None:
        return _fetch(row, access, coordinates, lanes)
    inside, distance = follow_index(row, call, access, coordinates)
    filler = row.passed(f"{access.name}.fill", access.stored)
    return memory.read_if(inside, lambda: _fetch(row, access, coordinates, lanes, distance), filler)


def _seen(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], lanes: range
) -> list[Any]:
    if access.kind == "static":
        return [access.value] * len(lanes)
    if access.kind == "zero":
        return [zero(access.dtype, access.weak)] * len(lanes)
    values = [
        join_parts([replace(p, weak=access.weak) for p in parts_of(as_dtype(value, access.dtype))])
        for value in _read(row, call, access, coordinates, lanes)
    ]
    if access.kind == "carry":
        return [teamwork.TeamCarry(value, current().team > 1) for value in values]
    return values


@traced
def load(row: Row, formula: Traced, column: ir.Value) -> Elements:
    if (call := call_of(formula)) is None:
        return ()
    (_, coordinates), own = row.locate(call, column), lanes(call.per_row)
    reads = [_seen(row, call, access, coordinates, own) for access in call.reads]
    return tuple(tuple(values[lane] for values in reads) for lane in own)
