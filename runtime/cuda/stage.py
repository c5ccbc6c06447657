"""One launch: chooses the kernel's vector width and teams, and lays out its parameters."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opsmith import dtypes
from opsmith.cuda.scans import joining_ops
from opsmith.cuda.target import Access, Call, CudaTarget, Stride
from opsmith.cuda.task import Operand, Place, Task
from opsmith.cuda.teams import Limits, Scan, Teams, form_teams
from opsmith.places import merged
from opsmith.program import Pass
from opsmith.signature import Shape
from opsmith.undisturbed import cached_property

VECTOR_BYTES = 16
MAX_WIDTH = 8
MAX_WORDS = 512  # A kernel's parameters fill at most 4 KB.

# A parameter's value, and the slot, if any, whose contents each call adds to it.
Word = tuple[int, int | None]


@dataclass(frozen=True)
class Launch:
    passes: tuple[Pass, ...]  # The last one's kernel holds them all.
    target: CudaTarget
    grid: tuple[int, int]
    words: tuple[Word, ...]


@dataclass(frozen=True)
class Stage:
    shape: Shape
    rows: tuple[int, ...]
    columns: tuple[int, ...]
    tasks: tuple[Task, ...]
    computation: str
    limits: Limits
    aligned: bool  # Whether every array starts at a multiple of VECTOR_BYTES.

    @cached_property
    def _placed(self) -> list[tuple[Operand, Place]]:
        return [pair for task in self.tasks for pair in task.placed()]

    @cached_property
    def _rows(self) -> list[tuple[int, int]]:
        return merged(self.shape, self.rows, [place.strides for _, place in self._placed])

    @cached_property
    def _columns(self) -> list[tuple[int, int]]:
        return merged(self.shape, self.columns, [place.strides for _, place in self._placed])

    @cached_property
    def _scans(self) -> Scan:
        joined = [joining_ops(task, self.computation) for task in self.tasks if task.scans]
        return None if not joined else "in parts" if all(joined) else "in order"

    @cached_property
    def _across(self) -> bool:
        if not (self._rows and self._columns):
            return not self._columns
        few = self._scans and math.prod(size for _, size in self._rows) < self.limits.warp
        return self._rows[-1][0] > self._columns[-1][0] and not few

    @cached_property
    def _inner(self) -> tuple[int, int] | None:
        """The dimension along which a thread's elements lie, and its size."""
        runs = self._rows if self._across else self._columns
        return runs[-1] if runs else None

    @cached_property
    def best_width(self) -> int:
        """The vector width, were the inner dimension a multiple of it."""
        if self._inner is None or self._scans or not self.aligned:
            return 1
        moving = [pair for pair in self._placed if pair[1].strides[self._inner[0]]]
        indices = {operand.index for operand, _ in self._placed}
        # Atomics coalesce only if neighbouring threads update neighbouring elements.
        scatters = any(write.index for task in self.tasks for write in task.writes)
        if scatters or any(operand.buffer.name in indices for operand, _ in moving):
            return 1
        sizes = [
            dtypes.itemsize(p.stored) for o, p in moving if p.slot is not None and not o.reduce
        ]
        width = min(MAX_WIDTH, VECTOR_BYTES // max(sizes, default=VECTOR_BYTES))
        return width if any(self._is_packed(place, width) for _, place in moving) else 1

    @cached_property
    def _width(self) -> int:
        return math.gcd(self.best_width, self._inner[1]) if self._inner else 1

    def _is_packed(self, place: Place, width: int) -> bool:
        size = dtypes.itemsize(place.stored)
        if not self.aligned or place.slot is None or size * width > VECTOR_BYTES:
            return False
        inner = self._inner[0] if self._inner and width > 1 else None
        if inner is not None and place.strides[inner] != size:
            return False
        steps = [place.strides[dim] for dim, _ in (*self._rows, *self._columns) if dim != inner]
        steps += [place.offset, place.index_stride, place.copy_stride]
        return all(step % (size * width) == 0 for step in steps)

    @cached_property
    def _counts(self) -> tuple[int, int]:
        """How many turns of a team, and of a thread, cover the rows and the columns."""
        rows, columns = (math.prod(n for _, n in runs) for runs in (self._rows, self._columns))
        return (rows // self._width, columns) if self._across else (rows, columns // self._width)

    @cached_property
    def teams(self) -> Teams:
        return form_teams(self.limits, *self._counts, self._across, self._scans)

    def launch(self, parts: int = 1) -> Launch:
        runs, team = [*self._rows, *self._columns], self.teams.size
        words: dict[str, Word] = {"rows": (self._counts[0], None)}
        words["columns"] = self._counts[1], None
        if parts > 1:
            words["part_length"] = -(-self._counts[1] // (parts * team)) * team, None
        words |= {f"size.{n}": (size, None) for n, (_, size) in enumerate(runs)}
        for operand, place in self._placed:
            words |= {f"{operand.buffer.name}.{k}": v for k, v in self._words(operand, place)}
        if len(words) > MAX_WORDS:
            raise ValueError("too many arrays and dimensions for one CUDA kernel")
        target = CudaTarget(
            self.computation,
            warp=self.limits.warp,
            block=self.teams.block,
            team=team,
            across=self._across,
            width=self._width,
            split=parts > 1,
            row_rank=len(self._rows),
            column_rank=len(self._columns),
            words=tuple(words),
            calls=tuple(map(self._call, self.tasks)),
        )
        passes = tuple(task.source for task in self.tasks)
        return Launch(passes, target, (self.teams.blocks, parts), tuple(words.values()))

    def _strides(self, operand: Operand, place: Place) -> tuple[Stride, ...]:
        size = 1 if operand.buffer.role == "position" else dtypes.itemsize(place.stored)
        known: dict[int, Stride] = {0: "zero", size: "unit"}
        return tuple(known.get(place.strides[d], "any") for d, _ in (*self._rows, *self._columns))

    def _words(self, operand: Operand, place: Place) -> Iterator[tuple[str, Word]]:
        if operand.index:
            yield from ((f"fill.{n}", (bits, None)) for n, bits in enumerate(place.bits))
            yield "index_stride", (place.index_stride, None)
            yield "limit", (place.limit, None)
        if place.uniform:
            for n, bits in enumerate(place.bits):
                yield f"value.{n}", (bits, None) if place.slot is None else (0, place.slot + n)
            return
        yield "start", (place.offset, place.slot)
        runs = [*self._rows, *self._columns]
        for n, stride in enumerate(self._strides(operand, place)):
            if stride == "any":
                yield f"stride.{n}", (place.strides[runs[n][0]], None)
        if place.copies > 1:
            yield "copies", (place.copies, None)
            yield "copy_stride", (place.copy_stride, None)

    def _call(self, task: Task) -> Call:
        per_row = task.source.per_row
        reads = tuple(self._access(read, per_row) for read in task.reads)
        writes = tuple(
            (write.source, self._access(write, per_row or bool(write.reduce and not write.index)))
            for write in task.writes
        )
        return Call(task.source.formula.__name__, reads, writes, per_row, task.reverse, task.when)

    def _access(self, operand: Operand, per_row: bool) -> Access:
        buffer, place = operand.buffer, operand.place
        kind: Any = buffer.role
        if place is None:
            kind = kind if kind in ("static", "zero", "carry") else "held"
            value = buffer.value if kind == "static" else None
            return Access(
                buffer.name,
                kind,
                buffer.dtype,
                weak=buffer.weak,
                reduce=operand.reduce,
                value=value,
            )
        width = 1 if per_row and not self._across else self._width
        return Access(
            buffer.name,
            "uniform" if place.uniform else kind if kind in ("position", "carry") else "memory",
            buffer.dtype,
            place.stored,
            buffer.weak,
            self._strides(operand, place),
            self._is_packed(place, width) and not place.uniform,
            place.read_only,
            operand.index,
            operand.reduce,
            place.copies > 1,
        )
