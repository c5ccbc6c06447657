"""A thread's place in a CUDA kernel: its row, what it holds in registers, and its addresses.

This, `reading` and `writing` run while the kernel compiles, and emit the code that suits each
operand. Every thread of a block makes the same trips round any loop in which they meet at a
barrier: one that is past the end reads the last element again, and writes nothing. A pass that
this launch does not run emits no code.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from opsmith import dtypes
from opsmith.cuda import grid, memory, teamwork
from opsmith.cuda.target import Access, Call, current
from opsmith.scalar.conversion import Traceable, as_dtype, join_parts, parts_of
from opsmith.scalar.emit import builder
from opsmith.scalar.marker import Traced
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.scalar.value import Value, constant, select


def call_of(formula: Traced) -> Call | None:
    return next((call for call in current().calls if call.formula == formula.__name__), None)


def held() -> dict[str, tuple[str, float | None]]:
    """What lives in registers for the length of a row: each one's dtype, and its first value."""
    found: dict[str, tuple[str, float | None]] = {}
    for call in current().calls:
        for _, access in call.writes:
            name, reduce, dtype = access.name, access.reduce, dtypes.in_registers(access.dtype)
            if access.index:  # The terms that a scatter has yet to add, and their address.
                found[name], found[f"{name}.address"] = (access.stored, 0), ("int64", 0)
            elif reduce:
                dtype = running_dtype(reduce, dtype) if access.is_total else dtype
                found[name] = dtype, identity(reduce, dtype)
            elif call.per_row:
                found[name] = dtype, None
    return found


def lanes(per_row: bool) -> range:
    """The elements, or the rows, that a thread takes at once."""
    return range(1 if per_row and not current().across else current().width)


def word(words: Sequence[ir.Value], name: str) -> Value:
    return Value(words[current().words.index(name)], "int64")


def unravel(words: Sequence[ir.Value], number: Value, dims: range, wide: bool) -> list[Value]:
    """With `wide`, `number` counts groups of the elements that a thread takes at once."""
    number, coordinates = number * (current().width if wide else 1), list[Value]()
    for dim in reversed(dims[1:]):
        size = word(words, f"size.{dim}")
        outer = Value(builder().udiv(number.ir, size.ir), "int64")
        coordinates.insert(0, number - outer * size)
        number = outer
    return [number, *coordinates] if dims else []


@dataclass(frozen=True)
class Row:
    words: tuple[ir.Value, ...]
    exists: Value
    coordinates: tuple[Value, ...]
    # For each of `held()`, and each row that the thread has, a stack slot a part.
    slots: tuple[tuple[tuple[ir.Value, ...], ...], ...] = ()

    def word(self, name: str) -> Value:
        return word(self.words, name)

    def passed(self, name: str, stored: str) -> Traceable:
        return memory.from_words([self.word(f"{name}.{n}") for n in (0, 1)], stored)

    def recall(self, name: str, lane: int = 0) -> Traceable:
        dtype = dtypes.real_of(held()[name][0])
        return join_parts([Value(builder().load(slot), dtype) for slot in self._slots(name, lane)])

    def hold(self, name: str, lane: int, value: Any) -> None:
        parts = parts_of(as_dtype(value, held()[name][0]))
        for slot, part in zip(self._slots(name, lane), parts, strict=True):
            builder().store(part.ir, slot)

    def _slots(self, name: str, lane: int) -> tuple[ir.Value, ...]:
        return self.slots[list(held()).index(name)][lane if current().across else 0]

    def leads(self) -> Value:
        """Whether this is the thread that writes what is constant along the row."""
        return self.exists & (teamwork.member() == 0)

    def locate(self, call: Call, column: ir.Value) -> tuple[Value, list[Value]]:
        """Whether the thread has an element here, and the coordinates that it reads."""
        target = current()
        if call.per_row:
            return self.leads(), list(self.coordinates)
        if not target.column_rank:
            return self.exists, list(self.coordinates)
        wanted, last = Value(column, "int64"), self.word("columns") - 1
        clamped = select(wanted <= last, wanted, last)
        dims = range(target.row_rank, target.row_rank + target.column_rank)
        number = last - clamped if call.reverse else clamped
        own = unravel(self.words, number, dims, not target.across)
        return self.exists & (wanted <= last), [*self.coordinates, *own]

    def addresses(self, access: Access, coordinates: Sequence[Value], lanes: range) -> list[Value]:
        """Of each of the thread's elements, before any index has chosen a row."""
        target, address = current(), self.word(f"{access.name}.start")
        if access.has_copies:
            address += self._copy(access) * self.word(f"{access.name}.copy_stride")
        for dim, coordinate in enumerate(coordinates):
            address += coordinate * self._stride(access, dim)
        if len(lanes) == 1:
            return [address]
        inner = target.row_rank - 1 if target.across else len(access.strides) - 1
        return [address + lane * self._stride(access, inner) for lane in lanes]

    def _copy(self, access: Access) -> Value:
        if not access.index:
            return grid.part()
        # Atomics can share a copy, and there is a power of two of them.
        return (grid.part() + Value(grid.block(), "int64")) & (
            self.word(f"{access.name}.copies") - 1
        )

    def _stride(self, access: Access, dim: int) -> Value:
        if access.strides[dim] == "any":
            return self.word(f"{access.name}.stride.{dim}")
        size = 1 if access.kind == "position" else dtypes.itemsize(access.stored)
        return constant(size if access.strides[dim] == "unit" else 0, "int64")
