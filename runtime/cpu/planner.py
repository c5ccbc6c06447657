"""Turns a job into stages: where its intermediates live, and how threads share it out.

Sums are gathered in wide accumulators. One that a single tile completes is scratch that a
thread reuses. Otherwise each chunk has its own, and they are folded in order at the end.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opsmith import dtypes
from opsmith.cpu import grouping, tiling
from opsmith.cpu.copying import COPY
from opsmith.cpu.fetching import fetching_ahead
from opsmith.cpu.stage import MAX_LANES, Call, Operand, Place, Stage, copy_call, single_call
from opsmith.cpu.table import MAX_CHUNKS
from opsmith.cpu.threads import MAX_THREADS
from opsmith.cpu.workspace import Workspace
from opsmith.job import Buffer, Job, Step
from opsmith.layout import Space
from opsmith.program import POSITION, Reduce, owner
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.signature import Shape

# Results this large would push their own inputs out of the cache, so they may bypass it.
STREAMED_FROM = 12 << 20
# A sum by index sorts its rows only if its totals are more than this, and have few terms each.
CACHED_TOTALS = 1 << 15
TERMS_WORTH_A_COPY = 16
FILLED_APART_FROM = 1 << 14
# A sum of fewer terms than this has too many totals to give every chunk a copy.
FEW_TERMS = 64
# Scratch that is only an optimisation may be this large, or a twentieth of the data.
SMALL_SCRATCH = 1 << 18


class Planner:
    def __init__(self, job: Job, space: Space) -> None:
        self.job, self.space = job, space
        self.stages: list[Stage] = []
        external = [*filter(None, job.arguments), *job.results]
        self.workspace = Workspace(slot=1 + len(external))
        self._tests = {step.when.name for step in job.steps if step.when}
        steps = [*map(self._testing_all_rows, job.steps), *self._copy_steps()]
        self._full_passes = _usual_full_passes(job.steps)
        self._places = {b.name: self._external(b, slot) for slot, b in enumerate(external, 1) if b}
        if POSITION in space.strides:
            self._places[POSITION] = Place(0, 0, space.strides[POSITION], "int64")
        self.duration = sum(self._duration(step) for step in steps if not step.when)
        self._schedule(steps)

    def _testing_all_rows(self, step: Step) -> Step:
        """A rare pass runs for all the rows at hand, or for none."""
        if not any(buffer and buffer.name in self._tests for buffer in step.writes):
            return step
        return replace(step, writes=tuple(b and replace(b, reduce="max") for b in step.writes))

    def _copy_steps(self) -> list[Step]:
        arguments = [*filter(None, self.job.arguments), *filter(None, self.job.results)]
        originals = {buffer.name: replace(buffer, dtype=buffer.stored) for buffer in arguments}
        return [
            Step(COPY, (originals[owner(buffer.name)],), (buffer,))
            for buffer in arguments
            if buffer.name.endswith(".copy")
        ]

    def _external(self, buffer: Buffer, slot: int) -> Place:
        assert buffer.placement
        size = math.prod(buffer.placement.shape) * dtypes.itemsize(buffer.stored)
        place = Place(slot, 0, self.space.strides[buffer.name], buffer.stored)
        if buffer.placement.index:
            filler = self._constant(buffer.value or 0, buffer.stored, MAX_LANES).offset
            stride, limit = self.space.index_strides[buffer.name], buffer.placement.limit
            return replace(place, index_stride=stride, limit=limit, fill=filler)
        large = buffer.role == "result" and size >= STREAMED_FROM
        return replace(
            place, may_stream=large and (self._full_passes == 1 or ".copy" in buffer.name)
        )

    def _constant(self, value: Any, dtype: str, count: int = 1, rank: int | None = None) -> Place:
        rank = len(self.space.shape) if rank is None else rank
        return self.workspace.constant(value, dtype, rank, count)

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
        full_passes = _usual_full_passes(steps)
        scans = any(buffer.role == "carry" for buffer in written)
        if scans or not tiling.splits_rows(
            shape, axes, full_passes, tiling.chunks_for(self.duration)
        ):
            self._add_stage(steps, whole=axes)
            return
        rows = set(range(len(shape))) - axes
        for buffer in written:
            if buffer.role == "temporary" and not buffer.optional:
                dims = () if buffer.name in self._tests else rows
                self._places[buffer.name] = self.workspace.whole(shape, dims, buffer.stored)
        for step in steps:
            first, whole = len(self.stages), axes if step.source.per_row else frozenset()
            self._add_stage([replace(step, when=None)], whole, split=True)
            if step.when:
                when = self._places[step.when.name]
                self.stages[first:] = [replace(stage, when=when) for stage in self.stages[first:]]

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
        if index := self._groups_by(steps, sums):
            self._add_grouped_stage(steps[0], sums, index)
            return
        tile, chunks = self._tile(steps, whole, sums)
        shared = [
            buffer
            for buffer, (dims, _) in sums.items()
            if buffer.index or any(tile[dim] < shape[dim] for dim in dims)
        ]
        chunks = self._affordable(chunks, shared)
        places: dict[str, Place | None] = dict(self._places)
        before, after, endings = [], [], []
        for buffer, (dims, walked) in sums.items():
            if buffer in shared:
                places[buffer.name], ending = self._accumulator(buffer, chunks)
                endings.append(ending)
                continue
            kept = tuple(dim for dim in walked if dim not in dims)
            total = self.workspace.scratch(tile, kept, _running(buffer), chunks)
            places[buffer.name] = total
            before.append(self._fill(total, buffer, kept))
            after.append(copy_call(total, self._places[buffer.name], kept))
        calls = before
        for step in steps:
            calls += self._temporaries(step, places, tile, chunks, split)
            calls.append(self._call(step, places, sums))
        calls = [call for call in (*calls, *after) if self._volume(call.dims)]
        if calls := fetching_ahead(calls, filter(None, self.job.arguments), shape, tile):
            self.stages.append(Stage(shape, tile, chunks, tuple(calls)))
        for ending in endings:
            ending()

    def _groups_by(self, steps: Sequence[Step], sums: Collection[Buffer]) -> str | None:
        """The index to sort the rows by, if one index scatters whole rows among many totals."""
        shape, scattered = self.space.shape, [buffer for buffer in sums if buffer.index]
        if len({buffer.index for buffer in scattered}) != 1 or len(steps) > 1 or self.space.axes:
            return None
        index = str(scattered[0].index)
        whole_rows = len(shape) > 1 and shape[-1] >= 4 and not any(self._places[index].strides[1:])
        same_count = len({self._places[buffer.name].limit for buffer in scattered}) == 1
        totals = _elements(scattered)
        worth_it = (
            totals > CACHED_TOTALS
            and 0 < math.prod(shape) < TERMS_WORTH_A_COPY * totals * MAX_THREADS // 2
        )
        return index if whole_rows and same_count and worth_it else None

    def _add_grouped_stage(self, step: Step, sums: Collection[Buffer], index: str) -> None:
        shape, ids = self.space.shape, self._places[index]
        scattered = [buffer for buffer in sums if buffer.index]
        segments = self._places[scattered[0].name].limit
        row_bytes = (
            sum(_elements([b]) * dtypes.itemsize(_running(b)) for b in scattered) // segments
        )
        groups = grouping.sort_rows(self.workspace, ids, shape[0], segments, row_bytes)
        self.stages.append(groups.sort)
        tile = (min(groups.size, segments), *shape)
        # Sums that rows of different groups add to.
        shared = [b for b in sums if not (b.index or self._places[b.name].strides[0])]
        chunks = min(tiling.chunks_for(self._duration(step)), groups.total)
        if chunks > 1:  # One group may hold most of the rows, so the others are dealt out singly.
            chunks = self._affordable(chunks, shared) if shared else min(groups.total, MAX_CHUNKS)
        places, before, after, endings = dict(self._places), [], [], []
        for buffer in sums:
            final = self._places[buffer.name]
            if not buffer.index:
                copies = chunks if buffer in shared else 1
                places[buffer.name], ending = self._accumulator(buffer, copies)
                endings.append(ending)
                continue
            dims = (0, *(dim for dim, stride in enumerate(final.strides, 1) if stride))
            total = self.workspace.scratch(tile, dims, _running(buffer), chunks)
            before.append(self._fill(total, buffer, dims))
            rows = replace(final, strides=(final.index_stride, *final.strides))
            after.append(copy_call(total, rows, dims))
            places[buffer.name] = replace(
                total, strides=total.strides[1:], index_stride=total.strides[0], limit=tile[0]
            )
        calls = (*before, *grouping.by_group(self._call(step, places, sums), groups), *after)
        self.stages.append(Stage((segments, *shape), tile, chunks, calls))
        for ending in endings:
            ending()

    def _tile(
        self, steps: Sequence[Step], whole: frozenset[int], sums: Mapping[Buffer, Any]
    ) -> tuple[Shape, int]:
        shape = self.space.shape
        chunks = tiling.chunks_for(sum(self._duration(step) for step in steps if not step.when))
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

    def _affordable(self, chunks: int, shared: Sequence[Buffer]) -> int:
        """How many chunks are worth having their own copy of the `shared` totals."""
        totals, volume = _elements(shared), math.prod(self.space.shape)
        if chunks * totals * 64 <= volume:
            return chunks
        return max(1, min(chunks, MAX_THREADS, volume // max(totals, 1)))

    def _accumulator(self, buffer: Buffer, copies: int) -> tuple[Place, Any]:
        """Fills totals for a sum that spans tiles. Returns them, and what completes the sum."""
        final, dtype = self._places[buffer.name], _running(buffer)
        shape, destination = final.own_space(self.space.shape)
        if copies == 1 and dtype == final.stored:
            self._add_copy(shape, self._identity(buffer, dtype, len(shape)), destination)
            return replace(final, may_stream=False), lambda: None
        totals = self.workspace.reserve(shape, range(len(shape)), dtype, copies)
        size, distance, count = dtypes.itemsize(dtype), totals.chunk_stride, math.prod(shape)
        first = replace(totals, chunk_stride=0)
        each = replace(first, strides=(distance, size))
        # Each chunk's own thread is likely to fill its copy, and so have it in cache.
        fill = copy_call(self._identity(buffer, dtype, 2), each, (0, 1))
        if copies > 1 and count * size >= FILLED_APART_FROM:
            self.stages.append(Stage((copies, count), (1, count), copies, (fill,)))
        else:
            self._add_copy((copies, count), self._identity(buffer, dtype, 2), each)

        def complete() -> None:
            others, into = (
                replace(each, offset=each.offset + distance),
                replace(each, strides=(0, size)),
            )
            self._add_copy((copies - 1, count), others, into, buffer.reduce)
            self._add_copy(shape, first, destination)

        return replace(
            totals.standing_in_for(final), chunk_stride=distance * (copies > 1)
        ), complete

    def _add_copy(
        self, shape: Shape, source: Place, destination: Place, reduce: Reduce | None = None
    ) -> None:
        if math.prod(shape):
            stage = single_call(
                shape,
                copy_call(source, destination, (), reduce),
                [0] if reduce and shape[0] > 1 else [],
            )
            self.stages.append(stage)

    def _identity(self, buffer: Buffer, dtype: str, rank: int | None = None) -> Place:
        assert buffer.reduce
        return self._constant(identity(buffer.reduce, dtype), dtype, rank=rank)

    def _fill(self, place: Place, buffer: Buffer, dims: tuple[int, ...]) -> Call:
        return copy_call(self._identity(buffer, place.stored, len(place.strides)), place, dims)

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
            if buffer.optional and (spare := self._spare_result(buffer, places)):
                places[buffer.name] = spare
                self._places |= {buffer.name: spare} if split else {}
            elif buffer.optional and (split or math.prod(tile) > room):
                places[buffer.name] = None
            elif buffer.reduce:
                dtype = buffer.stored if buffer.role == "carry" else _running(buffer)
                dims = () if buffer.name in self._tests else rows
                places[buffer.name] = total = self.workspace.scratch(tile, dims, dtype, chunks)
                if not self._is_whole(step, buffer):
                    when = places[step.when.name] if step.when else None
                    fills.append(replace(self._fill(total, buffer, dims), when=when))
            else:
                places[buffer.name] = self.workspace.scratch(
                    tile, self._walked(step), buffer.stored, chunks
                )
        return fills

    def _is_whole(self, step: Step, total: Buffer) -> bool:
        """Whether a kernel gathers each row's total in registers, and so needs none cleared."""
        if step.source.per_row or total.role != "temporary" or total.name in self._places:
            return False
        shape, axes = self.space.shape, self.space.axes
        innermost = tiling.walking_order(shape, range(len(shape)))[:1]
        return len(axes) == 1 and axes == set(innermost) and all(shape)

    def _spare_result(self, kept: Buffer, places: Mapping[str, Place | None]) -> Place | None:
        """A result that can hold `kept`, since the last step to read that is what writes it."""
        reader = next(step for step in reversed(self.job.steps) if kept in step.reads)
        for buffer in reader.writes:
            if not (buffer and buffer.role == "result" and buffer.stored == kept.stored):
                continue
            place = self._places[buffer.name]
            free = [*places.values()].count(place) == 1
            if free and not buffer.index and all(place.strides):
                return place
        return None

    def _call(
        self,
        step: Step,
        places: Mapping[str, Place | None],
        sums: Collection[Buffer],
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
            # A plain sum is bound by memory anyway, and this way its terms can cancel at any size.
            plain = not step.cost and self._full_passes == 1 and not buffer.name.endswith(".grad")
            in_blocks = combines and buffer.reduce == "sum" and not plain
            written = operand(buffer, buffer.reduce if combines else None)
            return replace(
                written, in_blocks=in_blocks, whole=combines and self._is_whole(step, buffer)
            )

        copied = step.source is COPY
        return Call(
            step.source,
            step.reads[0].stored if copied else self.job.computation,
            tuple(map(read, step.reads)),
            tuple(map(write, step.writes)),
            self._walked(step),
            self.space.axes if step.reverse else frozenset(),
            step.cost,
            when=places[step.when.name] if step.when else None,
        )


def _usual_full_passes(steps: Sequence[Step]) -> int:
    return sum(not (step.source.per_row or step.when) for step in steps)


def _elements(buffers: Sequence[Buffer]) -> int:
    return sum(math.prod(buffer.placement.shape) for buffer in buffers if buffer.placement)


def _running(buffer: Buffer) -> str:
    assert buffer.reduce
    dtype = buffer.dtype if buffer.role == "temporary" else buffer.stored
    return running_dtype(buffer.reduce, dtype)
