"""A program bound to shapes, dtypes and settings: all that a backend needs to run it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import compress
from typing import Any, Literal, NamedTuple

from opsmith import dtypes
from opsmith.geometry import Geometry, Placement
from opsmith.program import Pass, Program, Reduce, Write
from opsmith.scalar import emit
from opsmith.scalar.conversion import Traceable, as_dtype, join_parts, materialise, parts_of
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
    when: Buffer | None = None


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
                    live.update([source.when] if source.when else ())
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
        used = tuple(write.name in live for write in source.writes)
        states = {w.name: dtypes.accumulator_of(computation) for w in source.writes if w.carry}
        while True:  # A scan of a wider family than the op's needs a wider state.
            for write in (write for write in source.writes if write.carry):
                state, rows = states[write.name], geometry.rows
                buffers[write.name] = Buffer(
                    write.name, "carry", state, state, False, rows, write.reduce
                )
            reads = tuple(buffers[name] for name in source.reads)
            kinds, cost, widened = _trace(source, computation, tuple(map(_outline, reads)), used)
            if not widened:
                break
            states |= widened
        for write, kind in zip(source.writes, kinds, strict=True):
            if write.name not in buffers:
                buffers[write.name] = _temporary(source, write, kind, geometry, computation)
        writes = tuple(buffers[w.name] if w.name in live else None for w in source.writes)
        if any(writes):
            reverse = source.reverse
            reverse = buffers[reverse].value if isinstance(reverse, str) else reverse
            reads = tuple(read if read.name in live else _unread(read) for read in reads)
            when = buffers[source.when] if source.when else None
            steps.append(Step(source, reads, writes, bool(reverse), cost, when))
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


@dataclass(frozen=True)
class _TrialCarry(Carry):
    name: str = ""
    widened: dict[str, str] = field(default_factory=dict)

    def admit(self, term: Traceable) -> Traceable:
        state = self.widened.get(self.name, self.state.dtype)
        if dtypes.promote_weak(state, dtypes.FAMILY[term.dtype]) != state:
            self.widened[self.name] = dtypes.accumulator_of(term.dtype)
        return super().admit(term)


@lru_cache(maxsize=4096)
def _trace(
    source: Pass, computation: str, reads: Sequence[tuple[Any, ...]], used: Sequence[bool]
) -> tuple[tuple[Kind, ...], int, Mapping[str, str]]:
    """The results' kinds, the cost, and the dtype for each carry whose own is too narrow."""
    widened: dict[str, str] = {}

    def argument(name: str, kind: str, *rest: Any) -> Any:
        if kind == "carry":
            return _TrialCarry(zero(*rest), name=name, widened=widened)
        return rest[0] if kind == "static" else zero(*rest)

    with emit.dry_run(emit.Target(computation)):
        arguments = [argument(name, *read) for name, read in zip(source.reads, reads, strict=True)]
        results = source.formula(*arguments)
        values = [*map(materialise, results if isinstance(results, tuple) else (results,))]
    kinds = tuple(Kind(value.dtype, value.weak) for value in values)
    parts = [part.ir for value in compress(values, used) for part in parts_of(value)]
    return kinds, emit.usual_instruction_count(parts), widened
