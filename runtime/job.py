"""A program bound to shapes, dtypes and settings: all that a backend needs to run it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from opsmith import dtypes
from opsmith.geometry import Geometry, Placement
from opsmith.program import Pass, Program, Reduce, Write
from opsmith.scalar import emit
from opsmith.scalar.conversion import as_dtype, join_parts, materialise, parts_of
from opsmith.scalar.reduction import Carry, total_dtype

Role = Literal["argument", "result", "temporary", "carry", "constant", "position", "static", "zero"]


@dataclass(frozen=True)
class Buffer:
    name: str
    role: Role
    dtype: str = "bool"  # As formulas see it.
    stored: str = "bool"  # As memory holds it, once complete.
    weak: bool = False
    placement: Placement | None = None
    reduce: Reduce | None = None  # Set where several elements of the space land on one of its own.
    optional: bool = False
    value: Any = None  # Of a constant or static, or what an index out of range reads.

    @property
    def index(self) -> str | None:
        """The input that chooses its rows, if any."""
        return self.placement.index if self.placement else None


@dataclass(frozen=True)
class Step:
    source: Pass
    reads: tuple[Buffer, ...]
    writes: tuple[Buffer | None, ...]  # None where nobody wants the value.
    reverse: bool = False
    cost: int = 1  # Roughly, instructions an element.


@dataclass(frozen=True)
class Job:
    name: str
    geometry: Geometry
    computation: str
    steps: tuple[Step, ...]
    # In the order of a call's arrays and of its results; None where there is none.
    arguments: tuple[Buffer | None, ...]
    results: tuple[Buffer | None, ...]


class Kind(NamedTuple):
    dtype: str
    weak: bool


def needed(program: Program, wanted: Iterable[str]) -> set[str]:
    """Every name that computing `wanted` reads or writes."""
    live = set(wanted)
    for source in reversed(program):
        before = -1
        while len(live) != before:  # A carry is needed by the writes that read it, and so on.
            before = len(live)
            for write in source.writes:
                if write.name in live:
                    live.update(source.reads if write.needs is None else write.needs)
    return live


def bind_steps(
    program: Program,
    geometry: Geometry,
    computation: str,
    known: Mapping[str, Buffer],
    wanted: Iterable[str],
) -> tuple[tuple[Step, ...], dict[str, Buffer]]:
    """Types the passes that `wanted` needs. What they write beyond `known` is temporary."""
    live, buffers, steps = needed(program, wanted), dict(known), []
    for source in program:
        for write in source.writes:
            if write.carry:
                state = dtypes.accumulator_of(computation)
                carry = Buffer(
                    write.name, "carry", state, state, False, geometry.rows, write.reduce
                )
                buffers[write.name] = carry
        reads = tuple(buffers[name] for name in source.reads)
        kinds, cost = _trace(source, computation, tuple(map(_outline, reads)))
        for write, kind in zip(source.writes, kinds, strict=True):
            if write.name not in buffers:
                buffers[write.name] = _temporary(source, write, kind, geometry, computation)
        writes = tuple(buffers[w.name] if w.name in live else None for w in source.writes)
        if any(writes):
            reverse = source.reverse
            reverse = buffers[reverse].value if isinstance(reverse, str) else reverse
            reads = tuple(read if read.name in live else _unread(read) for read in reads)
            steps.append(Step(source, reads, writes, bool(reverse), cost))
    return tuple(steps), buffers


def _unread(buffer: Buffer) -> Buffer:
    return buffer if buffer.role == "static" else replace(buffer, role="zero")


def _temporary(
    source: Pass, write: Write, kind: Kind, geometry: Geometry, computation: str
) -> Buffer:
    dtype = total_dtype(write.reduce, kind.dtype, computation) if write.reduce else kind.dtype
    if write.name in geometry.placements and kind.dtype != "bool":
        dtype = kind.dtype  # Sums by index keep their dtype; only those along an axis widen.
    everywhere = Placement(geometry.shape, tuple(range(len(geometry.shape))))
    placement = geometry.rows if source.per_row or write.reduce else everywhere
    stored = dtypes.in_registers(dtype)
    return Buffer(
        write.name, "temporary", dtype, stored, kind.weak, placement, write.reduce, write.optional
    )


def _outline(buffer: Buffer) -> tuple[Any, ...]:
    if buffer.role == "static":
        return ("static", buffer.value)
    return ("carry" if buffer.role == "carry" else "value", buffer.dtype, buffer.weak)


def zero(dtype: str, weak: bool = False) -> Any:
    """A traced 0, which stands in for what is absent or unread."""
    return join_parts([replace(part, weak=weak) for part in parts_of(as_dtype(0, dtype))])


@lru_cache(maxsize=4096)
def _trace(
    source: Pass, computation: str, reads: Sequence[tuple[Any, ...]]
) -> tuple[tuple[Kind, ...], int]:
    with emit.dry_run(emit.Target(computation)):
        arguments = [
            rest[0] if kind == "static" else Carry(zero(*rest)) if kind == "carry" else zero(*rest)
            for kind, *rest in reads
        ]
        results = source.formula(*arguments)
        values = map(materialise, results if isinstance(results, tuple) else (results,))
        kinds = tuple(Kind(value.dtype, value.weak) for value in values)
        blocks = emit.builder().function.blocks
        return kinds, sum(
            len(block.instructions) for block in blocks if ".if" not in block.name[-3:]
        )
