"""How a CUDA kernel reads and writes its rows.

These run while the kernel compiles, and emit the code that suits each operand. Every thread of
a block makes the same trips round the loops, so that all can meet at a barrier: one that is past
the end reads the last element again, and writes nothing. A pass that this launch does not run
emits no code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from opsmith import dtypes
from opsmith.cuda import grid, machine, memory, teamwork
from opsmith.cuda.target import Access, Call, current
from opsmith.job import zero
from opsmith.scalar import emit
from opsmith.scalar.conversion import Traceable, as_dtype, join_parts, parts_of
from opsmith.scalar.emit import I64, builder
from opsmith.scalar.marker import Traced, traced
from opsmith.scalar.reduction import COMBINE, identity, running_dtype
from opsmith.scalar.value import Value, constant, select

Elements = tuple[tuple[Any, ...], ...]  # For each element that a thread has, a formula's values.


@dataclass(frozen=True)
class Row:
    words: tuple[ir.Value, ...]
    exists: Value
    coordinates: tuple[Value, ...]
    # For each of `_held()`, and each row that the thread has, a stack slot a part.
    slots: tuple[tuple[tuple[ir.Value, ...], ...], ...] = ()

    def word(self, name: str) -> Value:
        return _word(self.words, name)

    def passed(self, name: str, stored: str) -> Traceable:
        return memory.from_words([self.word(f"{name}.{n}").ir for n in (0, 1)], stored)

    def recall(self, name: str, lane: int) -> Traceable:
        dtype = dtypes.real_of(_held()[name][0])
        return join_parts([Value(builder().load(slot), dtype) for slot in self._slots(name, lane)])

    def hold(self, name: str, lane: int, value: Any) -> None:
        parts = parts_of(as_dtype(value, _held()[name][0]))
        for slot, part in zip(self._slots(name, lane), parts, strict=True):
            builder().store(part.ir, slot)

    def _slots(self, name: str, lane: int) -> tuple[ir.Value, ...]:
        return self.slots[list(_held()).index(name)][lane if current().across else 0]


def _word(words: Sequence[ir.Value], name: str) -> Value:
    return Value(words[current().words.index(name)], "int64")


def _call(formula: Traced) -> Call | None:
    return next((call for call in current().calls if call.formula == formula.__name__), None)


def _is_total(access: Access) -> bool:
    return access.reduce is not None and access.index is None and access.kind != "carry"


def _held() -> dict[str, tuple[str, str | None]]:
    """What lives in registers for the length of a row: each one's dtype, and its reduction."""
    held: dict[str, tuple[str, str | None]] = {}
    for call in current().calls:
        for _, access in call.writes:
            if access.reduce and _is_total(access):
                held[access.name] = running_dtype(access.reduce, access.dtype), access.reduce
            elif access.kind == "carry" or (call.per_row and not access.index):
                held[access.name] = dtypes.in_registers(access.dtype), access.reduce
    return held


def _lanes(per_row: bool) -> range:
    return range(1 if per_row and not current().across else current().width)


def _unravel(words: Sequence[ir.Value], number: Value, dims: range, wide: bool) -> list[Value]:
    """With `wide`, `number` counts groups of the elements that a thread takes at once."""
    number, coordinates = number * (current().width if wide else 1), list[Value]()
    for dim in reversed(dims[1:]):
        size = _word(words, f"size.{dim}")
        outer = Value(builder().udiv(number.ir, size.ir), "int64")
        coordinates.insert(0, number - outer * size)
        number = outer
    return [number, *coordinates] if dims else []


@traced
def row_count(words: Any) -> ir.Value:
    return _word(machine.parameters(words), "rows").ir


