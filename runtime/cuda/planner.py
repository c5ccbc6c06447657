"""Turns a job into launches.

A program is one launch, with what is constant along a row held in registers. The exceptions
leave partial results in a workspace for later launches: rows too long and too few to keep the
device busy, sums in another direction than the launch's own, and scatters.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opsmith import dtypes
from opsmith.cuda.plan import Dims, Fold, Plan, summed
from opsmith.cuda.task import Operand, Place, Task, bits_of
from opsmith.job import Buffer, Job, Step
from opsmith.layout import Space
from opsmith.program import POSITION, owner
from opsmith.scalar.reduction import identity, running_dtype

# Atomic updates of one address take turns, so a scatter with more terms a total than this gets
# several copies of its totals.
CROWDED = 256
MAX_COPIES = 64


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
        tasks = self._tasks()
        totals = {w.buffer.name for task in tasks for w in task.writes if _is_row_total(task, w)}
        reads = {read.buffer.name for task in tasks for read in task.reads}
        if totals & reads or any(task.source.per_row or task.scans for task in tasks):
            self._add_by_row()
        else:
            self._add_elementwise(tasks)
        for ending in filter(None, endings):
            self.plan.fold(*ending)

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
                elif task.scans:
                    self.plan.add(replace(whole, tasks=(task,)))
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
            reads = tuple(
                replace(r, place=None) if r.buffer.name in held else r for r in task.reads
            )
            fused += [replace(task, reads=reads, writes=writes)] if writes else []
            held |= {w.buffer.name for w in writes if task.source.per_row or _is_row_total(task, w)}
        self.plan.add(replace(whole, tasks=tuple(fused)), parts=1)
        later = [replace(task, writes=self._crossing(task)) for task in self._tasks()]
        self._add_elementwise([task for task in later if task.writes])

    def _crossing(self, task: Task) -> tuple[Operand, ...]:
        if task.source.per_row or task.scans:
            return ()
        sums = ((write, summed(self.shape, self.dims, write)) for write in task.writes)
        return tuple(write for write, dims in sums if dims and not set(self.axes) <= set(dims))

    def _open_scatter(self, buffer: Buffer) -> Fold | None:
        """Points a scatter at totals that atomics can update. Returns the fold that ends it."""
        assert buffer.reduce
        final, dtype = self.places[buffer.name], running_dtype(buffer.reduce, buffer.stored)
        dtype = dtype if dtypes.itemsize(dtype) >= 4 else "int32"
        shape, destination = final.own_space(self.shape)
        crowds = math.prod(self.shape) // (CROWDED * max(math.prod(shape), 1))
        copies = min(1 << crowds.bit_length(), MAX_COPIES)
        totals = destination
        if copies > 1 or dtype != final.stored:
            totals = self.plan.reserve(shape, range(len(shape)), dtype, copies)
        start = _constant(identity(buffer.reduce, buffer.stored), dtype, 1 + len(shape))
        self.plan.copy((copies, *shape), start, (totals.stacked(), None))
        self.places[buffer.name] = totals.standing_in_for(final)
        return None if totals is destination else (shape, totals, destination, buffer.reduce)

    def _tasks(self) -> list[Task]:
        tasks = [task for task in map(self._task, self.job.steps) if task.writes]
        external = {b.name: b for b in (*self.job.arguments, *self.job.results) if b}
        for name in (name for name in external if name.endswith(".copy")):
            copy = Operand(external[name], self.places[name])
            tasks = _with_copy(
                tasks, Operand(external[owner(name)], self.places[owner(name)]), copy
            )
        return tasks

    def _task(self, step: Step) -> Task:
        writes = tuple(
            Operand(buffer, self.places.get(buffer.name), buffer.reduce, source)
            for source, buffer in enumerate(step.writes)
            if buffer and not buffer.optional
        )
        reads = tuple(self._read(buffer) for buffer in (*step.reads, step.when) if buffer)
        task = Task(step.source, reads, writes, when=step.source.when)
        return replace(task, reverse=step.reverse and task.scans)

    def _read(self, buffer: Buffer) -> Operand:
        if buffer.optional:  # Working a value out again is cheaper than memory.
            return Operand(replace(buffer, role="static", value=None))
        if buffer.role == "constant":
            return Operand(buffer, _constant(buffer.value, buffer.stored, len(self.shape)))
        unread = buffer.role in ("static", "zero")
        return Operand(buffer, None if unread else self.places.get(buffer.name))


def _is_row_total(task: Task, write: Operand) -> bool:
    """As against a gradient, which is summed without being told."""
    declared = {each.name for each in task.source.writes if each.reduce and not each.carry}
    return write.buffer.name in declared and not write.index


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
    writes = (*task.writes, replace(copy, source=source))
    copying = replace(task, reads=reads, writes=writes, when=None)
    return [*tasks[:number], copying, *tasks[number + 1 :]]
