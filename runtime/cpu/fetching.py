"""Brings large arguments into the cache while an earlier part of them is being worked on."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from opsmith import dtypes
from opsmith.cpu.stage import Call
from opsmith.job import Buffer
from opsmith.signature import Shape

# Smaller arrays are likely to be in the last-level cache already.
FETCHED_FROM = 8 << 20
LARGEST_FETCHED_TILE = 1 << 19
BYTES_AHEAD_IN_LARGER_TILES = 2048


def fetching_ahead(
    calls: Sequence[Call], arguments: Iterable[Buffer], shape: Shape, tile: Shape
) -> list[Call]:
    """Has the costliest call that reads each large argument fetch its next tile."""
    calls, cut = list(calls), [dim for dim in range(len(shape)) if tile[dim] < shape[dim]]
    for buffer in arguments:
        size = dtypes.itemsize(buffer.stored)
        large = buffer.placement and math.prod(buffer.placement.shape) * size >= FETCHED_FROM
        readers = [
            (call.cost, number, position, read.place)
            for number, call in enumerate(calls if large and cut and not buffer.index else ())
            for position, read in enumerate(call.reads)
            if read.buffer.name == buffer.name and read.place and not call.when
        ]
        if not readers:
            continue
        _, number, position, place = max(readers)
        ahead = place.strides[cut[-1]] * tile[cut[-1]]
        if math.prod(tile) * size > LARGEST_FETCHED_TILE:
            ahead = BYTES_AHEAD_IN_LARGER_TILES
        reads = list(calls[number].reads)
        reads[position] = replace(reads[position], ahead=ahead)
        calls[number] = replace(calls[number], reads=tuple(reads))
    return calls
