"""Runs jobs on NumPy arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from opsmith import dtypes
from opsmith.cpu import entry, table, threads
from opsmith.cpu.allocation import allocator
from opsmith.cpu.index_check import range_check
from opsmith.cpu.memo import Call, memoised
from opsmith.cpu.planner import Planner
from opsmith.cpu.stage import Stage
from opsmith.job import Buffer, Job
from opsmith.layout import arrange, dense_strides
from opsmith.signature import ArraySpec, Shape
from opsmith.site import Bound

# Handing the GIL over and winning it back can take longer than a short kernel.
RELEASES_GIL_FROM_NANOSECONDS = 10_000


@dataclass(frozen=True)
class Plan:
    """What the driver's `execute` walks, and the memory that it expects in its slots."""

    words: NDArray[np.int64]
    allocators: list[Callable[[], Any]]  # For each result, and then any workspace.
    workspace_bytes: int
    constants: list[Any]  # The words hold their addresses.


def make_plan(
    job: Job,
    strides: Mapping[str, Shape],
    first_only: bool = False,
    c_order: bool = False,
    checks: Sequence[Stage] = (),
    forms: Sequence[int] | None = None,
) -> Plan:
    space = arrange(job, strides, c_order)
    planner = Planner(job, space)
    allocators = [_allocator(result, space.result_strides) for result in job.results]
    if size := planner.workspace.size:
        allocators.append(allocator((size,), np.dtype(np.uint8), size))
    positions = [place for place, buffer in enumerate(job.arguments) if buffer]
    if len(positions) + len(allocators) >= 2 * table.MAX_OPERANDS:
        raise ValueError(f"{job.name} has more arrays than one call can take")
    stages, words = [*checks, *planner.stages], [0] * table.PLAN_HEADER
    words[table.POOL] = threads.POOL_ADDRESS
    words[table.STAGES] = len(stages)
    words[table.ARGUMENTS] = len(positions)
    words[table.RESULTS] = len(allocators)
    words[table.RETURNED] = table.RETURN_FIRST if first_only else len(job.results)
    words[table.RELEASES_GIL] = planner.duration >= RELEASES_GIL_FROM_NANOSECONDS
    for position in positions:
        words += [position, forms[position] if forms else table.ARRAY]
    for stage in stages:
        words += stage.words()
    if any(stage.chunks > 1 for stage in stages):
        threads.start_workers()
    return Plan(np.array(words, np.int64), allocators, size, planner.workspace.constants)


def _allocator(result: Buffer | None, strides: Mapping[str, Shape]) -> Callable[[], Any]:
    if result is None or result.placement is None:
        return type(None)
    shape, dtype, own = result.placement.shape, dtypes.to_numpy(result.stored), strides[result.name]
    in_c_order = own == dense_strides(shape, dtype.itemsize)
    return allocator(shape, dtype, math.prod(shape) * dtype.itemsize, None if in_c_order else own)


def _form(kind: type) -> int:
    if issubclass(kind, int):
        return table.INTEGER
    return table.BOXED if issubclass(kind, float | complex | np.generic) else table.ARRAY


class CpuBackend:
    """See `opsmith.arrays.Backend`."""

    name = "cpu"
    default_float = "float64"
    borrows_team = False  # Only once `threads.find_openmp` has found one.

    def adopt(self, value: Any, dtype: str | None = None) -> Any:
        if isinstance(value, np.ma.MaskedArray):
            raise TypeError("a masked array would lose its mask: pass its .filled(value) instead")
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype and dtypes.to_numpy(dtype))
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def spec(self, array: Any) -> ArraySpec:
        return ArraySpec(array.shape, dtypes.name_of(array.dtype))

    def deliver(self, array: Any) -> Any:
        return array if array is None or array.ndim else array[()]

    def destination(self, out: Any) -> Any:
        if not isinstance(out, np.ndarray) or isinstance(out, np.ma.MaskedArray):
            raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
        if not out.flags.writeable:
            raise ValueError("out is read-only")
        return np.asarray(out) if out.dtype.isnative else None

    def assign(self, out: Any, array: Any) -> None:
        with np.errstate(all="ignore"):
            np.copyto(out, array, casting="unsafe")

    def copy(self, array: Any) -> Any:
        return array.copy(order="K")

    def broadcast(self, array: Any, shape: Shape) -> Any:
        return np.broadcast_to(array, shape)

    def may_overlap(self, first: Any, second: Any) -> bool:
        return np.may_share_memory(first, second)

    def same_elements(self, first: Any, second: Any) -> bool:
        return first is second or first.__array_interface__ == second.__array_interface__

    def index_range(self, indices: Any) -> tuple[int, int]:
        return int(indices.min()), int(indices.max())

    def prepare(self, job: Job, arrays: Sequence[Any], first_only: bool = False) -> Call:
        plan = self._plan(job, arrays, first_only)
        return entry.plan_builtin(plan.words, np.asarray, None, plan.allocators, plan.constants)

    def prepare_direct(
        self,
        job: Job,
        arrays: Sequence[Any],
        kinds: Sequence[type],
        bounds: Sequence[Bound],
        check: Call,
        first_only: bool,
    ) -> Call:
        """Also takes scalars, has `check` raise for a bad index, and delivers 0-d results."""
        slots = list(accumulate(map(bool, job.arguments)))
        checks = [range_check(slots[b.place], arrays[b.place], b) for b in bounds]
        plan = self._plan(job, arrays, first_only, checks=checks, forms=[*map(_form, kinds)])
        return entry.plan_builtin(plan.words, self.deliver, check, plan.allocators, plan.constants)

    def _plan(self, job: Job, arrays: Sequence[Any], first_only: bool, **options: Any) -> Plan:
        strides = {b.name: a.strides for b, a in zip(job.arguments, arrays, strict=True) if b}
        plan = make_plan(job, strides, first_only, **options)
        plan.words[table.BORROWS_TEAM] = self.borrows_team
        return plan

    def memoised(self, prepare: Callable[..., Call], operands: int) -> Call:
        return memoised(prepare, operands)

    def call_library(self, function: Call, inputs: Sequence[Any]) -> Any:
        return function(inputs)


CPU = CpuBackend()
