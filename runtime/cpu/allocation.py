"""Recycles large result buffers, whose page faults otherwise cost as much as the kernel."""

import os
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith.environment import count_from
from opsmith.signature import Shape

RECYCLED_FROM = 1 << 17
# A result that starts a little further into its page than an input does stalls that input's loads.
ALIGNMENT = 4096
# The most that the pool refers to, in use or not; older blocks are left to their arrays.
MAX_BYTES = count_from("OPSMITH_POOL_BYTES", 1 << 30)
MAX_BLOCKS = 128

# Each block with the offset that aligns it, the most recently handed out last.
_blocks: list[tuple[NDArray[np.uint8], int]] = []
_lock = threading.RLock()


def _references(entry: tuple[Any, int]) -> int:
    return sys.getrefcount(entry[0])


# Every array and view made from a block refers to it, so one at this count is free.
_FREE = _references((np.empty(0), 0))


def release_memory() -> None:
    """Frees the buffers that are being kept for reuse."""
    with _lock:
        _blocks.clear()


def _recycled(size: int, shape: Shape, dtype: np.dtype[Any], strides: Shape | None) -> Any:
    with _lock:
        for place in range(len(_blocks) - 1, -1, -1):
            if (
                size <= _blocks[place][0].size <= size + size // 8
                and _references(_blocks[place]) == _FREE
            ):
                block, offset = _blocks.pop(place)
                _blocks.append((block, offset))
                break
        else:
            block = np.empty(size, np.uint8)
            offset = -block.ctypes.data % ALIGNMENT
            if size <= MAX_BYTES:
                _blocks.append((block, offset))
            while len(_blocks) > MAX_BLOCKS or sum(entry[0].size for entry in _blocks) > MAX_BYTES:
                del _blocks[0]
        return np.ndarray(shape, dtype, block, offset, strides)


def allocator(
    shape: Shape, dtype: np.dtype[Any], size: int, strides: Shape | None = None
) -> Callable[[], Any]:
    """Makes arrays of `size` bytes. Those from RECYCLED_FROM up are aligned to ALIGNMENT."""
    if size >= RECYCLED_FROM:
        return partial(_recycled, size + ALIGNMENT, shape, dtype, strides)
    if strides is None:
        return partial(np.empty, shape, dtype)
    in_layout: Callable[..., Any] = np.ndarray
    return partial(in_layout, shape, dtype, None, 0, strides)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
