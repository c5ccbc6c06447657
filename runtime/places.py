"""Where an operand lies in memory, in the terms that every backend's planner shares."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from opsmith import dtypes
from opsmith.layout import dense_strides
from opsmith.signature import Shape


@dataclass(frozen=True)
class Location:
    """An address, as an offset from one of a call's slots, and strides along the dimensions."""

    slot: int | None
    offset: int
    strides: Shape
    stored: str
    index_stride: int = 0
    limit: int = 0  # How many rows an index chooses among.

    def own_space(self, shape: Shape) -> tuple[Shape, Self]:
        """The array along its indexed dimension, and then those of `shape` that it spans."""
        dims = [dim for dim, stride in enumerate(self.strides) if stride]
        sizes = (self.limit if self.index_stride else 1, *(shape[dim] for dim in dims))
        return sizes, replace(self, strides=(self.index_stride, *(self.strides[d] for d in dims)))

    def standing_in_for(self, final: "Location") -> Self:
        """Memory that was laid out along `final`'s own space, along the job's dimensions again."""
        own = iter(self.strides[1:])
        strides = tuple(next(own) if stride else 0 for stride in final.strides)
        return replace(self, strides=strides, index_stride=self.strides[0], limit=final.limit)


def spanning(shape: Shape, dims: Collection[int], dtype: str) -> tuple[Shape, int]:
    """The strides along `shape`, and the size in bytes, of a gapless array that spans `dims`."""
    sizes = [size if dim in dims else 1 for dim, size in enumerate(shape)]
    strides = dense_strides(sizes, dtypes.itemsize(dtype))
    along = tuple(stride if dim in dims else 0 for dim, stride in enumerate(strides))
    return along, math.prod(sizes) * dtypes.itemsize(dtype)


def merged(shape: Shape, dims: Iterable[int], strides: Sequence[Shape]) -> list[tuple[int, int]]:
    """Each run of `dims` that is one dimension for all the `strides`: its innermost, and size."""
    runs: list[tuple[int, int]] = []
    for dim in (dim for dim in dims if shape[dim] != 1):
        size = shape[dim]
        if runs and all(along[runs[-1][0]] == along[dim] * size for along in strides):
            size *= runs.pop()[1]
        runs.append((dim, size))
    return runs
