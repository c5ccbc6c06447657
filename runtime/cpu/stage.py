"""One stage of a plan: picks a compiled kernel for each call, and writes the driver's table."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opsmith import dtypes
from opsmith.cpu import jit, table, tiling
from opsmith.cpu.access import Access, CpuTarget, Stride
from opsmith.cpu.copying import COPY
from opsmith.cpu.memory import STREAM_ALIGNMENT
from opsmith.job import Buffer
from opsmith.places import Location, merged
from opsmith.program import Pass, Reduce
from opsmith.signature import Shape

MAX_LANES = 32
# Below this many elements, a second kernel with other vectors is not worth compiling.
TUNED_KERNELS_FROM = 2048
SHORT_ROW = 32
# In instructions an element. A heavy formula's chains are so long that four must overlap.
LIGHT_COST, HEAVY_COST = 8, 40


@dataclass(frozen=True)
class Place(Location):
    slot: int
    scratch: bool = False  # Holds one tile at a time.
    chunk_stride: int = 0
    thread_stride: int = 0
    fill: int = 0  # The address of what an index out of range reads.
    may_stream: bool = False


@dataclass(frozen=True)
class Operand:
    buffer: Buffer
    place: Place | None = None
    reduce: Reduce | None = None
    index: int | None = None
    ahead: int = 0  # How many bytes ahead to fetch into the cache, if at all.
    in_blocks: bool = False  # Whether a sum may add a few terms before widening them.
    whole: bool = False  # See `Access`.


@dataclass(frozen=True)
class Call:
    source: Pass
    computation: str
    reads: tuple[Operand, ...]
    writes: tuple[Operand | None, ...]
    dims: tuple[int, ...]  # Those that it walks.
    flipped: frozenset[int] = frozenset()
    cost: int = 0
    groups: Place | None = None  # See `opsmith.cpu.grouping`.
    when: Place | None = None  # A bool that says whether this tile needs the call.


@dataclass(frozen=True)
class Stage:
    shape: Shape
    tile: Shape
    chunks: int
    calls: tuple[Call, ...]
    when: Place | None = None

    def targets(self) -> list[tuple[Pass, CpuTarget]]:
        return [(call.source, self._target(self._oriented(call))) for call in self.calls]

    def words(self) -> list[int]:
        # The driver's dimension 0 is an extra one of size 1.
        rank = max(len(self.shape) + 1, 2)
        padding = [1] * (rank - len(self.shape) - 1)
        tiles = tiling.tile_count(self.shape, self.tile)
        words = [*_condition(self.when), rank, tiles, self.chunks, len(self.calls)]
        words += [1, *self.shape, *padding, 1, *self.tile, *padding]
        for call in self.calls:
            words += self._call_words(self._oriented(call), rank)
        return _record(words)

    def _oriented(self, call: Call) -> Call:
        """With dimensions in walking order, and strides negated where it walks backwards."""

        def flip(operand: Any) -> Any:
            if not (operand and operand.place and call.flipped):
                return operand
            strides, offset = list(operand.place.strides), operand.place.offset
            for dim in call.flipped:
                offset += (self.shape[dim] - 1) * strides[dim]
                strides[dim] *= -1
            place = replace(operand.place, offset=offset, strides=tuple(strides))
            return replace(operand, place=place)

        dims = tiling.walking_order(self.shape, call.dims)
        if call.groups:  # The kernel's rows must be the ones that were sorted.
            dims = [call.dims[-1], *call.dims[:-1]]
        return replace(
            call,
            reads=tuple(map(flip, call.reads)),
            writes=tuple(map(flip, call.writes)),
            dims=tuple(dims),
        )

    def _call_words(self, call: Call, rank: int) -> list[int]:
        places = [(o.place, o.ahead) for o in (*call.reads, *call.writes) if o and o.place]
        if len(places) > table.MAX_OPERANDS:
            raise ValueError(f"a kernel can have at most {table.MAX_OPERANDS} operands")
        order = [dim + 1 for dim in call.dims] + [0] * (rank - len(call.dims))
        kernel = jit.kernel_address(call.source, self._target(call))
        words = [*_condition(call.when), kernel, len(places)]
        words += [call.groups.slot, call.groups.offset, *order] if call.groups else [0, 0, *order]
        for place, ahead in places:
            strides = [0, *place.strides, 0][:rank]
            fields = [place.slot, place.offset, place.chunk_stride, place.thread_stride]
            fields += [place.index_stride, place.limit, place.fill, ahead]
            fields += [strides[dim] for dim in order]
            words += _record(fields + ([0] * rank if place.scratch else strides))
        return _record(words)

    def _target(self, call: Call) -> CpuTarget:
        lanes = self._lanes(call)
        names = [operand.buffer.name for operand in call.reads]
        reads = tuple(self._access(call, operand, lanes) for operand in call.reads)
        writes: list[Access | None] = []
        for operand in call.writes:
            access = self._access(call, operand, lanes) if operand else None
            if operand and access and access.kind == "carry":
                access = replace(access, value=names.index(operand.buffer.name))
            writes.append(access)
        columns = self.shape[call.dims[0]] if self._is_tuned(call) else 0
        short = 0 < columns <= SHORT_ROW and self.tile[call.dims[0]] == columns
        return CpuTarget(
            call.computation,
            lanes,
            reads=reads,
            writes=tuple(writes),
            columns=columns if short else None,
            grouped=bool(call.groups),
            register_bytes=jit.register_bytes(),
        )

    def _is_tuned(self, call: Call) -> bool:
        return math.prod(self.shape[dim] for dim in call.dims) >= TUNED_KERNELS_FROM

    def _lanes(self, call: Call) -> int:
        # Two registers a value, so that two chains of dependent instructions overlap.
        size = dtypes.itemsize(dtypes.in_registers(call.computation))
        lanes = max(2, min(MAX_LANES, 2 * jit.register_bytes() // size))
        if not self._is_tuned(call):
            return lanes
        indices = [
            call.reads[o.index] for o in (*call.reads, *call.writes) if o and o.index is not None
        ]
        if any(index.place and index.place.strides[call.dims[0]] for index in indices):
            return 2 if call.cost < LIGHT_COST else lanes  # Each lane needs a register to address.
        columns = self.tile[call.dims[0]]
        if call.cost >= HEAVY_COST and columns >= tiling.NARROWEST_STRIP:
            lanes = min(MAX_LANES, 2 * lanes)
        while lanes > 2 and lanes // 2 >= columns:
            lanes //= 2
        return lanes

    def _access(self, call: Call, operand: Operand, lanes: int) -> Access:
        buffer, place = operand.buffer, operand.place
        if buffer.role == "static":
            return Access("static", value=buffer.value)
        if place is None:
            return Access("zero", buffer.dtype, weak=buffer.weak)
        kind: Any = buffer.role if buffer.role in ("carry", "position") else "memory"
        size = 1 if kind == "position" else dtypes.itemsize(place.stored)
        known: dict[int, Stride] = {0: "zero", size: "unit", -size: "reversed"}
        stride = known.get(place.strides[call.dims[0]], "any") if call.dims else "unit"
        if buffer.role == "constant":
            stride = "zero"
        elif operand.index is not None and stride == "reversed":
            stride = "any"
        # On AMD's CPUs any other store in the loop, even a spill, makes streaming far slower.
        alone = call.cost < LIGHT_COST and sum(map(bool, call.writes)) == 1
        stream = (
            place.may_stream
            and alone
            and stride == "unit"
            and not operand.reduce
            and all(step % STREAM_ALIGNMENT == 0 for step in (lanes * size, *place.strides[:-1]))
        )
        return Access(
            kind,
            buffer.dtype,
            place.stored,
            buffer.weak,
            stride,
            operand.reduce,
            operand.index,
            stream,
            bool(operand.ahead) and stride == "unit",
            operand.in_blocks and self._has_blocks(call, operand, stride),
            operand.whole,
        )

    def _has_blocks(self, call: Call, operand: Operand, stride: Stride) -> bool:
        """Whether a sum's terms come one after another: along a row, or down short columns."""
        if stride != "unit" or len(call.dims) < 2 or operand.index is not None:
            return stride == "zero"
        columns, rows = call.dims[:2]
        fits = self.tile[columns] <= tiling.SUMMED_COLUMNS and self.tile[rows] >= 4
        return fits and operand.place is not None and not operand.place.strides[rows]


