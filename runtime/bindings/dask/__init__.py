"""Ops on Dask arrays, which stay lazy and chunked. See `opsmith.arrays.Binding`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from opsmith import arrays, dtypes
from opsmith.arrays import Call
from opsmith.bindings.dask.graph import ChunkedCall, da, unknown_sizes
from opsmith.composite import CompositeOp
from opsmith.cpu.backend import CPU
from opsmith.fused import FusedOp
from opsmith.op import Linear, Op, Values


def apply(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    if isinstance(op, CompositeOp):
        return op.run_steps(_all_lazy(op, inputs), attrs)
    assert isinstance(op, FusedOp)
    call = _chunked(op, inputs, attrs)
    return call.run("forward", call.inputs, op.signature.output_names)


def derive(
    op: Op, inputs: Values, attrs: Values, wanted: tuple[bool, ...], own: bool
) -> tuple[tuple[Any, ...], Linear]:
    """A graph holds its own copies, so nothing is ever borrowed."""
    if not isinstance(op, FusedOp):
        outputs, linear = op.linearize(_all_lazy(op, inputs), attrs, wanted)
        return tuple(output.copy() for output in outputs), _OnLazyValues(op, linear)
    call, names = _chunked(op, inputs, attrs), op.signature.output_names
    saved = call.site.saved_for(wanted)
    made = list(dict.fromkeys([*names, *(name for name in saved if name not in call.inputs)]))
    values = call.inputs | dict(zip(made, call.run("forward", call.inputs, made), strict=True))
    fused = _Fused(call, {name: values[name] for name in saved}, wanted)
    return tuple(values[name].copy() for name in names), _OnLazyValues(op, fused)


def _adopt(op: Op, value: Any) -> Any:
    """A copy that later assignments cannot reach. For a Dask array that costs nothing."""
    name, kind = op.__name__, type(value).__name__
    if value is None or arrays.is_python_scalar(value):
        return value
    if isinstance(value, da.Array):
        if (held := type(da.utils.meta_from_array(value))) is not np.ndarray:
            raise TypeError(f"{name}: a Dask array must hold NumPy arrays, not {held.__name__}")
        return value.copy()
    if hasattr(value, "__dask_graph__") and arrays.package_of(value) == "dask":
        raise TypeError(f"{name}: takes Dask arrays, not a Dask {kind}: convert it to one")
    if arrays.binding_for([value]) or arrays.is_on_device(value):
        raise TypeError(f"{name}: cannot mix Dask arrays with a {kind}")
    (array,) = arrays.adopt_all(name, CPU, [value])
    return array if array.ndim else array.copy()  # Dask copies the others as it takes them.


def _chunked(op: FusedOp, inputs: Values, attrs: Values) -> ChunkedCall:
    inputs = [_adopt(op, value) for value in inputs]
    empty = [np.empty(0, v.dtype) if isinstance(v, da.Array) else v for v in inputs]
    pairs = zip(inputs, op.adopt(CPU, empty), strict=True)  # Which checks Python integers.
    return ChunkedCall(op, [fitted if type(v) is int else v for v, fitted in pairs], attrs)


def _all_lazy(op: Op, inputs: Values) -> list[Any]:
    """So that no step of a composite op runs at once, and then meets a lazy cotangent."""
    inputs = [_adopt(op, value) for value in inputs]
    if any(math.isnan(math.prod(arrays.shape_of(value))) for value in inputs):
        raise unknown_sizes(op.__name__)
    dtype = op.signature.computation_dtype(arrays.promotion_types(inputs))

    def lazy(value: Any) -> Any:
        if type(value) is float:
            value = CPU.adopt(value, dtypes.real_of(dtype))
        elif type(value) is complex:
            value = CPU.adopt(value, dtype)
        return value if arrays.is_python_scalar(value) else da.asarray(value)

    return list(map(lazy, inputs))


@dataclass
class _Fused:
    """See `opsmith.op.Linear`: the op's backward and tangent kernels, block by block."""

    call: ChunkedCall
    saved: Mapping[str, Any]
    wanted: tuple[bool, ...]

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        site = self.call.site
        if not (any(self.wanted) and any(site.tangent_names())):
            return (None,) * len(self.wanted)
        names = [f"{name}.grad" for name in site.signature.output_names]
        given = {**self.saved, **dict(zip(names, cotangents, strict=True))}
        return self.call.run("backward", given, site.gradient_names(self.wanted))

    def push(self, tangents: Values) -> tuple[Any, ...]:
        site = self.call.site
        names = [f"{name}.dot" for name in site.signature.input_names]
        given = {**self.saved, **dict(zip(names, tangents, strict=True))}
        return self.call.run("tangent", given, site.tangent_names())

    def replace_saved(self, replace: Call) -> None:
        """Nothing can change what it keeps."""


@dataclass
class _OnLazyValues:
    """See `opsmith.op.Linear`. A NumPy tangent or cotangent gives lazy results too."""

    op: Op
    linear: Linear

    def pull(self, cotangents: Values) -> tuple[Any, ...]:
        return self.linear.pull(self._lazy(cotangents))

    def push(self, tangents: Values) -> tuple[Any, ...]:
        return self.linear.push(self._lazy(tangents))

    def _lazy(self, values: Values) -> list[Any]:
        return [None if v is None else _as_dask(_adopt(self.op, v)) for v in values]

    def replace_saved(self, replace: Call) -> None:
        """Nothing can change what it keeps."""


def _as_dask(array: Any) -> Any:
    """A scalar that was stretched to a large shape must not be written out in full."""
    if isinstance(array, da.Array) or not array.size or any(array.strides):
        return da.asarray(array)
    return da.full(array.shape, array.flat[0], dtype=array.dtype)
