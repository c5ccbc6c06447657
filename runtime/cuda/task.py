"""A job's steps with their operands placed in memory, as the planner hands them to a stage."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.job import Buffer
from opsmith.places import Location
from opsmith.program import Pass, Reduce

_TWO_WORDS = struct.Struct("<2q")


@dataclass(frozen=True)
class Place(Location):
    # A number that is passed by value. It fills two slots, or else is known as `bits`.
    uniform: bool = False
    bits: tuple[int, ...] = (0, 0)  # With an index, what one that is out of range reads.
    read_only: bool = False
    # Blocks that would collide each have a copy of the array, a distance apart.
    copies: int = 1
    copy_stride: int = 0

    def stacked(self) -> "Place":
        """With the copies as a first dimension."""
        return replace(self, strides=(self.copy_stride, *self.strides), copies=1, copy_stride=0)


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

    @property
    def is_carry(self) -> bool:
        return self.buffer.role == "carry"

    @property
    def is_sum(self) -> bool:
        """Whether terms combine in memory wherever their addresses are the same."""
        return bool(self.place and self.reduce and not self.index and not self.is_carry)


@dataclass(frozen=True)
class Task:
    source: Pass
    reads: tuple[Operand, ...]
    writes: tuple[Operand, ...]
    reverse: bool = False
    when: str | None = None  # The read that says whether a row needs this.

    @property
    def scans(self) -> bool:
        return any(write.is_carry for write in self.writes)

    def placed(self) -> Iterator[tuple[Operand, Place]]:
        return ((entry, entry.place) for entry in (*self.reads, *self.writes) if entry.place)


def as_words(number: np.generic) -> tuple[int, ...]:
    """A number's bytes, as two of a kernel's parameters hold them."""
    return _TWO_WORDS.unpack(number.tobytes().ljust(_TWO_WORDS.size, b"\0"))


def bits_of(value: Any, dtype: str) -> tuple[int, ...]:
    with np.errstate(all="ignore"):
        return as_words(np.asarray(value, dtypes.to_numpy(dtype)).flat[0])
