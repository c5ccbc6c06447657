"""Which scans can be cut into parts that run side by side.

A scan may be cut if the scalar code regroups it across lanes. That is true of running sums and
maxima, and of shifts. Products and recurrences go in order, since regrouped they could overflow.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from opsmith.cuda.task import Operand, Place, Task
from opsmith.job import Buffer, zero
from opsmith.scalar import emit
from opsmith.scalar.conversion import Traceable
from opsmith.scalar.reduction import Carry, Lanes
from opsmith.standard import ops


class _Watcher(Lanes):
    """Notes what a scan asks of its lanes."""

    accumulates = in_order = False

    @property
    def count(self) -> int:
        self.accumulates = True
        return 1

    def moved(self, values: Traceable, distance: int, incoming: Traceable) -> Traceable:
        return values

    def in_turn(
        self, step: Callable[..., Traceable], terms: list[Traceable], state: Traceable
    ) -> Traceable:
        self.in_order = True
        return state


@dataclass(frozen=True)
class _Watched(Carry):
    along_lanes: bool = True
    watcher: _Watcher = field(default_factory=_Watcher)

    @property
    def lanes(self) -> Lanes:
        return self.watcher


def joining_ops(task: Task, computation: str) -> dict[str, str] | None:
    """For each carry, the op that turns the parts' last states into the next parts' first ones.

    None if the task must go in order.
    """
    buffers = [read.buffer for read in task.reads[: len(task.source.reads)]]
    with emit.dry_run(emit.Target(computation)):
        carries = {b: _Watched(zero(b.dtype)) for b in buffers if b.role == "carry"}
        task.source.formula(
            *(
                b.value if b.role == "static" else carries.get(b) or zero(b.dtype, b.weak)
                for b in buffers
            )
        )
    if any(carry.watcher.in_order for carry in carries.values()):
        return None
    return {
        b.name: f"cum{b.reduce}" if c.watcher.accumulates else "shift" for b, c in carries.items()
    }


def joining_task(op: str, carry: Buffer, last: Place, first: Place) -> Task:
    """Runs a standard scan's own kernel over the parts' states."""
    (source,) = getattr(ops, op).kernels.forward
    output, state = source.writes
    own = Buffer(state.name, "carry", carry.dtype, carry.stored, reduce=state.reduce)
    reads = {
        "x": Operand(Buffer("x", "argument", carry.dtype), last),
        "exclusive": Operand(Buffer("exclusive", "static", value=True)),
        state.name: Operand(own),
    }
    writes = (
        Operand(Buffer(output.name, "result", carry.dtype), first),
        Operand(own, reduce=state.reduce, source=1),
    )
    return Task(source, tuple(reads[name] for name in source.reads), writes)
