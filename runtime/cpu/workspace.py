"""The memory that a plan needs besides its arguments and results."""

from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.cpu.memory import CACHE_LINE
from opsmith.cpu.stage import Place
from opsmith.cpu.threads import MAX_THREADS
from opsmith.places import spanning
from opsmith.signature import Shape


@lru_cache(maxsize=256)
def _filled(value: Any, text: str, dtype: str, count: int) -> tuple[Any, int]:
    """Plans share their constants. `text` keeps apart 0.0 and -0.0, which compare equal."""
    with np.errstate(all="ignore"):
        array = np.full(count, value, dtypes.to_numpy(dtype))
    return array, array.ctypes.data


class Workspace:
    """Constants last as long as the plan. All else is part of one block, allocated each call."""

    def __init__(self, slot: int) -> None:
        self.slot, self.size = slot, 0
        self.constants: list[Any] = []

    def constant(self, value: Any, dtype: str, rank: int, count: int = 1) -> Place:
        array, address = _filled(value, repr(value), dtype, count)
        self.constants.append(array)
        return Place(0, address, (0,) * rank, dtype)

    def reserve(self, shape: Shape, dims: Collection[int], dtype: str, copies: int = 1) -> Place:
        """Room for `dims` of `shape`. `chunk_stride` is the distance between copies."""
        along, size = spanning(shape, dims, dtype)
        size += -size % CACHE_LINE + CACHE_LINE  # Threads must not share one.
        offset, self.size = self.size, self.size + size * copies
        return Place(self.slot, offset, along, dtype, chunk_stride=size)

    def whole(self, shape: Shape, dims: Collection[int], dtype: str) -> Place:
        """Room that all chunks share."""
        return replace(self.reserve(shape, dims, dtype), chunk_stride=0)

    def scratch(self, tile: Shape, dims: Collection[int], dtype: str, chunks: int) -> Place:
        """Room for one tile at a time, for each thread."""
        place = self.reserve(tile, dims, dtype, MAX_THREADS if chunks > 1 else 1)
        return replace(place, scratch=True, chunk_stride=0, thread_stride=place.chunk_stride)
