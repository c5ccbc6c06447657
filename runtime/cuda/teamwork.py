"""How the threads that share a row combine their values. A whole block must get here together."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from opsmith import dtypes
from opsmith.cuda import grid, machine
from opsmith.cuda.target import current
from opsmith.scalar.arithmetic import where
from opsmith.scalar.conversion import Traceable, as_dtype, join_parts, parts_of
from opsmith.scalar.emit import builder
from opsmith.scalar.reduction import COMBINE, Carry, Lanes
from opsmith.scalar.value import Value


def member() -> Value:
    return Value(grid.member(), "int64")


def choose(condition: Value, chosen: Traceable, otherwise: Traceable) -> Traceable:
    return as_dtype(where(condition, chosen, otherwise), chosen.dtype)


def _thread_of(other: Value | int) -> Value:
    return machine.register("tid.x") + (other - member()) * current().spacing


def _shuffled(value: Value, thread: Value) -> Value:
    size = dtypes.itemsize(dtypes.in_registers(value.dtype))
    if size == 8:
        bits = value.view("uint64")
        low, high = (machine.shuffle(half.astype("uint32"), thread) for half in (bits, bits >> 32))
        return (low.astype("uint64") | (high.astype("uint64") << 32)).view(value.dtype)
    if size == 4:
        return machine.shuffle(value.view("uint32"), thread).view(value.dtype)
    return machine.shuffle(value.astype("uint32"), thread).astype(value.dtype)


def from_member(number: Traceable, other: Value | int) -> Traceable:
    """What another member, in the same warp, holds."""
    thread = _thread_of(other)
    return join_parts([_shuffled(part, thread) for part in parts_of(number)])


def total(reduce: str, number: Traceable) -> Traceable:
    """Every member gets the team's total: by shuffles in a warp, then through shared memory."""
    target = current()
    in_warp = max(1, min(target.team, target.warp // target.spacing))
    for level in range(in_warp.bit_length() - 1):
        number = COMBINE[reduce](from_member(number, member() ^ (1 << level)), number)
    if in_warp == target.team:
        return number
    parts = list(enumerate(parts_of(number)))
    for place, part in parts:
        builder().store(part.ir, machine.shared_slot(_thread_of(member()), place, part.ir.type))
    machine.sync_block()
    for other in range(0, target.team, in_warp):
        slots = [machine.shared_slot(_thread_of(other), n, part.ir.type) for n, part in parts]
        term = join_parts([replace(part, ir=builder().load(slots[n])) for n, part in parts])
        number = COMBINE[reduce](term, number) if other else term
    machine.sync_block()
    return number


class _Members(Lanes):
    """A team that scans is never more than a warp."""

    @property
    def count(self) -> int:
        return current().team

    def moved(self, values: Traceable, distance: int, incoming: Traceable) -> Traceable:
        earlier = from_member(values, (member() - distance) & (self.count - 1))
        return choose(member() >= distance, earlier, incoming)

    def in_turn(
        self, step: Callable[..., Traceable], terms: list[Traceable], state: Traceable
    ) -> Traceable:
        own, number = state, member()
        for other in range(self.count):
            state = step(*(from_member(term, other) for term in terms), state)
            own = choose(number == other, state, own)
        return own


@dataclass(frozen=True)
class TeamCarry(Carry):
    @property
    def lanes(self) -> Lanes:
        return _Members()