def copy_call(
    source: Place, destination: Place, dims: tuple[int, ...], reduce: Reduce | None = None
) -> Call:
    read = Operand(Buffer("source", "argument", source.stored), source)
    write = Operand(Buffer("destination", "result", destination.stored), destination, reduce)
    return Call(COPY, source.stored, (read,), (write,), dims)


def single_call(shape: Shape, call: Call, whole: Collection[int] = ()) -> Stage:
    """A stage that makes one light call over `shape`, with its dimensions merged if they can be."""
    places = [entry.place for entry in (*call.reads, *call.writes) if entry and entry.place]
    runs = merged(shape, range(len(shape)), [place.strides for place in places])
    dims, sizes = [dim for dim, _ in runs], tuple(size for _, size in runs)

    def merge(operand: Any) -> Any:
        if not (operand and operand.place):
            return operand
        strides = tuple(operand.place.strides[dim] for dim in dims)
        return replace(operand, place=replace(operand.place, strides=strides))

    reads, writes = tuple(map(merge, call.reads)), tuple(map(merge, call.writes))
    call = replace(call, reads=reads, writes=writes, dims=tuple(range(len(dims))))
    moved = sum(dtypes.itemsize(place.stored) for place in places)
    chunks = tiling.chunks_for(tiling.nanoseconds(math.prod(shape), 1, moved))
    tile = tiling.tile_shape(sizes, whole, math.prod(shape), chunks, None)
    return Stage(sizes, tile, min(chunks, tiling.tile_count(sizes, tile)), (call,))


def _condition(when: Place | None) -> tuple[int, int, int]:
    return (when.slot, when.offset, when.thread_stride) if when else (0, 0, 0)


def _record(words: Sequence[int]) -> list[int]:
    return [len(words) + 1, *words]
