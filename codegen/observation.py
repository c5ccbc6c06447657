"""Watches which loops and library calls a call of an op runs on the CPU."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from opsmith import composite, launch
from opsmith.codegen.vectorisation import Analysis, analyse
from opsmith.cpu import jit
from opsmith.cpu.planner import Planner
from opsmith.job import Job, Step
from opsmith.layout import arrange
from opsmith.planned import PlannedOp


@dataclass(frozen=True)
class Loop:
    op: str
    step: Step
    analysis: Analysis


@dataclass(frozen=True)
class LibraryCall:
    name: str


# Loops that take turns on each tile of the arrays, which stays in cache between them.
Fused = tuple[Loop, ...]


def work_of(action: Callable[[], object]) -> list[Fused | LibraryCall]:
    """What `action` runs, in order, leaving out plain copies and repeats of the same loops."""
    events: list[tuple[Job, Sequence[Any]] | LibraryCall] = []
    # Observers hear only of what is being planned.
    for imported in PlannedOp.imported():
        if isinstance(imported, PlannedOp):
            imported.forget_plans()
    launch.OBSERVERS.append(lambda job, arrays: events.append((job, arrays)))
    composite.LIBRARY_OBSERVERS.append(lambda name: events.append(LibraryCall(name)))
    try:
        action()
    finally:
        launch.OBSERVERS.pop()
        composite.LIBRARY_OBSERVERS.pop()
    work: list[Fused | LibraryCall] = []
    for event in events:
        work += [event] if isinstance(event, LibraryCall) else filter(None, _stages(*event))
    return work


def _stages(job: Job, arrays: Sequence[Any]) -> Iterator[Fused]:
    pairs = zip(job.arguments, arrays, strict=True)
    strides = {buffer.name: array.strides for buffer, array in pairs if buffer}
    steps = {step.source: step for step in job.steps}
    for stage in Planner(job, arrange(job, strides, False)).stages:
        yield tuple(
            Loop(job.name, steps[each], analyse(str(jit.optimise({"kernel": each.cpu}, target))))
            for each, target in dict.fromkeys(stage.targets())
            if each in steps
        )
