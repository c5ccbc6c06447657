"""One stage of a plan: picks a compiled kernel for each call, and writes the driver's table."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opsmith import dtypes
from opsmith.cpu import jit, table, tiling
from opsmith.cpu.access import Access, CpuTarget
from opsmith.cpu.memory import STREAM_ALIGNMENT, Stride
from opsmith.job import Buffer
from opsmith.places import Location, merged
from opsmith.program import Pass, Reduce
from opsmith.signature import Shape

MAX_LANES = 32
# Below this many elements, a second kernel with shorter vectors is not worth compiling.
NARROW_KERNELS_FROM = 2048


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


@dataclass(frozen=True)
class Call:
    source: Pass
    computation: str
    reads: tuple[Operand, ...]
    writes: tuple[Operand | None, ...]
    dims: tuple[int, ...]  # Those that it walks.
    flipped: frozenset[int] = frozenset()
    owner: int | None = None


@dataclass(frozen=True)
class Stage:
    shape: Shape
    tile: Shape
    chunks: int
    calls: tuple[Call, ...]
    owned: int = 0

    def targets(self) -> list[tuple[Pass, CpuTarget]]:
        return [(call.source, self._target(self._oriented(call))) for call in self.calls]

    def words(self) -> list[int]:
        # The driver's dimension 0 is an extra one of size 1.
        rank = max(len(self.shape) + 1, 2)
        padding = [1] * (rank - len(self.shape) - 1)
        tiles = tiling.tile_count(self.shape, self.tile)
        words = [rank, tiles, self.chunks, len(self.calls), self.owned]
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

        return replace(
            call,
            reads=tuple(map(flip, call.reads)),
            writes=tuple(map(flip, call.writes)),
            dims=tuple(tiling.walking_order(self.shape, call.dims)),
        )

    def _call_words(self, call: Call, rank: int) -> list[int]:
        places = [entry.place for entry in (*call.reads, *call.writes) if entry and entry.place]
        if len(places) > table.MAX_OPERANDS:
            raise ValueError(f"a kernel can have at most {table.MAX_OPERANDS} operands")
        order = [dim + 1 for dim in call.dims] + [0] * (rank - len(call.dims))
        words = [jit.kernel_address(call.source, self._target(call)), len(places), *order]
        for place in places:
            strides = [0, *place.strides, 0][:rank]
            fields = [place.slot, place.offset, place.chunk_stride, place.thread_stride]
            fields += [place.index_stride, place.limit, place.fill]
            fields += [strides[dim] for dim in order]
            words += _record(fields + ([0] * rank if place.scratch else strides))
        return _record(words)

    def _target(self, call: Call) -> CpuTarget:
        lanes = self._lanes(call)
        names = [operand.buffer.name for operand in call.reads]
        reads = tuple(self._access(call, operand, lanes) for operand in call.reads)
        writes: list[Access | None] = []
        for operand in call.writes:
            access = operand and self._access(call, operand, lanes)
            if operand and access and access.kind == "carry":
                access = replace(access, value=names.index(operand.buffer.name))
            writes.append(access)
        return CpuTarget(call.computation, lanes, False, reads, tuple(writes), call.owner)

    def _lanes(self, call: Call) -> int:
        # Two registers a value, so that two chains of dependent instructions overlap.
        size = dtypes.itemsize(dtypes.in_registers(call.computation))
        lanes = max(2, min(MAX_LANES, 2 * jit.register_bytes() // size))
        if call.dims and math.prod(self.shape[dim] for dim in call.dims) >= NARROW_KERNELS_FROM:
            columns = self.tile[call.dims[0]]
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
        stream = (
            place.may_stream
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
        )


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


def _record(words: Sequence[int]) -> list[int]:
    return [len(words) + 1, *words]
