"""Turns a job into stages: where its intermediates live, and how threads share it out.

Sums are gathered in wide accumulators. One that a single tile completes is scratch that a
thread reuses. Otherwise each chunk has its own, and they are folded in order at the end.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.cpu import tiling
from opsmith.cpu.allocation import ALIGNMENT
from opsmith.cpu.copying import COPY
from opsmith.cpu.stage import MAX_LANES, Call, Operand, Place, Stage, single_call
from opsmith.cpu.threads import MAX_THREADS
from opsmith.job import Buffer, Job, Step
from opsmith.layout import Space
from opsmith.places import spanning
from opsmith.program import POSITION, Reduce, owner
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.signature import Shape

# Results this large would push their own inputs out of the cache, so they bypass it.
STREAMED_FROM = 12 << 20
# A sum of fewer terms than this has too many totals to give every chunk a copy.
FEW_TERMS = 64
# Scratch that is only an optimisation may be this large, or a twentieth of the data.
SMALL_SCRATCH = 1 << 18


class Planner:
    def __init__(self, job: Job, space: Space) -> None:
        self.job, self.space = job, space
        self.stages: list[Stage] = []
        self.constants: list[Any] = []
        self.workspace_bytes = 0
        external = [*filter(None, job.arguments), *job.results]
        self._workspace_slot = 1 + len(external)
        steps = [*job.steps, *self._copy_steps()]
        read = {buffer.name for step in steps for buffer in step.reads}
        self._places = {
            buffer.name: self._external(buffer, slot, may_stream=buffer.name not in read)
            for slot, buffer in enumerate(external, 1)
            if buffer
        }
        if POSITION in space.strides:
            self._places[POSITION] = Place(0, 0, space.strides[POSITION], "int64")
        self.duration = sum(map(self._duration, steps))
        self._schedule(steps)

    def _copy_steps(self) -> list[Step]:
        arguments = [*filter(None, self.job.arguments), *filter(None, self.job.results)]
        originals = {buffer.name: replace(buffer, dtype=buffer.stored) for buffer in arguments}
        return [
            Step(COPY, (originals[owner(buffer.name)],), (buffer,))
            for buffer in arguments
            if buffer.name.endswith(".copy")
        ]

    def _external(self, buffer: Buffer, slot: int, may_stream: bool) -> Place:
        assert buffer.placement
        size = math.prod(buffer.placement.shape) * dtypes.itemsize(buffer.stored)
        place = Place(slot, 0, self.space.strides[buffer.name], buffer.stored)
        if buffer.placement.index:
            filler = self._constant(buffer.value or 0, buffer.stored, MAX_LANES).offset
            stride, limit = self.space.index_strides[buffer.name], buffer.placement.limit
            return replace(place, index_stride=stride, limit=limit, fill=filler)
        large = buffer.role == "result" and size >= STREAMED_FROM
        return replace(place, may_stream=may_stream and large)

    def _constant(self, value: Any, dtype: str, count: int = 1, rank: int | None = None) -> Place:
        with np.errstate(all="ignore"):
            self.constants.append(np.full(count, value, dtypes.to_numpy(dtype)))
        strides = (0,) * (len(self.space.shape) if rank is None else rank)
        return Place(0, self.constants[-1].ctypes.data, strides, dtype)

    def _reserve(self, shape: Shape, dims: Collection[int], dtype: str, copies: int = 1) -> Place:
        """Workspace for `dims` of `shape`. `chunk_stride` is the distance between copies."""
        along, size = spanning(shape, dims, dtype)
        size += -size % ALIGNMENT + ALIGNMENT  # Threads must not share a cache line.
        offset, self.workspace_bytes = self.workspace_bytes, self.workspace_bytes + size * copies
        return Place(self._workspace_slot, offset, along, dtype, chunk_stride=size)

    def _scratch(self, tile: Shape, dims: Collection[int], dtype: str, chunks: int) -> Place:
        place = self._reserve(tile, dims, dtype, MAX_THREADS if chunks > 1 else 1)
        return replace(place, scratch=True, chunk_stride=0, thread_stride=place.chunk_stride)

    def _walked(self, step: Step) -> tuple[int, ...]:
        dims = range(len(self.space.shape))
        return tuple(dim for dim in dims if not (step.source.per_row and dim in self.space.axes))

    def _volume(self, dims: Collection[int]) -> int:
        return math.prod(self.space.shape[dim] for dim in dims)

    def _duration(self, step: Step) -> float:
        arrays = [b for b in (*step.reads, *step.writes) if b and b.role in ("argument", "result")]
        moved = sum(dtypes.itemsize(b.stored) * (4 if b.index else 1) for b in arrays)
        width = dtypes.itemsize(dtypes.real_of(dtypes.in_registers(self.job.computation)))
        return tiling.nanoseconds(self._volume(self._walked(step)), step.cost * width // 4, moved)

    def _schedule(self, steps: Sequence[Step]) -> None:
        shape, axes = self.space.shape, self.space.axes
        written = [buffer for step in steps for buffer in step.writes if buffer]
        full_passes = sum(not step.source.per_row for step in steps)
        scans = any(buffer.role == "carry" for buffer in written)
        if scans or not tiling.splits_rows(
            shape, axes, full_passes, tiling.chunks_for(self.duration)
        ):
            self._add_stage(steps, whole=axes)
            return
        rows = set(range(len(shape))) - axes
        for buffer in written:
            if buffer.role == "temporary" and not buffer.optional:
                place = self._reserve(shape, rows, buffer.stored)
                self._places[buffer.name] = replace(place, chunk_stride=0)
        for step in steps:
            self._add_stage([step], whole=axes if step.source.per_row else frozenset(), split=True)

    def _summed_dims(self, step: Step, buffer: Buffer | None) -> list[int] | None:
        """The dimensions along which writes to an array collide, or None if they never do."""
        if not (buffer and buffer.reduce and buffer.name in self._places):
            return None
        strides = self._places[buffer.name].strides
        dims = [dim for dim in self._walked(step) if not strides[dim]]
        return dims if dims or buffer.index else None

    def _add_stage(self, steps: Sequence[Step], whole: frozenset[int], split: bool = False) -> None:
        shape = self.space.shape
        sums = {
            buffer: (dims, self._walked(step))
            for step in steps
            for buffer in step.writes
            if buffer and (dims := self._summed_dims(step, buffer)) is not None
        }
        tile, chunks = self._tile(steps, whole, sums)
        scattered = [b for b in sums if b.index]
        shared = [b for b, (dims, _) in sums.items() if any(tile[d] < shape[d] for d in dims)]
        shared = list(dict.fromkeys([*scattered, *shared]))
        chunks, chooser = self._share_out(steps, shared, chunks)
        places: dict[str, Place | None] = dict(self._places)
        before, after, endings = [], [], []
        for buffer, (dims, walked) in sums.items():
            if chooser or buffer in shared:
                exclusive = chooser is not None and self._follows(buffer, chooser)
                places[buffer.name], ending = self._accumulator(buffer, 1 if exclusive else chunks)
                endings.append(ending)
                continue
            kept = tuple(dim for dim in walked if dim not in dims)
            places[buffer.name] = total = self._scratch(tile, kept, _running(buffer), chunks)
            before.append(self._fill(total, buffer, kept))
            after.append(_copy(total, self._places[buffer.name], kept))
        calls = before
        for step in steps:
            calls += self._temporaries(step, places, tile, chunks, split)
            calls.append(self._call(step, places, sums, chooser))
        calls = [call for call in (*calls, *after) if self._volume(call.dims)]
        owned = next((self._places[b.name].limit for b in scattered if chooser), 0)
        if calls:
            self.stages.append(Stage(shape, tile, chunks, tuple(calls), owned))
        for ending in endings:
            ending()

    def _tile(
        self, steps: Sequence[Step], whole: frozenset[int], sums: Mapping[Buffer, Any]
    ) -> tuple[Shape, int]:
        shape = self.space.shape
        chunks = tiling.chunks_for(sum(map(self._duration, steps)))
        budget, columns = math.prod(shape), None
        if len(steps) > 1:
            budget = tiling.CACHED_TILE
        for buffer, (dims, _) in sums.items():
            if not buffer.index:
                budget, columns = min(budget, 4 * tiling.CACHED_TILE), tiling.SUMMED_COLUMNS
                if self._volume(dims) < FEW_TERMS and not whole:
                    whole, budget = frozenset(dims), tiling.CACHED_TILE
        if len(shape) > 1:
            arrays = [place.strides for place in self._places.values()]
            if shape[-1] < 4:  # Vectors run along the next dimension, once for each column.
                budget = min(budget, tiling.CACHED_TILE // 2)
            elif any(0 < abs(strides[-2]) < abs(strides[-1]) for strides in arrays):
                columns = tiling.TRANSPOSED_COLUMNS
        tile = tiling.tile_shape(shape, whole, budget, chunks, columns)
        return tile, min(chunks, tiling.tile_count(shape, tile))

    def _share_out(
        self, steps: Sequence[Step], shared: Sequence[Buffer], chunks: int
    ) -> tuple[int, str | None]:
        """The number of chunks, and the index that decides which of them takes a row, if any."""
        totals = sum(math.prod(buffer.placement.shape) for buffer in shared if buffer.placement)
        volume = math.prod(self.space.shape)
        if chunks * totals * 64 <= volume:
            return chunks, None
        chunks = min(chunks, MAX_THREADS)
        indices = {buffer.index for buffer in shared} - {None}
        if chunks > 1 and len(indices) == 1 and len(steps) == 1 and totals > SMALL_SCRATCH // 8:
            index = str(indices.pop())
            order = tiling.walking_order(self.space.shape, range(len(self.space.shape)))
            if not self._places[index].strides[order[0]]:
                return chunks, index
        return max(1, min(chunks, volume // max(totals, 1))), None

    def _follows(self, buffer: Buffer, index: str) -> bool:
        """Whether rows with different values of `index` never write to the same element."""
        if buffer.index:
            return buffer.index == index
        pairs = zip(self._places[index].strides, self._places[buffer.name].strides, strict=True)
        return all(own for varies, own in pairs if varies)

    def _accumulator(self, buffer: Buffer, copies: int) -> tuple[Place, Any]:
        """Fills totals for a sum that spans tiles. Returns them, and what completes the sum."""
        final, dtype = self._places[buffer.name], _running(buffer)
        shape, destination = final.own_space(self.space.shape)
        if copies == 1 and dtype == final.stored:
            self._add_copy(shape, self._identity(buffer, dtype, len(shape)), destination)
            return replace(final, may_stream=False), lambda: None
        folded = copies > 1
        totals = self._reserve(shape, range(len(shape)), dtype, copies + folded)
        size, distance = dtypes.itemsize(dtype), totals.chunk_stride
        own = replace(totals, chunk_stride=0)
        flat = replace(own, strides=(distance, size))
        self._add_copy((copies + folded, math.prod(shape)), self._identity(buffer, dtype, 2), flat)
        last = replace(own, offset=own.offset + folded * copies * distance)

        def complete() -> None:
            if folded:
                into = replace(last, strides=(0, size))
                self._add_copy((copies, math.prod(shape)), flat, into, buffer.reduce)
            self._add_copy(shape, last, destination)

        return replace(totals.standing_in_for(final), chunk_stride=distance * folded), complete

    def _add_copy(
        self, shape: Shape, source: Place, destination: Place, reduce: Reduce | None = None
    ) -> None:
        if math.prod(shape):
            stage = single_call(
                shape, _copy(source, destination, (), reduce), [0] if reduce else []
            )
            self.stages.append(stage)

    def _identity(self, buffer: Buffer, dtype: str, rank: int | None = None) -> Place:
        assert buffer.reduce
        return self._constant(identity(buffer.reduce, dtype), dtype, rank=rank)

    def _fill(self, place: Place, buffer: Buffer, dims: tuple[int, ...]) -> Call:
        return _copy(self._identity(buffer, place.stored), place, dims)

    def _temporaries(
        self, step: Step, places: dict[str, Place | None], tile: Shape, chunks: int, split: bool
    ) -> list[Call]:
        """Finds scratch for what a step leaves to later ones. Returns the calls that clear it."""
        rows = tuple(dim for dim in range(len(tile)) if dim not in self.space.axes)
        fills = []
        for buffer in step.writes:
            if not buffer or buffer.name in places:
                continue
            room = max(SMALL_SCRATCH // 4, math.prod(self.space.shape) // (20 * MAX_THREADS))
            if buffer.optional and (split or math.prod(tile) > room):
                places[buffer.name] = None
            elif buffer.reduce:
                dtype = buffer.stored if buffer.role == "carry" else _running(buffer)
                places[buffer.name] = total = self._scratch(tile, rows, dtype, chunks)
                fills.append(self._fill(total, buffer, rows))
            else:
                places[buffer.name] = self._scratch(tile, self._walked(step), buffer.stored, chunks)
        return fills

    def _call(
        self,
        step: Step,
        places: Mapping[str, Place | None],
        sums: Collection[Buffer],
        chooser: str | None,
    ) -> Call:
        names = [buffer.name for buffer in step.reads]

        def operand(buffer: Buffer, reduce: Reduce | None = None) -> Operand:
            index = buffer.index
            return Operand(
                buffer, places[buffer.name], reduce, names.index(index) if index else None
            )

        def read(buffer: Buffer) -> Operand:
            if buffer.role == "constant":
                return Operand(buffer, self._constant(buffer.value, buffer.stored))
            if buffer.optional and not places.get(buffer.name):
                return Operand(replace(buffer, role="static", value=None))
            return Operand(buffer) if buffer.role in ("static", "zero") else operand(buffer)

        def write(buffer: Buffer | None) -> Operand | None:
            if not (buffer and places[buffer.name]):
                return None
            combines = buffer in sums or (
                buffer.role == "temporary" and buffer.name not in self._places
            )
            return operand(buffer, buffer.reduce if combines else None)

        copied = step.source is COPY
        return Call(
            step.source,
            step.reads[0].stored if copied else self.job.computation,
            tuple(map(read, step.reads)),
            tuple(map(write, step.writes)),
            self._walked(step),
            self.space.axes if step.reverse else frozenset(),
            names.index(chooser) if chooser else None,
        )


def _running(buffer: Buffer) -> str:
    assert buffer.reduce
    dtype = buffer.dtype if buffer.role == "temporary" else buffer.stored
    return running_dtype(buffer.reduce, dtype)


def _copy(
    source: Place, destination: Place, dims: tuple[int, ...], reduce: Reduce | None = None
) -> Call:
    read = Operand(Buffer("source", "argument", source.stored), source)
    write = Operand(Buffer("destination", "result", destination.stored), destination, reduce)
    return Call(COPY, source.stored, (read,), (write,), dims)
