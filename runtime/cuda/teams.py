"""How a launch shares rows and columns out among threads."""

from dataclasses import dataclass

# A thread's turns along a row, if there are enough threads to choose.
TURNS = 4
# With more turns than this, and idle processors, several blocks share a row.
SPLIT_FROM_TURNS = 32


@dataclass(frozen=True)
class Limits:
    """A device's size. All but `processors` are powers of two."""

    processors: int
    warp: int = 32
    block: int = 256
    resident: int = 8  # Blocks that a processor runs at once.

    @property
    def busy_blocks(self) -> int:
        return self.processors * self.resident


@dataclass(frozen=True)
class Teams:
    size: int
    blocks: int
    parts: int  # How many blocks would best share each row.


def _power_of_two(at_least: int, at_most: int) -> int:
    return min(1 << max(at_least - 1, 0).bit_length(), at_most)


def form_teams(limits: Limits, rows: int, columns: int, across: bool, scans: bool) -> Teams:
    """Neighbouring threads take neighbouring rows if `across`, and else neighbouring columns."""
    if across and (scans or rows >= limits.busy_blocks * limits.block):
        size = 1
    elif across:
        size = _power_of_two(-(-columns // TURNS), limits.block // _power_of_two(rows, limits.warp))
    else:
        size = _power_of_two(columns, limits.warp)
        if not scans:
            size = max(size, _power_of_two(-(-columns // TURNS), limits.block))
    blocks, turns, parts = -(-rows * size // limits.block), -(-columns // size), 1
    if blocks and turns > SPLIT_FROM_TURNS and not scans:
        parts = max(1, min(limits.busy_blocks // blocks, turns // TURNS))
    # Many more blocks than can run at once even out the processors' loads.
    return Teams(size, min(blocks, 8 * limits.busy_blocks), parts)
