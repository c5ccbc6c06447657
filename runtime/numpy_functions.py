"""What NumPy's functions do with a value that is being differentiated: run ops, or raise."""

import inspect
import math
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from opsmith import arrays
from opsmith.arrays import Call
from opsmith.selection import Selection
from opsmith.standard import ops

_SAME_NAME = """
    add subtract multiply divide remainder floor_divide negative sign square reciprocal sqrt cbrt
    exp expm1 exp2 log log1p log2 log10 logaddexp sin cos tan sinh cosh tanh hypot copysign
    floor ceil trunc maximum minimum isnan isinf isfinite matmul
    equal not_equal less less_equal greater greater_equal logical_and logical_or logical_not
    erf erfc erfcx erfinv ndtr log_ndtr ndtri logit entr i0e i1e xlogy xlog1py betaln
"""
# The op for each ufunc of NumPy or `scipy.special`.
UFUNCS = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    **{"absolute": "abs", "power": "pow", "conjugate": "conj", "rint": "round"},  # noqa: PIE800
    **{"expit": "sigmoid", "log_expit": "log_sigmoid", "gammaln": "lgamma", "psi": "digamma"},  # noqa: PIE800
}


def select(x: Any, index: Any) -> Any:
    return Selection(arrays.spec_of(x), index).push([x])[0]


def call_ufunc(ufunc: Any, method: str, inputs: Sequence[Any], options: Mapping[str, Any]) -> Any:
    if not options and method == "__call__" and (op := _op_for(ufunc)):
        return op(*inputs)
    name = ufunc.__name__
    if "out" in options:
        raise TypeError(
            f"{name} cannot write a value being differentiated into an array, which would drop "
            "its gradient: assign the result to a name, without out= or an in-place operator"
        )
    shown = name if method == "__call__" else f"{name}.{method}"
    raise _cannot_follow(f"{shown} with {', '.join(options)}" if options else shown)


@lru_cache(maxsize=256)
def _op_for(ufunc: Any) -> Any:
    """Anyone can make a ufunc and give it any name, so the name alone does not decide."""
    name, homes = ufunc.__name__, (np, sys.modules.get("scipy.special"))
    known = name in UFUNCS and any(getattr(home, name, None) is ufunc for home in homes)
    return getattr(ops, UFUNCS[name]) if known else None


def call(name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if name not in FUNCTIONS:
        raise _cannot_follow(name)
    # SciPy and pandas pass these on at their defaults.
    kwargs = {k: v for k, v in kwargs.items() if not (k in ("out", "dtype") and v is None)}
    if not _takes(name, len(args), *kwargs):
        raise _cannot_follow(f"{name} with these arguments")
    return FUNCTIONS[name](*args, **kwargs)


@lru_cache(maxsize=256)
def _takes(name: str, count: int, *keywords: str) -> bool:
    try:
        inspect.signature(FUNCTIONS[name]).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _cannot_follow(what: str) -> TypeError:
    return TypeError(f"opsmith.grad cannot follow {what}: write it with opsmith.ops")


def _reduction(name: str, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return getattr(ops, name)(a, axis=axis, keepdims=keepdims)


def _spread(name: str, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return getattr(ops, name)(a, axis=axis, keepdims=keepdims, correction=ddof)


def _scan(name: str, a: Any, axis: int | None = None) -> Any:
    return getattr(ops, name)(ops.reshape(a, -1) if axis is None else a, axis=axis or 0)


def _transform(name: str, a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Any:
    return getattr(ops, name)(a, n, axis, norm or "backward")


def transpose(a: Any, axes: Sequence[int] | None = None) -> Any:
    order = tuple(range(a.ndim))
    if axes is None:
        return a.tape.apply(ops.moveaxis, (a,), (order[::-1], order))[0]
    return ops.moveaxis(a, axes, order)


def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    first, second = (normalize_axis_index(axis, a.ndim) for axis in (axis1, axis2))
    return a if first == second else ops.moveaxis(a, (first, second), (second, first))


def _squeeze(a: Any, axis: Any = None) -> Any:
    ones = [dim for dim, size in enumerate(a.shape) if size == 1]
    dropped = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(dropped) <= set(ones):
        raise ValueError(f"squeeze: axis {axis} of shape {a.shape} does not have size 1")
    return ops.reshape(a, [size for dim, size in enumerate(a.shape) if dim not in dropped])


def _stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return ops.concat([ops.expand_dims(array, axis) for array in arrays], axis)


def _dot(a: Any, b: Any) -> Any:
    ranks = len(arrays.shape_of(a)), len(arrays.shape_of(b))
    if ranks[0] > 1 and ranks[1] > 2:
        raise _cannot_follow("numpy.dot of stacks of matrices")
    return ops.matmul(a, b) if all(ranks) else ops.multiply(a, b)


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    low, high = -math.inf if a_min is None else a_min, math.inf if a_max is None else a_max
    if np.isscalar(low) and np.isscalar(high):
        return ops.clip(a, low, high)
    raised = ops.where(ops.logical_or(ops.less(a, low), ops.isnan(low)), low, a)
    return ops.where(ops.logical_or(ops.greater(raised, high), ops.isnan(high)), high, raised)


def _norm(x: Any, *, axis: Any = None, keepdims: bool = False) -> Any:
    return ops.vector_norm(x, axis=axis, keepdims=keepdims)


_IN_NUMPY: dict[str, Call] = {
    **{
        name: partial(_reduction, name)
        for name in ("sum", "mean", "prod", "max", "min", "argmax", "argmin", "all", "any")
    },
    **{name: partial(_spread, name) for name in ("var", "std")},
    **{name: partial(_scan, name) for name in ("cumsum", "cumprod")},
    **{f"fft.{name}": partial(_transform, name) for name in ("fft", "ifft", "rfft", "irfft")},
    "angle": lambda z: ops.angle(z),
    "broadcast_to": lambda array, shape: ops.broadcast_to(array, shape),
    "clip": _clip,
    "concatenate": lambda arrays, axis=0: ops.concat(list(arrays), axis),
    "copy": lambda a: a,
    "dot": _dot,
    "expand_dims": lambda a, axis: ops.expand_dims(a, axis),
    "imag": lambda val: ops.imag(val),
    "linalg.norm": _norm,
    "moveaxis": lambda a, source, destination: ops.moveaxis(a, source, destination),
    "ndim": lambda a: a.ndim,
    "ones_like": lambda a, dtype=None: ops.ones_like(a, dtype),
    "outer": lambda a, b: ops.multiply(ops.reshape(a, (-1, 1)), ops.reshape(b, -1)),
    "ravel": lambda a: ops.reshape(a, -1),
    "real": lambda val: ops.real(val),
    "reshape": lambda a, shape: ops.reshape(a, shape),
    "shape": lambda a: a.shape,
    "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
    "split": lambda ary, indices_or_sections, axis=0: ops.split(ary, indices_or_sections, axis),
    "squeeze": _squeeze,
    "stack": _stack,
    "swapaxes": _swapaxes,
    "transpose": transpose,
    "where": lambda condition, x, y: ops.where(condition, x, y),
    "zeros_like": lambda a, dtype=None: ops.zeros_like(a, dtype),
}
FUNCTIONS = {f"numpy.{name}": function for name, function in _IN_NUMPY.items()}
