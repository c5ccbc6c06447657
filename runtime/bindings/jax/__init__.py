"""Ops on JAX arrays and tracers. See `opsmith.arrays.Binding`."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opsmith import arrays, dtypes
from opsmith.bindings.jax import primitive, steps
from opsmith.bindings.jax.call import Attrs, FusedCall
from opsmith.bindings.jax.promotion import adapted, default_float, narrow, promotion_types, weaken
from opsmith.composite import CompositeOp
from opsmith.fused import FusedOp
from opsmith.op import Op, Values
from opsmith.signature import ArraySpec, Input, Shape
from opsmith.site import REJECTED

_SAME_FAMILY = {"int": "int8", "float": "float16", "complex": "complex64"}


def apply(op: Op, inputs: Values, attrs: Values) -> tuple[Any, ...]:
    inputs = [_adopt(op, value) for value in inputs]
    if int in map(type, inputs):
        inputs = _fit_integers(op, inputs)
    attrs = tuple(
        narrow(value) if attr.type == "dtype" and value else value
        for attr, value in zip(op.signature.attrs, attrs, strict=True)
    )
    if isinstance(op, CompositeOp):
        return steps.apply(op, inputs, attrs)
    shapes = tuple(getattr(value, "shape", ()) for value in inputs)
    call, run = _prepare(op, Attrs(attrs), shapes, promotion_types(inputs), default_float())
    if call.bounds and not any(isinstance(value, jax.core.Tracer) for value in inputs):
        _check_now(call, inputs)
    return tuple(run(*inputs))


def _adopt(op: Op, value: Any) -> Any:
    if isinstance(value, jax.Array) or arrays.is_python_scalar(value):
        return value
    if isinstance(value, list | tuple):
        return jnp.asarray(value)
    binding: Any = arrays.binding_for([value])
    if binding and binding.apply is apply:  # A constant that JAX has given a type.
        return jnp.asarray(value)
    if binding or hasattr(value, "__cuda_array_interface__"):
        raise TypeError(f"{op.__name__}: cannot mix JAX arrays with a {type(value).__name__}")
    return arrays.adopt_all(op.__name__, arrays.CPU, [value])[0]


def _fit_integers(op: Op, inputs: Values) -> list[Any]:
    """JAX refuses a Python integer past its default width, whatever it is going to meet."""
    computation = narrow(op.signature.computation_dtype(promotion_types(inputs), default_float()))
    exact = dtypes.FAMILY[computation] == "int"

    def fit(entry: Input, value: Any) -> Any:
        if type(value) is not int or entry.kind != "number":
            return value
        if exact and not _holds(computation, value):
            if not (isinstance(op, FusedOp) and op.kernels.predicate):
                raise ValueError(f"{op.__name__}: {value} does not fit the arrays' {computation}")
        elif exact and not _holds(narrow(int), value):
            return np.asarray(value, computation)
        return value if _holds(narrow(int), value) else float(value)

    return list(map(fit, op.signature.entries(len(inputs)), inputs))


def _holds(dtype: str, value: int) -> bool:
    return bool(np.iinfo(dtype).min <= value <= np.iinfo(dtype).max)


@lru_cache(maxsize=4096)
def _prepare(
    op: FusedOp,
    attrs: Attrs,
    shapes: tuple[Shape, ...],
    types: tuple[str | type, ...],
    default: str,
) -> tuple[FusedCall, Callable[..., Any]]:
    """The call, and a compiled function, which spares repeated calls all tracing."""
    signature = op.signature
    computation = narrow(signature.computation_dtype(types, default))
    specs = []
    for entry, shape, given in zip(signature.inputs, shapes, types, strict=True):
        # An integer that the arrays' dtype cannot hold may still be compared with them.
        compared = op.kernels.predicate and given is int and not dtypes.is_inexact(computation)
        if isinstance(given, str) or entry.kind != "number" or compared:
            specs.append(ArraySpec(shape, narrow(given)))
        else:
            specs.append(ArraySpec(shape, adapted(given, computation)))
    call = FusedCall(op, attrs, tuple(specs), computation, default)
    weak = _weak_outputs(call, types)

    def run(*inputs: Any) -> list[Any]:
        typed = [
            jax.lax.convert_element_type(v, s.dtype) for v, s in zip(inputs, specs, strict=True)
        ]
        outputs = primitive.forward(call, typed)
        return [weaken(v) if flag else v for v, flag in zip(outputs, weak, strict=True)]

    run.__name__ = run.__qualname__ = op.__name__
    return call, jax.jit(run, inline=True)


def _weak_outputs(call: FusedCall, types: Sequence[str | type]) -> list[bool]:
    """Those that are made of weak inputs alone, and would follow them to another width."""
    numbers = [
        t for e, t in zip(call.op.signature.inputs, types, strict=True) if e.kind == "number"
    ]
    if not numbers or any(isinstance(given, str) or given is bool for given in numbers):
        return [False] * len(call.outputs)
    family = dtypes.FAMILY[call.computation]
    other = "complex128" if call.computation == "complex64" else _SAME_FAMILY[family]
    probe = FusedCall(call.op, call.attrs, call.input_specs, other, call.default_float)
    pairs = zip(call.site.output_specs, probe.site.output_specs, strict=True)
    return [own != probed for own, probed in pairs]


def _check_now(call: FusedCall, inputs: Values) -> None:
    """JAX runs calls in the background, so its own error would come from some later line."""
    for bound in call.bounds:
        indices = inputs[bound.place]
        if not isinstance(indices, jax.Array) or indices.platform() == "cpu":
            indices = np.asarray(indices)
        low, high = int(indices.min()), int(indices.max())
        rejected = high >= bound.limit and high == np.iinfo(narrow(int)).max
        if error := call.site.index_error(bound, low, REJECTED if rejected else high):
            raise error
