"""The primitives that work along an axis or by index, in NumPy.

Also what the runtime works out by calling standard ops, which a build must do without.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from opsmith.reference import ELEMENTWISE


def _identity(combine: np.ufunc, x: Any) -> Any:
    if combine.identity is not None:
        return combine.identity
    if x.dtype == bool:
        return combine is np.minimum
    if x.dtype.kind in "iu":
        return getattr(np.iinfo(x.dtype), "min" if combine is np.maximum else "max")
    return -np.inf if combine is np.maximum else np.inf


def _reduce(combine: np.ufunc, x: Any, axis: Any, keepdims: bool) -> Any:
    return combine.reduce(x, axis, keepdims=keepdims, initial=_identity(combine, x))


def _rows(scan: Callable[..., Any], arrays: tuple[Any, ...], axis: int, reverse: bool) -> Any:
    """Runs `scan`, which works forwards along the first axis, along any in either direction."""
    order = slice(None, None, -1 if reverse else 1)
    turned = (np.moveaxis(array, axis, 0)[order] for array in np.broadcast_arrays(*arrays))
    return np.moveaxis(scan(*turned)[order], 0, axis)


def _shifted(x: Any, first: Any = 0) -> Any:
    return np.concatenate([np.full((1, *x.shape[1:]), first), x])[:-1]


def _scan(combine: np.ufunc, x: Any, axis: int, reverse: bool, exclusive: bool = False) -> Any:
    def scan(x: Any) -> Any:
        return combine.accumulate(_shifted(x, _identity(combine, x)) if exclusive else x)

    return _rows(scan, (x,), axis, reverse)


def _recurrence(times: Callable[..., Any], a: Any, b: Any, axis: int, reverse: bool) -> Any:
    def scan(a: Any, b: Any) -> Any:
        states = b.astype(np.result_type(a, b))
        for step in range(1, len(states)):
            states[step] += times(states[step - 1], a[step])
        return states

    return _rows(scan, (a, b), axis, reverse)


def in_range(indices: Any, limit: int, check: bool) -> Any:
    valid = (indices >= 0) & (indices < limit)
    if check and not valid.all():
        raise IndexError(f"an index is outside [0, {limit})")
    return valid


def _gather(data: Any, indices: Any, fill: float | None, check: bool) -> Any:
    valid = in_range(indices, len(data), check and fill is None)
    padded = np.concatenate([data, np.full((1, *data.shape[1:]), fill or 0, data.dtype)])
    return padded[np.where(valid, indices, -1)]


def _take_along_axis(x: Any, indices: Any, axis: int, check: bool) -> Any:
    valid = in_range(indices, x.shape[axis], check)
    return np.where(valid, np.take_along_axis(x, np.where(valid, indices, 0), axis), 0)


def _add_along_axis(x: Any, indices: Any, size: int, axis: int, check: bool) -> Any:
    if x.ndim != indices.ndim:
        raise ValueError("x and the indices must have the same number of dimensions")
    in_range(np.maximum(indices, 0), size, check)
    x, indices = (np.moveaxis(array, axis, -1) for array in np.broadcast_arrays(x, indices))
    terms = np.where(indices[..., None] == np.arange(size), x[..., None], 0)
    return np.moveaxis(terms.sum(-2), -1, axis)


def _scatter(combine: np.ufunc, data: Any, ids: Any, count: int, check: bool) -> Any:
    if data.shape[: ids.ndim] != ids.shape:
        raise ValueError("the data's shape must start with that of the ids")
    kept = in_range(np.maximum(ids, 0), count, check) & (ids >= 0)
    result = np.full((count, *data.shape[ids.ndim :]), _identity(combine, data))
    result = result.astype(np.result_type(result, data))
    combine.at(result, ids[kept], data[kept])
    return result


def _flat_indices(indices: Any, shape: Any) -> Any:
    coordinates = indices.reshape(len(indices) if indices.ndim else 1, np.size(shape))
    return np.ravel_multi_index(tuple(coordinates.T), shape)


def segment_count(ids: Any, given: int | None) -> int:
    return int(np.max(ids, initial=-1)) + 1 if given is None else given


# Each takes the primitive's inputs and then its attrs, in the order of its definition.
PRIMITIVES: dict[str, Callable[..., Any]] = {
    "sum": partial(_reduce, np.add),
    "reduce_prod": partial(_reduce, np.multiply),
    "reduce_max": partial(_reduce, np.maximum),
    "reduce_min": partial(_reduce, np.minimum),
    "cumsum": partial(_scan, np.add),
    "cumprod": partial(_scan, np.multiply),
    "cummax": partial(_scan, np.maximum),
    "shift": lambda x, axis, reverse: _rows(_shifted, (x,), axis, reverse),
    "linear_scan": partial(_recurrence, np.multiply),
    "adjoint_scan": partial(_recurrence, partial(ELEMENTWISE["times_slope"], either=False)),
    "gather": _gather,
    "take_along_axis": _take_along_axis,
    "add_along_axis": _add_along_axis,
    "unsorted_segment_sum": partial(_scatter, np.add),
    "unsorted_segment_prod": partial(_scatter, np.multiply),
    "scatter_max": partial(_scatter, np.maximum),
    "scatter_min": partial(_scatter, np.minimum),
    "add_n": partial(reduce, np.add),
    "flat_indices": _flat_indices,
}
