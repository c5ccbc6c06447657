"""One run of a call's value, tangents or cotangents, perhaps over the dimensions of `vmap`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from opsmith.bindings.jax.call import DOT, GRAD, Call, FusedCall
from opsmith.geometry import INDEXED, Geometry, Placement
from opsmith.job import Buffer, Job, needed
from opsmith.op import Values
from opsmith.signature import ArraySpec, Shape


@dataclass(frozen=True, repr=False)
class Launch:
    """Every operand and result leads with one dimension a `vmap`, of size 1 where it is shared."""

    call: Call
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    batches: tuple[Shape, ...]  # Each result's leading dimensions.

    def __repr__(self) -> str:
        return f"{self.call}: {' '.join(self.reads)} -> {' '.join(self.writes)}"

    @property
    def levels(self) -> int:
        return len(self.batches[0])

    @property
    def is_linear(self) -> bool:
        return self.writes[0].endswith((GRAD, DOT))

    def result_specs(self) -> list[ArraySpec]:
        pairs = zip(self.batches, map(self.call.spec, self.writes), strict=True)
        return [ArraySpec(batch + spec.shape, spec.dtype) for batch, spec in pairs]

    def whole_batch(self, operands: Values) -> Shape:
        return np.broadcast_shapes(*self.batches, *(v.shape[: self.levels] for v in operands))

    def by_rules(self, *operands: Any) -> list[Any]:
        """The results of a linear launch, through ordinary ops."""

        def unbatched(*values: Any) -> list[Any]:
            return self.call.by_rules(dict(zip(self.reads, values, strict=True)), self.writes)

        results = _mapped(unbatched, self.whole_batch(operands), *operands)
        return [sum_shared(*pair) for pair in zip(results, self.batches, strict=True)]

    def job(self, operands: Values, results: Sequence[ArraySpec]) -> tuple[Job, dict[str, Any]]:
        """The fused passes, and the operands that they take."""
        call = self.call
        assert isinstance(call, FusedCall)
        program = call.program(self.writes)
        live = needed(program, self.writes)
        given = {name: v for name, v in zip(self.reads, operands, strict=True) if name in live}
        job = call.site.job(program, {n: v.dtype.name for n, v in given.items()}, self.writes)
        specs = {name: ArraySpec(value.shape, value.dtype.name) for name, value in given.items()}
        specs.update(zip(self.writes, results, strict=True))
        return _fit_job(job, self.whole_batch(operands), specs), given


def types_beside(like: Any, specs: Sequence[ArraySpec]) -> list[Any]:
    """Unsharded, but on the mesh of the type `like`, and varying as it does inside `shard_map`."""
    sharding = like.sharding.update(spec=jax.P())
    return [
        like.update(shape, jnp.dtype(dtype), weak_type=False, sharding=sharding)
        for shape, dtype in specs
    ]


def sum_shared(value: Any, batch: Shape) -> Any:
    """Sums over the leading dimensions that `batch` shares."""
    axes = [level for level, size in enumerate(batch) if size != value.shape[level]]
    return jnp.sum(value, axes, keepdims=True) if axes else value


def _mapped(function: Callable[..., list[Any]], batch: Shape, *operands: Any) -> list[Any]:
    if not batch:
        return function(*operands)
    axes = tuple(0 if value.shape[0] == batch[0] else None for value in operands)
    inner = [
        value[0] if axis is None else value for value, axis in zip(operands, axes, strict=True)
    ]
    return jax.vmap(partial(_mapped, function, batch[1:]), axes, axis_size=batch[0])(*inner)


def _fit_job(job: Job, batch: Shape, specs: dict[str, ArraySpec]) -> Job:
    """Puts `batch` in front of the job's space, and gives its arrays the `specs`."""
    levels = len(batch)

    def place(name: str, placement: Placement) -> Placement:
        shape = specs[name].shape if name in specs else batch + placement.shape
        dims = (dim if dim == INDEXED else dim + levels for dim in placement.dims)
        return replace(placement, shape=shape, dims=(*range(levels), *dims))

    def fit(buffer: Any) -> Any:
        if not (isinstance(buffer, Buffer) and buffer.placement):
            return buffer
        stored = specs[buffer.name].dtype if buffer.name in specs else buffer.stored
        return replace(buffer, placement=place(buffer.name, buffer.placement), stored=stored)

    def fit_all(buffers: Sequence[Buffer | None]) -> tuple[Any, ...]:
        return tuple(map(fit, buffers))

    geometry = job.geometry
    return replace(
        job,
        geometry=Geometry(
            batch + geometry.shape,
            tuple(axis + levels for axis in geometry.axes),
            {name: place(name, entry) for name, entry in geometry.placements.items()},
        ),
        steps=tuple(
            replace(s, reads=fit_all(s.reads), writes=fit_all(s.writes)) for s in job.steps
        ),
        arguments=fit_all(job.arguments),
        results=fit_all(job.results),
    )
