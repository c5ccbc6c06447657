"""Builds the task graph that runs a fused op's programs over Dask arrays."""

import itertools
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dask.array
import numpy as np
from dask.array.core import common_blockdim
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from dask.tokenize import tokenize

from opsmith import arrays, dtypes
from opsmith.bindings.dask.blocks import Stage, Work, placement_of, run_block, spanned, stages_of
from opsmith.cpu.backend import CPU
from opsmith.fused import FusedOp
from opsmith.geometry import INDEXED, Placement
from opsmith.job import Buffer
from opsmith.library.providers import Dask
from opsmith.op import Values
from opsmith.scalar.reduction import identity

da: Any = dask.array
Index = tuple[int, ...]

# Stands in for a size that Dask does not know yet. It must not be 1, which would broadcast.
_UNKNOWN = 1 << 10
_UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


class ChunkedCall:
    """A fused op at given inputs, with the chunks of the space that it iterates over."""

    def __init__(self, op: FusedOp, inputs: Values, attrs: Values) -> None:
        shapes = [
            tuple(_UNKNOWN if math.isnan(size) else size for size in arrays.shape_of(value))
            for value in inputs
        ]
        self.op, self.call = op, (shapes, arrays.promotion_types(inputs), attrs, CPU.default_float)
        try:
            self.site = op.site(*self.call)
        except ValueError:
            if shapes == [arrays.shape_of(value) for value in inputs]:
                raise
            raise unknown_sizes(op.__name__) from None
        geometry = self.site.geometry
        given = {
            name: self._with_whole_table(value, geometry.placements[name])
            for name, value in zip(op.signature.input_names, inputs, strict=True)
        }
        offered: list[set[Any]] = [set() for _ in geometry.shape]
        for name, value in given.items():
            dims = spanned(geometry.placements[name], geometry.shape)
            for dim, chunks in zip(dims, getattr(value, "chunks", ()), strict=False):
                if dim is not None:
                    offered[dim].add(chunks)
        self.chunks = [
            common_blockdim(found) if found else (size,)
            for found, size in zip(offered, geometry.shape, strict=True)
        ]
        if any(math.isnan(sum(self.chunks[dim])) for dim in geometry.axes):
            raise unknown_sizes(op.__name__)
        self.inputs = {name: self._fitted(name, value) for name, value in given.items()}

    def _with_whole_table(self, value: Any, placement: Placement) -> Any:
        """An index may name any row, so every block needs them all."""
        if not (placement.index and isinstance(value, da.Array)):
            return value
        if math.isnan(value.size):
            raise unknown_sizes(self.op.__name__)
        try:
            return Dask.undivided(value, [placement.dims.index(INDEXED)])
        except ValueError as error:
            raise ValueError(f"{self.op.__name__}: {error}") from None

    def run(
        self, program: str, given: Mapping[str, Any], results: Sequence[str | None]
    ) -> tuple[Any, ...]:
        """As `opsmith.launch.run_job`, but the results are Dask arrays."""
        values = {name: self._fitted(name, v) for name, v in given.items() if v is not None}
        stored = {name: arrays.dtype_of(values[name]) if name in values else None for name in given}
        divided = frozenset(dim for dim, chunks in enumerate(self.chunks) if len(chunks) > 1)
        described = program, stored, results, divided
        token = tokenize(self.op.key, repr((self.call, described)))
        work = Work(token, self.op, self.call, *described)
        for number in range(len(stages_of(work))):
            values |= self._run_stage(work, number, values)
        return tuple(name and values[name] for name in results)

    def _fitted(self, name: str, value: Any) -> Any:
        """In the space's chunks. A scalar stays as it is, and travels inside each task."""
        if arrays.is_python_scalar(value):
            return CPU.adopt(value, self.site.spec(name).dtype)
        chunks = self._chunks_of(self.site.placement(name))
        if isinstance(value, da.Array):
            return value if value.chunks == chunks else value.rechunk(chunks)
        return da.from_array(value, chunks) if value.ndim else value

    def _chunks_of(self, placement: Placement) -> tuple[Any, ...]:
        pairs = zip(spanned(placement, self.site.geometry.shape), placement.shape, strict=True)
        return tuple((size,) if dim is None else self.chunks[dim] for dim, size in pairs)

    def _run_stage(self, work: Work, number: int, values: Mapping[str, Any]) -> dict[str, Any]:
        stage = stages_of(work)[number]
        inputs = [values[buffer.name] for buffer in stage.inputs]
        name = f"{self.op.__name__}-{tokenize(work.token, number, self.chunks, inputs)}"
        chunks = [own if dim in stage.walked else (1,) for dim, own in enumerate(self.chunks)]
        starts = [list(itertools.accumulate(own, initial=0)) for own in chunks]
        sources = [(v, stage.spanned(b)) for v, b in zip(inputs, stage.inputs, strict=True)]
        indices = list(itertools.product(*(range(len(own)) for own in chunks)))
        earlier = _earlier_blocks(stage, indices)
        tasks = {}
        for index in indices:
            origin = tuple(own[n] for own, n in zip(starts, index, strict=True))
            sizes = (own[n] for own, n in zip(chunks, index, strict=True))
            extent = tuple(None if math.isnan(size) else size for size in sizes)
            blocks = [
                TaskRef((v.name, *_block_at(index, dims))) if isinstance(v, da.Array) else v
                for v, dims in sources
            ]
            if index in earlier:
                blocks.append(TaskRef((name, *earlier[index])))
            key = (name, *index)
            tasks[key] = Task(key, run_block, work, number, origin, extent, *blocks)
        needs = [value for value in inputs if isinstance(value, da.Array)]
        graph = HighLevelGraph.from_collections(name, tasks, needs)
        # Its blocks are tuples, from which each output takes its own part.
        together = da.Array(graph, name, tuple(chunks), dtype=object)
        return {
            buffer.name: self._output(stage, place, together, indices)
            for place, buffer in enumerate(stage.outputs)
        }

    def _output(self, stage: Stage, place: int, together: Any, indices: Sequence[Index]) -> Any:
        buffer, written = stage.outputs[place], stage.job.results[place]
        assert written
        name = f"{self.op.__name__}-{tokenize(together.name, place)}"
        dims, gathered = stage.spanned(buffer), stage.gathered(buffer)
        chunks = self._chunks_of(placement_of(buffer))
        # Partial totals are stacked along a new first axis.
        parts = itertools.product(*(range(together.numblocks[dim]) for dim in gathered))
        rows = {part: (row,) if gathered else () for row, part in enumerate(parts)}
        tasks = {}
        for index in indices:
            key = (name, *rows[_block_at(index, gathered)], *_block_at(index, dims))
            tasks[key] = Task(key, _take, TaskRef((together.name, *index)), place, bool(gathered))
        graph = HighLevelGraph.from_collections(name, tasks, [together])
        stacked = ((1,) * len(rows), *chunks) if gathered else chunks
        array = da.Array(graph, name, stacked, dtype=dtypes.to_numpy(written.stored))
        return _total(array, buffer) if gathered else array


