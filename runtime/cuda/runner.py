"""A job, ready to run again and again on device arrays of one layout."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith import dtypes
from opsmith.arrays import dtype_of
from opsmith.cuda.device import Device, Start
from opsmith.cuda.kinds import ArrayKind
from opsmith.cuda.plan import WORKSPACE_SLOT, Plan
from opsmith.cuda.planner import Planner
from opsmith.cuda.stage import VECTOR_BYTES
from opsmith.cuda.task import Place, as_words, bits_of
from opsmith.job import Buffer, Job
from opsmith.layout import arrange
from opsmith.signature import Shape

Make = tuple[Shape, str, Shape]  # A new array's shape, dtype and strides.


def slots_of(arrays: Sequence[Any]) -> list[int]:
    """The first slot of each argument, and then of the results. A host number fills two."""
    slots = [WORKSPACE_SLOT + 1]
    for array in arrays:
        slots.append(slots[-1] + (0 if array is None else 2 if is_on_host(array) else 1))
    return slots


def is_on_host(array: Any) -> bool:
    return isinstance(array, np.ndarray | np.generic)


class Runner:
    """Arrays of the same layout can differ in alignment, so there is a plan for either case."""

    def __init__(
        self,
        kind: ArrayKind,
        device: Device,
        arrays: Sequence[Any],
        results: Sequence[Make | None],
        fill_plan: Callable[[Plan], None],
    ) -> None:
        self.kind, self.device, self.fill_plan = kind, device, fill_plan
        self.given = [(n, is_on_host(array)) for n, array in enumerate(arrays) if array is not None]
        self.allocators = [result and kind.allocator(*result) for result in results]
        self.plans: dict[bool, tuple[list[Start], Callable[[Any], Any] | None]] = {}

    def __call__(self, *operands: Any) -> tuple[Any, ...]:
        return self.device.within(self._run, operands)

    def _plan(self, aligned: bool) -> tuple[list[Start], Callable[[Any], Any] | None]:
        plan = Plan(self.device.limits, aligned)
        self.fill_plan(plan)
        size = plan.workspace_bytes
        workspace = self.kind.allocator((size,), "uint8", (1,)) if size else None
        self.plans[aligned] = list(map(self.device.starter, plan.launches)), workspace
        return self.plans[aligned]

    def _run(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        kind, slots, arrays, low_bits = self.kind, [0], [], 0
        for place, on_host in self.given:
            array = operands[place]
            if on_host:
                slots += as_words(array.flat[0]) if array.size else (0, 0)
                continue
            arrays.append(array)
            slots.append(address := kind.address(array))
            low_bits |= address
        aligned = not low_bits % VECTOR_BYTES
        for array in () if aligned else arrays:
            check_alignment(array, kind.address(array))
        starts, workspace = self.plans.get(aligned) or self._plan(aligned)
        stream = kind.stream(arrays)
        results = tuple([allocate and allocate(stream) for allocate in self.allocators])
        for result in results:
            if result is not None:
                arrays.append(result)
                slots.append(kind.address(result))
        if workspace:  # Each kind's allocator keeps memory from reuse until the stream is done.
            arrays.append(workspace(stream))
            slots[WORKSPACE_SLOT] = kind.address(arrays[-1])
        handle = kind.handle(stream)
        for start in starts:
            start(handle, slots, arrays)
        return results


def check_alignment(array: Any, *distances: int) -> None:
    """A misaligned access would be fatal to every later use of the GPU in this process."""
    size = dtypes.itemsize(dtypes.real_of(dtype_of(array)))
    if any(distance % size for distance in distances):
        raise ValueError(f"a CUDA array of {array.dtype} must be aligned to {size} bytes")


def job_runner(kind: ArrayKind, device: Device, job: Job, arrays: Sequence[Any]) -> Runner:
    given = [(b, array) for b, array in zip(job.arguments, arrays, strict=True) if b]
    for _, array in given:
        check_alignment(array, *array.strides)
        if not getattr(array.dtype, "isnative", True):
            raise TypeError(f"{job.name}: a CUDA array must be in the machine's byte order")
    space = arrange(job, {buffer.name: tuple(array.strides) for buffer, array in given})
    written = {buffer.name for step in job.steps for buffer in step.writes if buffer}
    has_destination = any(buffer.name in written for buffer, _ in given)

    def place(buffer: Buffer, slot: int, uniform: bool = False) -> Place:
        assert buffer.placement
        return Place(
            slot,
            0,
            space.strides[buffer.name],
            buffer.stored,
            uniform=uniform,
            bits=bits_of(buffer.value, buffer.stored) if buffer.value is not None else (0, 0),
            read_only=buffer.role == "argument" and not has_destination,
            index_stride=space.index_strides[buffer.name],
            limit=buffer.placement.limit,
        )

    *slots, first_result = slots_of([array for _, array in given])
    places = {
        buffer.name: place(buffer, slot, is_on_host(array))
        for (buffer, array), slot in zip(given, slots, strict=True)
    }
    results = list(filter(None, job.results))
    places |= {b.name: place(b, slot) for slot, b in enumerate(results, first_result)}
    made = [
        (b.placement.shape, b.stored, space.result_strides[b.name]) if b and b.placement else None
        for b in job.results
    ]
    return Runner(
        kind, device, arrays, made, lambda p: Planner(job, space, places, p).add_launches()
    )
