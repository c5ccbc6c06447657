"""A job's steps with their operands placed in memory, as the planner hands them to a stage."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.job import Buffer
from opsmith.program import Pass, Reduce
from opsmith.signature import Shape


@dataclass(frozen=True)
class Place:
    """An address, as an offset from one of a call's slots, and strides along the dimensions."""

    slot: int | None
    offset: int
    strides: Shape
    stored: str
    # A number that is passed by value. Its parts fill two slots, or else are known as `bits`.
    uniform: bool = False
    bits: tuple[int, int] = (0, 0)  # With an index, what one that is out of range reads.
    read_only: bool = False
    index_stride: int = 0
    limit: int = 0
    part_stride: int = 0


@dataclass(frozen=True)
class Operand:
    buffer: Buffer
    place: Place | None = None  # None where it needs no memory.
    reduce: Reduce | None = None
    source: int = 0  # For a write, its place among the formula's results.

    @property
    def index(self) -> str | None:
        placement = self.buffer.placement
        return placement.index if placement and self.place else None


@dataclass(frozen=True)
class Task:
    source: Pass
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    reverse: bool = False

    @property
    def scans(self) -> bool:
        return any(write.buffer.role == "carry" for write in self.writes)

    def placed(self) -> Iterator[tuple[Operand, Place]]:
        return ((entry, entry.place) for entry in (*self.reads, *self.writes) if entry.place)


def bits_of(value: Any, dtype: str) -> tuple[int, int]:
    """A number's real and imaginary parts, as a kernel's parameters hold them."""
    with np.errstate(all="ignore"):
        array = np.asarray(value, dtypes.to_numpy(dtype)).reshape(1)
    parts = array.view(f"i{dtypes.itemsize(dtypes.real_of(dtype))}").tolist()
    return parts[0], parts[-1]
