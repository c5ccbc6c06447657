"""Launches, and the workspace in which they leave partial results for one another."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from opsmith import dtypes
from opsmith.cuda import scans
from opsmith.cuda.copying import COPY
from opsmith.cuda.stage import Launch, Stage
from opsmith.cuda.task import Operand, Place, Task
from opsmith.cuda.teams import Limits
from opsmith.job import Buffer
from opsmith.places import spanning
from opsmith.program import Reduce
from opsmith.scalar.reduction import running_dtype
from opsmith.signature import Shape

ALIGNMENT = 256
WORKSPACE_SLOT = 0
Dims = tuple[int, ...]
# A space, the terms in it, and where and how they combine.
Fold = tuple[Shape, Place, Place, Reduce | None]


def summed(shape: Shape, walked: Dims, write: Operand) -> Dims:
    """The dimensions along which a write that has no index collides with itself."""
    if not (write.place and write.is_sum):
        return ()
    return tuple(dim for dim in walked if shape[dim] != 1 and not write.place.strides[dim])


class Plan:
    def __init__(self, limits: Limits, aligned: bool) -> None:
        self.limits, self.aligned = limits, aligned
        self.launches: list[Launch] = []
        self.workspace_bytes = 0

    def reserve(self, shape: Shape, dims: Collection[int], dtype: str, copies: int = 1) -> Place:
        (strides, size), offset = spanning(shape, dims, dtype), self.workspace_bytes
        self.workspace_bytes += size * copies + -(size * copies) % ALIGNMENT
        distance = size if copies > 1 else 0
        return Place(WORKSPACE_SLOT, offset, strides, dtype, copies=copies, copy_stride=distance)

    def stage(self, shape: Shape, columns: Dims, tasks: Sequence[Task], computation: str) -> Stage:
        rows = tuple(dim for dim in range(len(shape)) if dim not in columns)
        return Stage(shape, rows, columns, tuple(tasks), computation, self.limits, self.aligned)

    def copy(self, shape: Shape, source: Place, *destinations: tuple[Place, Reduce | None]) -> None:
        """With a reduction, folds the dimensions that a destination does not span."""
        read = Operand(Buffer("source", "argument", source.stored), source)
        writes = tuple(
            Operand(Buffer(f"destination_{n}", "result", source.stored), place, reduce)
            for n, (place, reduce) in enumerate(destinations)
        )
        self.add_elementwise(shape, [Task(COPY, (read,), writes)], source.stored)

    def fold(self, shape: Shape, copies: Place, destination: Place, reduce: Reduce | None) -> None:
        """Combines an array's copies, and the dimensions that `destination` does not span."""
        self.copy((copies.copies, *shape), copies.stacked(), (destination.stacked(), reduce))

    def add_elementwise(self, shape: Shape, tasks: Sequence[Task], computation: str) -> None:
        """For tasks that hold nothing for a row, so that the columns can be whatever is summed."""
        walked = tuple(range(len(shape)))
        groups = {summed(shape, walked, write) for task in tasks for write in task.writes} - {()}
        while True:
            # The fewest dimensions first: a sum over more of them can ride along.
            columns = min(sorted(groups), key=len, default=_scattered(tasks))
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
            task = self._resumable(stage, task, parts) if task.scans and parts > 1 else task
            writes = [self._partial(stage, task, write, parts) for write in task.writes]
            tasks.append(replace(task, writes=tuple(write for write, _ in writes)))
            folds += [fold for _, fold in writes if fold]
        for piece in self._without_ragged_end(replace(stage, tasks=tuple(tasks))):
            if piece.teams.blocks:
                self.launches.append(piece.launch(parts))
        for fold in folds:
            self.fold(*fold)

    def _resumable(self, stage: Stage, task: Task, parts: int) -> Task:
        """Finds the state from which each part of a scan starts, one carry after another."""
        carries = [write for write in task.writes if write.is_carry]
        joining_ops = scans.joining_ops(task, stage.computation)
        assert joining_ops
        for carry in carries:
            buffer = carry.buffer
            last, first = (
                self.reserve(stage.shape, stage.rows, buffer.stored, parts) for _ in "12"
            )
            writes = tuple(replace(c, place=last) if c is carry else c for c in carries)
            self.launches.append(
                replace(stage, tasks=(replace(task, writes=writes),)).launch(parts)
            )
            op = joining_ops[buffer.name]
            join = scans.joining_task(op, buffer, last.stacked(), first.stacked())
            shape = (parts, *_only(stage.shape, stage.rows))
            self.add(self.stage(shape, (0,), [join], buffer.stored))
            reads = (replace(r, place=first) if r.buffer == buffer else r for r in task.reads)
            task = replace(task, reads=tuple(reads))
        return task

    def _partial(
        self, stage: Stage, task: Task, write: Operand, parts: int
    ) -> tuple[Operand, Fold | None]:
        """What the stage writes in place of `write`, and the fold that makes up the difference."""
        if not (write.place and write.reduce and write.is_sum):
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
        fold = _only(stage.shape, kept), partial, write.place, write.reduce
        return replace(write, place=partial, reduce=reduce), fold

    def _without_ragged_end(self, stage: Stage) -> list[Stage]:
        """A long flat array is worth a second launch for the elements that fill no vector."""
        if stage.columns or len(stage.rows) != 1:
            return [stage]
        (dim,) = stage.rows
        spare = stage.shape[dim] % stage.best_width
        whole = stage.shape[dim] - spare
        if not spare or whole < self.limits.busy_threads:
            return [stage]

        def at_end(operands: Sequence[Operand]) -> tuple[Operand, ...]:
            return tuple(
                replace(o, place=replace(p, offset=p.offset + whole * p.strides[dim]))
                if (p := o.place)
                else o
                for o in operands
            )

        ends = tuple(
            replace(t, reads=at_end(t.reads), writes=at_end(t.writes)) for t in stage.tasks
        )
        before, after = stage.shape[:dim], stage.shape[dim + 1 :]
        return [
            replace(stage, shape=(*before, whole, *after)),
            replace(stage, shape=(*before, spare, *after), tasks=ends, aligned=False),
        ]


def _only(shape: Shape, dims: Dims) -> Shape:
    return tuple(size if dim in dims else 1 for dim, size in enumerate(shape))


def _scattered(tasks: Sequence[Task]) -> Dims:
    """Where a scatter's index alone moves it. A thread that walks that way can merge equal ids."""
    places = [write.place for task in tasks for write in task.writes if write.index and write.place]
    return (
        tuple(dim for dim, stride in enumerate(places[0].strides) if not stride) if places else ()
    )
