"""A fused op's job, cut up so that it runs on one block of a Dask array at a time.

Where blocks hold whole rows, each runs the job as it is. Otherwise each pass is a stage of its
own: its reductions come out as partial totals, and its scans hand their state to the next block.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.arrays import Call
from opsmith.cpu.backend import CPU
from opsmith.fused import FusedOp
from opsmith.geometry import INDEXED, Placement
from opsmith.job import Buffer, Job, Step
from opsmith.scalar.reduction import identity, running_dtype
from opsmith.signature import Shape
from opsmith.site import Site

# Where a block's elements lie along the whole axis, which the backend cannot count for itself.
_POSITIONS = ".positions"


@dataclass(frozen=True)
class Work:
    """All that a worker needs to build the job again. Kernels do not pickle; ops do."""

    token: str
    op: FusedOp = field(compare=False)
    call: tuple[Any, ...] = field(compare=False)  # The arguments of `op.site`.
    program: str = field(compare=False)  # A field of `Kernels`.
    given: dict[str, str | None] = field(compare=False)
    results: Sequence[str | None] = field(compare=False)
    divided: frozenset[int] = field(compare=False)  # The space's dimensions with several blocks.


@dataclass(frozen=True)
class Stage:
    site: Site
    job: Job  # Its arguments are `inputs`, then `carries`, then perhaps the positions.
    inputs: tuple[Buffer, ...]
    carries: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]  # As they are once complete.
    walked: tuple[int, ...]
    divided: frozenset[int]

    def spanned(self, buffer: Buffer) -> list[int | None]:
        """For each of an array's dimensions, the space's that it is cut along, if any."""
        return spanned(placement_of(buffer), self.job.geometry.shape)

    def gathered(self, buffer: Buffer) -> list[int]:
        """The dimensions whose blocks each hold a partial total of this output."""
        dims = self.divided.intersection(self.walked).difference(self.spanned(buffer))
        return sorted(dims) if buffer.reduce else []


def placement_of(buffer: Buffer) -> Placement:
    assert buffer.placement
    return buffer.placement


def spanned(placement: Placement, space: Shape) -> list[int | None]:
    pairs = zip(placement.dims, placement.shape, strict=True)
    return [dim if dim != INDEXED and size == space[dim] != 1 else None for dim, size in pairs]


@lru_cache(maxsize=256)
def stages_of(work: Work) -> list[Stage]:
    site = work.op.site(*work.call)
    job = site.job(getattr(site.kernels, work.program), work.given, work.results)
    if work.divided.isdisjoint(job.geometry.axes):
        arguments, results = (tuple(filter(None, b)) for b in (job.arguments, job.results))
        whole = replace(job, arguments=arguments, results=results)
        dims = tuple(range(len(job.geometry.shape)))
        stages = [Stage(site, whole, arguments, (), results, dims, work.divided)]
    else:
        stages = [_one_pass(site, job, step, work.divided) for step in job.steps]
    return [_with_wide_totals(stage) for stage in stages if stage.outputs]


def _one_pass(site: Site, job: Job, step: Step, divided: frozenset[int]) -> Stage:
    geometry = job.geometry

    def read(buffer: Buffer) -> Buffer:
        if buffer.optional:  # Working it out again is cheaper than keeping it.
            return replace(buffer, role="static", value=None)
        if buffer.role == "position":
            axes = Placement(tuple(geometry.shape[dim] for dim in geometry.axes), geometry.axes)
            return replace(buffer, name=_POSITIONS, role="argument", placement=axes)
        if buffer.role in ("result", "temporary"):
            return replace(buffer, role="argument", reduce=None)
        return replace(buffer, reduce=None)

    def write(buffer: Buffer | None) -> Buffer | None:
        if buffer is None or buffer.optional:
            return None
        return read(buffer) if buffer.role == "carry" else replace(buffer, role="result")

    reads, writes = tuple(map(read, step.reads)), tuple(map(write, step.writes))
    positions = [buffer for buffer in reads if buffer.name == _POSITIONS and buffer.placement]
    inputs = tuple(b for b in reads if b.role == "argument" and b not in positions)
    carries = tuple(buffer for buffer in step.reads if buffer.role == "carry")
    outputs = tuple(buffer for buffer in writes if buffer and buffer.role == "result")
    alone = replace(
        job,
        steps=(replace(step, reads=reads, writes=writes, when=None),),
        arguments=(*inputs, *map(read, carries), *positions),
        results=outputs,
    )
    skipped = geometry.axes if step.source.per_row else ()
    walked = tuple(dim for dim in range(len(geometry.shape)) if dim not in skipped)
    return Stage(site, alone, inputs, carries, outputs, walked, divided)


def _with_wide_totals(stage: Stage) -> Stage:
    """Partial totals stay in the accumulator's dtype, so that they are rounded only once."""

    def widened(buffer: Buffer) -> Buffer:
        if buffer not in stage.outputs or not (buffer.reduce and stage.gathered(buffer)):
            return buffer
        return replace(buffer, stored=running_dtype(buffer.reduce, buffer.stored))

    return replace(stage, job=_map_buffers(stage.job, widened))


