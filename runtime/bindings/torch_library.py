"""The library primitives, by PyTorch's own functions. See `opsmith.library`."""

from torch import Tensor

from opsmith.geometry import normalise_axes
from opsmith.signature import Shape


def _sizes(shape: int | Shape) -> Shape:
    return shape if isinstance(shape, tuple) else (shape,)


def reshape(x: Tensor, shape: int | Shape) -> Tensor:
    return x.reshape(_sizes(shape))


def expand_dims(x: Tensor, axis: int | Shape) -> Tensor:
    for dim in normalise_axes("expand_dims", axis, x.ndim + len(_sizes(axis))):
        x = x.unsqueeze(dim)
    return x


def broadcast_to(x: Tensor, shape: int | Shape) -> Tensor:
    return x.expand(_sizes(shape))