@traced
def open_row(words: Any, number: ir.Value) -> Row:
    target, words = current(), machine.parameters(words)
    wanted, count = Value(number, "int64"), _word(words, "rows")
    exists = wanted < count
    clamped = select(exists, wanted, count - 1)
    coordinates = _unravel(words, clamped, range(target.row_rank), target.across)
    slots = tuple(
        tuple(
            tuple(emit.stack_slot(part.ir.type) for part in parts_of(zero(dtype)))
            for _ in _lanes(per_row=True)
        )
        for dtype, _ in _held().values()
    )
    row = Row(words, exists, tuple(coordinates), slots)
    for name, (dtype, reduce) in _held().items():
        for lane in _lanes(per_row=True) if reduce else ():
            row.hold(name, lane, identity(str(reduce), dtype))
    return row


@traced
def column_count(row: Row, formula: Traced) -> ir.Value:
    if _call(formula) is None:
        return I64(0)
    return row.word("columns").ir if current().column_rank else I64(1)


def _locate(row: Row, call: Call, column: ir.Value) -> tuple[Value, list[Value]]:
    """Whether the thread has an element here, and the coordinates that it reads."""
    target = current()
    if call.per_row:
        return row.exists & (teamwork.member() == 0), list(row.coordinates)
    if not target.column_rank:
        return row.exists, list(row.coordinates)
    wanted, last = Value(column, "int64"), row.word("columns") - 1
    clamped = select(wanted <= last, wanted, last)
    dims = range(target.row_rank, target.row_rank + target.column_rank)
    own = _unravel(row.words, last - clamped if call.reverse else clamped, dims, not target.across)
    return row.exists & (wanted <= last), [*row.coordinates, *own]


def _stride(row: Row, access: Access, dim: int) -> Value:
    if access.strides[dim] == "any":
        return row.word(f"{access.name}.stride.{dim}")
    size = 1 if access.kind == "position" else dtypes.itemsize(access.stored)
    return constant(size if access.strides[dim] == "unit" else 0, "int64")


def _addresses(row: Row, access: Access, coordinates: Sequence[Value], lanes: range) -> list[Value]:
    """Of each of the thread's elements, before any index has chosen a row."""
    target, address = current(), row.word(f"{access.name}.start")
    for dim, coordinate in enumerate(coordinates):
        address += coordinate * _stride(row, access, dim)
    if len(lanes) == 1:
        return [address]
    step = _stride(row, access, target.row_rank - 1 if target.across else len(access.strides) - 1)
    return [address + lane * step for lane in lanes]


def _follow_index(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value]
) -> tuple[Value, Value]:
    """Whether the index is in range, and how far it moves an address. Lanes share an index."""
    chooser = next(read for read in call.reads if read.name == access.index)
    (index,) = _read(row, call, chooser, coordinates, range(1))
    position = parts_of(index)[0].astype("int64")
    inside = position.view("uint64") < row.word(f"{access.name}.limit").view("uint64")
    return inside, position * row.word(f"{access.name}.index_stride")


def _read(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], lanes: range
) -> list[Traceable]:
    if access.kind in ("held", "carry"):
        return [row.recall(access.name, lane) for lane in lanes]
    if access.kind == "position":  # It has no memory: its address is its value.
        return list(_addresses(row, access, coordinates, lanes))

    def fetch(moved: Value | int) -> list[Traceable]:
        if access.kind == "uniform":
            return [row.passed(f"{access.name}.value", access.stored)] * len(lanes)
        addresses = _addresses(row, access, coordinates, lanes)
        starts, count = (addresses[:1], len(lanes)) if access.packed else (addresses, 1)
        how = access.stored, count, access.packed, access.read_only
        return [value for start in starts for value in memory.read(start + moved, *how)]

    if access.index is None:
        return fetch(0)
    inside, distance = _follow_index(row, call, access, coordinates)
    filler = row.passed(f"{access.name}.fill", access.stored)
    return memory.read_if(inside, lambda: fetch(distance), filler)


def _seen(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], lanes: range
) -> list[Any]:
    if access.kind == "static":
        return [access.value] * len(lanes)
    if access.kind == "zero":
        return [zero(access.dtype, access.weak)] * len(lanes)
    stored = _read(row, call, access, coordinates, lanes)
    values = [memory.weakened(as_dtype(value, access.dtype), access.weak) for value in stored]
    if access.kind == "carry":
        return [teamwork.TeamCarry(value, current().team > 1) for value in values]
    return values