def unknown_sizes(op: str) -> ValueError:
    return ValueError(
        f"{op}: Dask does not know this array's size, which the op needs: "
        "call its compute_chunk_sizes() first"
    )


def _block_at(index: Index, dims: Sequence[int | None]) -> Index:
    return tuple(0 if dim is None else index[dim] for dim in dims)


def _earlier_blocks(stage: Stage, indices: Sequence[Index]) -> dict[Index, Index]:
    """For each block, the one whose state its scans continue from."""
    if not stage.carries:
        return {}
    last: dict[Index, Index] = {}
    axes, earlier = stage.job.geometry.axes, {}
    for index in indices[::-1] if stage.job.steps[0].reverse else indices:
        row = tuple(n for dim, n in enumerate(index) if dim not in axes)
        if row in last:
            earlier[index] = last[row]
        last[row] = index
    return earlier


def _take(results: Values, place: int, stacked: bool) -> Any:
    return results[place][None] if stacked else CPU.deliver(results[place])


def _total(parts: Any, buffer: Buffer) -> Any:
    assert buffer.reduce
    stored = dtypes.to_numpy(buffer.stored)
    combine, finish = (partial(_combine, buffer.reduce, dtype) for dtype in (parts.dtype, stored))
    meta = np.empty((0,) * (parts.ndim - 1), stored)
    return da.reduction(parts, combine, finish, 0, False, stored, combine=combine, meta=meta)


def _combine(reduce: str, result: Any, parts: Any, axis: Any, keepdims: bool, **_: Any) -> Any:
    start = identity(reduce, dtypes.name_of(parts.dtype))
    with np.errstate(all="ignore"):
        return _UFUNCS[reduce].reduce(parts, axis, keepdims=keepdims, initial=start).astype(result)
