"""Turns a job into launches.

A program is one launch, with what is constant along a row held in registers. The exceptions
leave partial results in a workspace for later launches: rows too long and too few to keep the
device busy, sums in another direction than the launch's own, and scatters.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from opsmith import dtypes
from opsmith.cuda.copying import COPY
from opsmith.cuda.stage import Launch, Stage
from opsmith.cuda.task import Operand, Place, Task, bits_of
from opsmith.cuda.teams import Limits
from opsmith.job import Buffer, Job, Step
from opsmith.layout import Space, dense_strides
from opsmith.program import POSITION, Reduce, owner
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.signature import Shape

ALIGNMENT = 256
WORKSPACE_SLOT = 0
Dims = tuple[int, ...]


class Plan:
    """Launches, and the workspace that they share."""

    def __init__(self, limits: Limits, aligned: bool) -> None:
        self.limits, self.aligned = limits, aligned
        self.launches: list[Launch] = []
        self.workspace_bytes = 0

    def reserve(self, shape: Shape, dims: Collection[int], dtype: str, parts: int = 1) -> Place:
        sizes = [size if dim in dims else 1 for dim, size in enumerate(shape)]
        strides = dense_strides(sizes, dtypes.itemsize(dtype))
        size, offset = math.prod(sizes) * dtypes.itemsize(dtype), self.workspace_bytes
        self.workspace_bytes += size * parts + -(size * parts) % ALIGNMENT
        along = tuple(stride if dim in dims else 0 for dim, stride in enumerate(strides))
        return Place(WORKSPACE_SLOT, offset, along, dtype, part_stride=size)

    def stage(self, shape: Shape, columns: Dims, tasks: Sequence[Task], computation: str) -> Stage:
        rows = tuple(dim for dim in range(len(shape)) if dim not in columns)
        return Stage(shape, rows, columns, tuple(tasks), computation, self.limits, self.aligned)

    def copy(
        self, shape: Shape, source: Place, *destinations: tuple[Place, Reduce | None]
    ) -> None:
        """With a reduction, folds the dimensions that a destination does not span."""
        read = Operand(Buffer("source", "argument", source.stored), source)
        writes = tuple(
            Operand(Buffer(f"destination_{n}", "result", source.stored), place, reduce)
            for n, (place, reduce) in enumerate(destinations)
        )
        self.add_elementwise(shape, [Task(COPY, (read,), writes)], source.stored)

    def add_elementwise(self, shape: Shape, tasks: Sequence[Task], computation: str) -> None:
        """For tasks that hold nothing for a row, so that the columns can be whatever is summed."""
        walked = tuple(range(len(shape)))
        groups = {summed(shape, walked, write) for task in tasks for write in task.writes} - {()}
        while True:
            # The fewest dimensions first: a sum over more of them can ride along.
            columns = min(sorted(groups), key=len, default=())
            groups = {dims for dims in groups if not set(columns) <= set(dims)}
            now = [
                [w for w in task.writes if summed(shape, walked, w) not in groups] for task in tasks
            ]
            chosen = [replace(t, writes=tuple(w)) for t, w in zip(tasks, now, strict=True) if w]
            self.add(self.stage(shape, columns, chosen, computation))
            if not groups:
                return
            tasks = [
                replace(task, writes=tuple(write for write in task.writes if write not in done))
                for task, done in zip(tasks, now, strict=True)
            ]

    def add(self, stage: Stage, parts: int | None = None) -> None:
        """Launches a stage, and then folds each sum that it could not complete."""
        parts = stage.teams.parts if parts is None else parts
        folds, tasks = [], []
        for task in stage.tasks:
            writes = [self._partial(stage, task, write, parts) for write in task.writes]
            tasks.append(replace(task, writes=tuple(write for write, _ in writes)))
            folds += [fold for _, fold in writes if fold]
        for piece in self._without_ragged_end(replace(stage, tasks=tuple(tasks))):
            if piece.teams.blocks:
                self.launches.append(piece.launch(parts))
        for shape, source, destination in folds:
            self.copy(shape, source, destination)

    def _partial(
        self, stage: Stage, task: Task, write: Operand, parts: int
    ) -> tuple[Operand, tuple[Shape, Place, tuple[Place, Reduce]] | None]:
        """What the stage writes in place of `write`, and the fold that makes up the difference."""
        if not (write.place and write.reduce) or write.index:
            return write, None
        columns = () if task.source.per_row else stage.columns
        walked = tuple(sorted((*stage.rows, *columns)))
        dims = summed(stage.shape, walked, write)
        is_total = bool(columns) and {d for d in columns if stage.shape[d] != 1} <= set(dims)
        reduce, parts = (write.reduce, parts) if is_total else (None, 1)
        kept = stage.rows if is_total else walked
        if parts == 1 and not set(dims) & set(kept):
            return replace(write, reduce=reduce), None
        dtype = running_dtype(write.reduce, write.buffer.dtype) if is_total else write.buffer.dtype
        partial = self.reserve(stage.shape, kept, dtypes.in_registers(dtype), parts)
        shape = (parts, *(size if dim in kept else 1 for dim, size in enumerate(stage.shape)))
        source = replace(partial, strides=(partial.part_stride, *partial.strides))
        destination = replace(write.place, strides=(0, *write.place.strides))
        fold = shape, source, (destination, write.reduce)
        return replace(write, place=partial, reduce=reduce), fold

    def _without_ragged_end(self, stage: Stage) -> list[Stage]:
        """A long flat array is worth a second launch for the elements that fill no vector."""
        if stage.columns or len(stage.rows) != 1:
            return [stage]
        (dim,) = stage.rows
        spare = stage.shape[dim] % stage.best_width
        whole = stage.shape[dim] - spare
        if not spare or whole < self.limits.busy_blocks * self.limits.block:
            return [stage]

        def at_end(operand: Operand) -> Operand:
            if not (place := operand.place):
                return operand
            offset = place.offset + whole * place.strides[dim]
            return replace(operand, place=replace(place, offset=offset))

        ends = tuple(
            replace(task, reads=tuple(map(at_end, task.reads)), writes=tuple(map(at_end, task.writes)))
            for task in stage.tasks
        )
        before, after = stage.shape[:dim], stage.shape[dim + 1 :]
        return [
            replace(stage, shape=(*before, whole, *after)),
            replace(stage, shape=(*before, spare, *after), tasks=ends, aligned=False),
        ]


def summed(shape: Shape, walked: Dims, write: Operand) -> Dims:
    """The dimensions along which a write that has no index collides with itself."""
    if not (write.place and write.reduce) or write.index:
        return ()
    return tuple(dim for dim in walked if shape[dim] != 1 and not write.place.strides[dim])


class Planner:
    def __init__(self, job: Job, space: Space, places: Mapping[str, Place], plan: Plan) -> None:
        """`places` has the job's arguments and results."""
        self.job, self.shape, self.plan, self.places = job, space.shape, plan, dict(places)
        self.dims = tuple(range(len(space.shape)))
        self.axes = tuple(sorted(space.axes))
        self.rows = tuple(dim for dim in self.dims if dim not in space.axes)
        if POSITION in space.strides:
            self.places[POSITION] = Place(None, 0, space.strides[POSITION], "int64")

    def add_launches(self) -> None:
        written = [buffer for step in self.job.steps for buffer in step.writes if buffer]
        endings = [self._open_scatter(b) for b in written if b.placement and b.placement.index]
        for step in self.job.steps:
            for buffer in filter(None, step.writes):
                if buffer.role == "temporary" and not (
                    step.source.per_row or buffer.reduce or buffer.optional
                ):
                    self._give_memory(buffer, self.dims)
        if any(step.source.per_row for step in self.job.steps) or any(
            buffer.role == "carry" or (buffer.role == "temporary" and buffer.reduce)
            for buffer in written
        ):
            self._add_by_row()
        else:
            self._add_elementwise(self._tasks())
        for shape, totals, destination in endings:
            if totals != destination:
                self.plan.copy(shape, totals, (destination, None))

    def _give_memory(self, buffer: Buffer, dims: Dims) -> None:
        if buffer.role == "temporary" and not buffer.optional and buffer.name not in self.places:
            self.places[buffer.name] = self.plan.reserve(self.shape, dims, buffer.stored)

    def _add_elementwise(self, tasks: Sequence[Task]) -> None:
        if tasks:
            self.plan.add_elementwise(self.shape, tasks, self.job.computation)

    def _add_by_row(self) -> None:
        whole = self.plan.stage(self.shape, self.axes, self._tasks(), self.job.computation)
        if whole.teams.parts > 1:
            for step in self.job.steps:
                for buffer in filter(None, step.writes):
                    self._give_memory(buffer, self.rows)
            for task in self._tasks():
                if task.source.per_row:
                    self.plan.add(replace(whole, columns=(), tasks=(task,)))
                else:
                    self._add_elementwise([task])
            return
        # A sum across the rows, as of a norm's weight, gets a launch that walks that way.
        for task in whole.tasks:
            for read in task.reads if self._crossing(task) else ():
                self._give_memory(read.buffer, self.rows)
        held: set[str] = set()
        fused = []
        for task in self._tasks():
            writes = tuple(write for write in task.writes if write not in self._crossing(task))
            reads = tuple(replace(r, place=None) if r.buffer.name in held else r for r in task.reads)
            fused += [replace(task, reads=reads, writes=writes)] if writes else []
            held |= {w.buffer.name for w in writes if task.source.per_row or _is_row_total(w)}
        self.plan.add(replace(whole, tasks=tuple(fused)), parts=1)
        later = [replace(task, writes=self._crossing(task)) for task in self._tasks()]
        self._add_elementwise([task for task in later if task.writes])

    def _crossing(self, task: Task) -> tuple[Operand, ...]:
        if task.source.per_row or task.scans:
            return ()
        sums = ((write, summed(self.shape, self.dims, write)) for write in task.writes)
        return tuple(write for write, dims in sums if dims and not set(self.axes) <= set(dims))

    def _open_scatter(self, buffer: Buffer) -> tuple[Shape, Place, Place]:
        """Points a scatter at totals that atomics can update. Returns the copy that ends it."""
        assert buffer.reduce
        final, dtype = self.places[buffer.name], running_dtype(buffer.reduce, buffer.stored)
        dtype = dtype if dtypes.itemsize(dtype) >= 4 else "int32"
        # The totals' own space: the indexed dimension, then those that the array spans.
        dims = [dim for dim, stride in enumerate(final.strides) if stride]
        shape = (final.limit, *(self.shape[dim] for dim in dims))
        destination = replace(final, strides=(final.index_stride, *(final.strides[d] for d in dims)))
        in_place = dtype == final.stored
        totals = destination if in_place else self.plan.reserve(shape, range(len(shape)), dtype)
        start = _constant(identity(buffer.reduce, buffer.stored), dtype, len(shape))
        self.plan.copy(shape, start, (totals, None))
        along = dict(zip(dims, totals.strides[1:], strict=True))
        self.places[buffer.name] = replace(
            totals,
            strides=tuple(along.get(dim, 0) for dim in self.dims),
            index_stride=totals.strides[0],
            limit=final.limit,
        )
        return shape, totals, destination

    def _tasks(self) -> list[Task]:
        tasks = [task for task in map(self._task, self.job.steps) if task.writes]
        external = {b.name: b for b in (*self.job.arguments, *self.job.results) if b}
        for name in (name for name in external if name.endswith(".copy")):
            copy = Operand(external[name], self.places[name])
            tasks = _with_copy(tasks, Operand(external[owner(name)], self.places[owner(name)]), copy)
        return tasks

    def _task(self, step: Step) -> Task:
        writes = tuple(
            Operand(buffer, self.places.get(buffer.name), buffer.reduce, source)
            for source, buffer in enumerate(step.writes)
            if buffer and not buffer.optional
        )
        return Task(step.source, tuple(map(self._read, step.reads)), writes, step.reverse)

    def _read(self, buffer: Buffer) -> Operand:
        if buffer.optional:  # Working a value out again is cheaper than memory.
            return Operand(replace(buffer, role="static", value=None))
        if buffer.role == "constant":
            return Operand(buffer, _constant(buffer.value, buffer.stored, len(self.shape)))
        unread = buffer.role in ("static", "zero")
        return Operand(buffer, None if unread else self.places.get(buffer.name))


def _is_row_total(write: Operand) -> bool:
    return write.buffer.role == "temporary" and write.reduce is not None


def _constant(value: complex, dtype: str, rank: int) -> Place:
    return Place(None, 0, (0,) * rank, dtype, uniform=True, bits=bits_of(value, dtype))


def _with_copy(tasks: list[Task], original: Operand, copy: Operand) -> list[Task]:
    """Has the pass that makes an output, or the first full one for an input, also copy it."""
    for number, task in enumerate(tasks):
        for write in task.writes:
            if write.buffer.name == original.buffer.name:
                both = (*task.writes, replace(copy, source=write.source))
                return [*tasks[:number], replace(task, writes=both), *tasks[number + 1 :]]
    number, task = next(pair for pair in enumerate(tasks) if not pair[1].source.per_row)
    as_stored = replace(original.buffer, name=f"{copy.buffer.name}.of", dtype=copy.buffer.stored)
    source = len(task.source.writes) + len(task.reads) - len(task.source.reads)
    reads = (*task.reads, replace(original, buffer=as_stored))
    copying = replace(task, reads=reads, writes=(*task.writes, replace(copy, source=source)))
    return [*tasks[:number], copying, *tasks[number + 1 :]]
