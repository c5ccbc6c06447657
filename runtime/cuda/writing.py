"""How a CUDA kernel applies a formula, and writes, sums or scatters its results."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from opsmith.cuda import machine, memory, teamwork
from opsmith.cuda.reading import Elements, follow_index, load
from opsmith.cuda.row import Row, call_of, lanes
from opsmith.cuda.target import Access, Call, current
from opsmith.scalar import emit
from opsmith.scalar.conversion import Traceable, as_dtype, parts_of
from opsmith.scalar.emit import I64, builder
from opsmith.scalar.marker import Traced, traced
from opsmith.scalar.reduction import COMBINE
from opsmith.scalar.value import Value


@traced
def apply(formula: Traced, elements: Elements) -> Elements:
    count, outcomes = formula.function.__code__.co_argcount, []
    for values in elements:
        results = formula(*values[:count])
        outcomes.append((*(results if isinstance(results, tuple) else (results,)), *values[count:]))
    return tuple(outcomes)


@traced
def store(row: Row, formula: Traced, column: ir.Value, elements: Elements) -> None:
    if (call := call_of(formula)) is None:
        return
    exists, coordinates = row.locate(call, column)
    for source, access in call.writes:
        for lane, results in enumerate(elements):
            if access.kind == "carry":
                row.hold(access.name, lane, _final_state(results[source]))
            elif call.per_row and not access.index:
                row.hold(access.name, lane, results[source])
    with builder().if_then(exists.ir), emit.inner_scope():
        for source, access in call.writes:
            values = [results[source] for results in elements]
            if access.is_total:
                _add_to_total(row, access, values)
            elif access.index:
                _scatter(row, call, access, coordinates, *values)
            elif access.kind == "memory":
                _write(row, access, coordinates, values)


@traced
def once(row: Row, formula: Traced) -> None:
    """A pass with one element a row. Every member works it out, and the first writes it."""
    store(row, formula, I64(0), apply(formula, load(row, formula, I64(0))))
    close_pass(row, formula)


def _final_state(state: Traceable) -> Traceable:
    last = current().team - 1
    return teamwork.from_member(state, last) if last else state


def _add_to_total(row: Row, access: Access, values: Sequence[Any]) -> None:
    combine = COMBINE[str(access.reduce)]
    for lane, value in enumerate(values):
        total = row.recall(access.name, lane)
        row.hold(access.name, lane, combine(as_dtype(value, total.dtype), total))


def _write(row: Row, access: Access, coordinates: Sequence[Value], values: Sequence[Any]) -> None:
    addresses = row.addresses(access, coordinates, range(len(values)))
    if access.packed:
        memory.write(addresses[0], access.stored, values, packed=True)
        return
    for address, value in zip(addresses, values, strict=True):
        memory.write(address, access.stored, [value], packed=False)


def _scatter(
    row: Row, call: Call, access: Access, coordinates: Sequence[Value], value: Any
) -> None:
    """Terms gather in a register until the address changes, which with sorted ids is seldom."""
    inside, distance = follow_index(row, call, access, coordinates)
    address = row.addresses(access, coordinates, range(1))[0] + distance
    term, pending = as_dtype(value, access.stored), _pending_address(row, access)
    with builder().if_then(inside.ir), emit.inner_scope():
        _flush(row, access, address != pending)
        total = COMBINE[str(access.reduce)](term, row.recall(access.name))
        row.hold(access.name, 0, teamwork.choose(address != pending, term, total))
        row.hold(f"{access.name}.address", 0, address)


def _pending_address(row: Row, access: Access) -> Value:
    return parts_of(row.recall(f"{access.name}.address"))[0]


def _flush(row: Row, access: Access, due: Value | bool = True) -> None:
    address = _pending_address(row, access)
    with builder().if_then(((address != 0) & due).ir), emit.inner_scope():
        memory.combine_atomically(address, str(access.reduce), row.recall(access.name))


@traced
def close_pass(row: Row, formula: Traced) -> None:
    if (call := call_of(formula)) is None:
        return
    target, own = current(), lanes(per_row=True)
    for _, access in call.writes:
        name = access.name
        if access.index:
            _flush(row, access)
            row.hold(f"{name}.address", 0, 0)
        for lane in own if access.is_total else ():
            row.hold(name, lane, teamwork.total(str(access.reduce), row.recall(name, lane)))
        if (
            access.has_copies
            if access.kind == "carry"
            else access.is_total and access.kind != "held"
        ):
            with builder().if_then(row.leads().ir), emit.inner_scope():
                _write(row, access, row.coordinates, [row.recall(name, lane) for lane in own])
    # Walking the other way, a member reads what its fellows wrote.
    if target.team > 1 and any(other.reverse for other in target.calls):
        machine.sync_warp()