@traced
def load(row: Row, formula: Traced, column: ir.Value) -> Elements:
    if (call := _call(formula)) is None:
        return ()
    (_, coordinates), lanes = _locate(row, call, column), _lanes(call.per_row)
    reads = [_seen(row, call, access, coordinates, lanes) for access in call.reads]
    return tuple(tuple(values[lane] for values in reads) for lane in lanes)


@traced
def apply(formula: Traced, elements: Elements) -> Elements:
    count, outcomes = formula.function.__code__.co_argcount, []
    for values in elements:
        results = formula(*values[:count])
        outcomes.append((*(results if isinstance(results, tuple) else (results,)), *values[count:]))
    return tuple(outcomes)


@traced
def store(row: Row, formula: Traced, column: ir.Value, elements: Elements) -> None:
    if (call := _call(formula)) is None:
        return
    exists, coordinates = _locate(row, call, column)
    for source, access in call.writes:
        for lane, results in enumerate(elements):
            if access.kind == "carry":
                row.hold(access.name, lane, _final_state(results[source]))
            elif call.per_row and not access.index:
                row.hold(access.name, lane, results[source])
    with builder().if_then(exists.ir), emit.inner_scope():
        for source, access in call.writes:
            values = [results[source] for results in elements]
            if _is_total(access):
                _add_to_total(row, access, values)
            elif access.index:
                _scatter(row, call, access, coordinates, values)
            elif access.kind == "memory":
                _write(access, _addresses(row, access, coordinates, range(len(values))), values)


@traced
def once(row: Row, formula: Traced) -> None:
    """A pass with one element a row. Every member works it out, and the first writes it."""
    store(row, formula, I64(0), apply(formula, load(row, formula, I64(0))))


def _final_state(state: Traceable) -> Traceable:
    last = current().team - 1
    return teamwork.from_member(state, last) if last else state


def _add_to_total(row: Row, access: Access, values: Sequence[Any]) -> None:
    for lane, value in enumerate(values):
        total = row.recall(access.name, lane)
        row.hold(access.name, lane, COMBINE[str(access.reduce)](as_dtype(value, total.dtype), total))


def _write(access: Access, addresses: Sequence[Value], values: Sequence[Any]) -> None:
    if access.packed:
        memory.write(addresses[0], access.stored, values, packed=True)
        return
    for address, value in zip(addresses, values, strict=True):
        memory.write(address, access.stored, [value], packed=False)


def _scatter(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], values: Sequence[Any]
) -> None:
    inside, distance = _follow_index(row, call, access, coordinates)
    addresses = _addresses(row, access, coordinates, range(len(values)))
    with builder().if_then(inside.ir), emit.inner_scope():
        for address, value in zip(addresses, values, strict=True):
            term = as_dtype(value, access.stored)
            memory.combine_atomically(address + distance, str(access.reduce), term)


@traced
def close_pass(row: Row, formula: Traced) -> None:
    if (call := _call(formula)) is None:
        return
    target, lanes = current(), _lanes(per_row=True)
    for access in (access for _, access in call.writes if _is_total(access)):
        totals = [teamwork.total(str(access.reduce), row.recall(access.name, n)) for n in lanes]
        for lane, total in enumerate(totals):
            row.hold(access.name, lane, total)
        if access.kind != "memory":
            continue
        with builder().if_then((row.exists & (teamwork.member() == 0)).ir), emit.inner_scope():
            addresses = _addresses(row, access, row.coordinates, lanes)
            if target.split:
                moved = Value(grid.part(), "int64") * row.word(f"{access.name}.part_stride")
                addresses = [address + moved for address in addresses]
            _write(access, addresses, totals)
    # Walking the other way, a member reads what its fellows wrote.
    if target.team > 1 and any(other.reverse for other in target.calls):
        machine.sync_warp()
