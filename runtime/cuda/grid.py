"""Where a thread is in the launch."""

from llvmlite import ir

from opsmith.cuda import machine
from opsmith.cuda.target import current
from opsmith.scalar.emit import I64
from opsmith.scalar.marker import traced
from opsmith.scalar.value import Value, constant


def _thread_bits(lowest: int, count: int) -> Value:
    return (machine.register("tid.x") >> lowest.bit_length() - 1) & (count - 1)


@traced
def block() -> ir.Value:
    return machine.register("ctaid.x").ir


@traced
def block_count() -> ir.Value:
    return machine.register("nctaid.x").ir


def part() -> Value:
    """Which of the blocks that share a long row this is."""
    return machine.register("ctaid.y") if current().split else constant(0, "int64")


@traced
def teams_per_block() -> ir.Value:
    return I64(current().block // current().team)


@traced
def team() -> ir.Value:
    target = current()
    return _thread_bits(1 if target.across else target.team, target.block // target.team).ir


@traced
def team_size() -> ir.Value:
    return I64(current().team)


@traced
def member() -> ir.Value:
    return _thread_bits(current().spacing, current().team).ir
