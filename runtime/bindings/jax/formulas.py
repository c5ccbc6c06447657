"""Lowers a launch, on devices other than the CPU, by running its passes in `jax.numpy`.

Each pass becomes an expression over whole arrays, which XLA then fuses for the device.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from opsmith.bindings.jax.call import FusedCall
from opsmith.bindings.jax.checks import first_failure
from opsmith.bindings.jax.launch import Launch
from opsmith.bindings.jax.numbers import Scan, held, read, translate
from opsmith.bindings.jax.promotion import narrow
from opsmith.geometry import INDEXED, Geometry, Placement
from opsmith.job import Buffer, Job, Step
from opsmith.scalar import emit
from opsmith.scalar.reduction import identity
from opsmith.signature import Shape

_ALONG_AXES: Mapping[str, Any] = {"sum": jnp.sum, "prod": jnp.prod, "max": jnp.max, "min": jnp.min}
_BY_INDEX = {"sum": "add", "prod": "multiply", "max": "max", "min": "min"}


def run(launch: Launch, *operands: Any) -> Sequence[Any]:
    assert isinstance(launch.call, FusedCall)
    job, given = launch.job(operands, launch.result_specs())
    memory = dict(given)
    for step in job.steps:
        _run_step(job, step, memory)
    results = [memory[name] for name in launch.writes]
    failure, messages = first_failure(launch.call, given)
    if not messages:
        return results
    # Only a failure reaches the host. The results pass through, so that XLA keeps the check.
    types = [jax.typeof(result) for result in results]
    fail = partial(jax.pure_callback, partial(_raise, messages), types, failure)
    checked: Sequence[Any] = jax.lax.cond(failure == 0, lambda: results, fail)
    return checked


def _raise(messages: Sequence[str], failure: Any) -> None:
    raise IndexError(messages[int(failure) - 1])


def _run_step(job: Job, step: Step, memory: dict[str, Any]) -> None:
    geometry = job.geometry
    with emit.dry_run(emit.Target(job.computation)):
        arguments = [_argument(job, step, buffer, memory) for buffer in step.reads]
        results = translate(step.source.formula)(*arguments)
    walked = geometry.row_shape if step.source.per_row else geometry.shape
    values = results if isinstance(results, tuple) else (results,)
    for buffer, value in zip(step.writes, values, strict=True):
        if buffer and buffer.role != "carry":
            terms = jnp.broadcast_to(held(value, buffer.dtype), walked)
            memory[buffer.name] = _store(geometry, buffer, terms, memory).astype(
                narrow(buffer.stored)
            )


def _argument(job: Job, step: Step, buffer: Buffer, memory: Mapping[str, Any]) -> Any:
    geometry, placement = job.geometry, buffer.placement
    if buffer.role == "static":
        return buffer.value
    if buffer.role == "carry":
        return Scan(buffer.dtype, geometry.shape, geometry.axes[0], step.reverse)
    if buffer.role == "zero":
        value: Any = 0
    elif buffer.role == "constant":
        value = buffer.value
    elif buffer.role == "position":
        along = [size if dim in geometry.axes else 1 for dim, size in enumerate(geometry.shape)]
        value = jnp.arange(geometry.length).reshape(along)
    elif placement and placement.index:
        value = _gather(geometry, buffer, memory)
    else:
        assert placement
        value = memory[buffer.name].reshape(placement.aligned_shape(len(geometry.shape)))
    return read(value, buffer.dtype, buffer.weak)


def _store(geometry: Geometry, buffer: Buffer, terms: Any, memory: Mapping[str, Any]) -> Any:
    placement = buffer.placement
    assert placement
    if not buffer.reduce:
        return terms[_first_of(placement, terms.shape)].reshape(placement.shape)
    start = jnp.asarray(identity(buffer.reduce, terms.dtype.name), terms.dtype)
    combine = partial(_ALONG_AXES[buffer.reduce], keepdims=True, initial=start)
    kept = _spanned(geometry, placement, memory)
    terms = combine(terms, [dim for dim, size in enumerate(terms.shape) if size != kept[dim]])
    if not placement.index:
        return terms.reshape(placement.shape)
    totals = jnp.full(placement.shape, start)
    if not (totals.size and terms.size):
        return totals
    places, shape = _places(geometry, placement, memory)
    scatter = getattr(totals.at[places], _BY_INDEX[buffer.reduce])
    return scatter(
        terms.astype(totals.dtype).reshape(shape), mode="drop", wrap_negative_indices=False
    )


def _first_of(placement: Placement, shape: Shape) -> tuple[slice, ...]:
    """Picks one of the equal values that land on each of an array's elements."""
    return tuple(slice(size) for size in placement.aligned_shape(len(shape)))


def _gather(geometry: Geometry, buffer: Buffer, memory: Mapping[str, Any]) -> Any:
    assert buffer.placement
    array, shape = memory[buffer.name], _spanned(geometry, buffer.placement, memory)
    fill = held(buffer.value or 0, buffer.stored)
    if not array.size:
        return jnp.full(shape, fill)
    places, _ = _places(geometry, buffer.placement, memory)
    index = _index(geometry, buffer.placement, memory)
    inside = (index >= 0) & (index < buffer.placement.limit)
    return jnp.where(inside, array.at[places].get(mode="clip").reshape(shape), fill)


def _index(geometry: Geometry, placement: Placement, memory: Mapping[str, Any]) -> Any:
    """An indexed array's index, lined up with the space. One that is too large turns negative."""
    assert placement.index
    shape = geometry.placements[placement.index].aligned_shape(len(geometry.shape))
    return memory[placement.index].reshape(shape).astype(narrow("int64"))


def _spanned(geometry: Geometry, placement: Placement, memory: Mapping[str, Any]) -> Shape:
    """The part of the space along which an array's elements differ."""
    own = placement.aligned_shape(len(geometry.shape))
    if not placement.index:
        return own
    return jnp.broadcast_shapes(own, _index(geometry, placement, memory).shape)


def _places(
    geometry: Geometry, placement: Placement, memory: Mapping[str, Any]
) -> tuple[tuple[Any, ...], Shape]:
    """What to index an indexed array with, and the shape that this gives.

    Trailing dimensions along which the index is constant are left whole, to move as rows.
    """
    index, dims = _index(geometry, placement, memory), list(placement.dims)
    rank = index.ndim
    while dims[-1] == rank - 1 != INDEXED and index.shape[rank - 1] == 1:
        dims.pop()
        rank -= 1
    index = index.reshape(index.shape[:rank])
    places = tuple(
        index if dim == INDEXED else jnp.arange(size).reshape(-1, *[1] * (rank - 1 - dim))
        for dim, size in zip(dims, placement.shape, strict=False)
    )
    leading = jnp.broadcast_shapes(*(place.shape for place in places))
    return places, leading + placement.shape[len(dims) :]
