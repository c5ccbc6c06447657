"""Turns a job into stages: where its intermediates live, and how threads share it out.

A sum that a single tile completes is scratch that a thread reuses. Otherwise each chunk has its
own, and they are folded in order at the end.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from opsmith import dtypes
from opsmith.cpu import grouping, tiling, totals
from opsmith.cpu.copying import COPY
from opsmith.cpu.fetching import fetching_ahead
from opsmith.cpu.stage import MAX_LANES, Call, Operand, Place, Stage, copy_call
from opsmith.cpu.threads import MAX_THREADS
from opsmith.cpu.workspace import Workspace
from opsmith.job import Buffer, Job, Step
from opsmith.layout import Space
from opsmith.program import POSITION, Reduce, owner
from opsmith.signature import Shape

# Results this large would push their own inputs out of the cache, so they may bypass it.
STREAMED_FROM = 12 << 20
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
        steps = [*map(self._testing_all_rows, job.steps), *self._copy_steps(external)]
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

    def _copy_steps(self, external: Sequence[Buffer | None]) -> list[Step]:
        buffers = {buffer.name: buffer for buffer in external if buffer}
        pairs = ((buffers[owner(name)], b) for name, b in buffers.items() if name.endswith(".copy"))
        return [Step(COPY, (replace(each, dtype=each.stored),), (copy,)) for each, copy in pairs]

    def _external(self, buffer: Buffer, slot: int) -> Place:
        assert buffer.placement
        size = math.prod(buffer.placement.shape) * dtypes.itemsize(buffer.stored)
        place = Place(slot, 0, self.space.strides[buffer.name], buffer.stored)
        if buffer.placement.index:
            filler = self.workspace.constant(buffer.value or 0, buffer.stored, 0, MAX_LANES).offset
            stride, limit = self.space.index_strides[buffer.name], buffer.placement.limit
            return replace(place, index_stride=stride, limit=limit, fill=filler)
        large = buffer.role == "result" and size >= STREAMED_FROM
        return replace(
            place, may_stream=large and (self._full_passes == 1 or ".copy" in buffer.name)
        )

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
        grouped = len(steps) == 1 and not self.space.axes
        if grouped and grouping.pays(shape, sums, self._places):
            chunks = tiling.chunks_for(self._duration(steps[0]))
            call = partial(self._call, steps[0], sums=sums)
            self.stages += grouping.stages(self.workspace, shape, sums, self._places, chunks, call)
            return
        tile, chunks = self._tile(steps, whole, sums)
        shared = [
            buffer
            for buffer, (dims, _) in sums.items()
            if buffer.index or any(tile[dim] < shape[dim] for dim in dims)
        ]
        chunks = totals.affordable(chunks, shared, shape)
        places: dict[str, Place | None] = dict(self._places)
        calls, after, endings = [], [], []
        for buffer, (dims, walked) in sums.items():
            final = self._places[buffer.name]
            if buffer in shared:
                accumulator = totals.accumulator(self.workspace, buffer, final, shape, chunks)
                places[buffer.name] = accumulator.place
                self.stages += accumulator.before
                endings += accumulator.after
                continue
            kept = tuple(dim for dim in walked if dim not in dims)
            total = self.workspace.scratch(tile, kept, totals.dtype_of(buffer), chunks)
            places[buffer.name] = total
            calls.append(totals.clearing(self.workspace, buffer, total, kept))
            after.append(copy_call(total, final, kept))
        for step in steps:
            calls += self._temporaries(step, places, tile, chunks, split)
            calls.append(self._call(step, places, sums))
        calls = [call for call in (*calls, *after) if self._volume(call.dims)]
        if calls := fetching_ahead(calls, filter(None, self.job.arguments), shape, tile):
            self.stages.append(Stage(shape, tile, chunks, tuple(calls)))
        self.stages += endings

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
                dtype = buffer.stored if buffer.role == "carry" else totals.dtype_of(buffer)
                dims = () if buffer.name in self._tests else rows
                places[buffer.name] = total = self.workspace.scratch(tile, dims, dtype, chunks)
                if not self._is_whole(step, buffer):
                    fill = totals.clearing(self.workspace, buffer, total, dims)
                    fills.append(replace(fill, when=_test_of(step, places)))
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
                rank = len(self.space.shape)
                return Operand(buffer, self.workspace.constant(buffer.value, buffer.stored, rank))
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
            when=_test_of(step, places),
        )


def _test_of(step: Step, places: Mapping[str, Place | None]) -> Place | None:
    return places[step.when.name] if step.when else None


def _usual_full_passes(steps: Sequence[Step]) -> int:
    return sum(not (step.source.per_row or step.when) for step in steps)
