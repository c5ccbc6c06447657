"""The primitives that call the arrays' own library."""

from typing import Any

import numpy as np

from opsmith.coordinates import flat_indices as flat_indices


def reshape(x: Any, shape: int | tuple[int, ...]) -> Any:
    return np.reshape(x, shape)


def expand_dims(x: Any, axis: int | tuple[int, ...]) -> Any:
    return np.expand_dims(x, axis)


def broadcast_to(x: Any, shape: int | tuple[int, ...]) -> Any:
    return np.broadcast_to(x, shape)


def matmul(x1: Any, x2: Any) -> Any:
    return np.matmul(x1, x2)
