"""The primitives that call the arrays' own library.

Arguments are checked here, so that every library refuses the same ones in the same words.
"""

import math
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any

from numpy.exceptions import AxisError

from opsmith import dtypes
from opsmith.arrays import dtype_of
from opsmith.coordinates import flat_indices as flat_indices
from opsmith.library.providers import provider_for
from opsmith.standard import ops

Ints = int | tuple[int, ...]
_TERMS_A_PASS = 7  # Beside the total so far.


def _as_tuple(sizes: Ints) -> tuple[int, ...]:
    return sizes if isinstance(sizes, tuple) else (sizes,)


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise AxisError(axis, rank)
    return axis % rank


def _axes(axes: Ints, rank: int) -> tuple[int, ...]:
    """In the order given."""
    found = tuple(_axis(axis, rank) for axis in _as_tuple(axes))
    if len(set(found)) < len(found):
        raise ValueError(f"the axes {axes} name a dimension twice")
    return found


def reshape(x: Any, shape: Ints) -> Any:
    shape, count = _as_tuple(shape), math.prod(x.shape)
    if math.prod(shape) == count and min(shape, default=0) >= 0:
        return provider_for(x).reshape(x, shape)
    known = math.prod(size for size in shape if size != -1)
    filled = tuple(count // known if size == -1 and known else size for size in shape)
    if shape.count(-1) > 1 or any(size < 0 for size in filled) or math.prod(filled) != count:
        raise ValueError(f"x has shape {tuple(x.shape)}, which does not fit shape {shape}")
    return provider_for(x).reshape(x, filled)


def expand_dims(x: Any, axis: Ints | None) -> Any:
    if axis is None:
        raise TypeError("axis must be an integer or a sequence of them, not None")
    return x[_new_axes(x.ndim, axis)]


@lru_cache(maxsize=256)
def _new_axes(rank: int, axis: Ints) -> tuple[Any, ...]:
    rank += len(_as_tuple(axis))
    added = _axes(axis, rank)
    return *(None if dim in added else slice(None) for dim in range(rank)), ...


def broadcast_to(x: Any, shape: Ints) -> Any:
    shape = _as_tuple(shape)
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if x.ndim > len(shape) or any(n < 0 for n in shape) or any(a not in (1, b) for a, b in pairs):
        raise ValueError(f"x has shape {tuple(x.shape)}, which does not broadcast to {shape}")
    return provider_for(x).broadcast_to(x, shape)


def moveaxis(x: Any, source: Ints, destination: Ints) -> Any:
    return provider_for(x).transpose(x, _moved(x.ndim, source, destination))


@lru_cache(maxsize=256)
def _moved(rank: int, source: Ints, destination: Ints) -> tuple[int, ...]:
    source = _axes(source, rank)
    destination = _axes(destination, rank)
    if len(source) != len(destination):
        raise ValueError("source and destination must list equally many axes")
    moving = dict(zip(destination, source, strict=True))
    staying = (dim for dim in range(rank) if dim not in source)
    return tuple(moving[dim] if dim in moving else next(staying) for dim in range(rank))


def concat(arrays: Sequence[Any], axis: Ints | None) -> Any:
    if axis is None:
        return concat([reshape(array, -1) for array in arrays], 0)
    if not isinstance(axis, int):
        raise TypeError(f"axis must be an integer or None, not {axis}")
    shapes = [tuple(array.shape) for array in arrays]
    axis = _axis(axis, len(shapes[0]))
    others = [(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes]
    if any(other != others[0] for other in others):
        raise ValueError(f"the arrays' shapes may differ only along axis {axis}, but are {shapes}")
    return provider_for(*arrays).module.concatenate(list(arrays), axis)


def split(x: Any, indices_or_sections: Ints, axis: int) -> list[Any]:
    length = x.shape[_axis(axis, x.ndim)]
    if isinstance(count := indices_or_sections, int):
        if count < 1 or length % count:
            raise ValueError(f"an axis of length {length} has no {count} equal sections")
        return split_sizes(x, (length // count,) * count, axis)
    edges = [0, *(slice(index).indices(length)[1] for index in _as_tuple(count)), length]
    if edges != sorted(edges):
        raise ValueError(f"the indices {indices_or_sections} must be in order along the axis")
    return split_sizes(x, tuple(stop - start for start, stop in pairwise(edges)), axis)


def split_sizes(x: Any, sizes: Ints, axis: int) -> list[Any]:
    before = (slice(None),) * _axis(axis, x.ndim)
    edges = list(accumulate(_as_tuple(sizes), initial=0))
    if edges[-1] != x.shape[axis]:
        raise ValueError(f"the sizes {sizes} do not add up to {x.shape[axis]}")
    return [x[(*before, slice(start, stop))] for start, stop in pairwise(edges)]


def resize(x: Any, shape: Ints) -> Any:
    shape = _as_tuple(shape)
    if len(shape) != x.ndim or any(size < 0 for size in shape):
        raise ValueError(f"x has shape {tuple(x.shape)}, which cannot be resized to {shape}")
    cropped = x[(*map(slice, shape), ...)]
    widths = [want - have for have, want in zip(cropped.shape, shape, strict=True)]
    return provider_for(x).pad(cropped, widths) if any(widths) else cropped


def arange_beside(like: Any, n: int) -> Any:
    return provider_for(like).arange(n, like)


def matrix_diag_part(x: Any) -> Any:
    return provider_for(x).diagonal(x)


def adjoint(x: Any) -> Any:
    return provider_for(x).adjoint(x)


def add_n(arrays: Sequence[Any]) -> Any:
    shapes = [tuple(array.shape) for array in arrays]
    if not _broadcast(shapes):
        raise ValueError(f"the arrays' shapes do not broadcast: {shapes}")
    # Adding these changes nothing, not even the sign of a zero.
    nothing = {"int": 0, "float": -0.0, "complex": -0j}[dtypes.FAMILY[dtype_of(arrays[0])]]
    total, rest = arrays[0], arrays[1:] or [nothing]
    for start in range(0, len(rest), _TERMS_A_PASS):
        terms = rest[start : start + _TERMS_A_PASS]
        total = ops.add_eight(total, *terms, *[nothing] * (_TERMS_A_PASS - len(terms)))
    return total


def matmul(x1: Any, x2: Any) -> Any:
    first, second = tuple(x1.shape), tuple(x2.shape)
    batches_fit = len(first) < 3 or len(second) < 3 or _broadcast([first[:-2], second[:-2]])
    if not (first and second and first[-1] == second[-2:][0] and batches_fit):
        raise ValueError(f"x1 of shape {first} and x2 of shape {second} cannot be multiplied")
    return provider_for(x1, x2).matmul(x1, x2)


def _broadcast(shapes: Sequence[tuple[int, ...]]) -> bool:
    for dim in range(1, max(map(len, shapes)) + 1):
        sizes = [shape[-dim] for shape in shapes if len(shape) >= dim and shape[-dim] != 1]
        if any(size != sizes[0] for size in sizes):
            return False
    return True


def eigh(a: Any) -> tuple[Any, Any]:
    return provider_for(a).eigh(a)


def _transform(name: str, x: Any, s: Ints | None, axes: Ints | None, norm: str) -> Any:
    if axes is None:
        axes = tuple(range(-(x.ndim if s is None else len(_as_tuple(s))), 0))
    axes = _axes(axes, x.ndim)
    given = (-1,) * len(axes) if s is None else _as_tuple(s)
    if not axes:
        raise ValueError("there must be at least one axis to transform")
    if len(given) != len(axes):
        raise ValueError(f"s must give one length for each of the axes {axes}, but is {s}")
    lengths = [x.shape[axis] if n == -1 else n for n, axis in zip(given, axes, strict=True)]
    if name == "irfftn" and s is None:
        lengths[-1] = 2 * (lengths[-1] - 1)
    if any(length < 1 for length in lengths):
        raise ValueError(f"a transform's length must be at least 1, not {min(lengths)}")
    return provider_for(x).transform(name, x, lengths, axes, norm)


fftn, ifftn, rfftn, irfftn = (
    partial(_transform, name) for name in ("fftn", "ifftn", "rfftn", "irfftn")
)
