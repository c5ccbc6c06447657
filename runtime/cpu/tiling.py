"""How to cut a space into tiles that fit the cache and chunks that keep the threads busy."""

import math
from collections.abc import Collection, Sequence

from opsmith.cpu import table
from opsmith.cpu.threads import MAX_THREADS
from opsmith.signature import Shape

# Elements in a tile that several passes visit in turn.
CACHED_TILE = 8192
# Columns in a tile whose sums are held in memory, so that they stay in the first-level cache.
SUMMED_COLUMNS = 2048
# Columns in a tile that an operand crosses against the grain of its memory.
TRANSPOSED_COLUMNS = 128
# The narrowest strip of a wide array that still reads well.
NARROWEST_STRIP = 256
# Tiles start on a vector and a cache line.
COLUMN_GRAIN = 64

# Handing a chunk to another thread pays from about this much work.
CHUNK_NANOSECONDS = 5000
CHUNKS_PER_THREAD = 4


def nanoseconds(elements: int, instructions: int, bytes_each: int) -> float:
    """A rough time for one thread, good to a factor of two or three."""
    return elements * (instructions / 50 + bytes_each / 60)


def chunks_for(duration: float) -> int:
    count = min(int(duration // CHUNK_NANOSECONDS), CHUNKS_PER_THREAD * MAX_THREADS)
    if count < 2 or MAX_THREADS == 1:
        return 1
    return min(count - count % MAX_THREADS if count > MAX_THREADS else count, table.MAX_CHUNKS)


def walking_order(shape: Shape, dims: Sequence[int]) -> list[int]:
    """`dims` from the innermost out. Vectors run along the first, unless it is too short."""
    order = sorted(dims, reverse=True)
    if len(order) > 1 and shape[order[0]] < 4 and shape[order[1]] >= 16:
        order[:2] = order[1], order[0]
    return order


def splits_rows(shape: Shape, axes: Collection[int], full_passes: int, chunks: int) -> bool:
    """Whether to share each row among the threads, pass by pass, rather than deal out rows."""
    length = math.prod(shape[dim] for dim in axes)
    rows = math.prod(shape) // max(length, 1)
    if chunks == 1 or not axes:
        return False
    if len(shape) - 1 in axes:
        return rows < CHUNKS_PER_THREAD * MAX_THREADS
    strips = rows // min(shape[-1], NARROWEST_STRIP)
    return strips < MAX_THREADS or length > (256 if full_passes == 1 else 4096)


def tile_shape(
    shape: Shape, whole: Collection[int], budget: int, chunks: int, max_columns: int | None
) -> Shape:
    """About `budget` elements, innermost dimensions first, with all of those in `whole`."""
    tile = [max(size, 1) if dim in whole else 1 for dim, size in enumerate(shape)]
    budget = min(budget, -(-math.prod(shape) // chunks))
    order = walking_order(shape, range(len(shape)))
    for dim in sorted(set(order) - set(whole), reverse=True):
        size, room = max(shape[dim], 1), max(1, budget // math.prod(tile))
        if dim >= order[0]:
            room = max(min(room, max_columns or room), NARROWEST_STRIP)
        pieces = -(-size // room)
        if 1 < pieces < chunks:
            pieces += -pieces % MAX_THREADS
        extent = -(-size // pieces)
        tile[dim] = min(size, extent + -extent % COLUMN_GRAIN if dim == order[0] else extent)
    return tuple(tile)


def tile_count(shape: Shape, tile: Shape) -> int:
    return math.prod(max(1, -(-size // step)) for size, step in zip(shape, tile, strict=True))
