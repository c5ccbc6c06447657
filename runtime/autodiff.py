"""Gradients of Python functions that are made of ops."""

import copy
import operator
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from opsmith import arrays, dtypes, sharing, tape
from opsmith.arrays import Call
from opsmith.gradient_tape import GradientTape
from opsmith.tracer import Tracer

_COMMON_DTYPES = frozenset(map(np.dtype, ("float32", "float64")))


def grad(function: Call, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Call:
    """The gradient of `function`, which returns a real scalar, as a function of its arguments.

    `argnums` says which positional argument to differentiate, or lists several for a tuple of
    gradients. Each may be an array, a float, or lists, tuples and dicts of those. With `has_aux`,
    `function` returns `(value, aux)` and the result is `(gradient, aux)`.
    """
    both = value_and_grad(function, argnums, has_aux)

    @wraps(function, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    function: Call, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """As `grad`, but the result is what `function` returns, and then the gradient."""
    if not callable(function):
        raise TypeError(f"grad takes a function, not {type(function).__name__}")
    several = isinstance(argnums, Sequence)
    numbers = list(map(operator.index, argnums if isinstance(argnums, Sequence) else [argnums]))

    @wraps(function, updated=())
    def both(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        places = _places(numbers, len(args))
        recording, leaves = GradientTape(), []

        def track(leaf: Any) -> Any:
            leaves.append((leaf, recording.track(_own_input(leaf))))
            return leaves[-1][1]

        traced = list(args)
        for place in places:
            traced[place] = _map_nest(track, args[place])
        try:
            result = function(*traced, **kwargs)
            if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
                raise TypeError("grad: with has_aux, the function must return (value, aux)")
            loss = _checked_value(result[0] if has_aux else result)
        finally:
            recording.open = False
        pulled = sharing.separate(recording.gradients(loss, [tracer for _, tracer in leaves]))
        found = map(_shaped_like, (leaf for leaf, _ in leaves), pulled)
        gradients = tuple(_map_nest(lambda _: next(found), args[place]) for place in places)
        (value,) = recording.unwrap([loss])
        if has_aux:
            value = value, _map_nest(lambda leaf: recording.unwrap([leaf])[0], result[1])
        return value, gradients if several else gradients[0]

    return both


def _places(numbers: Sequence[int], count: int) -> list[int]:
    if any(not -count <= number < count for number in numbers):
        raise TypeError(f"grad: argnums is {numbers}, but {count} arguments came by position")
    places = [number % count for number in numbers]
    if len(set(places)) < len(places):
        raise ValueError(f"grad: argnums {numbers} names an argument twice")
    return places


def _map_nest(function: Call, nest: Any) -> Any:
    if isinstance(nest, dict):
        mapped = copy.copy(nest)  # Which keeps a subclass's settings.
        for key, item in nest.items():
            mapped[key] = _map_nest(function, item)
        return mapped
    if isinstance(nest, list | tuple):
        items = [_map_nest(function, item) for item in nest]
        return getattr(nest, "_make", type(nest))(items)
    return None if nest is None else function(nest)


def _own_input(leaf: Any) -> Any:
    """A copy, since the function may reach the original by another name and change it."""
    if type(leaf) is Tracer:
        return leaf
    if type(leaf) is np.ndarray and leaf.dtype in _COMMON_DTYPES:
        return arrays.CPU.deliver(arrays.CPU.copy(leaf))
    tape.refuse_foreign([leaf])
    backend = arrays.backend_for("grad", [leaf])
    (array,) = arrays.adopt_all("grad", backend, [leaf])
    dtype = arrays.dtype_of(array)
    if not (dtype in dtypes.FAMILY and dtypes.is_inexact(dtype)):
        shown = dtype if hasattr(leaf, "dtype") else type(leaf).__name__
        raise TypeError(
            f"grad: only float and complex values have gradients, not {shown}: "
            "convert it, or pass it in an argument that argnums leaves out"
        )
    return backend.deliver(backend.copy(backend.adopt(array)))


def _checked_value(value: Any) -> Any:
    if type(value) is int:  # As in `x if x > 0 else 0`.
        return float(value)
    if type(value) is Tracer:
        value.tape.check_open()
        if isinstance(value.value, np.floating):
            return value
    else:
        tape.refuse_foreign([value])  # Which might hold a tracer out of sight.
    is_array = hasattr(value, "dtype") or arrays.is_python_scalar(value)
    if (
        not is_array
        or arrays.shape_of(value)
        or dtypes.FAMILY.get(arrays.dtype_of(value)) != "float"
    ):
        spec = arrays.spec_of(value) if is_array else None
        shown = f"{spec.dtype} of shape {spec.shape}" if spec else type(value).__name__
        raise TypeError(f"grad: the function must return one real float, but returned {shown}")
    return value


def _shaped_like(leaf: Any, gradient: Any) -> Any:
    """A 0-d array for a 0-d array, and a NumPy scalar for a scalar."""
    if not isinstance(gradient, np.ndarray | np.generic):
        return gradient
    return np.asarray(gradient) if isinstance(leaf, np.ndarray) else np.asarray(gradient)[()]