def _map_buffers(job: Job, change: Call) -> Job:
    def each(buffers: Sequence[Buffer | None]) -> tuple[Any, ...]:
        return tuple(buffer and change(buffer) for buffer in buffers)

    steps = tuple(replace(s, reads=each(s.reads), writes=each(s.writes)) for s in job.steps)
    return replace(job, steps=steps, arguments=each(job.arguments), results=each(job.results))


def run_block(
    work: Work, number: int, origin: Shape, extent: Sequence[int | None], *blocks: Any
) -> tuple[Any, ...]:
    """A stage's outputs for one block, and then the state of its scans.

    `blocks` holds the inputs, and then what this gave for the block before, if a scan needs it.
    """
    stage = stages_of(work)[number]
    arrays = [_as_declared(stage, *pair) for pair in zip(stage.inputs, blocks, strict=False)]
    found = {
        dim: size
        for buffer, array in zip(stage.inputs, arrays, strict=True)
        for dim, size in zip(stage.spanned(buffer), array.shape, strict=False)
    }
    shape = tuple(found[dim] if size is None else size for dim, size in enumerate(extent))
    if work.program == "forward":
        _check_indices(stage, arrays)
    geometry = replace(stage.job.geometry, shape=shape)
    if len(blocks) > len(arrays):
        states = [state.copy() for state in blocks[-1][len(stage.outputs) :]]
    else:
        states = [_first_state(carry, geometry.row_shape) for carry in stage.carries]
    arrays += states
    if len(arrays) < len(stage.job.arguments):
        arrays.append(_positions(stage, origin, shape))
    layouts = tuple((array.shape, array.strides) for array in arrays)
    return (*_launcher(work, number, shape, layouts)(arrays), *states)


def _as_declared(stage: Stage, buffer: Buffer, block: Any) -> Any:
    array, declared = CPU.adopt(block), dtypes.to_numpy(buffer.stored)
    if not np.can_cast(array.dtype, declared, "same_kind"):
        raise TypeError(f"{stage.job.name}: a Dask array of {declared} holds {array.dtype} values")
    return array.astype(declared, copy=False)


def _check_indices(stage: Stage, arrays: Sequence[Any]) -> None:
    site = stage.site
    by_name = {buffer.name: array for buffer, array in zip(stage.inputs, arrays, strict=True)}
    for bound in site.bounds():
        indices = by_name.get(site.signature.input_names[bound.place])
        if indices is None or not indices.size:
            continue
        if error := site.index_error(bound, *CPU.index_range(indices)):
            raise error


def _first_state(carry: Buffer, shape: Shape) -> Any:
    assert carry.reduce
    return np.full(shape, identity(carry.reduce, carry.stored), carry.stored)


def _positions(stage: Stage, origin: Shape, shape: Shape) -> Any:
    geometry, positions = stage.job.geometry, np.zeros((), np.int64)
    for dim in geometry.axes:
        along = np.arange(origin[dim], origin[dim] + shape[dim], dtype=np.int64)
        positions = np.add.outer(positions * geometry.shape[dim], along)
    return positions


@lru_cache(maxsize=512)
def _launcher(
    work: Work, number: int, shape: Shape, layouts: tuple[tuple[Shape, ...], ...]
) -> Call:
    stage = stages_of(work)[number]
    geometry = stage.job.geometry

    def cut(placement: Placement) -> Placement:
        pairs = zip(spanned(placement, geometry.shape), placement.shape, strict=True)
        return replace(placement, shape=tuple(n if d is None else shape[d] for d, n in pairs))

    placements = {name: cut(placement) for name, placement in geometry.placements.items()}
    job = replace(
        _map_buffers(stage.job, lambda b: replace(b, placement=b.placement and cut(b.placement))),
        geometry=replace(geometry, shape=shape, placements=placements),
    )
    # Dask takes a declared size on trust. A kernel that did would read out of bounds.
    for buffer, (found, _) in zip(filter(None, job.arguments), layouts, strict=True):
        if found != placement_of(buffer).shape:
            raise ValueError(
                f"{job.name}: a block of {buffer.name} has shape {found}, "
                f"where the Dask arrays' chunks call for {placement_of(buffer).shape}"
            )
    prepared: list[Call] = []

    def launch(arrays: Sequence[Any]) -> Any:
        if not prepared:
            prepared.append(CPU.prepare(job, arrays))
        return prepared[0](*arrays)

    return launch
