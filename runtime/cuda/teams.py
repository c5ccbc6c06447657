"""How a launch shares rows and columns out among threads."""

from dataclasses import dataclass
from typing import Literal

# A thread's turns along a row, if there are enough threads to choose.
TURNS = 4
# With more turns than this, and idle processors, several blocks share a row.
SPLIT_FROM_TURNS = 32
# A scan that is cut into parts reads its row twice, which takes this many parts to pay for.
FEWEST_SCAN_PARTS = 4

Scan = Literal["in order", "in parts"] | None


@dataclass(frozen=True)
class Limits:
    """A device's size. All but `processors` and `resident` are powers of two."""

    processors: int
    warp: int = 32
    block: int = 256
    resident: int = 8  # Blocks that a processor runs at once.

    @property
    def busy_threads(self) -> int:
        return self.processors * self.resident * self.block


@dataclass(frozen=True)
class Teams:
    size: int
    block: int  # Threads in a block.
    blocks: int
    parts: int  # How many blocks would best share each row.


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << max(at_least - 1, 0).bit_length(), at_most)


def form_teams(limits: Limits, rows: int, columns: int, across: bool, scan: Scan) -> Teams:
    """Neighbouring threads take neighbouring rows if `across`, and else neighbouring columns."""
    if across and (scan or rows >= limits.busy_threads):
        size = 1
    elif across:
        side_by_side = _power_of_two(rows, limits.warp)
        size = _power_of_two(-(-columns // TURNS), limits.block // side_by_side)
    else:
        size = _power_of_two(columns, limits.warp)
        if not scan:
            size = max(size, _power_of_two(-(-columns // TURNS), limits.block))
    turns, block = -(-columns // size), limits.block
    is_long = turns > SPLIT_FROM_TURNS
    if scan and is_long and rows * size < limits.busy_threads // FEWEST_SCAN_PARTS:
        block = limits.warp  # So that few rows leave no warp idle, and spread over processors.
    blocks, parts = -(-rows * size // block), 1
    if blocks and is_long and scan != "in order":
        parts = min(limits.busy_threads // (blocks * block), turns // TURNS)
        parts = parts if parts >= (FEWEST_SCAN_PARTS if scan else 1) else 1
    # Many more blocks than can run at once even out the processors' loads.
    return Teams(size, block, min(blocks, 8 * limits.busy_threads // block), parts)
